"""The service and the real manager: sharing the queue, failures and restarts."""

import pytest

from sva_bluesky.agent.adjudication.commands import Narrow, Point, SetMode, Suggest
from sva_bluesky.beamline import past, tiled_client


def by_hand(operator, sample, *kelvins):
    args = [["spectrometer"], "cryostream", list(kelvins)]
    item = {"item_type": "plan", "name": "list_scan", "args": args, "meta": {"sample_name": sample}}
    return operator.call("queue_item_add", item=item)["item"]


def drain(operator, wait_until):
    operator.call("queue_start")
    wait_until(lambda: (s := operator.call("status"))["manager_state"] == "idle" and not s["items_in_queue"])


def ids_run(operator):
    items = [item for item in operator.call("history_get")["items"] if item["user"] == "sva"]
    return [item["meta"]["sva"]["id"] for item in items if item["result"]["exit_status"] == "completed"]


def test_it_learns_from_runs_taken_by_hand_before_and_meanwhile(stack, tables, operator, start, wait_until):
    by_hand(operator, tables["sample"], 310, 320)
    by_hand(operator, "another sample", 330)
    drain(operator, wait_until)
    stack.wait_stored()
    service = start(tables | {"adjudicator": "paused", "md": {"proposal": 7}})
    by_hand(operator, "another sample", 340)
    by_hand(operator, tables["sample"], 350)
    wait_until(
        lambda: (
            operator.call("status")["items_in_history"] == 4
            or not operator.call("queue_autostart", enable=True)
        )
    )
    wait_until(lambda: len(service.read("measurements")) == 3)
    assert service.handle.steer(
        Suggest(points=[Point(position={"temperature": 777}, priority=5)], author="Ada")
    ).accepted
    service.handle.steer(SetMode(mode="auto"))
    assert service.finish() == "ended"

    found = service.read("measurements")
    assert [m.position["temperature"] for m in found[:4]] == pytest.approx([310, 320, 350, 777], abs=3)
    assert len(found) == 7 and (service.folder / "measurements.csv").exists()
    stack.wait_stored()
    began = tiled_client.connect(stack.tiled)[found[3].run].metadata["start"]
    assert (began["sva"]["author"], began["proposal"], began["sample_name"]) == ("Ada", 7, tables["sample"])


@pytest.mark.parametrize("alone", [True, False])
def test_a_plan_that_waits_is_taken_back_for_a_pause_a_new_range_and_a_stop(
    tables, gated, operator, start, held_up, waiting, wait_until, alone
):
    held_up()
    service = start(tables)
    wait_until(waiting)
    theirs = [] if alone else [by_hand(operator, "another sample", 400)]
    service.handle.steer(SetMode(mode="paused"))
    wait_until(lambda: not waiting())
    service.handle.steer(SetMode(mode="auto"))
    wait_until(waiting)
    service.handle.steer(Narrow(ranges={"temperature": (880, 890)}))
    wait_until(lambda: [880 <= item["kwargs"]["kelvin"] <= 890 for item in waiting()] == [True])
    service.handle.steer(SetMode(mode="review"))
    wait_until(lambda: service.handle.state == "review" and not waiting())
    service.handle.steer(SetMode(mode="auto"))
    wait_until(waiting)
    assert service.stop() == "stopped"
    status = operator.call("status")
    assert operator.call("queue_get")["items"] == theirs
    assert status["queue_autostart_enabled"] and not status["queue_stop_pending"]


def test_it_starts_neither_other_peoples_plans_nor_a_queue_that_was_stopped(
    tables, gated, operator, start, under_way, wait_until
):
    theirs = by_hand(operator, "another sample", 400)
    service = start(tables)
    wait_until(lambda: "stopped" in service.detail)
    assert not operator.call("history_get")["items"]
    operator.call("queue_item_remove", uid=theirs["item_uid"])
    under_way()
    operator.call("queue_stop")
    gated.unlink()
    wait_until(lambda: "stopped" in service.detail)
    service.stop()

    service = start(tables)
    wait_until(lambda: "stopped" in service.detail)
    assert len(ids_run(operator)) == 1
    operator.call("queue_start")
    assert service.finish() == "ended" and len(ids_run(operator)) == 4
    assert not operator.call("status")["queue_autostart_enabled"]


def test_a_failed_plan_is_tried_again_and_too_many_halt(tables, gated, operator, start):
    gated.unlink()
    gated.with_name("fail").write_text("\n\n")
    operator.call("queue_autostart", enable=True)
    tables["queue"]["start"], tables["campaign"]["num"] = False, 2
    service = start(tables)
    assert service.finish() == "ended" and len(set(ids_run(operator))) == 2
    assert service.read("failures") == ["the furnace has tripped"] * 2

    gated.with_name("fail").write_text("\n" * 9)
    tables["campaign"]["num"] = 5
    service = start(tables | {"max_failures": 2})
    assert service.finish() == "halted" and "tripped" in service.summary[-1]
    status = operator.call("status")
    assert status["queue_autostart_enabled"] and not status["items_in_queue"]


def test_an_aborted_plan_blames_no_point_and_leaves_the_queue_stopped(
    tables, gated, operator, start, under_way, wait_until
):
    service = start(tables)
    under_way()
    wait_until(lambda: operator.call("status")["re_state"] == "running")
    operator.call("re_pause", option="immediate")
    wait_until(lambda: "the RunEngine is paused" in service.detail)
    assert service.handle.status().state == "waiting"
    operator.call("re_abort")
    gated.unlink()
    wait_until(lambda: "stopped" in service.detail)
    wait_until(
        lambda: [item["meta"]["sva"]["id"] > 0 for item in operator.call("queue_get")["items"]] == [True]
    )
    assert not ids_run(operator)
    operator.call("queue_start")
    assert service.finish() == "ended" and not service.read("failures")


def test_it_outlasts_a_restart_of_each_server(stack, tables, gated, operator, start, under_way, wait_until):
    tables["campaign"]["num"] = 5
    service = start(tables)
    under_way()
    stack.restart("redis")
    stack.stop("proxy", "tiled")  # so the plan's documents are missed, and cannot be fetched at first
    gated.unlink()
    wait_until(lambda: len(ids_run(operator)) == 1)
    gated.touch()
    stack.start("proxy", "tiled")
    wait_until(lambda: len(service.read("measurements")) == 1)
    under_way()
    stack.restart("manager")
    gated.unlink()
    assert service.finish() == "ended"
    assert sorted(m.id for m in service.read("measurements")) == sorted(ids_run(operator))
    assert len(ids_run(operator)) == 5
    stack.wait_stored()
    assert len(past.find(tiled_client.connect(stack.tiled), {"sample_name": tables["sample"]})) == 5


def test_an_outage_that_lasts_ends_in_a_halt_that_names_it(stack, tables, gated, operator, start, under_way):
    tables["queue"]["outage_s"] = 0.5
    service = start(tables)
    under_way()
    stack.stop("proxy")
    try:
        assert service.finish() == "halted" and "proxy" in service.summary[-1]
    finally:
        stack.start("proxy")
    assert not operator.call("queue_get")["items"]


def test_it_shows_positions_that_no_document_gives(tables, operator, start, wait_until):
    service = start(tables | {"adjudicator": "paused"})
    operator.call("queue_item_add", item={"item_type": "plan", "name": "mv", "args": ["cryostream", 654]})
    operator.call("queue_autostart", enable=True)
    wait_until(lambda: service.handle.status().positions["temperature"] == pytest.approx(654, abs=1))


def test_watching_gives_advice_and_queues_nothing(tables, operator, start, wait_until, caplog):
    service = start(tables | {"watch_only": True})
    wait_until(lambda: "would measure" in service.detail)
    by_hand(operator, tables["sample"], 500)
    drain(operator, wait_until)
    wait_until(lambda: sum(getattr(record, "event", "") == "advice" for record in caplog.records) == 2)
    assert service.stop() == "stopped" and len(service.read("measurements")) == 1
    assert [item["user"] for item in operator.call("history_get")["items"]] == ["operator"]


def test_a_lock_a_removal_and_an_ignored_failure_each_pass(
    tables, gated, operator, start, held_up, waiting, wait_until
):
    hold = held_up()
    operator.call("lock", lock_key="k", queue=True, user="operator")
    tables["campaign"]["num"] = 2
    try:
        service = start(tables)
        wait_until(lambda: "locked" in service.detail)
    finally:
        operator.call("unlock", lock_key="k")
    wait_until(waiting)
    operator.call("queue_item_remove", uid=waiting()[0]["item_uid"])
    wait_until(lambda: service.read("failures"))
    operator.call("queue_mode_set", mode={"ignore_failures": True})
    try:
        gated.with_name("fail").write_text("\n")
        gated.unlink()
        hold.unlink()
        assert service.finish() == "ended" and len(ids_run(operator)) == 2
    finally:
        operator.call("queue_mode_set", mode="default")
    assert service.read("failures") == ["its plan was removed from the queue", "the furnace has tripped"]


def test_modes_darks_and_a_one_way_axis_reach_its_plan(stack, tables, operator, start, wait_until):
    exposure = "spectrometer.acquire_time"
    modes = {name: {"seconds": s, "set": {exposure: s}} for name, s in (("quick", 10), ("slow", 30))}
    service = start(
        tables
        | {
            "modes": modes,
            "shutter": {"device": "shutter", "dark_every_s": 1e9},
            "campaign": {"num": 3},
            "adjudicator": "paused",
        }
    )
    service.handle.steer(Suggest(points=[Point(position={"temperature": 600}, mode="slow", priority=1)]))
    service.handle.steer(SetMode(mode="auto"))
    assert service.finish() == "ended" and not service.read("failures")
    found = service.read("measurements")
    assert [m.mode for m in found] == ["slow", "quick", "quick"]
    stack.wait_stored()
    runs = [tiled_client.connect(stack.tiled)[m.run] for m in found]
    assert ["dark" in run for run in runs] == [True, True, False]
    assert runs[2].metadata["start"]["sc_dk_field_uid"] == found[1].run

    operator.call(
        "queue_item_add", item={"item_type": "plan", "name": "list_scan", "args": [[], "shutter", ["Open"]]}
    )
    by_hand(operator, "another sample", 700)
    drain(operator, wait_until)
    tables["axes"][0]["one_way"] = "up"
    service = start(tables | {"sample": "melts", "folder": tables["folder"] + "2", "campaign": {"num": 3}})
    assert service.finish() == "ended" and not service.read("failures")
    kelvins = [m.requested["temperature"] for m in service.read("measurements")]
    assert len(kelvins) == 3 and kelvins == sorted(kelvins) and kelvins[0] > 699


def test_redis_is_lost_just_as_a_plan_ends(
    stack, tables, gated, operator, start, under_way, wait_until, monkeypatch
):
    monkeypatch.setattr("sva_bluesky.queueserver.shared_queue.STUCK_S", 1)
    tables["campaign"]["num"] = 2
    service = start(tables)
    under_way()
    stack.stop("redis")
    gated.unlink()
    wait_until(lambda: "refused queue_get" in service.detail)
    stack.start("redis")
    wait_until(lambda: service.future.done() or "Restart it" in service.detail)
    if not service.future.done():  # it depends on what the manager was doing
        stack.restart("manager")
    assert service.finish() == "ended" and [m.id for m in service.read("measurements")] == [0, 1]


def test_each_scan_of_the_beamlines_plan_is_one_pattern(tables, start, tmp_path):
    tables |= {"plan": {"name": "heat_and_scan", "args": ["{temperature}"]}, "pattern": {"pattern": "I0/It"}}
    tables["campaign"] = {"num": 2, "strategy": "grid"}
    service = start(tables | {"sample": "no abscissa", "folder": str(tmp_path / "wrong")})
    assert service.finish() == "halted" and "set abscissa to 'energy'" in service.summary[-1]

    tables["pattern"]["abscissa"] = "energy"
    service = start(tables)
    assert service.finish() == "ended"
    found = {round(m.position["temperature"] / 300): m.pattern.y for m in service.read("measurements")}
    assert found.keys() == {1, 3} and found[3] == pytest.approx([1, 4, 7, 10, 13], rel=0.02)
