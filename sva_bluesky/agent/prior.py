"""Seeds a campaign with measurements made before it, and checks that they are of the same set-up."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from enum import StrEnum
from typing import Any

import numpy as np

from ..beamline.proposal import Proposal
from ..errors import SetupError, UserError
from ..reduction.content import binned, noise
from ..reduction.reducer import Pattern
from ..science.pending import TRIES
from ..science.results.findings import place
from ..science.space.search_space import JITTER
from ..states import ProposalState
from ..storage.journal import Journal
from ..storage.records import Measurement
from ..storage.settings import Settings
from .adjudication.adjudicator import Adjudicator

AUTHOR = "prior"
NEIGHBOURS = 6
SIGMAS = 3.0  # by which a misfit must exceed the expected one
SMALLEST = 0.01  # a misfit below this share of a pattern's contrast makes no transition


class PriorState(StrEnum):
    UNCHECKED = "unchecked"
    KEPT = "kept"
    LEFT_OUT = "left out"


def as_measurement(point: Mapping[str, Any], settings: Settings, number: int) -> Measurement:
    """From a point as `Campaign.ingest` takes it. Its "_label" stands for its run. It has no event."""
    names = [axis.name for axis in settings.axes]
    plain = {name: np.asarray(value).item() for name, value in point.items() if np.isscalar(value)}
    position = {name: plain[name] for name in names}
    outcomes = {k: v for k, v in plain.items() if k not in (*names, "pattern") and not k.startswith("_")}
    pattern = None
    if "pattern" in point:
        y = np.atleast_1d(np.asarray(point["pattern"], float))
        q, errors = (point.get(key) if key not in plain else None for key in ("abscissa", "errors"))
        q, errors = (None if array is None else np.asarray(array, float) for array in (q, errors))
        pattern = Pattern(y, q, None, y.shape, errors=errors)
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
        """Those that could make a false transition."""
        prior = [] if self._adjudicator.group.main.objectives else self._journal.prior()
        return [(m, m.pattern.y) for m in prior if m.pattern and len(m.pattern.y) > 1 and not m.excluded]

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
        adjudicator = self._adjudicator
        if self._state is not PriorState.UNCHECKED or self._open_checks():
            return False
        if not (prior := self._patterns()):
            return self._settle(PriorState.KEPT)
        reason = "a position of the earlier data, to see whether the set-up is the same"
        checks = [Proposal(0, m.position, reason, (), m.branch, AUTHOR, 1, repeat=True) for m, _ in prior]
        possible = [check for check in checks if not adjudicator.objection(check)]
        failed = self._journal.proposals(author=AUTHOR, outcome=ProposalState.FAILED, tries=TRIES - 1)
        dropped = self._journal.proposals(author=AUTHOR, outcome=ProposalState.DROPPED)
        if failed or len(dropped) >= TRIES or not possible:
            return self._settle(PriorState.LEFT_OUT, "none of its positions can be measured again")
        adjudicator.resubmit(min(possible, key=lambda check: adjudicator.group.main.cost_s(check.position)))
        return False

    def _open_checks(self) -> list[Proposal]:
        pending = self._adjudicator.pending.values()
        return self._adjudicator.queue.of(AUTHOR) + [check for check in pending if check.author == AUTHOR]

    def refutes(self, m: Measurement) -> bool:
        """True if this is at one of its positions, it disagrees, and the prior has been left out."""
        if self._state is not PriorState.UNCHECKED or not m.pattern or not (prior := self._patterns()):
            return False
        axes, places = (
            self._adjudicator.group.main.axes,
            (m.position | m.requested, *(e.position for e, _ in prior)),
        )
        at, *x = ([axis.number(where[axis.name]) / axis.span for axis in axes] for where in places)
        apart = np.linalg.norm(np.subtract(x, at), axis=1)
        nearest = [prior[index][1] for index in np.argsort(apart, kind="stable")[: 1 + NEIGHBOURS]]
        if apart.min() > JITTER or len(nearest[0]) != len(m.pattern.y):
            return False
        if agrees(m.pattern.y, *nearest):
            return self._settle(PriorState.KEPT)
        return self._settle(
            PriorState.LEFT_OUT, f"their pattern at {place(axes, m.position)} is unlike today's"
        )

    def reopen(self) -> None:
        """The frame that refuted it may have had no beam."""
        if self._state is PriorState.LEFT_OUT:
            self._settle(PriorState.UNCHECKED)

    def _settle(self, state: PriorState, why: str = "") -> bool:
        was_out, is_out = self._state is PriorState.LEFT_OUT, state is PriorState.LEFT_OUT
        self._state, notes = state, [f"The earlier data are left out: {why}."] * is_out
        self._journal.set(prior=state, notes=notes)
        for check in self._adjudicator.queue.of(AUTHOR):
            self._adjudicator.drop(check, "it is no longer needed")
        for m in self._journal.prior() if was_out != is_out else ():
            self._journal.exclude(m.row, is_out)
        for note in notes:
            self._report(note)
        return is_out


def agrees(new: np.ndarray, old: np.ndarray, *neighbours: np.ndarray) -> bool:
    """Whether `new` is `old` at another brightness, as nearly as earlier patterns are blends of their like.

    The misfits are compared bin by bin and over ever wider bins, where a background shows but noise fades.
    """
    kept = np.isfinite([new, old, *neighbours]).all(0)
    new, *earlier = (y[kept] for y in (new, old, *neighbours))
    old = earlier[0]
    weight = (np.abs(old - np.median(old)) + (np.mean(np.abs(old)) or 1)) ** -0.5  # about as counts scatter

    def misfit(y: np.ndarray, basis: Sequence[np.ndarray]) -> np.ndarray:
        columns = np.transpose(basis) * weight[:, None]
        return y * weight - columns @ np.linalg.lstsq(columns, y * weight)[0]

    def own_misfit(y: np.ndarray) -> np.ndarray:
        return misfit(y, sorted(earlier, key=lambda other: np.abs(other - y).sum())[1:3])

    new = new * (old @ old) / ((new @ old) or 1)
    noisier = max(1.0, (noise(new) / noise(old)) ** 2) if noise(old) else 1.0
    owns = list(map(own_misfit, earlier)) if len(earlier) > 2 else []
    white, least = noise(new * weight) ** 2 + noise(old * weight) ** 2, SMALLEST**2 * np.var(old * weight)
    for width, (apart, *usual) in binned(misfit(new, [old]), *owns):
        # A blend of two has 3/4 of the variance of a difference.
        expected = np.median(np.mean(np.square(usual), 1)) * 2 / 3 * (1 + noisier) if usual else 0.0
        if np.mean(apart**2) > max(
            max(expected, white / width) * (1 + SIGMAS * (4 / len(apart)) ** 0.5), least
        ):
            return False
    return True
