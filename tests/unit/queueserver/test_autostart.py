"""Who may start the queue again, over the statuses that the manager really goes through."""

from dataclasses import asdict

import pytest

from sva_bluesky.queueserver.shared_queue import Autostart


def status(state, on=False, stopping=False):
    flags = {"queue_autostart_enabled": on, "queue_stop_pending": stopping, "worker_environment_exists": True}
    return {"manager_state": state, "running_item_uid": None, "plans_existing_uid": "p", **flags}


STOPPED = [(status("executing_queue", on=True), True), (status("executing_queue", stopping=True), True)]
IDLE, STARTING = (status("idle"), False), (status("starting_queue"), False)


@pytest.mark.parametrize(
    ("then", "turned"),
    [
        ([IDLE, STARTING, (status("executing_queue"), True)], [True]),
        ([IDLE, STARTING, (status("executing_queue"), False), IDLE], []),  # a person's own plan, run at once
        ([(status("executing_queue"), True), IDLE], []),  # the plan that the stop let finish
    ],
)
def test_after_a_stop_only_a_persons_start_brings_autostart_back(then, turned):
    autostart, calls = Autostart(), []
    for now, running in STOPPED + then:
        autostart = Autostart(**asdict(autostart))  # it may be restarted at any moment
        autostart.watch(None, now, running)
        if autostart.turns_on(now, 0, True):
            autostart.has_turned_on()
            calls.append(True)
    assert calls == turned
