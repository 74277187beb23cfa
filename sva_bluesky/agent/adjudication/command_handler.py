"""Carries out commands. Each is journalled with its verdict."""

import time
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from ...beamline.proposal import Proposal, Verdict
from ...errors import UserError
from ...states import QueueMode
from ...storage.journal import Journal
from .adjudicator import Adjudicator
from .commands import Command, Exclude, Extend, Narrow, Point, Resume, Review, SetMode, Suggest

MAX_A_MINUTE = 3000  # suggested points, from all authors together


class CommandHandler:
    """`given` holds the settings that commands may override. `rebuild` makes the agent read the journal."""

    def __init__(
        self,
        adjudicator: Adjudicator,
        journal: Journal,
        given: Mapping[str, Any],
        rebuild: Callable[[], None],
    ) -> None:
        self._adjudicator, self._journal, self._given, self._rebuild = adjudicator, journal, given, rebuild
        self._queue = adjudicator.queue
        self._recent: deque[float] = deque()  # when each of the last minute's points came

    def handle(self, command: Command) -> Verdict:
        if isinstance(command, Suggest) and self._too_fast(len(command.points) or 1):
            return Verdict(False, f"more than {MAX_A_MINUTE} suggestions in a minute")  # too many to journal
        with self._journal.transaction():
            try:
                verdict = Verdict(True, self._carry_out(command))
            except UserError as error:
                verdict = Verdict(False, str(error))
            self._journal.add_order(command.author, command.model_dump_json(exclude={"points"}), verdict)
        return verdict

    def _too_fast(self, count: int) -> bool:
        now = time.monotonic()
        while self._recent and self._recent[0] < now - 60:
            self._recent.popleft()
        if len(self._recent) + count > MAX_A_MINUTE:
            return True
        self._recent.extend([now] * count)
        return False

    def _carry_out(self, command: Command) -> str:
        match command:
            case Suggest():
                return self._suggest(command)
            case SetMode(mode=mode):
                return self._set_mode(mode)
            case Resume() if self._queue.mode is QueueMode.PAUSED:
                return self._set_mode(QueueMode(self._journal.get("unpaused", QueueMode.AUTO)))
            case Resume():
                return "it is not paused"
            case Review():
                return self._review(command)
            case Narrow(ranges=ranges):
                self._adjudicator.narrow(ranges)
                narrowed = self._adjudicator.group.ranges.items()
                words = ", ".join(f"{name} from {low:g} to {high:g}" for name, (low, high) in narrowed)
                return f"it now measures {words or 'the whole range'}"
            case Exclude(row=row, excluded=excluded):
                if not self._journal.exclude(row, excluded):
                    raise UserError(f"row {row} of the journal is not a good measurement")
                self._rebuild()
                return "the measurement is " + ("left out" if excluded else "used again")
            case Extend():
                return self._extend(command)

    def _suggest(self, command: Suggest) -> str:
        adjudicator, author = self._adjudicator, command.author
        if author in adjudicator.group.campaigns:
            raise UserError(f"{author!r} is the name of one of this folder's campaigns")
        points = [point for point in command.points if not (point.key and self._journal.has_key(point.key))]
        if command.points and not points:
            raise UserError("these suggestions were received before")
        if command.replace:
            for older in self._queue.of(author):
                adjudicator.drop(older, "its author replaced it")
        numbered = enumerate(points, self._journal.next_id())
        verdicts = [adjudicator.submit(_proposal(id, point, author), point.key) for id, point in numbered]
        refusals = [verdict.reason for verdict in verdicts if not verdict.accepted]
        if points and len(refusals) == len(points):
            raise UserError(refusals[0])
        words = f"{len(points) - len(refusals)} of {len(command.points)} accepted"
        if any(axis.one_way for axis in adjudicator.group.main.axes) and not all(p.insist for p in points):
            words += ", to be measured when the sweep gets there"
        return f"{words}; the first refusal: {refusals[0]}" if refusals else words

    def _set_mode(self, mode: QueueMode) -> str:
        if self._queue.mode is not QueueMode.PAUSED:
            self._journal.set(unpaused=self._queue.mode)
        self._journal.override("mode", self._given["mode"], mode)
        self._queue.mode = mode
        return f"the mode is now {mode}"

    def _review(self, command: Review) -> str:
        if (proposal := self._queue.waiting.get(command.id)) is None:
            raise UserError(f"suggestion {command.id} is not waiting")
        if command.approve:
            self._adjudicator.approve(proposal)
        else:
            self._adjudicator.reject(proposal, f"{command.author} rejected it")
        return f"suggestion {command.id} is {'approved' if command.approve else 'rejected'}"

    def _extend(self, command: Extend) -> str:
        group = self._adjudicator.group
        if not (totals := command.model_dump(include={"num", "budget_s"}, exclude_none=True)):
            raise UserError("give a new num or budget_s")
        for name, total in totals.items():
            if (now := getattr(group, name)) is None:
                raise UserError(f"this campaign has no {name} to extend")
            if total < now:
                raise UserError(f"{name} is already {now:g}, and can only grow")
        group.extend(command.num or group.num, command.budget_s or group.budget_s)
        for name, total in totals.items():
            self._journal.override(name, self._given[name], total)
        return ", ".join(f"{name} is now {total:g}" for name, total in totals.items())


def _proposal(id: int, point: Point, author: str) -> Proposal:
    expires = point.expires_in_s and time.time() + point.expires_in_s
    return Proposal(id, author=author, expires=expires, **point.model_dump(exclude={"expires_in_s", "key"}))
