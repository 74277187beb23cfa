"""Scenarios 1 to 12, in the RunEngine's process."""

import json
from contextlib import closing

import bluesky.plans as bp
import numpy as np
import pytest
from bluesky.suspenders import SuspendFloor
from bluesky.utils import RunEngineInterrupted
from ophyd.sim import SynSignal

from sim_iocs.batio3 import barium_titanate
from sva_bluesky.storage.journal import Journal

pytestmark = pytest.mark.usefixtures("no_picture")


def misfit(campaign):
    """How far the worst pattern is from barium titanate's, whatever its scale, as a share of its length."""
    sample, worst = barium_titanate(), 0.0
    for x, y in zip(campaign.x, campaign.y, strict=True):
        true = np.interp(campaign.abscissa, sample.abscissa, sample.patterns(x[None])[0])[np.isfinite(y)]
        y = y[np.isfinite(y)]
        worst = max(
            worst, np.linalg.norm(y / y.sum() - true / true.sum()) / np.linalg.norm(true / true.sum())
        )
    return worst


def test_01_an_event_repeated_by_a_rewind_replaces_the_first_try(rig, agent, pause_at):
    rig.spoil = {2: lambda y: y * 0.5}
    with pytest.raises(RunEngineInterrupted):
        rig.RE(pause_at(bp.list_scan([rig.detector], rig.x, [1, 2, 3]), "save", 2))
    agent.catch_up()
    rig.RE.resume()
    agent.catch_up()
    assert [event["seq_num"] for event in rig.emitted("event")] == [1, 2, 2, 3]
    np.testing.assert_allclose(agent.campaign.y, [rig.spectrum(x) for x in (1, 2, 3)])
    assert len(agent.journal.measurements(every=True)) == 3


def test_01_a_beam_dump_under_a_suspender_costs_no_point_and_repeats_none(night, rig):
    night = night(speedup=300)
    rig.RE.install_suspender(SuspendFloor(night.beamline.ring_current, 100))
    plan = night.run(night.beamline.cryostream, 150, 170, num=3, progress=night.at(1, "beam_dump", 300))
    np.testing.assert_allclose(plan.campaign.x[:, 0], [150, 160, 170], atol=0.6)
    assert np.ptp(np.nansum(plan.campaign.y, 1)) < 0.05 * np.nansum(plan.campaign.y[0])


@pytest.mark.parametrize(("monitor", "dark"), [(None, 0.1), (None, 0), ("i0", 0)])
def test_02_an_hour_without_beam_is_waited_out_and_no_dark_frame_is_kept(night, rig, monitor, dark):
    night = night(speedup=2000, dark=dark)
    detectors = [night.beamline.camera, night.beamline.monitor]
    options = {"detectors": detectors, "monitor": monitor, "progress": night.at(2, "beam_dump", 3600)}
    plan = night.run(night.beamline.cryostream, 150, 180, num=4, **options)
    np.testing.assert_allclose(np.sort(plan.campaign.x[:, 0]), [150, 160, 170, 180], atol=0.6)
    assert night.ask("failures") and all(reason.startswith("no beam") for reason in night.ask("failures"))
    assert any(line.startswith("Waiting for beam") for line in rig.said)
    [dump], lit = night.logged("fault"), [e["time"] for e in night.logged("exposure") if e["beam"]]
    assert lit[-1] - dump["time"] > 3600 / 2000
    assert misfit(plan.campaign) < 0.3


@pytest.mark.parametrize("aid", ["monitor", "shutter"])
def test_02_a_campaign_that_begins_without_beam_waits_for_it(night, aid):
    night = night(speedup=2000)
    beamline = night.beamline
    options = {
        aid: {"monitor": "i0", "shutter": beamline.shutter}[aid],
        "progress": night.at(0, "beam_dump", 900),
    }
    plan = night.run(
        beamline.cryostream, 150, 160, detectors=[beamline.camera, beamline.monitor], num=2, **options
    )
    assert len(plan.campaign) == 2 and misfit(plan.campaign) < 0.3


def test_02_a_beam_that_never_returns_ends_the_campaign_with_that_reason(rig):
    rig.spoil = dict.fromkeys(range(4, 100), lambda y: y * 0.001)
    plan = rig.run(num=20, beam_timeout_s=0)
    assert (len(plan.campaign), plan.gave_up) == (3, True) and (rig.folder / "series.npz").exists()
    assert "no beam" in plan.ending and "no beam" in rig.emitted("stop")[0]["reason"]


@pytest.mark.parametrize(
    ("late_s", "patience_s"), [(2, 30), (1e6, 0.3)], ids=["2 s late", "only once closed"]
)
def test_03_a_late_file_is_taken_in_once(night, late_s, patience_s):
    night = night()
    options = {"file_timeout_s": patience_s, "progress": night.at(1, "late_file", late_s)}
    plan = night.run(night.beamline.cryostream, 150, 170, num=3, **options)
    assert (len(plan.campaign), len(night.logged("exposure")), night.ask("failures")) == (3, 3, [])


def test_03_a_frame_that_is_never_written_fails_its_point_only(night):
    night = night(speedup=3000)
    options = {"file_timeout_s": 0.3, "progress": night.at(1, "missing_file")}
    plan = night.run(night.beamline.cryostream, 150, 420, num=3, **options)
    [reason] = night.ask("failures")
    assert "the frame cannot be read" in reason and len(plan.campaign) == 3
    assert misfit(plan.campaign) < 0.3  # no later frame has taken the lost one's place


@pytest.mark.parametrize("lost_darks", [0, 1])
def test_04_a_dark_is_subtracted_and_is_no_observation(night, rig, lost_darks):
    night = night(dark=20)
    night.cause("missing_file", lost_darks)
    options = {"shutter": night.beamline.shutter, "dark_every_s": 1e6, "file_timeout_s": 0.3}
    plan = night.run(night.beamline.cryostream, 150, 170, num=3, **options)
    assert [entry["beam"] for entry in night.logged("exposure")] == [0, 1] * lost_darks + [0, 1, 1, 1]
    assert len(plan.campaign) == 3 and misfit(plan.campaign) < 0.3


@pytest.mark.parametrize(("kind", "marker"), [("i4", -1), ("u2", 65535), ("f4", np.nan)])
def test_05_marker_pixels_count_as_masked(rig, tmp_path, kind, marker):
    clean, mask = np.random.default_rng(0).integers(50, 100, (32, 32)).astype(kind), np.zeros((32, 32), bool)
    mask[8:18], mask[25, 3] = True, True
    marked = SynSignal(lambda: np.where(mask, marker, clean).astype(kind), name="image")
    masked = {"detectors": [SynSignal(lambda: clean, name="image")], "pixel_mask": mask}
    one = rig.run(detectors=[marked], num=2, bins=16).campaign
    other = rig.run(num=2, bins=16, folder=tmp_path / "other", **masked).campaign
    np.testing.assert_allclose(one.y, other.y, rtol=1e-6)
    assert np.isnan(one.y).any() and np.isfinite(one.values()).all()


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda y: y * 0, "zero"),
        (lambda y: y * np.nan, "NaN"),
        (lambda y: np.full(len(y), 65535, "u2"), "saturated"),
    ],
)
def test_06_a_useless_frame_is_refused_and_its_point_measured_again(rig, spoil, reason):
    rig.spoil = {3: spoil}
    plan = rig.run(num=5)
    [(position, refusal)] = rig.query("SELECT position, refusal FROM measurements WHERE refusal NOT NULL")
    assert reason in refusal and reason in rig.said[-1]
    assert (len(plan.campaign), rig.exposures) == (5, 6)
    assert plan.campaign.x[2, 0] == json.loads(position)["x"]


def test_06_a_point_that_keeps_failing_is_given_up(rig):
    whole = rig.spectrum
    rig.spectrum = lambda x: whole(x) * (np.nan if x == 5 else 1)
    plan = rig.run(candidates=[0, 5, 10])
    assert sorted(plan.campaign.x[:, 0]) == [0, 10] and rig.exposures == 5 and not plan.gave_up


def test_07_the_array_is_trusted_and_a_change_of_size_is_refused(rig):
    shapes = iter([(6, 8), (6, 8), (1, 6, 8), (3, 6, 8), *[(3, 4)] * 9])
    image = SynSignal(lambda: np.full(next(shapes), 7.0), name="image")
    plan = rig.run(detectors=[image], num=9, max_failures=2)
    assert len(plan.campaign) == 3 and np.ptp(plan.campaign.y) == 0
    assert "(3, 4)" in plan.ending and "(6, 8)" in plan.ending
    assert len(np.load(rig.folder / "series.npz")["y"]) == 3


def test_08_a_clashing_or_absent_key_is_named_before_anything_moves(rig):
    with pytest.raises(ValueError, match="both report 'x'"):
        rig.run(detectors=[rig.detector, SynSignal(name="x")], num=3)
    with pytest.raises(ValueError, match=r"'image' is not among .*spectrum"):
        rig.run(pattern="image", num=3)
    rig.x.setpoint.name = "x"
    with pytest.raises(ValueError, match=r"x\.setpoint and x\.readback both report 'x'"):
        rig.run(num=3)
    assert rig.x.targets == []


def test_09_a_run_whose_start_was_lost_is_ignored_until_it_is_heard_whole(rig, agent):
    rig.RE(bp.list_scan([rig.detector], rig.x, [1, 2]))
    start = rig.documents.pop(0)
    agent.catch_up()
    assert len(agent.campaign) == 0
    rig.documents += [start, *rig.documents]
    agent.catch_up()
    assert agent.campaign.x[:, 0].tolist() == [1, 2]


def test_10_a_reduction_that_raises_does_not_fail_the_run(rig, monkeypatch):
    monkeypatch.setattr("sva_bluesky.reduction.reducer.Reducer.reduce_clean", lambda *_, **__: 1 / 0)
    plan = rig.run(num=3, max_failures=2)
    assert "ZeroDivisionError" in plan.ending
    assert rig.emitted("stop")[0]["exit_status"] == "success"


def test_11_runs_wait_on_disk_while_tiled_is_down_and_are_then_stored_once(rig, tmp_path, monkeypatch):
    from tiled.client import from_uri
    from tiled.server import SimpleTiledServer

    monkeypatch.setattr("tiled.client.utils.TILED_RETRY_ATTEMPTS", 1)
    with SimpleTiledServer(tmp_path / "server", api_key="key") as server:
        uri, port = server.uri, server.port
        plan = rig.run(num=3, tiled=uri, progress=lambda campaign, _: len(campaign) == 1 and server.close())
    assert len(plan.campaign) == 3 and "Writing to Tiled" in rig.said[-1]
    with pytest.raises(ConnectionError):
        rig.run(num=4, tiled=uri)
    assert rig.exposures == 3
    with SimpleTiledServer(tmp_path / "server", api_key="key", port=port):
        for num in (4, 4):
            rig.run(num=num, tiled=uri)
        assert [len(run["primary"]["x"].read()) for run in from_uri(uri).values()] == [3, 1]


def test_12_every_record_is_plain_json_also_when_it_began_as_a_tensor(rig):
    rig.run(rig.x, np.float32(0), np.int64(10), num=np.int64(5), strategy="paper")
    with closing(Journal(rig.folder / "journal.sqlite", read_only=True)) as journal:
        proposals = [vars(decision.proposal) for decision in journal.decisions()]
    notes = [
        {k: v for k, v in event["data"].items() if k.startswith("sva_")} for event in rig.emitted("event")
    ]
    stored = [json.loads(text) for (text,) in rig.query("SELECT value FROM state")]
    records = [*rig.emitted("start"), *rig.emitted("stop"), *proposals, *notes, *stored]
    assert len(proposals) == 5 and json.loads(json.dumps(records, allow_nan=False))
