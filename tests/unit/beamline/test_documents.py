import gzip
import json

import event_model
import h5py
import numpy as np
import pytest
import tifffile

from sva_bluesky.beamline.documents import Listener
from sva_bluesky.beamline.runs.keys import Keys
from sva_bluesky.errors import SetupError
from sva_bluesky.reduction.files import Hdf5Frames

NUMBER = {"dtype": "number", "shape": [], "source": ""}
ARRAY = {"dtype": "array", "shape": [4], "source": ""}
FRAMES = np.arange(6 * 2 * 3).reshape(6, 2, 3)


class Run:
    def __init__(self, listener, **md):
        self.listener, self.compose = listener, event_model.compose_run(metadata=md)
        listener("start", self.compose.start_doc)

    def stream(self, name="primary", **keys):
        stream = self.compose.compose_descriptor(name, keys or {"x": NUMBER})
        self.listener("descriptor", stream.descriptor_doc)
        return stream

    def event(self, stream, seq_num, **data):
        event = stream.compose_event(data, dict.fromkeys(data, 0), seq_num=seq_num, validate=False)
        self.listener("event", event)


@pytest.fixture
def listener():
    return Listener()


@pytest.fixture
def h5(tmp_path):
    with h5py.File(path := tmp_path / "a frame.h5", "w") as file:
        file["entry/data/data"] = FRAMES
    return path


def test_a_repeat_after_a_rewind_replaces_the_first_try(listener):
    run = Run(listener)
    stream = run.stream()
    for seq_num, x in [(1, 1.0), (2, -2.0), (2, 2.0), (3, 3.0)]:
        run.event(stream, seq_num, x=x)
    assert [reading.value("x") for reading in listener.take()] == [1, 2, 3]
    assert listener.take() == []


def test_pages_count_like_events_and_unknown_runs_not_at_all(listener):
    page = Run(listener).stream().compose_event_page({"x": [1, 2]}, {"x": [0, 0]}, [1, 2], time=[0, 0])
    listener("event_page", page)
    assert [reading.value("x") for reading in listener.take()] == [1, 2]
    late = Listener()
    late("event_page", page)
    assert late.take() == []


@pytest.mark.parametrize("spec", ["AD_HDF5", "AD_TIFF"])
def test_frames_by_datum(listener, h5, tmp_path, spec):
    for i, frame in enumerate(FRAMES):
        tifffile.imwrite(tmp_path / f"f_{i:06}.tiff", frame, photometric="minisblack")
    options = {"frame_per_point": 2, "template": "%s%s_%6.6d.tiff", "filename": "f"}
    run = Run(listener)
    stream = run.stream(image=ARRAY | {"external": "FILESTORE:"})
    resource = run.compose.compose_resource(
        spec, str(tmp_path), h5.name if spec == "AD_HDF5" else ".", options
    )
    listener("resource", resource.resource_doc)
    for seq_num, point in enumerate([1, 3], 1):
        listener("datum", datum := resource.compose_datum({"point_number": point}))
        run.event(stream, seq_num, image=datum["datum_id"])
    listener("stop", run.compose.compose_stop())
    there, beyond = listener.take()
    np.testing.assert_array_equal(there.value("image"), FRAMES[2:4])
    with pytest.raises(OSError):
        beyond.value("image")


def test_frames_by_stream_datum_may_come_after_their_events(listener, h5):
    run = Run(listener)
    stream = run.stream(image={**ARRAY, "shape": [2, 2, 3], "external": "STREAM:"})
    run.event(stream, 2)
    [reading] = listener.take()
    with pytest.raises(OSError, match="no document"):
        reading.value("image")
    options = {"dataset": "/entry/data/data", "chunk_shape": [1, 2, 3]}
    resource = run.compose.compose_stream_resource("application/x-hdf5", h5.as_uri(), "image", options)
    listener("stream_resource", resource.stream_resource_doc)
    ranges = {"start": 1, "stop": 3}, {"start": 1, "stop": 3}
    listener("stream_datum", resource.compose_stream_datum(*ranges, descriptor=stream.descriptor_doc))
    np.testing.assert_array_equal(reading.value("image"), FRAMES[4:6])


def replay(listener, path):
    text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    for name, doc in map(json.loads, text.splitlines()) if path.suffix == ".jsonl" else json.loads(text):
        listener(name, doc)
    return listener.take()


def test_recorded_aps_documents(listener, shared_data):
    readings = replay(listener, shared_data("docs-aps/usaxs_9idc_10runs.json.gz"))
    assert {reading.key[1] for reading in readings} >= {"baseline", "mca", "primary"}
    assert len(replay(listener, shared_data("docs-aps/usaxs_12ide_failed_run.json"))) == 1
    assert replay(listener, shared_data("docs-aps/start_stop_only.jsonl")) == []
    [reading] = replay(listener, shared_data("docs-aps/adsim_resource_datum.jsonl"))
    path = "/tmp/simdet/2019/05/24/7070eee7-420a-422c-83b3_000000.h5"
    assert reading.frames("adsimdet_image") == Hdf5Frames(path, "/entry/data/data", range(1))


def test_recorded_frames_without_events_are_readings_too(listener, shared_data):
    readings = replay(listener, shared_data("docs-nsls2-stream/manta_stream_datum.jsonl"))
    assert [reading.frames("manta-cam1").rows for reading in readings] == [range(i, i + 1) for i in range(5)]


@pytest.mark.parametrize(
    ("keys", "offered", "hinted", "chosen"),
    [
        (Keys(), {"a": NUMBER}, [], "a"),
        (Keys(), {"a": NUMBER, "b": ARRAY}, ["a"], "b"),
        (Keys(), {"a": ARRAY, "b": ARRAY}, ["a"], "a"),
        (Keys(abscissa="a"), {"a": ARRAY, "b": ARRAY}, [], "b"),
        (Keys(monitor="a"), {"a": NUMBER, "b": NUMBER}, [], "b"),
        (Keys(pattern="a"), {"a": NUMBER, "b": ARRAY}, [], "a"),
    ],
)
def test_the_pattern_is_found(keys, offered, hinted, chosen):
    assert keys.choose(offered, hinted, []) == chosen


@pytest.mark.parametrize("keys", [Keys(), Keys(pattern="c"), Keys(pattern="a", monitor="c")])
def test_nothing_is_guessed(keys):
    with pytest.raises(SetupError, match="a, b"):
        keys.choose({"a": ARRAY, "b": ARRAY}, [], [])
