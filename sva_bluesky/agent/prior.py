"""Seeds a campaign with measurements made before it, and checks that they are of the same set-up."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from enum import StrEnum
from typing import Any

import numpy as np

from ..beamline.proposal import Proposal
from ..errors import SetupError, UserError
from ..reduction.content import noise
from ..reduction.reducer import Pattern
from ..science.results.findings import place
from ..storage.journal import Journal
from ..storage.records import Measurement
from ..storage.settings import Settings
from .adjudication.adjudicator import Adjudicator

AUTHOR = "prior"
NEIGHBOURS = 2
SLACK = 2.5  # times the expected squared misfit: 4/3 of it is exact for equal noise, and the rest is chance
SMALLEST = 0.01  # a misfit below this share of a pattern's contrast makes no transition


class PriorState(StrEnum):
    UNCHECKED = "unchecked"
    ASKED = "asked"
    SETTLED = "settled"


def as_measurement(point: Mapping[str, Any], settings: Settings, number: int) -> Measurement:
    """From a point as `Campaign.ingest` takes it. Its "_label" stands for its run. It has no event."""
    names = [axis.name for axis in settings.axes]
    plain = {name: np.asarray(value).item() for name, value in point.items() if np.isscalar(value)}
    position = {name: plain[name] for name in names}
    outcomes = {k: v for k, v in plain.items() if k not in (*names, "pattern") and not k.startswith("_")}
    pattern = None
    if "pattern" in point:
        y, abscissa = np.atleast_1d(np.asarray(point["pattern"], float)), point.get("abscissa")
        pattern = Pattern(y, None if abscissa is None else np.asarray(abscissa, float), None, y.shape)
    source = str(point.get("_label", "prior")), number, "", 0.0, None
    return Measurement(*source, position, {}, point.get("_branch"), None, pattern, {}, outcomes)


def add_prior(journal: Journal, settings: Settings, points: Sequence[Mapping[str, Any]]) -> None:
    """All of them or, if one is bad, none. Those that an earlier session took are not taken again."""
    if not points:
        return
    if not journal.last_row():
        settings.campaign().ingest(points)
    measurements = [as_measurement(point, settings, number) for number, point in enumerate(points, 1)]
    taken = {(m.run, *m.position.values()) for m in journal.prior()}
    new = [m for m in measurements if (m.run, *m.position.values()) not in taken]
    if astray := next(filter(None, (settings.astray(m.position) for m in new)), None):
        raise UserError(f"prior: {astray}")
    if journal.last_row() and new:
        raise UserError(f"prior: {new[0].run} is new, but only a new campaign can be seeded")
    journal.add_measurements(new)


class PriorCheck:
    """Another set-up's peak width or background would look like a transition between old and new points.

    So one of the prior's positions is measured again, and the prior is left out unless the two agree.
    """

    def __init__(self, journal: Journal, adjudicator: Adjudicator, report: Callable[[str], None]) -> None:
        self._journal, self._adjudicator, self._report = journal, adjudicator, report
        self._state = PriorState(journal.get("prior", PriorState.UNCHECKED))

    def _patterns(self) -> list[tuple[Measurement, np.ndarray]]:
        return [(m, m.pattern.y) for m in self._journal.prior() if m.pattern and not m.excluded]

    def regrid(self, first: Pattern) -> bool:
        """Put the earlier patterns on the abscissa of the first live one. False if they need no change."""
        moved = []
        for m in self._journal.prior():
            if not m.pattern or (q := m.pattern.abscissa) is None or first.abscissa is None:
                continue
            if not np.array_equal(q, first.abscissa):
                order = np.argsort(q)
                y = np.interp(first.abscissa, q[order], m.pattern.y[order], left=np.nan, right=np.nan)
                if np.isnan(y).mean() > 0.5:
                    raise SetupError(
                        f"prior: {m.run} runs from {q.min():g} to {q.max():g}, not half of the detector's "
                        f"{first.abscissa.min():g} to {first.abscissa.max():g}. The units may differ"
                    )
                moved.append(replace(m, pattern=Pattern(y, first.abscissa, None, y.shape)))
        self._journal.add_measurements(moved)
        return bool(moved)

    def request(self) -> bool:
        """Queue the check, if it is due. True if it cannot be made, and the prior has been left out."""
        adjudicator, campaign = self._adjudicator, self._adjudicator.group.main
        if self._state is PriorState.ASKED:
            still_open = [*adjudicator.pending.values(), *adjudicator.queue.waiting.values()]
            if all(proposal.author != AUTHOR for proposal in still_open):
                return self._leave_out("none of its positions could be measured again")
        elif self._state is PriorState.UNCHECKED:
            prior = [] if campaign.objectives else [m for m, y in self._patterns() if len(y) > 1]
            self._set(PriorState.ASKED if prior else PriorState.SETTLED)
            reason = "a position of the earlier data, to see whether the set-up is the same"
            checks = [Proposal(0, m.position, reason, (), m.branch, AUTHOR, 1, repeat=True) for m in prior]
            if possible := [check for check in checks if not adjudicator.objection(check)]:
                adjudicator.resubmit(min(possible, key=lambda check: campaign.cost_s(check.position)))
            elif prior:
                return self._leave_out("none of its positions can be measured again")
        return False

    def refutes(self, m: Measurement) -> bool:
        """True if this is the check, it disagrees, and the prior has been left out."""
        if self._state is not PriorState.ASKED or m.refusal or not m.pattern:
            return False
        if not self._journal.proposals(id=m.id, author=AUTHOR) or not (prior := self._patterns()):
            return False
        axes = self._adjudicator.group.main.axes
        at, *x = (
            [a.number(p[a.name]) / a.span for a in axes]
            for p in (m.requested, *(e.position for e, _ in prior))
        )
        nearest = np.argsort(np.linalg.norm(np.subtract(x, at), axis=1), kind="stable")[: 1 + NEIGHBOURS]
        if agrees(m.pattern.y, *(prior[index][1] for index in nearest)):
            self._set(PriorState.SETTLED)
            return False
        return self._leave_out(
            f"its pattern at {place(axes, m.requested)} is unlike the one measured there now"
        )

    def _set(self, state: PriorState) -> None:
        self._state = state
        self._journal.set(prior=state)

    def _leave_out(self, why: str) -> bool:
        self._set(PriorState.SETTLED)
        for m in self._journal.prior():
            self._journal.exclude(m.row, True)
        self._journal.set(notes=[note := f"The earlier data are left out: {why}."])
        self._report(note)
        return True


def agrees(new: np.ndarray, old: np.ndarray, *neighbours: np.ndarray) -> bool:
    """Whether `new` is `old` at another brightness, as nearly as `old` is a blend of its own neighbours."""
    kept = np.isfinite([new, old, *neighbours]).all(0)
    new, old, *others = (y[kept] for y in (new, old, *neighbours))

    def misfit(y: np.ndarray, basis: Sequence[np.ndarray]) -> np.ndarray:
        columns = np.transpose(basis)
        return y - columns @ np.linalg.lstsq(columns, y)[0]

    def power(y: np.ndarray) -> float:
        return float(np.mean(y**2))

    # On the old pattern's scale. A noisier new frame is allowed its own noise.
    new = new * (old @ old) / ((new @ old) or 1)
    noises = noise(old) ** 2, noise(new) ** 2
    own = power(misfit(old, others)) if others else 2 * noises[0]
    expected = own * max(1.0, noises[1] / noises[0] if noises[0] else 0.0) if own else 2 * noises[1]
    return power(new - old) <= max(SLACK * max(expected, sum(noises)), SMALLEST**2 * np.var(old))
