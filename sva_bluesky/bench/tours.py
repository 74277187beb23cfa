"""The order in which someone who knew all the points beforehand would measure them."""

import numpy as np


def short_tour(start: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The points on a short route from `start`, with the axes moving at once. On one axis, in order."""
    left, stops = points, [start]
    while len(left):
        nearest = _apart(left, stops[-1]).argmin()
        stops.append(left[nearest])
        left = np.delete(left, nearest, axis=0)
    return _untangled(np.array(stops))[1:]


def _apart(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return abs(a - b).max(axis=-1)


def _untangled(route: np.ndarray) -> np.ndarray:
    """Reverse stretches for as long as that shortens the route (2-opt). Its end is free."""
    least, shortened = 1e-9 * np.ptp(route, axis=0).max(), True
    while shortened:
        shortened = False
        for i in range(1, len(route) - 1):
            saved = _apart(route[i - 1], route[i]) - _apart(route[i - 1], route[i:])
            saved[:-1] += _apart(route[i:-1], route[i + 1 :]) - _apart(route[i], route[i + 1 :])
            if saved.max() > least:
                end = i + saved.argmax() + 1
                route[i:end], shortened = route[i:end][::-1].copy(), True
    return route
