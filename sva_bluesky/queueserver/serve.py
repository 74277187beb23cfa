"""`sva run`: connect to everything, open the folder, and loop until the campaign ends or is stopped."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing
from enum import StrEnum
from importlib import import_module
from typing import Any

from ..agent.handle import AgentHandle, Status
from ..agent.loop import Scope
from ..agent.session import Session
from ..beamline import tiled_client
from ..errors import SetupError
from ..states import Ending
from ..storage.folder import JOURNAL
from ..storage.journal import Journal
from .campaign_file import CampaignFile
from .consumer import DocumentConsumer, listen, listen_to_agents
from .inspection import INSPECT, Inspection, Readout, connect
from .logs import log_event
from .permissions import allowed_plans
from .runner import QueueRunner, WatchOnlyRunner
from .shared_queue import CAMPAIGN, OwnItems
from .timing import Timing
from .tracker import Halt

FITTED = ("default", "paper")
STEP_S = 0.1  # between two looks at the queue
Attend = Callable[[AgentHandle], AbstractContextManager[Any]]


class Outcome(StrEnum):
    ENDED = "ended"
    HALTED = "halted"  # it needs a person
    STOPPED = "stopped"  # on request


def serve(file: CampaignFile, stop: threading.Event, attend: Attend, **options: Any) -> Outcome:
    """What is wrong from the start raises UserError or OSError.

    `attend` is entered while the agent runs, as for a dashboard. `options` are more of RunConfig's.
    """
    with ExitStack() as opened:
        client = connect(file, opened)
        inspection = Inspection.of(file, client)
        if client and not file.watch_only:
            allowed_plans(file, client, inspection.axes)
        tiled = file.tiled and tiled_client.connect(file.tiled.address)
        worker = opened.enter_context(ThreadPoolExecutor(1, "sva-agent"))
        campaign, marks = _recall(file, "campaign") or str(uuid.uuid4()), _recall(file, "bookmarks") or {}
        documents = opened.enter_context(closing(listen(file, marks.get("documents"))))
        if agents := listen_to_agents(file, marks.get("agents")):
            opened.callback(agents.close)
        settings, scope = file.settings(inspection.axes, inspection.exposure_s), _scope(file, campaign)
        session = Session(file.folder, settings, inspection.intake(file), file.config(**options), scope)
        last: Status | None = None
        opened.callback(lambda: worker.submit(_close, session, last, stop).result())
        count, spent_s = len(session.agent.campaign), session.agent.campaign.spent_s
        if file.axes[0].is_time:
            session.elapsed_zero()
        timing = Timing(inspection, file.speedup, spent_s, scope.own)
        readout = Readout(
            file, connect(file, opened) if inspection.position else None, lambda: timing.readbacks
        )
        opened.callback(readout.close)
        handle = AgentHandle(file.folder, session.agent, worker, timing.now, readout)
        opened.callback(handle.stop_clock)
        handle.remember(campaign=campaign)
        opened.enter_context(attend(handle))
        if any(each.get("strategy") in FITTED for each in (settings.options, *file.companions.values())):
            import_module("..science.models.gp", __package__)  # or the beam would wait for torch later
        consumer = DocumentConsumer(file, handle, timing, documents, agents, tiled)
        if consumer.tiled_sync:
            opened.callback(consumer.tiled_sync.close)
        runner: WatchOnlyRunner | QueueRunner = WatchOnlyRunner(handle, timing)
        if client and not file.watch_only:
            runner = QueueRunner(file, inspection, handle, OwnItems(client, campaign), consumer)
        log_event("started", f"{file.sample}: {count} measurements so far", folder=file.folder)
        if not (inspection.position or file.watch_only):
            log_event("limits", f"Without {INSPECT}, the devices' limits are not checked", logging.WARNING)
        outcome, why = Outcome.HALTED, "the agent itself failed"
        try:
            _loop(consumer, runner, stop)
            kind, why = handle.ending or (None, "it was asked to stop")
            outcome = Outcome.STOPPED if not kind else Outcome.ENDED if kind.as_planned else Outcome.HALTED
        except (Halt, SetupError, OSError) as error:
            handle.end(Ending.ERROR, why := str(error))
        finally:
            runner.leave(why)
            readout.close()
            last = handle.finish(why)
            level = logging.ERROR if outcome is Outcome.HALTED else logging.INFO
            log_event(
                outcome, f"It has {outcome}: {why}", level, heard=consumer.heard, skipped=documents.garbage
            )
        return outcome


def _scope(file: CampaignFile, campaign: str) -> Scope:
    def own(start: Mapping[str, Any]) -> bool:
        return start.get(CAMPAIGN) == campaign

    def wanted(start: Mapping[str, Any]) -> bool:
        return own(start) or all(start.get(key) == value for key, value in file.wanted().items())

    return Scope(wanted, own, {form.name: form.objection for form in file.allowed_plans})


def _close(session: Session, last: Status | None, stop: threading.Event) -> None:
    try:
        session.close(last, stop.is_set)
    except OSError as error:
        log_event("exports", f"The next session must write the results: {error}", logging.ERROR)


def _loop(consumer: DocumentConsumer, runner: WatchOnlyRunner | QueueRunner, stop: threading.Event) -> None:
    tiled, due = consumer.tiled_sync, 0.0
    while tiled and not (tiled.has_tried or stop.is_set()):  # earlier runs come first
        stop.wait(STEP_S / 5)
    while not stop.is_set():
        ended_id = consumer.timing.ended_id
        consumer.poll(STEP_S / 2)
        if time.monotonic() >= due or ended_id != consumer.timing.ended_id:
            if not runner.step():
                break
            due = time.monotonic() + STEP_S
    consumer.poll(0)


def _recall(file: CampaignFile, name: str) -> Any:
    """What is needed before the folder is taken."""
    if not (file.folder / JOURNAL).exists():
        return None
    with closing(Journal(file.folder / JOURNAL, read_only=True)) as journal:
        return journal.get(name)
