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

from ..agent.conduct import Conduct
from ..agent.folder import JOURNAL
from ..agent.helm import Helm
from ..agent.journal import Journal
from ..agent.sitting import Draw, Sitting
from ..beamline import archive
from ..beamline.queue import Queue
from ..patterns.errors import SetupError
from .adviser import Adviser
from .campaign_file import CampaignFile
from .ears import Ears, listen, listen_to_agents
from .follower import Halt
from .lane import CAMPAIGN, Lane
from .logs import tell
from .readout import Readout
from .runner import Runner
from .survey import INSPECT, Survey
from .timing import Timing

FITTED = ("default", "paper")
STEP_S = 0.1  # between two looks at the queue
Attend = Callable[[Conduct, Helm], AbstractContextManager[Any]]


def connect(file: CampaignFile) -> Queue | None:
    return Queue(file.queue.address, file.queue.user, file.queue.group) if file.queue else None


def serve(
    file: CampaignFile, stop: threading.Event, attend: Attend, draw: Draw | None, **conduct: Any
) -> str:
    """Returns "ended", "halted" or "stopped". What is wrong from the start raises ValueError or OSError.

    `attend` is entered while the agent runs, as for a dashboard. `conduct` holds more of Conduct's options.
    """
    with ExitStack() as opened:
        if queue := connect(file):
            opened.callback(queue.close)
        survey = Survey.of(file, queue)
        tiled = file.tiled and archive.connect(file.tiled.address)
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
        options = file.conduct(**conduct)
        sitting = Sitting(file.folder, settings, survey.intake(file, settings), options, wanted, own)
        opened.callback(lambda: worker.submit(_close, sitting, draw, stop).result())
        agent = sitting.agent
        agent.journal.set(campaign=campaign)
        helm, timing = Helm(file.folder, agent, worker), Timing(agent, own, survey)
        helm.clock, helm.positions = timing.now, lambda: timing.readbacks
        if survey.position and (second := connect(file)):
            helm.positions = opened.enter_context(closing(Readout(file, second, helm.positions)))
        opened.enter_context(attend(options, helm))
        if any(each.get("strategy") in FITTED for each in (settings.options, *file.companions.values())):
            import_module("..science.gp", __package__)  # now, since later the beam would wait for torch
        ears = Ears(file, helm, timing, documents, agents, tiled)
        if ears.librarian:
            opened.callback(ears.librarian.close)
        pilot: Adviser | Runner = Adviser(helm, timing)
        if queue and not file.watch_only:
            pilot = Runner(file, survey, helm, Lane(queue, campaign), ears, timing)
        tell("started", f"{file.sample}: {len(agent.campaign)} measurements so far", folder=file.folder)
        if not (survey.position or file.watch_only):
            tell("limits", f"Without {INSPECT}, the devices' own limits are not checked", logging.WARNING)
        outcome, why = "halted", "the agent itself failed"
        try:
            _loop(ears, pilot, stop)
            why = agent.ending or "it was asked to stop"
            outcome = "ended" if agent.completed else "halted" if agent.ending else "stopped"
        except (Halt, SetupError, OSError) as error:
            why = agent.ending = str(error)
        finally:
            helm.show("ended" if outcome == "ended" else "halted", why)
            pilot.leave()
            level = logging.ERROR if outcome == "halted" else logging.INFO
            tell(outcome, f"It has {outcome}: {why}", level, heard=ears.heard, skipped=documents.garbage)
        with suppress(OSError):  # a full disk has been reported
            helm.ask(lambda agent: agent.keep_time(timing.now(), timing.dwell_s(0.5)))
        return outcome


def _close(sitting: Sitting, draw: Draw | None, stop: threading.Event) -> None:
    try:
        sitting.close(draw, stop.is_set)
    except OSError as error:
        tell("exports", f"The next sitting must write the results: {error}", logging.ERROR)


def _loop(ears: Ears, pilot: Adviser | Runner, stop: threading.Event) -> None:
    librarian, due = ears.librarian, 0.0
    while not stop.is_set():
        if librarian and not librarian.has_tried:  # earlier runs come first
            stop.wait(STEP_S / 5)
            continue
        ears.poll(STEP_S / 2)
        if time.monotonic() >= due:
            if not pilot.step():
                break
            due = time.monotonic() + STEP_S
    ears.poll(0)


def _remembered(file: CampaignFile, name: str) -> Any:
    """What is needed before the folder is taken."""
    if not (file.folder / JOURNAL).exists():
        return None
    with closing(Journal(file.folder / JOURNAL, read_only=True)) as journal:
        return journal.get(name)
