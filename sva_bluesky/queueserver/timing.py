"""Beam time, the time that a point takes and where the axes are, all from the documents."""

import time
from collections import deque
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from ..agent.loop import Agent
from ..beamline.plans.clock import BeamClock
from ..beamline.plans.suggestion_signal import BEAM_S
from ..beamline.proposal import Proposal
from ..beamline.worker import BEGAN_S
from .inspection import Inspection

TURNOVER_S = 0.5  # between two plans: the manager polls its worker at this period


class Timing:
    """Beam time is the wall clock while the agent runs, and its own plans' time while it did not."""

    def __init__(self, agent: Agent, own: Any, survey: Inspection) -> None:
        self.readbacks = dict(survey.position)
        self.speedup = agent.config.speedup or survey.speedup or 1.0  # of a simulator
        self._exposure_s = survey.exposure_s or 0.0
        self._agent, self._own = agent, own
        self._clock, self._began, self._extra_s = (
            BeamClock(already_s=agent.campaign.spent_s),
            time.time(),
            0.0,
        )
        self._overheads: deque[float] = deque(maxlen=10)  # what recent points took besides travel
        self._run: tuple[dict[str, Any], Proposal, float] | None = None  # its start, point and travel
        self._gained_s = 0.0
        self._counted: set[int] = set()

    def now(self) -> float:
        return self._clock.now() + self._extra_s

    def dwell_s(self, share: float) -> float | None:
        return float(np.quantile(self._overheads, share)) if self._overheads else None

    def travel_s(self, proposal: Proposal) -> float:
        """From where the axes were last read."""
        axes, legs = self._agent.settings.axes, pairwise([self.readbacks, *proposal.path])
        return sum(
            max(
                (a.travel_s(at[a.name], to[a.name]) + a.settle_s for a in axes if _moves(a.name, at, to)),
                default=0,
            )
            for at, to in legs
        )

    def on_document(self, name: str, doc: dict[str, Any]) -> None:
        if name == "start":
            proposal = self._agent.pending.get(doc["sva"]["id"]) if self._own(doc) else None
            fresh = proposal and proposal.id not in self._counted
            self._run = (doc, proposal, self.travel_s(proposal)) if proposal and fresh else None
            # A simulator's hardware is faster than life. Only sva_measure can say by how much exactly.
            modelled_s = self._run[2] + self._exposure_s if self._run else 0.0
            self._gained_s = modelled_s * (1 - 1 / self.speedup)
        elif name == "event":
            data = doc["data"]
            read = {a.name: data[a.name] for a in self._agent.settings.axes if a.name in data}
            self.readbacks = self.readbacks | {
                n: v for n, v in read.items() if isinstance(v, str) or np.isfinite(v)
            }
            if self._run and BEAM_S in data:
                self._gained_s = data[BEAM_S] - self._run[0][BEGAN_S] - (doc["time"] - self._run[0]["time"])
        elif name == "stop" and self._run and doc["run_start"] == self._run[0]["uid"]:
            (start, proposal, travel_s), self._run = self._run, None
            took_s = doc["time"] - start["time"] + self._gained_s
            self._extra_s += took_s - max(0.0, doc["time"] - max(start["time"], self._began))
            self._counted = self._counted.intersection(self._agent.pending) | {proposal.id}
            if doc["exit_status"] == "success" and not proposal.plan:
                mode_s = (self._agent.settings.options.get("modes") or {}).get(proposal.mode, 0)
                self._overheads.append(max(0.0, took_s - travel_s - mode_s) + TURNOVER_S)


def _moves(name: str, at: Mapping[str, Any], to: Mapping[str, Any]) -> bool:
    return name in at and name in to and at[name] != to[name]
