"""Runs that a beamline's own TiledWriter stored, read back into measurements."""

from importlib.metadata import version

import event_model
import h5py
import numpy as np
import pytest
import tifffile
from bluesky import plan_stubs as bps
from bluesky.plans import count
from bluesky.preprocessors import baseline_wrapper, run_decorator
from bluesky_tiled_plugins import TiledWriter
from ophyd import Component, Device, Signal
from ophyd.sim import SynSignal
from tiled.server import SimpleTiledServer

from sva_bluesky.agent.intake import Intake, Reduction
from sva_bluesky.beamline import past, tiled_client
from sva_bluesky.beamline.documents import Listener
from sva_bluesky.storage import tiled_store
from sva_bluesky.storage.tidy import TidyRun

NUMBER = {"dtype": "number", "shape": [], "source": ""}


def oldest_writer(fault):
    is_oldest = version("bluesky-tiled-plugins") == "2.0.2"
    return pytest.mark.xfail(is_oldest, reason=f"this TiledWriter {fault}", run=False)


LOSES_THE_FOLDER = oldest_writer("drops the slash between a TIFF's folder and its name")
LOSES_THE_COUNT = oldest_writer("does not store frame_per_point")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("past")


@pytest.fixture(scope="module")
def client(folder):
    with SimpleTiledServer(folder / "tiled", readable_storage=[folder]) as server:
        client = tiled_client.open_client(server.uri, direct=True)
        yield client
        client.context.close()


@pytest.fixture
def store(client, folder):
    """store(kind, [(seq_num, x), ...]) -> uid. A point's pixels hold x; `spare` frames have no event."""

    def write(kind, points, per=1, stop=True, spare=0, shape=None, **md):
        writer = TiledWriter(client, batch_size=200 if stop else 1, max_array_size=8)  # no frame in a table
        run = event_model.compose_run(metadata=md)
        uid, shape = run.start_doc["uid"], shape or [per, 5, 6]
        frames = np.repeat([x for _, x in points] + [99] * spare, per)[:, None, None] * np.ones((5, 6))
        image = {"dtype": "array", "shape": shape, "source": "", "dtype_numpy": "<f8"}
        outside = {} if kind == "inline" else {"external": "FILESTORE:"}
        stream = run.compose_descriptor("primary", {"x": NUMBER, "image": image | outside})
        writer("start", run.start_doc)
        writer("descriptor", stream.descriptor_doc)
        if kind == "AD_HDF5":
            with h5py.File(folder / f"{uid}.h5", "w") as file:
                file["entry/data/data"] = frames
            resource = run.compose_resource(kind, str(folder), f"{uid}.h5", {"frame_per_point": per})
        elif kind == "AD_TIFF":
            for i, frame in enumerate(frames):
                tifffile.imwrite(folder / f"{uid}_{i:06}.tiff", frame)
            options = {"frame_per_point": per, "template": "%s%s_%6.6d.tiff", "filename": uid}
            resource = run.compose_resource(kind, "/", f"{folder}/", options)
        if outside:
            writer("resource", resource.resource_doc)
        for row, (seq_num, x) in enumerate(points):
            value = np.full(shape, float(x))
            if outside:
                writer("datum", datum := resource.compose_datum({"point_number": row}))
                value = datum["datum_id"]
            data = {"x": float(x), "image": value}
            writer("event", stream.compose_event(data, dict.fromkeys(data, 0.0), seq_num, validate=False))
        if stop:
            writer("stop", run.compose_stop())
        return uid

    return write


def measured(client, *uids):
    """Each is measured as soon as it is received, with no second try."""
    listener, intake, found = Listener(), Intake(Reduction(), ["x"]), []
    for name, doc in past.replay(past.catalog(client), uids):
        event_model.schema_validators[event_model.DocumentNames(name)].validate(doc)
        listener(name, doc)
        found += [intake.measure(reading, True) for reading in listener.take() if intake.wants(reading)]
    return [m.refusal or (m.position["x"], m.pattern.y.mean()) for m in found]


@pytest.mark.parametrize(
    ("kind", "per"),
    [("inline", 1), ("AD_HDF5", 1), ("AD_HDF5", 2), pytest.param("AD_TIFF", 2, marks=LOSES_THE_FOLDER)],
)
def test_each_event_gets_its_own_frame_after_a_rewind(client, store, kind, per):
    uid = store(kind, [(1, 10), (2, 15), (2, 20), (3, 30)], per)
    assert measured(client, uid) == [(10, 10), (20, 20), (30, 30)]


@pytest.mark.parametrize("per", [1, pytest.param(2, marks=LOSES_THE_COUNT)])
def test_an_old_descriptor_with_a_wrong_shape(client, store, per):
    assert measured(client, store("AD_HDF5", [(1, 10), (2, 20)], per, shape=[6, 5, 0])) == [
        (10, 10),
        (20, 20),
    ]


def test_a_run_without_a_stop_document(client, store):
    uid = store("AD_HDF5", [(1, 10), (2, 20)], stop=False)
    assert measured(client, uid[:8]) == [(10, 10), (20, 20)]
    with pytest.raises(ValueError, match="no runs have a uid that begins with 'xyz'"):
        measured(client, "xyz")


def test_frames_that_cannot_be_paired_with_events_are_not_guessed(client, store):
    assert all("no document says" in why for why in measured(client, store("AD_HDF5", [(1, 1)], spare=1)))


def test_a_query_through_databroker_brings_its_dark_run(client, store):
    from databroker import Broker

    dark = store("inline", [(1, 3)], dark_frame=True)
    uids = [store("inline", [(1, x)], sample_name="foil", sc_dk_field_uid=dark) for x in (20, 10)]
    assert past.find(past.catalog(Broker(client)), {"sample_name": "foil"}) == uids
    assert past.find(client, since=client[uids[1]].metadata["start"]["time"]) == uids[1:]
    assert measured(Broker(client), *uids) == [(20, 17), (10, 7)]


def test_a_short_spectrum_and_a_baseline_position_from_a_real_plan(client, RE):
    spectrum, x = SynSignal(lambda: np.arange(8.0), name="spectrum"), Signal(name="x", value=4.0)
    [uid] = RE(baseline_wrapper(count([spectrum], 2), [x]), TiledWriter(client))
    assert measured(client, uid) == [(4, 3.5)] * 2


def test_each_event_keeps_the_settings_of_its_own_descriptor(client, RE):
    class Counter(Device):
        counts = Component(Signal, value=1.0)
        exposure, gain = (Component(Signal, value=1.0, kind="config") for _ in range(2))

    @run_decorator()
    def plan(counter):
        for seconds in (2.0, 5.0):
            yield from bps.configure(counter, {"exposure": seconds})
            yield from bps.trigger_and_read([counter])

    [uid], listener = RE(plan(Counter(name="c")), TiledWriter(client)), Listener()
    for pair in past.replay(client, [uid]):
        listener(*pair)
    descriptors = [reading.descriptor for reading in listener.take()]
    settings = [descriptor["configuration"]["c"]["data"] for descriptor in descriptors]
    assert settings == [{"c_exposure": seconds, "c_gain": 1} for seconds in (2, 5)]
    assert descriptors[1]["object_keys"] == {"c": ["c_counts"]}


def test_a_small_matrix_goes_to_a_server(client, RE):
    pairs = []
    [uid] = RE(count([SynSignal(lambda: np.eye(3), name="UB")], 2), lambda *pair: pairs.append(pair))
    tiled_store.store(client, TidyRun(uid, pairs.copy, None))
    np.testing.assert_array_equal(client[uid]["primary"]["UB"].read(), [np.eye(3)] * 2)
