"""While the sample shows no memory: which gaps behind the frontier are worth the way back."""

import numpy as np

from ...results.transitions import along_axis
from ..adaptive_1d import missed
from ..context import UNEVEN, Candidate
from .progress import Progress

USUAL_WIDTH = 0.02  # of a transition that is yet to come, as a share of the range


def cut_behind(now: Progress) -> Candidate | None:
    """A point that gains more than one more would at a usual transition, travel included."""
    signal = now.ctx.signal()
    x, z = along_axis(signal)
    if not z.shape[1] or now.spare < 1:
        return None
    u, z = (now.way * x)[:: now.way], z[:: now.way]
    error, cut, _ = missed(u, z, signal.noise)
    # Lines through n points of a step of width w and size d miss by 3 w d² / n⁴. The price is its slope.
    square = np.sum(np.ptp(z, axis=0) ** 2) / len(now.profile.stretches)
    price = 12 * USUAL_WIDTH * square / max(now.spare / (0.7 + now.expected), 1) ** 5
    parts, middles = np.maximum((4 * error / price) ** 0.2, 1).round(), (u[1:] + u[:-1]) / 2
    # For going back as far as each gap: what that gains, and the frames that it takes.
    gain, frames = (np.cumsum(v[::-1])[::-1] for v in (error - error / parts**4, parts - 1))
    trips = now.detour(1) * np.maximum(now.here - middles, 0)
    net = np.where(trips + np.minimum(frames, 2) <= now.spare / 2, gain - price * (frames + trips), 0)
    if net.max() <= 0:
        return None
    gaps = np.flatnonzero((parts > 1) & (np.arange(len(parts)) >= net.argmax()))
    gap = gaps[max(np.searchsorted(middles[gaps], now.here) - 1, 0)]
    share = cut[gap] - 0.5 + (parts[gap] + (middles[gap] < now.here)) // 2 / parts[gap]
    length = np.clip(share, 0.15, 0.85) * (u[gap + 1] - u[gap])
    return now.step(u[gap], length, UNEVEN)
