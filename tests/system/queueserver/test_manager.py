"""The real manager at its worst moments, and the limits that must hold there."""

import time
from contextlib import suppress

import pytest

from sva_bluesky.agent.adjudication.commands import Point, SetMode, Suggest
from sva_bluesky.beamline.simulated import connect
from sva_bluesky.errors import UserError
from sva_bluesky.queueserver.campaign_file import CampaignFile
from sva_bluesky.queueserver.check import CheckResult, check
from sva_bluesky.queueserver.client import STUCK, QueueClient, QueueError, Refused


def history(operator):
    return [item for item in operator.call("history_get")["items"] if item["user"] == "sva"]


@pytest.fixture
def intercept(monkeypatch, operator):
    """intercept(f): each of the agent's requests becomes f(method, send). The operator's stay as they are."""
    call = QueueClient.call

    def begin(between):
        def intercepted(client, method, **params):
            def send():
                return call(client, method, **params)

            return send() if client._who["user"] == "operator" else between(method, send)

        monkeypatch.setattr(QueueClient, "call", intercepted)

    return begin


@pytest.mark.parametrize("cause", ["pause", "stop"])
def test_a_removal_just_as_a_plan_ends_leaves_the_manager_working(
    stack, tables, operator, start, held_up, waiting, intercept, wait_until, cause
):
    def at_the_worst_moment(method, send):
        if method == "queue_item_remove":
            hold.unlink()
            with stack.queue() as queue:
                while queue.call("queue_get")["running_item"].get("user") == "operator":
                    pass
        return send()

    hold, tables["campaign"]["num"] = held_up(), 1
    intercept(at_the_worst_moment)
    service = start(tables)
    wait_until(waiting)
    if cause == "pause":
        service.handle.steer(SetMode(mode="paused"))
        wait_until(lambda: service.handle.state == "paused")
    else:
        service.stop()
    status = operator.call("status")
    assert (status["manager_state"], status["queue_autostart_enabled"]) == ("idle", True)
    assert not waiting() and not history(operator)
    service.handle.steer(SetMode(mode="auto"))
    assert (service if cause == "pause" else start(tables)).finish() == "ended"


def test_a_stuck_manager_is_named_by_check_and_by_run(stack, tables, operator, start, monkeypatch, caplog):
    monkeypatch.setattr("sva_bluesky.queueserver.shared_queue.STUCK_S", 1)
    monkeypatch.setattr("sva_bluesky.queueserver.check.LISTEN_S", 0)
    tables["queue"]["outage_s"] = 1

    def is_stuck():
        for _ in range(60):
            if operator.call("status")["manager_state"] == "idle":
                return False
            time.sleep(0.05)
        return True

    try:
        for _ in range(100):  # a person removes the only item as the manager starts it
            item = operator.call("queue_item_add", item={"item_type": "plan", "name": "count", "args": [[]]})
            operator.call("queue_start")
            with suppress(Refused):
                operator.call("queue_item_remove", uid=item["item"]["item_uid"])
            if is_stuck():
                break
        assert next(check(CampaignFile.of(tables))) == ("queueserver", CheckResult.FAILED, STUCK)
        service = start(tables)
        assert service.finish() == "halted" and STUCK in service.detail
        assert [r.getMessage() for r in caplog.records if getattr(r, "event", "") == "state"][-1].endswith(
            STUCK
        )
        assert not operator.call("queue_get")["items"]
    finally:
        stack.restart("manager")


@pytest.mark.parametrize("place", ["starting", "running", "waiting"])
def test_a_manager_that_looks_idle_and_empty_gets_no_point_twice(
    tables, gated, operator, start, held_up, waiting, intercept, wait_until, place
):
    idle = {"manager_state": "idle", "running_item_uid": None, "items_in_queue": 0, "plan_queue_uid": "none"}
    idle |= {"worker_environment_state": "idle", "re_state": "idle"}
    lies = {"status": idle, "queue_get": {"items": [], "running_item": {}, "plan_queue_uid": "none"}}
    hold, told = held_up() if place == "waiting" else None, []

    def lie(method, send):
        told.append(method)
        return send() | lies.get(method, {})

    def once_added(method, send):
        return lie(method, send) if told or method == "queue_item_add" else send()

    tables["campaign"]["num"] = 2
    if place == "starting":  # the agent never sees it run, and it has made no documents yet
        operator.call("queue_autostart", enable=True)
        intercept(once_added)
    service = start(tables)
    wait_until(lambda: told or (waiting() if hold else service.handle.state in ("moving", "measuring")))
    intercept(lie)
    time.sleep(2.5)
    lies.clear()
    gated.unlink()
    if hold:
        hold.unlink()
    assert service.finish() == "ended" and "history_get" in told and not service.read("failures")
    assert [item["meta"]["sva"]["id"] for item in history(operator)] == [0, 1]


@pytest.mark.parametrize("arrives", [True, False])
def test_an_addition_without_an_answer_runs_once(tables, operator, start, intercept, arrives):
    unanswered = ["queue_item_add"]

    def lose(method, send):
        if method not in unanswered:
            return send()
        unanswered.clear()
        arrives and send()
        raise QueueError("no answer")

    intercept(lose)
    tables["campaign"]["num"] = 2
    assert start(tables).finish() == "ended"
    assert [item["meta"]["sva"]["id"] for item in history(operator)] == [0, 1]


def test_a_plan_that_the_manager_refuses_stops_it_at_the_start_or_halts_it_later(tables, start, monkeypatch):
    tables |= {"plan": {"name": "melt", "args": ["{temperature}"]}}
    with pytest.raises(UserError, match="melt"):
        start(tables)
    monkeypatch.setattr("sva_bluesky.queueserver.serve.allowed_plans", lambda *_: ["melt"])
    service = start(tables)
    assert service.finish() == "halted" and "melt" in service.detail


def test_a_stuck_motor_is_stopped_when_the_budget_is_spent(stack, tables, operator, start):
    beamline = connect(stack.simulator.port)
    beamline.faults.stuck_motor.put(1, wait=True)
    tables |= {
        "axes": [{"name": "x", "low": 1, "high": 2}],
        "campaign": {"budget_s": 5000, "strategy": "sobol"},
    }
    service = start(tables)
    assert service.finish() == "ended" and service.detail == "the time budget is spent"
    assert [item["result"]["exit_status"] for item in history(operator)] == ["completed"]
    assert not (beamline.stage_x.moving or service.read("failures") or operator.call("queue_get")["items"])


def test_the_budget_ends_the_service_while_the_beamlines_own_plan_hangs(
    tables, gated, operator, start, under_way, monkeypatch
):
    monkeypatch.setattr("sva_bluesky.queueserver.runner.OVERTIME_S", 0.5)
    tables["axes"][0]["speed"] = 1e6
    monkeypatch.setattr("sva_bluesky.queueserver.inspection.INSPECT", "absent")  # it would add the settling
    service = start(tables | {"campaign": {"budget_s": 4, "strategy": "sobol"}})
    assert service.finish() == "ended" and "budget is spent. Its last plan still runs" in service.detail
    assert under_way()["user"] == "sva"


@pytest.mark.parametrize("place", ["running", "waiting"])
def test_a_persons_urgent_point_is_next(tables, gated, start, held_up, under_way, waiting, wait_until, place):
    hold, tables["campaign"]["num"] = held_up() if place == "waiting" else None, 2
    service = start(tables)
    wait_until(waiting if hold else under_way)
    service.handle.steer(Suggest(points=[Point(position={"temperature": 777}, priority=1)]))
    if hold:
        wait_until(lambda: [item["kwargs"]["kelvin"] for item in waiting()] == [777])
        hold.unlink()
    gated.unlink()
    assert service.finish() == "ended"
    assert service.read("measurements")[place == "running"].requested == {"temperature": 777}
