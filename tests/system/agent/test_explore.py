"""`explore` as a plan like `scan`."""

import json
import threading

import numpy as np
import pytest
from bluesky import SupplementalData
from bluesky.callbacks.best_effort import BestEffortCallback
from bluesky.plan_stubs import trigger_and_read
from bluesky.preprocessors import plan_mutator
from bluesky.suspenders import SuspendBoolLow
from bluesky.utils import RunEngineInterrupted
from ophyd import Signal
from ophyd.sim import SynAxis, SynGauss
from ophyd.status import Status

import sva_bluesky as sva

pytestmark = pytest.mark.usefixtures("no_picture")


def test_it_reads_like_scan(RE, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    motor = SynAxis(name="motor")
    detector, documents, table = SynGauss("det", motor, "motor", 0, 1), [], BestEffortCallback()
    table.disable_plots()
    plans = [sva.explore([detector], motor, 0, 40, 6, md={"user": "u"}, tiled=False) for _ in range(2)]
    [uid] = RE(plans[0], [table, lambda name, doc: documents.append(doc)])
    start, stop = documents[0], documents[-1]
    assert (start["uid"], start["plan_name"], start["user"], start["num_points"]) == (uid, "explore", "u", 6)
    assert (start["detectors"], start["motors"]) == (["det"], ["motor"])
    assert start["hints"]["dimensions"] == [(["motor"], "primary")]
    assert (stop["exit_status"], stop["num_events"]) == ("success", {"primary": 6})
    json.dumps(start, allow_nan=False)
    assert "|         6 |" in capsys.readouterr().out
    np.testing.assert_allclose(plans[0].campaign.y, np.exp(-(plans[0].campaign.x ** 2) / 2))
    assert plans[0].campaign.axes[0].speed is None
    assert plans[0].folder.parent == tmp_path / "sva-campaigns" and plans[0].folder != plans[1].folder


def test_each_reason_is_in_its_event_and_in_the_journal(rig):
    rig.run(num=5)
    journal = rig.query("SELECT id, reason, accepted, outcome FROM suggestions")
    assert journal == [
        (e["data"]["sva_id"], e["data"]["sva_reason"], 1, "measured") for e in rig.emitted("event")
    ]
    assert all(reason for _, reason, *_ in journal)


def test_the_agent_works_on_its_own_thread_and_leaves_nothing(rig):
    threads = set()

    def distance(a, b):
        threads.add(threading.current_thread().name)
        return float(np.abs(a - b).sum())

    subscribers = len(rig.RE.dispatcher._token_mapping)
    rig.run(num=4, distance=distance)
    assert threads == {"sva-agent_0"}
    assert not any(thread.name.startswith("sva") for thread in threading.enumerate())
    assert len(rig.RE.dispatcher._token_mapping) == subscribers
    with pytest.raises(ValueError, match="pass it again"):
        sva.load(rig.folder)
    assert len(sva.load(rig.folder, distance=distance)) == 4


def test_baselines_are_no_observations(rig):
    rig.RE.preprocessors.append(SupplementalData(baseline=[rig.x, rig.detector]))
    assert len(rig.run(num=3).campaign) == 3
    assert len(rig.emitted("event")) == 5


def test_options_reach_the_campaign_and_each_axis(rig):
    plan = rig.run(
        *(rig.x, 0, 10, rig.y, 0, 10),
        num=8,
        resolution={rig.x: 2},
        speed={"y": 5},
        mask=lambda x, y: x + y <= 10,
    )
    x, y = plan.campaign.x.T
    assert [(a.resolution, a.speed) for a in plan.campaign.axes] == [(2, None), (None, 5)]
    assert (x % 2 == 0).all() and (x + y <= 10).all()


def test_candidates_end_a_campaign(rig):
    plan = rig.run(candidates=[[1], [4], [9]])
    assert sorted(plan.campaign.x[:, 0]) == [1, 4, 9]
    assert "no new position" in plan.ending


def test_an_abscissa_may_be_a_reading(rig):
    q = Signal(name="q", value=np.linspace(1, 5, 40))
    plan = rig.run(detectors=[rig.detector, q], num=2, abscissa="q", abscissa_range=(2, 4))
    np.testing.assert_array_equal(plan.campaign.abscissa, q.get())


def test_every_point_is_approached_from_one_side(rig):
    plan = rig.run(num=10, approach="up", strategy="random")
    assert len(rig.x.targets) > 10
    for x in plan.campaign.x[1:, 0]:
        assert rig.x.targets[rig.x.targets.index(x) - 1] < x


@pytest.mark.parametrize(("way", "sign"), [("up", 1), ("down", -1)])
def test_a_one_way_axis_does_not_even_go_back_to_its_start(rig, way, sign):
    rig.x.readback.put(4.0)
    rig.x.behave = lambda target: target - 0.01 * sign
    rig.run(num=6, one_way=way)
    assert len(rig.x.targets) == 6 and (np.diff([4, *rig.x.targets]) * sign >= 0).all()
    assert "only 4 to" in rig.said[0]


@pytest.mark.parametrize("command", ["set", "trigger", "create", "read", "save"])
def test_a_pause_at_any_step_costs_no_point_and_repeats_none(rig, pause_at, command):
    plan = rig.plan(num=5)
    with pytest.raises(RunEngineInterrupted):
        rig.RE(pause_at(plan, command, 3))
    rig.RE.resume()
    assert [event["seq_num"] for event in rig.emitted("event")] == [1, 2, 3, 4, 5]
    np.testing.assert_allclose(plan.campaign.y, [rig.spectrum(x) for x in plan.campaign.x[:, 0]])
    assert len(np.unique(plan.campaign.x)) == 5 and not rig.query(
        "SELECT 1 FROM suggestions WHERE detail > ''"
    )


def test_a_pause_while_the_agent_thinks_loses_nothing(rig):
    go_on = threading.Event()

    def progress(campaign, proposal):
        if len(campaign) == 2:
            rig.RE.request_pause()
            go_on.wait(60)

    plan = rig.plan(num=4, progress=progress)
    with pytest.raises(RunEngineInterrupted):
        rig.RE(plan)
    go_on.set()
    rig.RE.resume()
    assert len(plan.campaign) == len(rig.emitted("event")) == 4


@pytest.mark.parametrize(("end", "status"), [("abort", "abort"), ("stop", "success"), ("halt", "abort")])
def test_ending_early_keeps_the_data_and_frees_the_folder(rig, pause_at, end, status):
    with pytest.raises(RunEngineInterrupted):
        rig.RE(pause_at(rig.plan(num=5), "set", 3))
    getattr(rig.RE, end)()
    assert rig.emitted("stop")[0]["exit_status"] == status
    assert len((rig.folder / "measurements.csv").read_text().splitlines()) == 3
    assert [row[0] for row in rig.query("SELECT outcome FROM suggestions")] == ["measured"] * 2 + ["released"]
    assert len(rig.run(num=5).campaign) == 5


@pytest.mark.parametrize(
    ("bounds", "options", "message"),
    [
        ((10, 0), {"num": 3}, r"x: low \(10\) must be below high \(0\)"),
        ((0, 200), {"num": 3}, "beyond the device's limits, -100 to 100"),
        ((0, 10), {}, "say when to stop"),
        ((0,), {"num": 3}, "motor, start, stop"),
        ((0, 10), {"num": 0}, "num must be"),
        ((0, 10), {"num": 3, "budget": 5}, "Did you mean budget_s"),
        ((0, 10), {"num": 3, "speed": {"z": 1}}, "the motors are x"),
        ((0, 10), {"num": 3, "pattern": "image"}, "'image' is not among .*: spectrum"),
        ((0, 10), {"num": 3, "readback": "rbv"}, "x_setpoint, x"),
        ((0, 10), {"num": 3, "poni": "absent.poni"}, "No such file.*absent.poni"),
        ((0, 10), {"num": 3, "pixel_mask": __file__}, "cannot be read as an image"),
        ((0, 10), {"num": 3, "folder": "run#3"}, "with # or"),
        ((0, 10), {"num": 3, "acquisition": "pi"}, "acquisition would have no effect"),
        ((0, 10), {"num": 3, "dark_every_s": 60}, "dark_every_s would have no effect"),
        ((0, 10), {"num": 3, "companions": {"b": {"acquisition": "pi"}}}, "would have no effect"),
        ((0, 10), {"num": 3, "max_failures": "9"}, "max_failures must be a valid integer, not '9'"),
        ((0, 10), {"num": 3, "tiled": 5}, "tiled must be"),
        ((-9, -5), {"num": 3, "one_way": "up"}, "already at 0, beyond the range"),
    ],
)
def test_a_mistake_is_named_before_anything_moves(rig, bounds, options, message):
    with pytest.raises((ValueError, OSError), match=message):
        rig.run(rig.x, *bounds, **options)
    assert (rig.x.targets, rig.exposures, rig.documents, rig.folder.exists()) == ([], 0, [], False)


def test_unclear_or_clashing_keys_are_named_before_anything_moves(rig):
    with pytest.raises(ValueError, match=r"give: other, spectrum\. Choose one, as in pattern="):
        rig.run(detectors=[rig.detector, Signal(name="other", value=np.ones(5))], num=3)
    with pytest.raises(ValueError, match="both report 'x'"):
        rig.run(detectors=[rig.detector, Signal(name="x")], num=3)
    assert rig.x.targets == []


def test_a_one_way_axis_that_was_moved_on_during_a_pause_is_not_taken_back(rig, pause_at):
    with pytest.raises(RunEngineInterrupted):
        rig.RE(pause_at(rig.plan(num=6, one_way="up", strategy="grid"), "set", 2))
    rig.x.readback.put(7.0)
    rig.RE.resume()
    assert rig.x.targets[:2] == [0, 2] and min(rig.x.targets[2:]) >= 7


def test_a_frame_taken_while_a_suspender_trips_is_taken_again(rig):
    ring = Signal(name="ring", value=1)
    rig.RE.install_suspender(SuspendBoolLow(ring))
    suspended = threading.Event()

    def dump(y):
        threading.Thread(target=ring.put, args=(0,)).start()
        return y * 0.5  # too bright for the check of the flux

    def hook(msg):
        if msg.command == "_start_suspender":
            suspended.set()
            threading.Thread(target=ring.put, args=(1,)).start()

    def trigger(begin=rig.detector.trigger):
        status = begin()
        return Status() if rig.exposures == 2 and not suspended.is_set() else status

    rig.spoil, rig.RE.msg_hook, rig.detector.trigger = {2: dump}, hook, trigger
    plan = rig.run(num=3, timeout_s=3)
    np.testing.assert_allclose(plan.campaign.y, [rig.spectrum(x) for x in plan.campaign.x[:, 0]])
    assert (rig.exposures, len(rig.emitted("event"))) == (4, 3)


def test_the_same_seed_gives_the_same_points(rig, tmp_path):
    first = rig.run(num=12, seed=3).campaign
    rig.x.readback.put(0.0)
    second = rig.run(num=12, seed=3, folder=tmp_path / "again").campaign
    np.testing.assert_array_equal(first.x, second.x)


def test_a_dark_is_subtracted_and_is_no_observation(rig):
    def dark_first(msg):
        return (None, trigger_and_read([rig.detector], "dark")) if msg.command == "open_run" else (None, None)

    rig.spoil = {1: lambda y: np.full(40, 0.5)}
    rig.RE(plan_mutator(plan := rig.plan(num=2), dark_first))
    np.testing.assert_allclose(plan.campaign.y, [rig.spectrum(x) - 0.5 for x in rig.x.targets])
