"""Plans that measure one point."""

import asyncio
import logging
import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from functools import partial
from typing import Any, TypeVar

import bluesky.plan_stubs as bps
import bluesky.preprocessors as bpp
from bluesky import Msg
from bluesky.protocols import Triggerable
from bluesky.utils import MsgGenerator, root_ancestor, separate_devices

from ...states import State
from ..devices import AxisDevice, largest
from ..proposal import Proposal
from ..runs.keys import END_S, ID, START_S, UNTIL
from .actions import DARK_GROUP, Actions, stage, unstage
from .clock import BeamClock
from .faults import Fault, OutOfTime, Paused, blaming
from .flight import Flight
from .modes import Mode, trigger_info
from .mover import Tell
from .ramp import coasting_s
from .sensors import mover_for
from .shutter import Dark, Shutter, exposure_of
from .suggestion import SuggestionSignal
from .termination import SafeValue, guarded
from .waiting import awaited, ignoring_failures_of, result_of

log = logging.getLogger(__name__)
T = TypeVar("T")
SETTINGS_S = 5.0  # between two looks at the detectors' settings, while sweeps follow each other at once


class PointPlan:
    """Every wait has an end, and no exposure starts before the motors arrive.

    The first of the `modes` uses the streams "primary" and "dark". The others add "_NAME" to those.
    """

    def __init__(
        self,
        detectors: Sequence[Any],
        motors: Sequence[AxisDevice],
        clock: BeamClock,
        dwell_s: float = 0.0,
        timeout_s: float | None = None,
        *,
        shutter: Shutter | None = None,
        modes: Mapping[str, Mode] | None = None,
        tell: Tell | None = None,
    ) -> None:
        self.clock, self._shutter, self._tell = clock, shutter, tell or (lambda *_: None)
        self._modes: dict[Any, Mode] = dict(modes) if modes else {None: Mode(detectors)}
        self._first = next(iter(self._modes))
        self._roots = separate_devices(root_ancestor(d) for m in self._modes.values() for d in m.detectors)
        self._motors = motors
        self._abandoned: deque[Any] = deque(maxlen=100)
        self._actions = Actions(clock, timeout_s, self._abandoned)
        self._closing = Actions(clock, timeout_s, self._abandoned)  # heeds neither a pause nor the deadline
        self._mover = mover_for(motors, self._actions, self._tell)
        self._flight = self._mover if isinstance(self._mover, Flight) else None
        self.position, self.recall = self._mover.position, self._mover.recall
        self.left_at, self.has_sensor = self._mover.left_at, any(motor.sensor for motor in motors)
        self._suggestion = SuggestionSignal(clock, self._break_off)
        self._expected_s = {name: dwell_s + mode.seconds for name, mode in self._modes.items()}
        self._last_s = dict(self._expected_s)  # how long each mode's latest exposure took
        self._proven_s: dict[str | None, float | None] = {}
        self._stated_s = largest(detectors, "exposure_s") if self._flight else None  # without the readout
        self._dark_s = 0.0
        self._staged: set[Any] = set()
        self._prepared: set[str | None] = set()  # the mode for which ophyd-async's detectors were, if any
        self._spoilt = self._shut = False
        self._closing_now: Future[None] | None = None
        self._settings: tuple[float, dict[str, str]] = 0.0, {}  # when the detectors' were read, and those
        self._lit = False  # the shutter was left open for the next sweep

    @property
    def modelled_s(self) -> float:
        """The part of the last point's time that was no dwell: the predicted travel, and a dark."""
        return self._mover.modelled_s + self._dark_s

    def attend(self, plan: MsgGenerator[T]) -> MsgGenerator[T]:
        """Stage the devices for `plan`. However it ends, stop what moves, close the shutter and unstage."""
        roots = separate_devices([*self._roots, *(root_ancestor(motor.device) for motor in self._motors)])
        self._loop = asyncio.get_running_loop()

        def staged() -> MsgGenerator[T]:
            yield from self.darken()  # the first point may wait long for approval
            yield from self._stage(roots)
            result = yield from plan
            if self._flight:
                yield from self._flight.complete()
            return result

        def tidy() -> MsgGenerator[None]:
            yield from self.halt()
            for root in reversed(roots):
                yield from _if_possible(unstage(root))

        tidied = bpp.finalize_wrapper(staged(), tidy)
        safe = [SafeValue(self._shutter.device, self._shutter.closed)] if self._shutter else []
        safe += [
            SafeValue(m.rate.signal, m.rate.found, coasting_s(m, self.clock)) for m in self._motors if m.rate
        ]
        if self._flight:  # a simulator's ramp must not race on while the agent thinks
            self.clock.hurry = getattr(self._motors[0].device, "hurry", None)
        with guarded(self, safe):
            try:
                return (yield from ignoring_failures_of(self._abandoned, tidied))
            except GeneratorExit:  # RE.halt()
                self._break_off()
                raise
            finally:
                if hurry := self.clock.hurry:
                    self.clock.hurry = None
                    hurry(True)

    def open_run(self, md: dict[str, Any]) -> MsgGenerator[None]:
        """Begin the run that holds the points."""
        yield from bps.open_run(md)

    def close_run(self, status: str, reason: str | None) -> MsgGenerator[str | None]:
        """Returns its uid."""
        return (yield from bps.close_run(status, reason))

    def measure(
        self,
        proposal: Proposal,
        deadline_s: float = math.inf,
        exposing: Callable[[], object] = bool,
        continued: Callable[[], bool] = bool,
    ) -> MsgGenerator[None]:
        """Move, and take one event, by `deadline_s` on the beam clock. It raises Fault or OutOfTime.

        After a pause or a suspension the point starts afresh, since the beam may have been off and the motors
        moved. The RunEngine's own rewind would check neither, and give ophyd-async two frames for one event.

        `exposing` is called as each try's exposure begins. If a sweep is `continued` at once by another, the
        shutter stays open.
        """
        self._suggestion.show(proposal)
        yield Msg("null", self._suggestion)  # the RunEngine reports pauses to the objects that it has seen
        while True:
            yield from bps.checkpoint()
            self._actions.paused, self._actions.deadline_s = False, deadline_s
            try:
                attempt = self._attempt(proposal, exposing, continued)
                return (yield from bpp.rewindable_wrapper(attempt, False))
            except Paused:
                with self.clock.hardware() if self._flight else nullcontext():
                    yield from self._actions.let_finish()

    def _attempt(
        self, proposal: Proposal, exposing: Callable[[], object], continued: Callable[[], bool]
    ) -> MsgGenerator[None]:
        name, self._dark_s = self._mode_of(proposal), 0.0
        keep_s = 1.2 * self._last_s[name]
        if not (self._lit and self._flight and self._flight.joins(proposal, keep_s)):
            yield from self._close_shutter()
        yield from self._mover.go_to(proposal, keep_s)
        yield from self._prepare(name)
        yield from self._renew_dark(name, proposal)
        yield from self._open_shutter()
        if self._flight:
            self._suggestion.add({UNTIL + axis: float(at) for axis, at in proposal.end.items()})
        yield from self._expose(name, self._stream("primary", name), name or "", self._others, exposing)
        self._lit = bool(proposal.sweep) and continued() and not self._actions.paused
        if not self._lit:
            yield from self.darken()

    def _mode_of(self, proposal: Proposal) -> str | None:
        if (name := proposal.mode or self._first) not in self._modes:
            raise Fault(f"there is no mode {name!r}")
        return name

    def _stream(self, kind: str, name: str | None) -> str:
        return kind if name == self._first else f"{kind}_{name}"

    @property
    def _others(self) -> list[Any]:
        """What is read with the detectors."""
        return [*self._mover.readables, self._suggestion]

    def _renew_dark(self, name: str | None, proposal: Proposal) -> MsgGenerator[None]:
        """If there is a shutter, and the latest dark will not do."""
        if not (shutter := self._shutter):
            return
        if not (self._lit and self.clock.now() - self._settings[0] < SETTINGS_S):
            detectors = self._modes[name].detectors
            with blaming(f"preparing {', '.join(d.name for d in detectors)}"):
                self._settings = self.clock.now(), (yield from awaited(partial(exposure_of, detectors)))
        # A ramp that stands still is not trying a position again.
        place = proposal.position | ({ID: proposal.id} if proposal.sweep and not proposal.repeat else {})
        if shutter.needs_dark(name, self.clock.now(), self._settings[1], place):
            self._shut = False  # someone may have opened it since
            yield from self._close_shutter()
            yield from self._expose(name, self._stream("dark", name), "a dark", [])
            shutter.darks[name] = Dark(self.clock.now(), self._settings[1], shutter.run)
            self._dark_s = self._last_s[name]
        shutter.darks[name].served.append(place)

    def _open_shutter(self) -> MsgGenerator[None]:
        if (shutter := self._shutter) and not self._lit:
            self._shut = False
            with blaming(f"opening {shutter.device.name}"):
                yield from self._actions.perform([Msg("set", shutter.device, shutter.open)])

    def darken(self) -> MsgGenerator[None]:
        """Close the shutter, if it will. The next point insists."""
        yield from _if_possible(self._close_shutter())

    def _prepare(self, name: str | None) -> MsgGenerator[None]:
        """Make a mode's detectors ready."""
        mode = self._modes[name]
        # New files, in which frames and events agree again. One file holds one number of frames an event.
        if self._spoilt or self._prepared - {name}:
            yield from self.unstage()
        yield from self._stage(self._roots)
        self._spoilt = True  # until all of it is prepared
        with blaming(f"preparing {', '.join(d.name for d in mode.detectors)}"):
            if mode.set:
                yield from self._actions.perform([Msg("set", *pair) for pair in mode.set.items()], None)
            yield from self._prepare_frames(name)
        self._spoilt = False

    def _prepare_frames(self, name: str | None) -> MsgGenerator[None]:
        """Tell the staged detectors of ophyd-async how many frames the mode takes."""
        mode = self._modes[name]
        for detector in mode.to_prepare if name not in self._prepared else ():
            if root_ancestor(detector) in self._staged:
                info = yield from awaited(partial(trigger_info, detector, mode))
                self._prepared.add(name)
                yield from self._actions.perform([Msg("prepare", detector, info)])

    def _stage(self, roots: Sequence[Any]) -> MsgGenerator[None]:
        for root in roots:
            if root not in self._staged:
                yield from stage(root)
                self._staged.add(root)

    def _expose(
        self,
        name: str | None,
        stream: str,
        detail: str,
        others: Sequence[Any],
        exposing: Callable[[], object] = bool,
    ) -> MsgGenerator[None]:
        """A dark has no `others`, and no axis moves during it."""
        detectors, began = self._modes[name].detectors, self.clock.now()
        if began + self._last_s[name] > self._actions.deadline_s:
            raise OutOfTime
        devices = separate_devices([*detectors, *others])
        self._tell(State.MEASURING, detail, self.clock.unix_time_in(self._last_s[name] or None))
        # After a failure, the last exposure is no guide: its length may have been changed.
        expected_s = self._expected_s[name] or self._proven_s.pop(name, None)
        self._spoilt = True
        with blaming(f"the exposure of {', '.join(d.name for d in detectors)}"):
            triggers = [Msg("trigger", device) for device in devices if isinstance(device, Triggerable)]
            flight, times = self._flight if others else None, list[float]()
            stated_s = None if name else self._stated_s

            def sent() -> None:
                times.append(self.clock.now())
                triggered()
                exposing()

            with flight.tracking(self._last_s[name]) if flight else nullcontext():
                if flight:
                    yield from flight.start(self._last_s[name])
                    triggers.reverse()  # the time is taken after the last, so that is the main detector's
                with self.clock.exposure(stated_s) as triggered:
                    group = "trigger" if others else DARK_GROUP
                    yield from self._actions.perform(triggers, expected_s, sent=sent, group=group)
                took_s = self.clock.now() - times[0]
                times.append(times[0] + min(took_s, stated_s or math.inf))
                covered = (yield from flight.covered(*times)) if flight else {}
            self._suggestion.add({START_S: times[0], END_S: times[1], **covered})
            self._last_s[name] = self._proven_s[name] = took_s if flight else self.clock.now() - began
            yield from bps.create(stream)
            try:
                for device in devices:
                    reading = yield from bps.read(device)
                    self.recall([{key: found["value"] for key, found in (reading or {}).items()}])
                self._actions.require_unbroken()
            except Exception:
                yield from bps.drop()
                raise
            yield from bps.save()
        self._spoilt = False

    def _close_shutter(self) -> MsgGenerator[None]:
        self._lit = False
        if self._closing_now:  # it must not close the shutter during a later exposure
            yield from result_of(self._closing_now)
        if (shutter := self._shutter) and not self._shut:
            with blaming(f"closing {shutter.device.name}"):
                yield from self._closing.perform([Msg("set", shutter.device, shutter.closed)])
            self._shut = True

    def _break_off(self) -> None:
        """A plan that is paused or halted can send no message."""
        self._actions.paused = True
        if (shutter := self._shutter) and not self._shut:
            closing = shutter.keep_closing(shutter.begin_closing())
            self._closing_now = asyncio.run_coroutine_threadsafe(closing, self._loop)
        self._shut = self._lit = False  # someone may open it during the pause

    def hold(self) -> list[Future[None]]:
        """Runs on the main thread. The shutter begins to close even if the RunEngine's loop is busy."""
        self._actions.held = True
        self._break_off()
        # The loop may have been opening the shutter meanwhile, so close it from there too.
        steps = [self._shutter.keep_closing()] if self._shutter else []
        steps += [motor.stop() for motor in self._mover.stoppers()]
        return [asyncio.run_coroutine_threadsafe(step, self._loop) for step in steps]

    def release(self) -> None:
        self._actions.held = False

    def halt(self) -> MsgGenerator[None]:
        """Stop the motors if anything is still under way, and close the shutter."""
        unfinished = self._actions.abandon()
        self._spoilt |= unfinished  # an IOC that restarted has lost its staging
        if unfinished or self._flight:
            yield from self._mover.stop()
        yield from self.darken()

    def unstage(self) -> MsgGenerator[None]:
        """Close the detectors' files. They are staged again for the next exposure."""
        self._staged.difference_update(self._roots)
        self._prepared.clear()
        for root in reversed(self._roots):
            yield from unstage(root)


def _if_possible(plan: MsgGenerator[Any]) -> MsgGenerator[None]:
    """Tidying up must neither hide the fault that led to it, nor keep the rest from being tidied."""
    try:
        yield from plan
    except Fault as fault:
        log.warning("%s", fault)
