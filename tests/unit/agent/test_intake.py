"""Documents in the conventions of real beamlines, from the listener to a measurement."""

import gc
import gzip
import json
import pickle
import re
import tracemalloc
from pathlib import Path

import event_model
import h5py
import numpy as np
import pytest
import tifffile

import sva_bluesky as sva
from sva_bluesky.agent.detectors import check_detectors
from sva_bluesky.agent.intake import Intake, Reduction
from sva_bluesky.beamline.documents import Listener
from sva_bluesky.beamline.runs.assets import mapped
from sva_bluesky.errors import SetupError, UserError
from sva_bluesky.states import Failure

GEOMETRY = {"dist": 0.1, "poni1": 0.002, "poni2": 0.003, "pixel1": 1e-3, "pixel2": 1e-3, "wavelength": 1e-10}


def frame(level):
    return np.full((4, 6), level, "u2")


class Run:
    def __init__(self, bench, **md):
        self.bench, self.compose, self.streams = bench, event_model.compose_run(metadata=md), {}
        self.uid = self.compose.start_doc["uid"]
        bench.on_document("start", self.compose.start_doc)

    def describe(self, stream, keys, seconds=None):
        settings = {"det": {"data": {"det_cam_acquire_time": seconds}, "timestamps": {}, "data_keys": {}}}
        owned = {key: {"source": "", **about} for key, about in keys.items()}
        self.streams[stream] = self.compose.compose_descriptor(
            stream, owned, configuration=settings if seconds else {}, validate=False
        )
        self.bench.on_document("descriptor", self.streams[stream].descriptor_doc)
        return self.streams[stream]

    def event(self, stream="primary", seconds=None, **data):
        if stream not in self.streams:
            keys = {key: {"dtype": "number", "shape": np.shape(value)} for key, value in data.items()}
            self.describe(stream, {k: v | {"object_name": "det"} for k, v in keys.items()}, seconds)
        self.bench.on_document("event", self.streams[stream].compose_event(data, {}, validate=False))
        return self

    def stop(self):
        self.bench.on_document("stop", self.compose.compose_stop())
        return self


class Bench:
    """Every reading is also reduced as a Dask worker would, which must give the same."""

    def __init__(self, axes=("x",), outcomes=(), needs_pattern=True, **options):
        self.listener, self.documents = Listener(), []
        self.intake = Intake(Reduction(**options), axes, outcomes, needs_pattern)

    def on_document(self, name, doc):
        self.documents.append((name, doc))
        self.listener(name, doc)

    def run(self, **md):
        return Run(self, **md)

    def measured(self):
        found = []
        for reading in filter(self.intake.wants, self.listener.take()):
            found.append(m := self.intake.measure(reading, True))
            worker, sent = pickle.loads(pickle.dumps((self.intake, reading.alone())))
            assert repr(self.intake.vet(worker.extract(sent, True))) == repr(m)
            if m.pattern:
                self.intake.remember(m.pattern, m.mode)
        return found

    def levels(self):
        return [m.refusal or pytest.approx(np.nanmean(m.pattern.y)) for m in self.measured()]


def within_one(read, asked):
    return None if abs(read - asked) <= 1 else f"it reads {read}, not {asked}"


def test_positions_come_from_the_event_a_monitor_the_baseline_or_the_start_document():
    bench = Bench(["a", "b", "c", "sample.d"])
    run = bench.run(a=9, b=9, c=9, sample={"d": "4.5"}).event("baseline", a=8, b=8, c=3)
    run.event("b_monitor", b=7).event("b_monitor", b=2).event(a=1, image=frame(1)).event("b_monitor", b=6)
    assert [m.position for m in bench.measured()] == [{"a": 1, "b": 2, "c": 3, "sample.d": 4.5}]
    bench.run(a=[1, 2]).event(z=1, image=frame(1))
    with pytest.raises(SetupError, match="no reading of a, only of z, image"):
        bench.measured()


def test_a_baseline_position_counts_only_if_the_axis_stayed_there():
    bench = Bench({"x": within_one})
    run = bench.run().event("baseline", x=5).event(image=frame(1))
    [reading] = filter(bench.intake.wants, bench.listener.take())
    assert bench.intake.measure(reading, False) is None
    run.event("baseline", x=50).stop()
    assert "went from 5.0 to 50.0" in bench.intake.measure(reading, False).refusal


def test_the_start_document_names_the_proposal_and_the_readback_is_the_position():
    bench = Bench({"x": within_one})
    for x in (5.3, 8, np.nan):
        bench.run(sva={"id": 7, "position": {"x": 5}, "mode": "slow"}).event(x=x, image=frame(1)).stop()
    near, far, unread = bench.measured()
    assert (near.id, near.position, near.requested, near.mode) == (7, {"x": 5.3}, {"x": 5}, "slow")
    assert (far.id, far.refusal, unread.position) == (7, "it reads 8.0, not 5.0", {})
    assert (near.failure, far.failure, unread.failure) == (None, Failure.DEVICE, Failure.DEVICE)


def test_nested_and_interleaved_runs_keep_their_own_darks_and_positions():
    bench = Bench()
    outer = bench.run(x=1).event("dark", image=frame(1))
    inner = bench.run(x=2).event("dark", image=frame(2))
    outer.event(image=frame(10))
    inner.event(image=frame(10)).stop()
    outer.event("dark", image=frame(3)).event(image=frame(10))
    assert [(m.position["x"], m.pattern.y[0]) for m in bench.measured()] == [(1, 9), (2, 8), (1, 7)]


def test_every_convention_of_darks_gives_the_same_pattern_and_no_observation():
    bench = Bench()
    bench.run(x=0, is_calibration=True).event(image=frame(500)).stop()
    classic = bench.run(x=0, dark_frame=True).event(image=frame(7)).stop()
    stream = bench.run(x=1).event("dark", image=frame(7)).event(image=frame(20)).stop()
    for earlier in (classic, stream, classic):
        bench.run(x=2, sc_dk_field_uid=earlier.uid).event(image=frame(20)).stop()
    assert bench.levels() == [13] * 4
    restarted = Bench()
    restarted.listener = Listener(recall=lambda uid: bench.documents)
    restarted.run(x=2, sc_dk_field_uid=classic.uid).event(image=frame(20))
    fixed, ignored = Bench(dark=frame(7)), Bench(dark=False)
    for other in (fixed, ignored):
        other.run(x=1).event("dark", image=frame(1)).event(image=frame(20))
    assert (restarted.levels(), fixed.levels(), ignored.levels()) == ([13], [13], [20])


def test_a_dark_that_is_missing_or_does_not_fit_is_flagged():
    bench = Bench()
    dark = bench.run(dark_frame=True, sp_computed_exposure=5).event(image=frame(7)).stop()
    bench.run(x=1, sc_dk_field_uid=dark.uid, sp_computed_exposure=5).event(image=frame(20))
    bench.run(x=1, sc_dk_field_uid=dark.uid, sp_computed_exposure=60).event(image=frame(20))
    bench.run(x=1).event("dark", 1, image=frame(7)).event(seconds=2, image=frame(20))
    bench.run(x=1).event("dark", image=frame(65535)).event(image=frame(20))
    for md in ({"sc_dk_field_uid": None}, {"sc_dk_field_uid": "lost"}, {}):
        bench.run(x=1, **md).event(image=frame(20))
    good, *refusals = bench.levels()
    reasons = [
        "5 s.*60 s",
        "1 s.*2 s",
        "dark is useless",
        "names no run",
        "run lost",
        "earlier frames had one",
    ]
    assert good == 13 and all(re.search(*pair) for pair in zip(reasons, refusals, strict=True))


def test_xpdacq_streams_give_the_mask_and_the_geometry():
    mask, image = np.eye(4, 6), frame(10) + 1000 * np.eye(4, 6)
    place = {key: GEOMETRY[key] for key in ("dist", "poni1", "poni2", "wavelength")}
    calib = {f"det_{key}": value for key, value in (place | {"detector": "Perkin detector"}).items()}
    mask, image = (np.pad(array, ((0, 252), (0, 250)), "edge") for array in (mask, image))
    streams, plain = Bench(), Bench(pixel_mask=mask)
    streams.run(x=1).event("mask", det_mask=mask).event("calib", **calib).event(image=image)
    binned = {"pixel1": 1.6e-3, "pixel2": 1.6e-3}
    plain.run(x=1, calibration_md=place | binned).event(image=image)
    [ours], [theirs] = streams.measured(), plain.measured()
    np.testing.assert_allclose(ours.pattern.y, theirs.pattern.y)
    np.testing.assert_allclose(ours.pattern.abscissa, theirs.pattern.abscissa)


def test_each_run_is_integrated_with_its_own_calibration():
    bench = Bench()
    for md in ({"calibration_md": GEOMETRY}, {"calibration_md": GEOMETRY | {"dist": 0.2}}, {}):
        bench.run(x=1, **md).event(image=frame(10))
    near, far, bare = bench.measured()
    assert near.pattern.abscissa[-1] == pytest.approx(2 * far.pattern.abscissa[-1], rel=0.01)
    assert "calibration" in bare.refusal and bench.intake.integrates


def test_a_reduced_pattern_is_taken_as_it_is():
    bench, y = Bench(abscissa="q"), [-1, 0, 65535, 65535]
    md = {"calibration_md": GEOMETRY, "sc_dk_field_uid": "elsewhere"}
    for seconds in (1, 5):
        bench.run(x=1, sp_computed_exposure=seconds, **md).event(q=[1, 2, 3, 4], intensity=y)
    assert [(list(m.pattern.abscissa), list(m.pattern.y)) for m in bench.measured()] == [
        ([1, 2, 3, 4], y)
    ] * 2


@pytest.mark.parametrize(
    ("options", "levels"),
    [
        ({}, [100, 150]),
        ({"monitor": "i0"}, [100, 100]),
        ({"monitor": "i0", "normalise": "monitor"}, [25, 25]),
        ({"normalise": "exposure"}, [50, 75]),
        ({"normalise": "exposure", "exposure": "live_s"}, [100, 100]),
        ({"normalise": "none", "monitor": "i0"}, [100, 300]),
        ({"flat": np.full((4, 6), 2)}, [50, 75]),
    ],
)
def test_normalisation(options, levels):
    bench = Bench(**options)
    bench.run(x=1).event(seconds=2, image=frame(100), i0=4, live_s=1)
    bench.run(x=2).event(seconds=4, image=frame(300), i0=12, live_s=3)
    assert bench.levels() == levels


def test_a_short_exposure_or_another_mode_is_no_lost_beam():
    bench = Bench()
    bench.run(x=1).event(seconds=50, image=frame(1000))
    bench.run(x=1).event(seconds=1, image=frame(20))
    bench.run(x=1).event("primary_quick", sva_id=1, sva_mode="quick", spectrum=[1, 3])
    bench.run(x=1).event(seconds=50, image=frame(20)).event(image=frame(1000)[:2])
    *levels, faint, cropped = bench.levels()
    assert levels == [1000, 1000, 2] and faint.startswith("no beam: 2.0%")
    assert "(2, 6)" in cropped and "(4, 6)" in cropped


def test_read_noise_does_not_hide_a_lost_beam_even_at_the_first_frame():
    rng, bench = np.random.default_rng(0), Bench()
    run = bench.run(x=1).event("dark", image=rng.normal(1000, 30, (200, 200)))
    for signal in (0, 20, 0.2):
        run.event(image=rng.normal(1000 + signal, 30, (200, 200)))
    assert [(m.refusal or "used")[:7] for m in bench.measured()] == ["no beam", "used", "no beam"]


def test_an_empty_frame_is_the_points_fault_once_the_beam_is_known_to_be_there():
    blind, watched = Bench(), Bench(monitor="i0")
    run = blind.run(x=1).event(image=frame(0))
    assert blind.levels()[0].startswith("no beam: every value is zero")
    blind.intake.excuse()
    run.event(image=frame(0))
    watched.run(x=1).event(image=frame(0), i0=5).event(image=frame(0), i0=0)
    assert blind.levels() + watched.levels() == [*["every value is zero"] * 2, "no beam: i0 reads 0"]


@pytest.mark.parametrize(
    ("options", "failures"),
    [
        ({"monitor": "i0"}, ["no beam", "no beam", "frame", "frame"]),
        ({"monitor": "i0", "normalise": "monitor"}, ["no beam", "no beam", "frame", "frame"]),
        ({"exposure": "live_s"}, ["faint", "faint", "blank", "frame"]),
        ({"exposure": "live_s", "normalise": "exposure"}, ["faint", "faint", "blank", "frame"]),
        ({"min_flux": 0}, ["frame", "frame"]),
    ],
)
def test_files_and_documents_give_the_same_measurements(tmp_path, options, failures):
    """The monitor's current is negative. The last frames are faint, unlit, empty and cropped."""
    frames = [frame(level) for level in (100, 300, 200, 150, 250, 2, 1, 0)] + [frame(100)[:2]]
    currents, seconds = [-4, -9, -8, -5, -7, -0.1, 0, -6, -4], [1, 2, 2, 1, 2, 1, 1, 1, 1]
    bench, log = Bench(**options), ["file,x,i0,live_s"]
    for x, (image, i0, live_s) in enumerate(zip(frames, currents, seconds, strict=True)):
        bench.run(x=x).event(image=image, i0=i0, live_s=live_s)
        np.save(tmp_path / f"f{x}.npy", image)
        log.append(f"f{x}.npy,{x},{i0},{live_s}")
    (tmp_path / "log.csv").write_text("\n".join(log))
    live, offline = bench.measured(), sva.analyse(tmp_path, axes="x", suggest=0, **options)
    assert [m.failure for m in live if m.refusal] == failures
    for (_, why), m in zip(offline.refused, [m for m in live if m.refusal], strict=True):
        assert why.split("%")[-1] == m.refusal.split("%")[-1]  # files are held against later ones too
    points = sva.read(tmp_path, axes="x", **options)
    np.testing.assert_allclose([p["pattern"] for p in points], [m.pattern.y for m in live if m.pattern])


def test_the_manuals_reducer_gets_a_clean_frame_and_is_stored_by_name(tmp_path):
    page, names = (Path(__file__).parents[3] / "docs/how-to/frames.md").read_text(encoding="utf-8"), {}
    exec(re.search(r"```python\n(import numpy.*?)\nRE\(", page, re.DOTALL)[1], names)
    image, dark = frame(10) + np.arange(6, dtype="u2"), frame(3)
    image[0, 0], mask = 65535, np.eye(4, 6, 1)
    np.save(tmp_path / "f.npy", image)
    reduction = Reduction(reducer=names["spectrum"], pixel_mask=mask)
    listener, intake = (bench := Bench()).listener, Intake(reduction, ["x"])
    bench.run(x=1, calibration_md=GEOMETRY).event("dark", image=dark).event(image=image)
    live = intake.measure(listener.take()[-1], True).pattern
    [read] = sva.read(tmp_path, reducer=names["spectrum"], pixel_mask=mask, dark=dark)
    assert live.y.tolist() == read["pattern"].tolist() == [7, 8, 9, 10, 11, 12]
    assert live.abscissa.tolist() == read["abscissa"].tolist() == (7100 + 0.25 * np.arange(6)).tolist()
    intake.remember(live)
    assert not intake.integrates
    assert intake.describe()["reducer"] == reduction.plain()["reducer"] == "function spectrum"


def test_a_reducer_that_fails_refuses_a_frame_and_one_that_gives_no_pattern_ends_the_campaign():
    failing, wrong = Bench(reducer=np.linalg.inv), Bench(reducer=np.sqrt)
    for bench in (failing, wrong):
        bench.run(x=1).event(image=frame(5))
    assert failing.levels()[0].startswith("the reducer failed: LinAlgError")
    with pytest.raises(SetupError, match=r"must return a 1D pattern.*\(4, 6\)"):
        wrong.measured()


def test_outcomes_and_further_detectors():
    robot = Bench(outcomes=["yield"], needs_pattern=False)
    robot.run(x=1).event(**{"yield": 80, "other": 1}).event(**{"yield": np.nan, "other": 1})
    good, bad = robot.measured()
    assert (good.outcomes, good.pattern, bad.refusal) == ({"yield": 80}, None, "yield reads nan")
    both = Bench(pattern=["spectrum", "image"], pixel_mask=np.eye(4, 6))
    both.run(x=1).event(spectrum=[1, 2], image=frame(3))
    [m] = both.measured()
    assert m.pattern.y.tolist() == [1, 2] and np.isnan(m.others["image"].y).sum() == 4


def test_a_windows_writers_tiffs_are_found_through_the_path_map(tmp_path):
    for i in range(4):
        tifffile.imwrite(tmp_path / f"f_{i:06}.tiff", frame(10 * i + 10))
    bench = Bench(path_map={"Z:\\data": "/nowhere", "Z:\\data\\pe1": tmp_path})
    options = {"template": "%s%s_%6.6d.tiff", "filename": "f", "frame_per_point": 2}
    runs = [bench.run(x=1)]
    resource = runs[0].compose.compose_resource("AD_TIFF", "Z:\\", "data\\pe1\\", options, "windows")
    bench.on_document("resource", resource.resource_doc)
    for point in range(2):  # the detector stays staged, so the second run has no resource of its own
        runs[-1].describe(
            "primary", {"image": {"dtype": "array", "shape": [6, 4, 0], "external": "FILESTORE:"}}
        )
        bench.on_document("datum", datum := resource.compose_datum({"point_number": point}))
        runs[-1].event(image=datum["datum_id"]).stop()
        runs.append(bench.run(x=2))
    assert bench.levels() == [15, 35]
    assert mapped("/data2/a.h5", {"/data": "/mnt"}) == "/data2/a.h5"


def test_several_spectra_to_a_point_are_averaged_and_not_taken_for_an_image(tmp_path):
    with h5py.File(tmp_path / "mca.h5", "w") as file:
        file["data"] = np.arange(12).reshape(4, 3)
    run = (bench := Bench(path_map={"/ioc": tmp_path})).run(x=1)
    stream = run.describe("primary", {"mca": {"dtype": "array", "shape": [2, 3], "external": "STREAM:"}})
    options = {"dataset": "/data", "chunk_shape": [1, 3]}
    resource = run.compose.compose_stream_resource(
        "application/x-hdf5", "file://ioc/ioc/mca.h5", "mca", options
    )
    bench.on_document("stream_resource", resource.stream_resource_doc)
    spans = {"start": 0, "stop": 2}, {"start": 1, "stop": 3}
    bench.on_document("stream_datum", resource.compose_stream_datum(*spans, descriptor=stream.descriptor_doc))
    run.stop()
    assert [m.pattern.y.tolist() for m in bench.measured()] == [[1.5, 2.5, 3.5], [7.5, 8.5, 9.5]]


@pytest.mark.parametrize(
    ("about", "mask", "error"),
    [
        ({"shape": [1, 4, 6]}, (3, 3), r"\(3, 3\).*\(4, 6\)"),
        ({"shape": [1, 4, 6], "external": "FILESTORE:"}, (8, 8), r"\(8, 8\).*\(4, 6\)"),
        ({"shape": [9000, 9000]}, (3, 3), "limit"),
        ({"shape": [1, 4, 6], "external": "FILESTORE:"}, (2, 3), None),  # a plugin may bin it
        ({"shape": [6, 4, 0]}, (3, 3), None),
        ({"shape": [6, 4]}, (4, 6), None),
    ],
)
def test_a_mask_is_held_against_the_descriptor_where_that_can_be_believed(about, mask, error):
    reduction, offer = Reduction(pixel_mask=np.zeros(mask)), ({"image": {"dtype": "array", **about}}, [], [])
    if error:
        with pytest.raises(SetupError, match=error):
            check_detectors(reduction, *offer)
    else:
        assert check_detectors(reduction, *offer) is None


@pytest.mark.parametrize(
    "option",
    [
        {"normalise": "i0"},
        {"normalise": "monitor"},
        {"flip": "yes"},
        {"path_map": "/a"},
        {"polarization": 2},
        {"reducer": "module.function"},
        {"bins": 10, "reducer": np.ravel},
    ],
)
def test_a_bad_option_is_named(option):
    with pytest.raises(UserError, match=next(iter(option))):
        Reduction.parse(option)


def test_only_options_that_were_given_are_recorded():
    usual = dict.fromkeys(["pattern", "abscissa", "monitor", "geometry", "masked_pixels", "bins"])
    assert Intake(Reduction(path_map={"/a": "/b"}), []).describe() == usual
    assert Intake(Reduction(flip=True), []).describe() == usual | {"flip": True}
    plain = Reduction(poni="a.poni", flat=np.ones((2, 2)), dark=False, pattern=("a", "b")).plain()
    assert plain == {
        "poni": str(Path("a.poni").absolute()),
        "flat": "array",
        "dark": False,
        "pattern": ["a", "b"],
    }


def test_memory_does_not_grow_with_runs_darks_or_runs_that_never_stop():
    bench, held = Bench(), []
    tracemalloc.start()
    for _ in range(2):
        for number in range(300):
            run = bench.run(x=1).event("dark", image=np.ones((30, 30))).event(image=np.full((30, 30), 5))
            bench.on_document(
                "resource", run.compose.compose_resource("AD_HDF5", "/", "a", {}, validate=False).resource_doc
            )
            if number % 2:
                run.stop()
            bench.intake.remember(bench.intake.measure(bench.listener.take()[-1], True).pattern)
            bench.documents.clear()
        gc.collect()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[1] - held[0] < 150_000  # the frames of 300 runs take 4,300,000


@pytest.mark.parametrize(
    ("name", "options", "outcomes"),
    [
        (
            "docs-aps/usaxs_9idc_10runs.json.gz",
            {"pattern": "I0_USAXS", "normalise": "none"},
            {"used", "scan", "lacks"},
        ),
        (
            "docs-aps/usaxs_9idc_10runs.json.gz",
            {"stream": "mca", "pattern": "struck_mca1_spectrum"},
            {"used"},
        ),
        ("docs-aps/usaxs_12ide_failed_run.json", {}, set()),
        ("docs-aps/start_stop_only.jsonl", {}, set()),
        ("docs-aps/adsim_resource_datum.jsonl", {}, {"the frame cannot be read"}),
        ("docs-nsls2-stream/manta_stream_datum.jsonl", {}, {"the frame cannot be read"}),
    ],
)
def test_recorded_streams(shared_data, tmp_path, name, options, outcomes):
    """The files of their frames were not published, and the ten runs have different detectors."""
    path, bench = shared_data(name), Bench(["scan_id"], path_map={"/": tmp_path}, **options)
    text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    seen = set()
    for pair in map(json.loads, text.splitlines()) if path.suffix == ".jsonl" else json.loads(text):
        bench.on_document(*pair)
        try:
            seen |= {(m.refusal or "used").partition(":")[0] for m in bench.measured()}
        except SetupError as error:
            seen.add("lacks" if "is not among" in str(error) else "scan" if "a scan" in str(error) else error)
    assert seen == outcomes


def test_the_manuals_example_reduces_a_stored_run():
    page = (Path(__file__).parents[3] / "docs/how-to/frames.md").read_text(encoding="utf-8")
    bench, names = Bench(), {}
    bench.run().event(temperature=300, image=frame(5), i0=1).event(
        temperature=310, image=frame(10), i0=2
    ).stop()
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[-1], {"documents": bench.documents}, names)
    assert names["patterns"][310].tolist() == [5] * 24


def test_a_detectors_errors_go_with_its_pattern_and_are_scaled_with_it():
    bench, y = Bench(monitor="i0"), np.arange(100.0, 140)
    run = bench.run()
    for i0, errors in ((1, y**0.5), (2, y**0.5), (1, y[:3])):
        run.event(x=i0, spectrum=y, spectrum_errors=errors, i0=i0)
    first, brighter, odd = (m.as_point() for m in bench.measured())
    assert first["errors"] == pytest.approx(y**0.5) and brighter["errors"] == pytest.approx(y**0.5 / 2)
    assert odd["pattern"] == pytest.approx(y) and "errors" not in odd
