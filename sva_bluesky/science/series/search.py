"""All transitions of a series: find one, cut there, look on either side, and judge each among the others."""

from collections.abc import Callable
from functools import cache
from itertools import pairwise

import numpy as np

from .evidence import COST, PROOF
from .fitting import BESIDE, LEVELLING, MIN_ROWS, Fit, Part, Series, strongest
from .shapes import Shape

ROUNDS = 3  # of searching again, once false finds no longer cut the series
FEWEST = 4  # rows between two transitions, in which the pace can still show a third
VAGUE = 0.3  # of the series: a change whose interval is longer has not been placed
TAIL = 0.5  # of a transition's evidence: less than this, right beside it, is what its form left unfitted


def extent(shape: Shape) -> tuple[float, float]:
    """What belongs to a transition, and is left out when its neighbours are judged."""
    reach = 0.6 * shape.width * shape.form.is_step
    return shape.at - reach, shape.at + reach


def rows_between(x: np.ndarray, left: Fit | None, right: Fit | None) -> tuple[int, int]:
    low, high = extent(left.shape)[1] if left else -np.inf, extent(right.shape)[0] if right else np.inf
    return int(np.searchsorted(x, low)), int(np.searchsorted(x, high))


def search(series: Series) -> list[Fit]:
    """In ascending order."""

    @cache
    def scan(first: int, last: int, known: tuple[Shape, ...]) -> Fit | None:
        return Part(series, first, last, known).scan() if last - first >= FEWEST else None

    def bounds(left: Fit | None, right: Fit | None) -> tuple[int, int, tuple[Shape, ...]]:
        return *rows_between(series.x, left, right), tuple(fit.shape for fit in (left, right) if fit)

    @cache
    def refine(near: Shape, left: Fit | None, right: Fit | None) -> Fit:
        first, last, known = bounds(left, right)
        if last - first < FEWEST:
            return Fit(near, 0)
        part = Part(series, first, last, known, near)
        fit = part.refine(near) or Fit(near, 0)
        if fit.evidence > COST and any(curves.q is not None for curves in series.detectors):
            mixed = part.mixed(fit.shape).refine(fit.shape) or Fit(near, 0)
            fit = _better_reading(fit, mixed, LEVELLING[0] * part.span)
        placed = fit.posterior and fit.posterior.high - fit.posterior.low < VAGUE * np.ptp(series.x)
        return fit if placed and not _is_tail(series.x, left, fit, right) else Fit(near, 0)

    def propose(left: Fit | None, right: Fit | None) -> Fit | None:
        first, last, known = bounds(left, right)
        if not (best := scan(first, last, known)):
            return None
        tried = [best]
        if best.evidence < PROOF or not refine(best.shape, left, right).evidence:
            # Several transitions may pass for a rough drift, so look at fewer rows.
            half = (last - first + 1) // 2
            starts = (first, (first + last - half) // 2, last - half)
            tried += filter(None, (scan(start, start + half, known) for start in starts if half >= MIN_ROWS))
        for fit in sorted(tried, key=lambda fit: -fit.evidence):
            if fit.evidence >= PROOF / 2 and (best := refine(fit.shape, left, right)).evidence:
                return best
        return None

    found: list[Fit] = []
    for _ in range(ROUNDS):
        before = found
        pairs = pairwise([None, *found, None])
        found = [fit for pair in pairs for fit in (*_all_between(propose, *pair), pair[1]) if fit]
        waiting = [] if found == before or (len(found) == 1 and found[0].evidence >= PROOF) else list(found)
        while waiting:
            waiting.remove(old := min(waiting, key=lambda fit: fit.evidence))
            i = found.index(old)
            left, _, right = [None, *found, None][i : i + 3]
            new = refine(old.shape, left, right)
            # Weaker neighbours may be pieces of this one, and must not take its place.
            others = [fit for fit in (left, right) if fit]
            near = any(abs(fit.shape.at - old.shape.at) < 2 * BESIDE * np.ptp(series.x) for fit in others)
            leads = near and old.evidence > max([PROOF, *(fit.evidence for fit in others)])
            found[i] = old if leads and new.evidence < max(old.evidence / 2, PROOF) else new
            if found[i].evidence < PROOF:
                del found[i]
                waiting += [fit for fit in (left, right) if fit and fit not in waiting]
        if len(found) <= len(before):
            break
    padded = [None, *found, None]
    return [fit for i, fit in enumerate(found) if not _is_tail(series.x, padded[i], fit, padded[i + 2])]


def _all_between(propose: Callable[..., Fit | None], left: Fit | None, right: Fit | None) -> list[Fit]:
    """Not inside `search`, where a function that calls itself would keep the series in memory."""
    if not (best := propose(left, right)):
        return []
    return [*_all_between(propose, left, best), best, *_all_between(propose, best, right)]


def _is_tail(x: np.ndarray, left: Fit | None, fit: Fit, right: Fit | None) -> bool:
    low, high = extent(left.shape)[1] if left else x[0], extent(right.shape)[0] if right else x[-1]
    return any(
        other and fit.evidence < TAIL * other.evidence and abs(fit.shape.at - edge) < BESIDE * (high - low)
        for other, edge in ((left, low), (right, high))
    )


def _better_reading(slid: Fit, mixed: Fit, near: float) -> Fit:
    """Peaks may slide into their new places, or one phase may replace another.

    The second reading changes the patterns least, so it must see something too. Only it keeps the phases'
    shares, and so it places a step. The two agree if an onset lies within that step, or `near` it.
    """
    is_step, lacking = mixed.shape.form.is_step, max(PROOF / 2 - mixed.evidence, 0)
    agree = abs(mixed.shape.at - slid.shape.at) < mixed.shape.width / 2 + near
    # Read as sliding, a mixture of two cells is lopsided, like an onset that levels off at once.
    if slid.shape.form.is_step or (is_step and agree and slid.shape.width < 2 * near):
        if is_step and not lacking and mixed.evidence > slid.evidence / 2:
            return mixed._replace(evidence=max(slid.evidence, mixed.evidence))
        doubted = slid._replace(evidence=slid.evidence - 4 * lacking)  # by up to twice the proof
        return strongest([doubted, mixed])
    if is_step and mixed.evidence > (slid.evidence - COST if agree else 2 * slid.evidence):
        return mixed
    return slid._replace(evidence=max(slid.evidence - lacking, 0))
