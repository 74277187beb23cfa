"""Carries out orders. Each is journalled with its verdict."""

import time
from collections import deque
from typing import TYPE_CHECKING, Any

import numpy as np

from ..beamline.proposal import Proposal, Verdict
from ..errors import UserError
from .adjudication.commands import Command, Exclude, Extend, Narrow, Point, Resume, Review, SetMode, Suggest

if TYPE_CHECKING:
    from .loop import Agent

MAX_A_MINUTE = 3000  # suggested points, from all authors together


class CommandHandler:
    def __init__(self, agent: "Agent") -> None:
        self._agent, self._adjudicator, self._journal = agent, agent.adjudicator, agent.journal
        self._recent: deque[float] = deque()  # when each of the last minute's points came

    def obey(self, order: Command) -> Verdict:
        if isinstance(order, Suggest) and self._too_fast(len(order.points) or 1):
            return Verdict(False, f"more than {MAX_A_MINUTE} suggestions in a minute")  # too many to journal
        with self._journal.transaction():
            try:
                verdict = Verdict(True, getattr(self, f"_{order.kind}")(order))
            except ValueError as error:
                verdict = Verdict(False, str(error))
            self._journal.add_order(order.author, order.model_dump_json(exclude={"points"}), verdict)
        return verdict

    def _too_fast(self, count: int) -> bool:
        now = time.monotonic()
        while self._recent and self._recent[0] < now - 60:
            self._recent.popleft()
        if len(self._recent) + count > MAX_A_MINUTE:
            return True
        self._recent.extend([now] * count)
        return False

    def _suggest(self, order: Suggest) -> str:
        adjudicator = self._adjudicator
        if order.author in adjudicator.group.campaigns:
            raise UserError(f"{order.author!r} is the name of one of this folder's campaigns")
        points = [point for point in order.points if not (point.key and self._journal.has_key(point.key))]
        if order.points and not points:
            raise UserError("these suggestions were received before")
        if order.replace:
            for older in adjudicator.turns.of(order.author):
                adjudicator.drop(older, "its author replaced it")
        first = self._journal.next_id()
        verdicts = [
            adjudicator.submit(_proposal(id, p, order.author), p.key) for id, p in enumerate(points, first)
        ]
        refusals = [verdict.reason for verdict in verdicts if not verdict.accepted]
        if points and len(refusals) == len(points):
            raise UserError(refusals[0])
        accepted = f"{len(points) - len(refusals)} of {len(order.points)} accepted"
        return f"{accepted}; the first refusal: {refusals[0]}" if refusals else accepted

    def _mode(self, order: SetMode) -> str:
        if self._adjudicator.turns.mode != "paused":
            self._journal.set(unpaused=self._adjudicator.turns.mode)
        self._keep("mode", self._agent.config.adjudicator, order.mode)
        self._adjudicator.turns.mode = order.mode
        return f"the mode is now {order.mode}"

    def _resume(self, _: Resume) -> str:
        before = self._journal.get("unpaused", "auto")
        return self._mode(SetMode(mode=before)) if self._agent.mode == "paused" else "it is not paused"

    def _review(self, order: Review) -> str:
        if (proposal := self._adjudicator.turns.waiting.get(order.id)) is None:
            raise UserError(f"suggestion {order.id} is not waiting")
        if order.approve:
            self._adjudicator.approve(order.id)
            return f"suggestion {order.id} is approved"
        self._adjudicator.drop(proposal, f"{order.author} rejected it")
        self._adjudicator.shun(proposal)
        return f"suggestion {order.id} is rejected"

    def _narrow(self, order: Narrow) -> str:
        self._adjudicator.group.narrow(order.ranges)
        self._adjudicator.limits.ranges = narrowed = self._adjudicator.group.ranges
        self._journal.set(ranges=order.ranges)
        for proposal in list(self._adjudicator.turns.waiting.values()):
            if objection := self._adjudicator.limits.objection(proposal, {}):
                self._adjudicator.drop(proposal, objection)
        ranges = ", ".join(f"{name} from {low:g} to {high:g}" for name, (low, high) in narrowed.items())
        return f"it now measures {ranges or 'the whole range'}"

    def _exclude(self, order: Exclude) -> str:
        if not self._journal.exclude(order.row, order.excluded):
            raise UserError(f"row {order.row} of the journal is not a good measurement")
        self._agent.rebuild()
        return "the measurement is " + ("left out" if order.excluded else "used again")

    def _extend(self, order: Extend) -> str:
        group = self._adjudicator.group
        if not (totals := order.model_dump(include={"num", "budget_s"}, exclude_none=True)):
            raise UserError("give a new num or budget_s")
        for name, total in totals.items():
            if (now := getattr(group, name)) is None:
                raise UserError(f"this campaign has no {name} to extend")
            if total < now:
                raise UserError(f"{name} is already {now:g}, and can only grow")
        group.extend(order.num or group.num, order.budget_s or group.budget_s)
        for name, total in totals.items():
            self._keep(name, self._agent.settings.options[name], total)
        return ", ".join(f"{name} is now {total:g}" for name, total in totals.items())

    def _keep(self, name: str, given: Any, value: Any) -> None:
        """For `standing`, so that the order outlasts a restart."""
        self._journal.set(**{f"ordered_{name}": (np.asarray(given).item(), value)})


def _proposal(id: int, point: Point, author: str) -> Proposal:
    about = point.model_dump(exclude={"expires_in_s", "key"})
    return Proposal(
        id, author=author, expires=point.expires_in_s and time.time() + point.expires_in_s, **about
    )
