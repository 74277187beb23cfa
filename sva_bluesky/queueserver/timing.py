"""Beam time, the time that a point takes and where the axes are, all from the documents."""

import math
import time
from collections.abc import Callable, Mapping
from typing import Any

from ..beamline.plans.clock import BeamClock
from ..beamline.proposal import Proposal
from ..beamline.runs.keys import BEAM_S, UNTIL
from ..beamline.wire import events_in
from ..beamline.worker import BEGAN_S
from ..config.travel import travel_s
from .inspection import Inspection

TURNOVER_S = 0.5  # between two plans: the manager polls its worker at this period


class Timing:
    """Beam time is the wall clock while the agent runs, and its own plans' time while it did not."""

    def __init__(
        self, inspection: Inspection, speedup: float | None, spent_s: float, own: Callable[[Any], bool]
    ) -> None:
        self.readbacks = dict(inspection.position)
        self.ramped_to: dict[str, float] = {}  # on the fly: where the latest sweep ended
        self.speedup = speedup or inspection.speedup or 1.0  # of a simulator
        self.latest: Proposal | None = None  # the point whose run began last
        self.ended_id: int | None = None  # of the one whose run ended last
        self._inspection, self._own = inspection, own
        self._clock, self._began = BeamClock(already_s=spent_s), time.time()
        self._extra_s = 0.0  # besides the wall clock
        self._run: tuple[dict[str, Any], Proposal, float] | None = None  # its start, point and travel
        self._gained_s = 0.0  # by which a simulator's hardware was faster in that run
        self._counted: str | None = None  # the latest run, which Tiled may give again

    def now(self) -> float:
        return self._clock.now() + self._extra_s

    def travel_s(self, proposal: Proposal) -> float:
        """From where the axes were last read."""
        if proposal.sweep:
            [axis] = self._inspection.axes
            first = proposal.sweep[axis.name][0]
            return axis.travel_s((self.readbacks | self.ramped_to).get(axis.name, first), first)
        return travel_s(self._inspection.axes, [self.readbacks, *proposal.path])

    def on_document(
        self, name: str, doc: dict[str, Any], pending: Mapping[int, Proposal], live: bool
    ) -> tuple[Proposal, float] | None:
        """Once one of its own points is done: that, and what it took besides travel."""
        if name == "start" and self._own(doc) and doc["uid"] != self._counted:
            if proposal := pending.get(doc["sva"]["id"]):
                self._run, self.latest = (doc, proposal, self.travel_s(proposal)), proposal
                # Only sva_measure can say how much it gained exactly.
                self._gained_s = (self._run[2] + (self._inspection.exposure_s or 0)) * (1 - 1 / self.speedup)
        elif name == "stop" and self._run and doc["run_start"] == self._run[0]["uid"]:
            (start, proposal, moving_s), self._run = self._run, None
            self.ended_id, self._counted = proposal.id, start["uid"]
            took_s = doc["time"] - start["time"] + self._gained_s
            self._extra_s += max(0.0, took_s - max(0.0, doc["time"] - max(start["time"], self._began)))
            if doc["exit_status"] == "success" and not proposal.plan:
                return proposal, took_s - moving_s + TURNOVER_S
        elif live or self._run:  # an old run says nothing of where the axes are
            for event in events_in(name, doc):
                self._on_event(event)
        return None

    def _on_event(self, event: Mapping[str, Any]) -> None:
        data = event["data"]
        read = {a.name: data[a.name] for a in self._inspection.axes if a.name in data}
        known = {n: v for n, v in read.items() if isinstance(v, str) or math.isfinite(v)}
        self.readbacks = self.readbacks | known
        if known:
            self.ramped_to = {name: data[UNTIL + name] for name in known if UNTIL + name in data}
        if self._run and BEAM_S in data and BEGAN_S in (start := self._run[0]):
            self._gained_s = data[BEAM_S] - start[BEGAN_S] - (event["time"] - start["time"])
