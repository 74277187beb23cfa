"""`sva run`: connect to everything, open the folder, and loop until the campaign ends or is stopped."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from importlib import import_module
from typing import Any

from ..agent.handle import AgentHandle
from ..agent.session import Session
from ..beamline import tiled_client
from ..config.run import RunConfig
from ..errors import SetupError
from ..storage.folder import JOURNAL
from ..storage.journal import Journal
from .campaign_file import CampaignFile
from .client import QueueClient
from .consumer import DocumentConsumer, listen, listen_to_agents
from .inspection import INSPECT, Inspection
from .logs import log_event
from .own_items import CAMPAIGN, OwnItems
from .readout import Readout
from .runner import QueueRunner
from .timing import Timing
from .tracker import Halt
from .watch_only import WatchOnlyRunner

FITTED = ("default", "paper")
STEP_S = 0.1  # between two looks at the queue
Attend = Callable[[RunConfig, AgentHandle], AbstractContextManager[Any]]


def connect(file: CampaignFile) -> QueueClient | None:
    return QueueClient(file.queue.address, file.queue.user, file.queue.group) if file.queue else None


def serve(file: CampaignFile, stop: threading.Event, attend: Attend, draw: Any, **config: Any) -> str:
    """Returns "ended", "halted" or "stopped". What is wrong from the start raises ValueError or OSError.

    `attend` is entered while the agent runs, as for a dashboard. `config` holds more of Conduct's options.
    """
    with ExitStack() as opened:
        if queue := connect(file):
            opened.callback(queue.close)
        survey = Inspection.of(file, queue)
        tiled = file.tiled and tiled_client.connect(file.tiled.address)
        worker = opened.enter_context(ThreadPoolExecutor(1, "sva-agent"))
        campaign = _remembered(file, "campaign") or str(uuid.uuid4())

        def own(start: Mapping[str, Any]) -> bool:
            return start.get(CAMPAIGN) == campaign

        def wanted(start: Mapping[str, Any]) -> bool:
            return own(start) or all(start.get(key) == value for key, value in file.wanted().items())

        marks = _remembered(file, "bookmarks") or {}
        documents = opened.enter_context(closing(listen(file, marks.get("documents"))))
        if agents := listen_to_agents(file, marks.get("agents")):
            opened.callback(agents.close)
        settings = file.settings(survey.axes, survey.exposure_s)
        options = file.config(**config)
        session = Session(file.folder, settings, survey.intake(file, settings), options, wanted, own)
        opened.callback(lambda: worker.submit(_close, session, draw, stop).result())
        agent = session.agent
        agent.journal.set(campaign=campaign)
        handle, timing = AgentHandle(file.folder, agent, worker), Timing(agent, own, survey)
        handle.clock, handle.positions = timing.now, lambda: timing.readbacks
        if survey.position and (second := connect(file)):
            handle.positions = opened.enter_context(closing(Readout(file, second, handle.positions)))
        opened.enter_context(attend(options, handle))
        if any(each.get("strategy") in FITTED for each in (settings.options, *file.companions.values())):
            import_module("..science.models.gp", __package__)  # or the beam would wait for torch later
        consumer = DocumentConsumer(file, handle, timing, documents, agents, tiled)
        if consumer.tiled_sync:
            opened.callback(consumer.tiled_sync.close)
        pilot: WatchOnlyRunner | QueueRunner = WatchOnlyRunner(handle, timing)
        if queue and not file.watch_only:
            pilot = QueueRunner(file, survey, handle, OwnItems(queue, campaign), consumer, timing)
        log_event("started", f"{file.sample}: {len(agent.campaign)} measurements so far", folder=file.folder)
        if not (survey.position or file.watch_only):
            log_event(
                "limits", f"Without {INSPECT}, the devices' own limits are not checked", logging.WARNING
            )
        outcome, why = "halted", "the agent itself failed"
        try:
            _loop(consumer, pilot, stop)
            why = agent.ending or "it was asked to stop"
            outcome = "ended" if agent.completed else "halted" if agent.ending else "stopped"
        except (Halt, SetupError, OSError) as error:
            why = agent.ending = str(error)
        finally:
            handle.show("ended" if outcome == "ended" else "halted", why)
            pilot.leave()
            level = logging.ERROR if outcome == "halted" else logging.INFO
            log_event(
                outcome, f"It has {outcome}: {why}", level, heard=consumer.heard, skipped=documents.garbage
            )
        with suppress(OSError):  # a full disk has been reported
            handle.ask(lambda agent: agent.keep_time(timing.now(), timing.dwell_s(0.5)))
        return outcome


def _close(session: Session, draw: Any, stop: threading.Event) -> None:
    try:
        session.close(draw, stop.is_set)
    except OSError as error:
        log_event("exports", f"The next sitting must write the results: {error}", logging.ERROR)


def _loop(consumer: DocumentConsumer, pilot: WatchOnlyRunner | QueueRunner, stop: threading.Event) -> None:
    tiled_sync, due = consumer.tiled_sync, 0.0
    while not stop.is_set():
        if tiled_sync and not tiled_sync.has_tried:  # earlier runs come first
            stop.wait(STEP_S / 5)
            continue
        consumer.poll(STEP_S / 2)
        if time.monotonic() >= due:
            if not pilot.step():
                break
            due = time.monotonic() + STEP_S
    consumer.poll(0)


def _remembered(file: CampaignFile, name: str) -> Any:
    """What is needed before the folder is taken."""
    if not (file.folder / JOURNAL).exists():
        return None
    with closing(Journal(file.folder / JOURNAL, read_only=True)) as journal:
        return journal.get(name)
