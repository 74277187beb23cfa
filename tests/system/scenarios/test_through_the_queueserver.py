"""The scenarios that depend on who runs the plans. One campaign goes on through them all, and meets each."""

import json
import resource
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import copy
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from sim_iocs import launch
from sva_bluesky.agent.handle import on_agent_thread
from sva_bluesky.beamline.simulated import connect
from sva_bluesky.demo.campaigns import tables_of
from sva_bluesky.demo.stack import local_stack
from sva_bluesky.queueserver.campaign_file import CampaignFile
from sva_bluesky.queueserver.serve import serve
from sva_bluesky.states import Failure

AXES = [
    {"name": "temperature", "device": "cryostream", "low": 150, "high": 170},
    {"name": "x", "device": "x", "low": -1, "high": 1, "tolerance": 1e-6},
]


class Service:
    """`sva run` on a thread."""

    def __init__(self, night, tables, pool):
        self.night, self.tables, self._pool, self.future = night, tables, pool, None

    def start(self, **changes):
        @contextmanager
        def attend(handle):
            self.handle = handle
            began.set()
            yield

        self._stop, began = threading.Event(), threading.Event()
        file = CampaignFile.of(self.tables | changes, Path())
        self.future = self._pool.submit(serve, file, self._stop, attend, report=len)
        self.future.add_done_callback(lambda _: began.set())
        began.wait()

    def stop(self):
        self._stop.set()
        return self.future.result(200)


@pytest.fixture(scope="module")
def facility(tmp_path_factory, night_of):
    home = tmp_path_factory.mktemp("facility")
    iocs = partial(launch, speedup=1000, frames=home / "frames", log=home / "iocs.log", dark=5)
    with (
        local_stack(home, iocs) as stack,
        pytest.MonkeyPatch.context() as patch,
        ThreadPoolExecutor() as pool,
    ):
        for name, key in stack.keys.items():
            patch.setenv(name, key)
        night = night_of(connect(stack.simulator.port), home / "iocs.log", home / "campaign")
        tables = stack.tables() | tables_of(night.beamline) | {"folder": str(night.folder), "axes": AXES}
        tables |= {"campaign": {"num": 500, "strategy": "sobol"}, "file_timeout_s": 3}
        night.stack, night.service = stack, Service(night, tables, pool)
        with stack.queue() as night.operator:
            yield night
        night.service.stop()


@pytest.fixture
def night(facility, wait_until):
    """The campaign, under way. `failures()` are those since the test began."""
    night, service = facility, facility.service

    def go_on(points=2):
        """Until so many more are in. Each must be a new point, from an exposure with beam at that place."""
        goal = len(night.ask("measurements")) + points
        wait_until(lambda: len(night.ask("measurements")) >= goal or service.future.done(), 200)
        kept, exposures = night.ask("measurements"), night.logged("exposure")
        assert len({json.dumps(m.requested) for m in kept}) == len(kept) >= goal
        for m in kept:
            seen = [exposure for exposure in exposures if exposure["time"] < m.time][-1]
            assert seen["beam"] > 0.05 and m.position["x"] == seen["x"]
            assert m.position["temperature"] == pytest.approx(seen["temperature"], abs=0.6)

    if service.future is None or service.future.done():
        service.start()
        go_on(1)
    before = len(night.ask("failures"))
    night.go_on, night.failures = go_on, lambda: night.ask("failures")[before:]
    return night


def idle(night):
    return night.operator.call("status")["manager_state"] == "idle"


def hold_a_plan(night, wait_until, pause=False):
    """A stuck stage keeps it in its move."""
    faults = len(night.logged("fault"))
    night.cause("stuck_motor")
    wait_until(lambda: len(night.logged("fault")) > faults)
    if pause:
        wait_until(lambda: night.operator.call("status")["manager_state"] == "executing_queue")
        night.operator.call("re_pause", option="immediate")
        wait_until(lambda: night.operator.call("status")["manager_state"] == "paused")


def test_01_and_26_a_pause_holds_with_the_gas_on_and_the_point_is_then_measured_once(night, wait_until):
    hold_a_plan(night, wait_until, pause=True)
    wait_until(night.is_safe)
    assert night.beamline.shutter.get() == "Closed"
    night.operator.call("re_resume")
    night.go_on()
    assert night.failures() == []


def test_02_a_beam_dump_is_waited_out(night, wait_until):
    night.cause("beam_dump", 1e9)
    wait_until(lambda: len(night.failures()) > 4 and night.service.handle.state == "waiting for beam")
    night.cause("beam_dump", 0)
    night.go_on()
    assert all(reason.startswith("no beam") for reason in night.failures())


def test_03_a_frame_that_is_never_written_fails_its_point_only(night, wait_until):
    night.cause("missing_file")
    wait_until(night.failures)
    night.go_on()
    assert "cannot be read" in night.failures()[0]


def test_04_one_dark_serves_several_runs(night):
    night.go_on(3)
    patterns = [measurement.pattern for measurement in night.ask("measurements")]
    shut = [exposure["beam"] == 0 for exposure in night.logged("exposure")]
    assert all(pattern.dark for pattern in patterns) and shut[0] and not all(shut[::2])
    assert np.ptp([np.nanmin(pattern.y) / np.nanmean(pattern.y) for pattern in patterns]) < 0.2


def test_08_an_absent_key_is_named_before_anything_is_queued(night, tmp_path):
    other = copy(night.service)
    other.start(pattern={"pattern": "pilatus_image"}, folder=str(tmp_path / "other"), sample="other")
    with pytest.raises(ValueError, match=r"'pilatus_image' is not among .*camera_image"):
        other.future.result()
    items = night.operator.call("queue_get")["items"] + history(night)
    assert "other" not in [item.get("meta", {}).get("sample_name") for item in items]


def test_09_and_11_runs_that_it_did_not_hear_are_fetched_from_tiled_once_that_is_back(night, wait_until):
    hold_a_plan(night, wait_until, pause=True)
    night.stack.stop("proxy", "tiled")
    night.operator.call("re_resume")
    wait_until(lambda: idle(night))
    unheard = night.operator.call("history_get")["items"][-1]["result"]["run_uids"][-1]
    late = {path: path.rename(path.with_suffix(".late")) for path in night.stack.spool.glob("*.run")}
    night.stack.start("proxy", "tiled")
    back = time.monotonic()
    while time.monotonic() < back + 9:  # Tiled answers, but is behind by more than a file may be
        night.go_on(1)
    for path, held in late.items():
        held.rename(path)
    wait_until(lambda: unheard in [measurement.run for measurement in night.ask("measurements")], 200)
    night.go_on()


def test_10_a_slow_agent_delays_nobody_elses_plan(night, wait_until):
    def think(_):
        plan = {"item_type": "plan", "name": "count", "args": [["ring_current"]]}
        uid = night.operator.call("queue_item_add", item=plan)["item"]["item_uid"]
        wait_until(lambda: done.extend(i for i in history(night) if i["item_uid"] == uid) or done)

    done = []
    on_agent_thread(think)(night.service.handle)
    assert done[0]["result"]["exit_status"] == "completed"


def history(night):
    return night.operator.call("history_get")["items"]


def test_12_every_queued_item_is_plain_json(night):
    night.go_on(1)
    assert "sva_measure" in json.dumps(history(night), allow_nan=False)


def test_13_and_22_a_stage_that_stops_half_way_fails_its_plan_which_is_tried_again(night, wait_until):
    night.cause("stopped_motor")
    wait_until(night.failures)
    night.go_on()
    assert "x did not arrive" in night.failures()[0] and len(night.operator.call("queue_get")["items"]) <= 1


def test_21_work_resumes_when_an_ioc_returns(night, wait_until):
    hold_a_plan(night, wait_until)
    night.cause("restart", 3)
    night.go_on()
    assert "x to" in night.failures()[0] and night.ask("proposals", failure=Failure.UNREACHABLE)


def test_14_and_15_an_abort_releases_its_points_and_the_queue_stays_stopped(night, wait_until):
    hold_a_plan(night, wait_until, pause=True)
    night.operator.call("re_abort")
    wait_until(lambda: "the queue is stopped" in night.service.handle.status().detail)
    assert idle(night) and night.is_safe() and night.failures() == []
    assert any("aborted" in (d.detail or "") and d.outcome == "released" for d in night.ask("decisions"))
    night.operator.call("queue_autostart", enable=True)
    night.go_on()


def test_16_a_killed_queueserver_leaves_the_gas_on_and_both_carry_on(night, wait_until):
    hold_a_plan(night, wait_until)
    night.stack.stop("manager")
    night.beamline.stage_x.stop()
    wait_until(night.is_safe)
    assert night.beamline.shutter.get() == "Closed"
    night.stack.start("manager")
    night.go_on()


def test_24_and_25_no_frame_is_taken_in_an_overshoot_and_the_readback_is_filed(night):
    night.cause("overshoot", 12)
    night.go_on(3)
    assert night.logged("fault")[-1]["kind"] == "Overshoot" and night.failures() == []
    assert all(
        m.position["temperature"] != m.requested["temperature"] for m in night.ask("measurements")[-3:]
    )


def test_a_full_disk_halts_it_with_the_hardware_safe_and_it_resumes(night, wait_until):
    hold_a_plan(night, wait_until, pause=True)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, usual[1]))  # for the agent's process alone
    try:
        night.operator.call("queue_autostart", enable=False)  # which it must write down
        wait_until(night.service.future.done)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert (
        night.service.future.result() == "halted"
        and "cannot be written" in night.service.handle.status().detail
    )
    night.operator.call("re_resume")
    wait_until(lambda: idle(night) and night.is_safe() and night.beamline.shutter.get() == "Closed")
    last = history(night)[-1]["result"]["run_uids"][-1]
    night.operator.call("queue_autostart", enable=True)
    night.service.start()
    night.go_on()
    wait_until(lambda: last in [m.run for m in night.ask("measurements")])  # Tiled may lag behind


def test_02_without_a_monitor_or_darks_no_dark_frame_is_kept(night, wait_until, tmp_path):
    """The campaign begins without beam, and loses it again. The dark level is above the sample's counts."""

    def refusals():
        return [m for m in alone.ask("measurements", every=True) if m.refusal]

    night.service.stop()
    wait_until(lambda: idle(night))
    night.beamline.shutter.set("Open").wait(60)
    night.cause("beam_dump", 1e9)
    alone, service = copy(night), copy(night.service)
    alone.folder, tables = tmp_path / "alone", service.tables
    service.tables = {key: value for key, value in tables.items() if key != "shutter"}
    pattern = {key: tables["pattern"][key] for key in ("poni", "pixel_mask")}
    service.start(sample="alone", folder=str(alone.folder), detectors=["camera"], pattern=pattern)
    try:
        for goal in (3, 5):
            count = len(refusals())
            wait_until(lambda: len(refusals()) > count + 3 and service.handle.state == "waiting for beam")  # noqa: B023
            night.cause("beam_dump", 0)
            wait_until(lambda: len(alone.ask("measurements")) >= goal, 200)  # noqa: B023
            night.cause("beam_dump", 1e9 * (goal == 3))
    finally:
        service.stop()
    exposures = night.logged("exposure")
    for m in alone.ask("measurements"):
        assert [exposure for exposure in exposures if exposure["time"] < m.time][-1]["beam"] > 0.05
