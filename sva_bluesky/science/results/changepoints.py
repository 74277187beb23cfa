"""Stretches of one axis over which the patterns change much faster than on either side."""

import heapq

import numpy as np

WEAKEST = 0.03  # of the spread of all patterns
CONTRAST = 1.7  # how many times faster than on both sides
MAX_CORNERS = 160


def fast_stretches(x: np.ndarray, z: np.ndarray, noise: float) -> list[tuple[int, int]]:
    """First and last rows of the stretches, which do not overlap and together stand out most. x ascends."""
    corners = _corners(x, z, max(noise, WEAKEST / 10))
    first, last = (corners[ends] for ends in np.triu_indices(len(corners), 1))
    move, length = z[last] - z[first], x[last] - x[first]
    change, calm = np.linalg.norm(move, axis=1), _calm(x, z, first, last, 1.0)
    # A long ramp may have other transitions within its length on either side. Short, flat sides will do.
    calm = np.where(length > 0.25, np.minimum(calm, 3 * _calm(x, z, first, last, 0.2) + 20 * noise), calm)
    excess = change - calm
    # The less a change stands out from the drift, the larger it must be.
    least = np.maximum(max(7 * noise, WEAKEST), 0.3 * calm / (change + 1e-30))
    real = (excess > least) & (change > CONTRAST * calm)
    merit = excess * length**-0.05  # of two that hold the same change, the tighter
    return _best_disjoint(first[real], last[real], merit[real])


def _calm(x: np.ndarray, z: np.ndarray, first: np.ndarray, last: np.ndarray, reach: float) -> np.ndarray:
    """How much each stretch would change at the pace of its quicker side. Sides are `reach` times as long."""
    move, length = z[last] - z[first], reach * (x[last] - x[first])
    change, paces, seen = np.linalg.norm(move, axis=1), [], []
    for end, way in ((first, -1), (last, 1)):
        far = np.clip(x[end] + way * length, x[0], x[-1])
        side = way * (np.column_stack([np.interp(far, x, column) for column in z.T]) - z[end])
        size = np.linalg.norm(side, axis=1)
        seen.append(np.abs(far - x[end]) / length)
        turns_back = (np.sum(side * move, axis=1) < -0.9 * size * change) & (size > change / 2)  # thin phase
        # Where the range cuts a side short, only so much is made up, as that magnifies its noise.
        paces.append(np.where(turns_back, change / 3, size / np.maximum(seen[-1], 0.5) / reach))
    return np.where((np.min(seen, 0) > 0.1) & (np.max(seen, 0) > 0.5), np.max(paces, 0), np.inf)


def _corners(x: np.ndarray, z: np.ndarray, tolerance: float) -> np.ndarray:
    """The rows that straight lines need to pass within `tolerance` of all (Douglas and Peucker)."""

    def worst(a: int, b: int) -> tuple[float, int, int, int]:
        line = z[a] + np.outer((x[a:b] - x[a]) / (x[b] - x[a]), z[b] - z[a])
        off = np.linalg.norm(z[a:b] - line, axis=1)
        return -float(off.max()), a, a + int(off.argmax()), b

    corners, heap = [0, len(x) - 1], [worst(0, len(x) - 1)]
    while -heap[0][0] > tolerance and len(corners) < MAX_CORNERS:
        _, a, corner, b = heapq.heappop(heap)
        corners.append(corner)
        heapq.heappush(heap, worst(a, corner))
        heapq.heappush(heap, worst(corner, b))
    return np.sort(corners)


def _best_disjoint(first: np.ndarray, last: np.ndarray, merit: np.ndarray) -> list[tuple[int, int]]:
    """Weighted interval scheduling."""
    order = np.argsort(last, kind="stable")
    before = np.searchsorted(last[order], first[order], side="right")
    best: list[tuple[float, list[tuple[int, int]]]] = [(0.0, [])]
    for i, earlier in zip(order, before, strict=True):
        total, chosen = best[earlier]
        best.append(max(best[-1], (total + merit[i], [*chosen, (int(first[i]), int(last[i]))])))
    return best[-1][1]
