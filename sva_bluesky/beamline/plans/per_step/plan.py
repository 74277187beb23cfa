"""A point that the beamline's own plan measures, inside the safeguards of `PointPlan`."""

import asyncio
import logging
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import bluesky.preprocessors as bpp
from bluesky import Msg
from bluesky.utils import IllegalMessageSequence, MsgGenerator, RunEngineControlException, root_ancestor

from ....errors import UserError
from ....states import State
from ...proposal import Proposal
from ..actions import DARK_GROUP, Actions, staged_signals, unstage
from ..faults import Fault, OutOfTime, Overdue, Paused, blaming
from ..point import PointPlan
from ..waiting import TaskStatus, relayed
from .events import StepEvents
from .forms import Step
from .moves import NotMoved, StepMoves
from .runs import StepRuns

log = logging.getLogger(__name__)
COMMANDS = ("set", "trigger", "prepare", "kickoff", "complete", "stage", "unstage")  # that give a status
IN_A_RUN = ("trigger", "create", "declare_stream", "monitor", "kickoff")
BREAKS = (Paused, OutOfTime, Overdue, Fault, UserError, RunEngineControlException)
MISTAKES = (IllegalMessageSequence, NameError, TypeError, AttributeError, ImportError)


class Unstoppable(BaseException):
    """The step has caught what was to end it, and goes on."""


@dataclass
class Attempt:
    proposal: Proposal
    mode: str | None
    expected_s: float | None
    moves: StepMoves
    events: StepEvents
    sets: dict[Any, Msg] = field(default_factory=dict)  # the latest for each device that is no axis
    undo: dict[tuple[str, Hashable], Msg] = field(default_factory=dict)  # for what the step has not ended
    has_dark: bool = False
    will_pause: bool = False  # at the step's own wish
    broken: Exception | None = None  # why it may only tidy up


class StepPlan(PointPlan):
    """Each of the step's messages passes through here. `run_each` gives each point a run of its own."""

    _now: Attempt

    def __init__(self, step: Step, stream: str, run_each: bool, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._step, self._measured_in, self._runs = step, stream, StepRuns(self._shutter, run_each)
        self._lent: set[Any] = set()  # devices that the step stages itself
        self._has_worked = False

    @property
    def modelled_s(self) -> float:
        return self._now.moves.modelled_s + self._dark_s

    def open_run(self, md: dict[str, Any]) -> MsgGenerator[None]:
        self._runs.md = md
        yield from ()

    def close_run(self, status: str, reason: str | None) -> MsgGenerator[str | None]:
        yield from self._runs.close(status, reason)
        return self._runs.latest

    def _attempt(self, proposal: Proposal, *_: Callable[[], object]) -> MsgGenerator[None]:
        name, clock, self._dark_s = self._mode_of(proposal), self.clock, 0.0
        if (began := clock.now()) + self._last_s[name] > self._actions.deadline_s:
            raise OutOfTime
        keep_s, of_mode = 1.2 * self._last_s[name], partial(self._stream, name=name)
        moves = StepMoves(proposal, self._motors, self._mover, clock, self._close_shutter, keep_s)
        events = StepEvents(self._measured_in, self._runs, self._others, clock, of_mode)
        # After a failure, the last point is no guide to the time that this one takes.
        self._now = Attempt(proposal, name, self._proven_s.pop(name, None), moves, events)
        self._runs.point = proposal.metadata()["sva"]
        yield from self._close_shutter() if self._step.will_move(moves.targets) else moves.go_to_point()
        yield from self._prepare(name)
        try:
            with blaming("per_step"):
                yield from self._follow()
        except Exception as error:
            yield from self._give_up(error)
        yield from self._clear_up("success", None)
        self._last_s[name] = self._proven_s[name] = clock.now() - began - moves.took_s - self._dark_s
        self._has_worked = True

    def _follow(self) -> MsgGenerator[None]:
        now = self._now
        self._restart_limit()
        try:
            plan = self._step.plan(self._modes[now.mode].detectors, now.moves.targets)
            yield from relayed(plan, self._relay)
        except (Exception, Unstoppable):
            if not now.broken:
                raise
        if now.broken:
            raise now.broken
        yield from now.moves.carry_out()

    def _give_up(self, error: Exception) -> MsgGenerator[None]:
        self._step.forget()
        self._spoilt, cause = True, error.__cause__
        if isinstance(error, NotMoved):
            log.warning("per_step does not move the axes, so from now on they are moved before it begins")
            self._step.moves = False
        yield from self._clear_up(**_ending(error))
        if isinstance(cause, UserError) or (isinstance(cause, MISTAKES) and not self._has_worked):
            raise cause from cause.__cause__  # another try would fail alike
        raise error

    def _clear_up(self, exit_status: str, reason: str | None) -> MsgGenerator[None]:
        yield from self.darken()
        for msg in reversed(self._now.undo.values()):
            with blaming("tidying up after per_step"):
                yield from unstage(msg.obj) if msg.command == "unstage" else bpp.single_gen(msg)
            self._staged.discard(msg.obj)
        yield from self._runs.end_point(exit_status, reason)
        if not self._runs.is_open(None) and self._staged.intersection(self._roots):
            yield from self.unstage()  # a file belongs to one run

    def _restart_limit(self) -> None:
        """The time limit counts from the step's start, and from each of its events and moves."""
        now = self._now
        self._actions.set_limit(now.expected_s)
        if not now.events.has_any:
            self._tell(State.MEASURING, now.mode or "", self.clock.unix_time_in(now.expected_s))

    def _relay(self, msg: Msg) -> MsgGenerator[Any]:
        now = self._now
        if now.broken:
            return (yield from self._tidy(msg))
        try:
            return (yield from self._guard(msg))
        except BREAKS as error:
            now.broken = error
            yield from self._actions.let_finish() if isinstance(error, Paused) else self.halt()
            self._closing.set_limit(now.expected_s)
            raise

    def _tidy(self, msg: Msg) -> MsgGenerator[Any]:
        """The axes stay where they are, and nothing more is measured."""
        now = self._now
        assert now.broken
        measures = now.events.begins(msg) or now.events.ends(msg) or msg.command == "open_run"
        if measures or not self._closing.remaining_s:
            raise Unstoppable
        if now.moves.axis_of(msg):
            return TaskStatus(asyncio.sleep(0))
        if msg.command == "close_run":
            msg = msg._replace(kwargs=msg.kwargs | _ending(now.broken))
        return (yield from self._send(msg, self._closing))

    def _guard(self, msg: Msg) -> MsgGenerator[Any]:
        now, actions, command = self._now, self._actions, msg.command
        actions.require_unbroken()
        if motor := now.moves.axis_of(msg):
            now.moves.add(motor, msg.args[0])
            return TaskStatus(asyncio.sleep(0))  # it is done before the step's next message is sent
        if now.moves.waiting:
            yield from now.moves.carry_out()
            self._restart_limit()
        if command in IN_A_RUN:
            yield from self._runs.need(msg)
        if command == "kickoff" or now.events.begins(msg):
            yield from now.moves.require_arrival()
        if command in ("trigger", "kickoff"):
            yield from self._prepare_frames(now.mode)
            yield from self._light(msg)
        elif now.events.ends(msg):
            yield from now.events.complete(msg, now.sets)
        elif command == "open_run" and now.moves.arrived:  # a flyer's events can be given no further reading
            self._runs.point["readback"] = yield from now.moves.readbacks()
        actions.require_unbroken()
        now.will_pause |= command == "pause"
        reply = yield from self._send(msg, actions)
        if resumed := now.will_pause and actions.paused:
            actions.paused = now.will_pause = False
        if resumed or command in ("save", "collect", "input"):
            self._restart_limit()
        return reply

    def _send(self, msg: Msg, actions: Actions) -> MsgGenerator[Any]:
        """With a time limit."""
        now, measures = self._now, self._now.events.begins(msg)
        if actions.remaining_s <= (msg.args[0] if msg.command == "sleep" else 0):
            raise actions.overdue("the wait for its next event")
        match msg.command:
            case "wait":
                with self.clock.hardware():
                    return (yield from actions.wait(msg))
            case "wait_for":
                return (yield from actions.wait_for(msg))
            case "rewindable":
                return False
            case "open_run":
                return (yield from self._runs.open_own(msg))
            case "close_run":
                now.undo = {k: m for k, m in now.undo.items() if m.command == "unstage" or m.run != msg.run}
                return (yield from self._runs.close_own(msg))
            case "stage":
                yield from self._lend(msg.obj)
            case "set" if self._shutter and msg.obj is self._shutter.device:
                self._shut, self._lit = False, False
            case "create" | "declare_stream":
                msg = now.events.adapted(msg)
            case "save" | "drop":  # either ends the event, even if it fails
                now.events.read = None
                now.undo.pop(("event", msg.run), None)
        reply = yield from actions.send(msg) if msg.command in COMMANDS else bpp.single_gen(msg)
        self._note(msg, reply, measures)
        return reply

    def _note(self, msg: Msg, reply: Any, measures: bool) -> None:
        now = self._now
        match msg.command:
            case "set":
                now.sets[msg.obj] = msg
            case "create":
                now.undo["event", msg.run] = Msg("drop", run=msg.run)
                now.events.read = [] if measures else None
            case "read" if now.events.read is not None:
                now.events.read += [msg.obj, *msg.args]
                self.recall([{key: found["value"] for key, found in (reply or {}).items()}])
            case "monitor":
                now.undo["monitor", msg.obj] = Msg("unmonitor", msg.obj, run=msg.run)
            case "unmonitor":
                now.undo.pop(("monitor", msg.obj), None)
            case "prepare":
                self._prepared.add(now.mode)
            case "stage":
                self._staged.add(msg.obj)
                self._prepared.clear()
                if msg.obj in self._lent or msg.obj not in self._roots:  # not just restaged for a dark
                    now.undo["stage", msg.obj] = Msg("unstage", msg.obj)
            case "unstage":
                self._staged.discard(msg.obj)
                now.undo.pop(("stage", msg.obj), None)

    def _stage(self, roots: Sequence[Any]) -> MsgGenerator[None]:
        return super()._stage([root for root in roots if root not in self._lent])

    def _lend(self, device: Any) -> MsgGenerator[None]:
        """A plan like `count` stages its devices itself, and ophyd refuses a second staging."""
        if (root := root_ancestor(device)) in self._staged and root not in self._lent:
            self._lent.add(root)
            self._staged.remove(root)
            yield from unstage(root)
            # Unstaging may have put back what the step had set.
            if sets := list(filter(None, map(self._now.sets.get, staged_signals(root)))):
                yield from self._actions.perform(sets, self._now.expected_s)

    def _light(self, msg: Msg) -> MsgGenerator[None]:
        """Take a dark if one is due, and open the shutter, unless the step is taking a dark itself."""
        now, shutter = self._now, self._shutter
        is_dark = self._runs.is_dark(msg.run) or str(msg.kwargs.get("group")).startswith(DARK_GROUP)
        if is_dark or (shutter and (wish := now.sets.get(shutter.device)) and wish.args[0] == shutter.closed):
            return (yield from self._close_shutter())
        if shutter and not now.has_dark and self._runs.is_open(msg.run):
            dark, last_s = self._renew_dark(now.mode, now.proposal), self._last_s[now.mode]
            now.has_dark, self._lit = True, False
            yield from dark if msg.run is None else bpp.set_run_key_wrapper(dark, msg.run)
            self._last_s[now.mode], self._proven_s[now.mode] = last_s, None  # both are of the whole step
        if shutter and not self._lit:
            yield from self._open_shutter()
            self._lit = True
            self._restart_limit()
        now.events.expose()


def _ending(error: Exception) -> dict[str, str]:
    """Of a run that was cut short. `RE.stop()` would call it a success."""
    if isinstance(error, Paused | OutOfTime | RunEngineControlException):
        usual = "the budget was used up" if isinstance(error, OutOfTime) else "it was interrupted"
        return {"exit_status": "abort", "reason": str(error) or usual}
    return {"exit_status": "fail", "reason": str(error)}
