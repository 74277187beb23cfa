"""`sva check`: every test that can be made without moving anything."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from enum import StrEnum
from typing import Any

from ..agent.intake import Intake
from ..beamline import past, tiled_client
from ..beamline.documents import Listener
from ..beamline.sources import Source
from ..errors import UserError
from ..storage import tiled_store
from ..storage.folder import JOURNAL, SETTINGS, check_usable, read_settings
from ..storage.journal import Journal
from ..text import shown
from . import shared_queue
from .campaign_file import CampaignFile
from .client import STUCK, QueueClient, seems_stuck
from .consumer import listen, listen_to_agents
from .inspection import INSPECT, Inspection, connect
from .permissions import allowed_plans

LISTEN_S = 1.0


class CheckResult(StrEnum):
    OK = "ok"
    FAILED = "FAILED"
    UNTESTED = "not tested"


class Untested(Exception):
    """What this test needs is not there."""


def check(file: CampaignFile) -> Iterator[tuple[str, CheckResult, str]]:
    """Each test's name, its verdict and what it found."""
    with ExitStack() as opened:
        tests = Tests(file, opened)
        chosen: list[tuple[str, Callable[[], str], Any]] = [
            ("queueserver", tests.queue, file.queue),
            ("plans", tests.plans, not file.watch_only),
            ("limits", tests.limits, True),
            ("campaign", tests.campaign, True),
            ("data keys", tests.keys, True),
            ("documents", lambda: _listen(listen(file)), True),
            ("suggestions", lambda: _listen(listen_to_agents(file)), file.suggestions),
            ("Tiled", tests.tiled, True),
            ("latest run", tests.latest_run, file.tiled),
            ("folder", tests.folder, True),
        ]
        for name, test, applies in chosen:
            try:
                if applies:
                    yield name, CheckResult.OK, test()
            except Untested as reason:
                yield name, CheckResult.UNTESTED, str(reason)
            except (UserError, OSError) as error:
                yield name, CheckResult.FAILED, str(error)


def _listen(source: Source | None) -> str:
    assert source
    with closing(source):
        heard, deadline = 0, time.monotonic() + LISTEN_S
        while time.monotonic() < deadline:
            heard += len(source.poll(0.1))
    if source.missing:
        raise Untested(f"Kafka has no topic {source.missing[0]} yet. Is it spelt right?")
    if source.garbage and not heard:
        raise UserError(f"a message came, but {source.objection}")
    return f"connected; {heard} messages in {LISTEN_S:g} s"


class Tests:
    """Each returns what it found, or raises. Later ones build on earlier ones."""

    def __init__(self, file: CampaignFile, opened: ExitStack) -> None:
        self._file, self._opened = file, opened
        self._queue: QueueClient | None = None
        self._tiled: Any = None
        self._runs: Sequence[str] = ()  # of this sample, in Tiled
        self._intake: Intake | None = None
        self._inspection = Inspection.of(file, None)

    def queue(self) -> str:
        queue, rules = connect(self._file, self._opened), self._file.queue
        assert queue and rules
        status = queue.call("status")
        if not status["worker_environment_exists"]:
            raise UserError("its environment is closed: open it")
        self._queue, stuck = queue, shared_queue.Stopwatch()
        while sign := seems_stuck(status):
            if stuck.lasted(sign) > shared_queue.STUCK_S:
                raise UserError(STUCK)
            time.sleep(0.1)
            status = queue.call("status")
        if self._file.watch_only:
            return "it answers"
        key = os.environ.get("QSERVER_LOCK_KEY")
        if status["lock"]["queue"] and not (key and queue.call("lock_info", lock_key=key)):
            raise UserError("the queue is locked, and QSERVER_LOCK_KEY is not set")
        if rules.address.startswith("http") and "write:queue:edit" not in queue.call("api_scopes")["scopes"]:
            raise UserError("the key in QSERVER_HTTP_SERVER_API_KEY lacks the scope write:queue:edit")
        goes = status["queue_autostart_enabled"] or rules.start
        advice = ". Autostart is off, so each plan will wait for a person, unless [queue] has start = true"
        return f"{status['manager_state']}, with {status['items_in_queue']} items{'' if goes else advice}"

    def plans(self) -> str:
        if not self._queue:
            raise Untested("it needs the queueserver")
        return ", ".join(allowed_plans(self._file, self._queue, self._inspection.axes)) + " may be queued"

    def limits(self) -> str:
        self._inspection = found = Inspection.of(self._file, self._queue)
        if not found.position:
            raise Untested(f"only {INSPECT}, in the queueserver's start-up code, can ask the devices")
        words = [f"{name} reads {shown(at)}, and its range is allowed" for name, at in found.position.items()]
        if (axis := found.axes[0]).fly and not self._file.axes[0].is_time:
            means = f"its rate is set by {found.rate}" if found.rate else "its setpoint is moved in steps"
            words.append(f"it flies at up to {axis.speed:g} {axis.units or 'units'}/s, and {means}")
        return "; ".join(words)

    def campaign(self) -> str:
        settings = self._file.settings(self._inspection.axes, self._inspection.exposure_s)
        settings.needs()
        for own in ({}, *settings.companions.values()):
            settings.campaign(**own)
        return "it can be started, with any trained distance that it names"

    def keys(self) -> str:
        found = self._inspection
        self._intake = found.intake(self._file)
        if self._file.plan or not found.offer:
            raise Untested("only a run can show them")
        return "the detectors give " + ", ".join(found.offer[0])

    def tiled(self) -> str:
        if not self._file.tiled:
            raise Untested("there is no [tiled], so runs that end while the agent is down cannot be fetched")
        client = tiled_client.connect(self._file.tiled.address)
        try:
            runs = past.find(client, self._file.wanted())
        except Exception as error:  # its text may hold a key
            raise UserError(f"it refuses a search: {tiled_client.describe(error)}") from None
        if self._file.tiled.store:
            tiled_store.check_writable(client)
        self._tiled, self._runs = client, runs
        return f"it holds {len(runs)} runs of this sample" + (", and takes writes" * self._file.tiled.store)

    def latest_run(self) -> str:
        if not (self._intake and (runs := self._runs)):
            raise Untested("take one by hand, with this sample_name, to test its keys and files")
        listener = Listener()
        for name, doc in past.replay(self._tiled, runs[-1:]):
            listener(name, doc)
        if not (readings := list(filter(self._intake.wants, listener.take()))):
            raise Untested(f"run {runs[-1]} has no reading of the sample")
        found = self._intake.measure(readings[-1], last_try=True)
        assert found
        if found.refusal:
            raise UserError(f"run {runs[-1]} would be refused: {found.refusal}")
        return f"run {runs[-1]} gives a measurement"

    def folder(self) -> str:
        path, count = self._file.folder, 0
        check_usable(path)
        with tempfile.TemporaryFile(dir=next(p for p in (path, *path.parents) if p.exists())) as trial:
            trial.write(bytes(65536))
            trial.flush()
            os.fsync(trial.fileno())
        if (path / SETTINGS).exists() and self._intake:
            with closing(Journal(path / JOURNAL, read_only=True)) as journal:
                count = len(journal.runs_used())
            now = self._file.settings(self._inspection.axes)
            now = replace(now, source=now.source | self._intake.describe())
            if count and (conflicts := now.conflicts(read_settings(path))):
                raise UserError(f"{path} holds a campaign with other settings: {'; '.join(conflicts)}")
        return f"{path} can be written, and holds {count} measurements"
