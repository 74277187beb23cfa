"""Carries out commands. Each is journalled with its verdict."""

import math
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ...beamline.proposal import Proposal, Verdict
from ...errors import UserError
from ...science.results.findings import count, duration, place
from ...states import QueueMode
from ...storage.journal import Journal
from .adjudicator import Adjudicator
from .commands import Command, Exclude, Extend, Narrow, Point, Resume, Review, SetMode, Suggest

MAX_A_MINUTE = 3000  # suggested points, from all authors together
EFFECTS = {
    QueueMode.AUTO: "points are measured without approval",
    QueueMode.REVIEW: "each point waits for approval",
    QueueMode.PAUSED: "the campaign is paused, and only a point that is under way will be finished",
}
TOTALS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "num": ("points", lambda num: count(num, "point")),
    "budget_s": ("beam time", lambda seconds: f"{duration(seconds)} of beam time"),
}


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
        self.verdicts = {  # by request_id
            id: Verdict(bool(order["accepted"]), order["verdict"])
            for order in journal.orders()
            if (id := order["body"].get("request_id"))
        }

    def handle(self, command: Command) -> Verdict:
        if earlier := self.verdicts.get(command.request_id):
            return earlier
        if isinstance(command, Suggest) and self._too_fast(len(command.points) or 1):
            return Verdict(False, f"more than {MAX_A_MINUTE} suggestions in a minute")  # too many to journal
        with self._journal.transaction():
            try:
                verdict = Verdict(True, self._carry_out(command))
            except UserError as error:
                verdict = Verdict(False, str(error))
            self._journal.add_order(command.author, command.model_dump_json(exclude={"points"}), verdict)
        if command.request_id:
            self.verdicts[command.request_id] = verdict
        return verdict

    def _too_fast(self, points: int) -> bool:
        now = time.monotonic()
        while self._recent and self._recent[0] < now - 60:
            self._recent.popleft()
        if len(self._recent) + points > MAX_A_MINUTE:
            return True
        self._recent.extend([now] * points)
        return False

    def _carry_out(self, command: Command) -> str:
        match command:
            case Suggest():
                return self._suggest(command)
            case SetMode(mode=mode, keep_pause=keep_pause):
                return self._set_mode(mode, keep_pause)
            case Resume() if self._queue.mode is QueueMode.PAUSED:
                return f"the campaign goes on, and {self._set_mode(self._queue.unpaused)}"
            case Resume():
                return "the campaign was not paused"
            case Review():
                return self._review(command)
            case Narrow(ranges=ranges):
                return self._narrow(ranges)
            case Exclude():
                return self._exclude(command)
            case Extend():
                return self._extend(command)

    def _place(self, position: Mapping[str, Any]) -> str:
        return place(self._adjudicator.group.main.axes, position, digits=5)  # as the page shows it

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
        proposals = [_proposal(id, point, author) for id, point in enumerate(points, self._journal.next_id())]
        verdicts = [
            adjudicator.submit(p, point.key, must_fit=True)
            for p, point in zip(proposals, points, strict=True)
        ]
        refusals = [verdict.reason for verdict in verdicts if not verdict.accepted]
        if not (accepted := [p for p in proposals if p.id in self._queue.waiting]):
            if refusals:
                raise UserError(refusals[0])
            return "no point was suggested"
        what = f"the point at {self._place(accepted[0].position)}"
        if len(command.points) > 1:
            what = f"{len(accepted)} of {len(command.points)} points"
        words = f"{what} will {self._prospect(accepted)}"
        return f"{words}. The first refusal: {refusals[0]}" if refusals else words

    def _prospect(self, accepted: Sequence[Proposal]) -> str:
        """All that must still happen before these are measured."""
        queue, left = self._queue, self._adjudicator.points_left
        one_way = any(axis.one_way for axis in self._adjudicator.group.main.axes)
        conditions = {
            "the campaign is resumed": queue.mode is QueueMode.PAUSED,
            "a person has given approval": queue.unpaused is QueueMode.REVIEW,
            "the sweep gets there": one_way and not all(p.insist for p in accepted),
        }
        when = " and ".join(words for words, holds in conditions.items() if holds)
        words = f"be measured when {when}" if when else "be measured in turn"
        last = min(p.priority for p in accepted)
        # The campaign's own points, of priority 0, go before those of less and take turns with equals.
        rivals = sum(p.priority >= last for p in queue.waiting.values())
        if left < math.inf and (last < 0 or rivals * (1 if last else 2) > left):
            words += f", unless the campaign ends first: it has {count(int(left), 'point')} left"
        return words

    def _set_mode(self, mode: QueueMode, keep_pause: bool = False) -> str:
        queue = self._queue
        if mode is not QueueMode.PAUSED:
            queue.unpaused = mode
        self._journal.set(unpaused=queue.unpaused)
        if keep_pause and queue.mode is QueueMode.PAUSED and mode is not QueueMode.PAUSED:
            return f"after the pause, {EFFECTS[mode]}"
        self._journal.override("mode", self._given["mode"], mode)
        queue.mode = mode
        return EFFECTS[mode]

    def _review(self, command: Review) -> str:
        if (proposal := self._queue.waiting.get(command.id)) is None:
            for earlier in self._journal.proposals(id=command.id, accepted=True):
                raise UserError(f"the point at {self._place(earlier.position)} has already been sent off")
            raise UserError("that point is not waiting: it was dropped, or never suggested")
        if command.approve:
            self._adjudicator.approve(proposal)
        else:
            self._adjudicator.reject(proposal, f"{command.author} rejected it")
        decided = "approved" if command.approve else "rejected"
        return f"the point at {self._place(proposal.position)} is {decided}"

    def _narrow(self, ranges: Mapping[str, tuple[float, float]]) -> str:
        self._adjudicator.narrow(ranges)
        group = self._adjudicator.group
        units = {axis.name: axis.units for axis in group.main.axes}
        parts = [f"{name} from {a:g} to {b:g} {units[name]}".strip() for name, (a, b) in group.ranges.items()]
        return f"the campaign now measures {', '.join(parts) or 'the whole range'}"

    def _exclude(self, command: Exclude) -> str:
        if (m := self._journal.measurement(command.row)) is None:
            raise UserError(f"there is no point {command.row}")
        if m.refusal:
            raise UserError(f"point {m.row} has a refused frame, which is never used")
        if m.excluded != command.excluded:
            self._journal.exclude(m.row, command.excluded)
            self._rebuild()
        fate = "left out" if command.excluded else "used again"
        return f"point {m.row}, at {self._place(m.position)}, is {fate}"

    def _extend(self, command: Extend) -> str:
        group = self._adjudicator.group
        if not (totals := command.model_dump(include=set(TOTALS), exclude_none=True)):
            raise UserError("give more points or more beam time")
        for name, total in totals.items():
            what, amount = TOTALS[name]
            if (now := getattr(group, name)) is None:
                raise UserError(f"this campaign has no limit of {what} to extend")
            if total < now:
                raise UserError(f"the campaign already has {amount(now)}, and that can only grow")
        group.extend(command.num or group.num, command.budget_s or group.budget_s)
        for name, total in totals.items():
            self._journal.override(name, self._given[name], total)
        amounts = " and ".join(TOTALS[name][1](total) for name, total in totals.items())
        return f"the campaign now has {amounts} in all"


def _proposal(id: int, point: Point, author: str) -> Proposal:
    expires = point.expires_in_s and time.time() + point.expires_in_s
    return Proposal(id, author=author, expires=expires, **point.model_dump(exclude={"expires_in_s", "key"}))
