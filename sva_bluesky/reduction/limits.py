"""How large a frame may be."""

import math
from collections.abc import Sequence

from ..errors import SetupError

MAX_PIXELS = 40_000_000  # an Eiger2 16M has 18 million
MAX_FRAMES = 10_000  # of one point


def check_size(shape: Sequence[int]) -> None:
    """Refuse a frame, or a stack of them, by its shape alone."""
    if math.prod(shape[-2:]) > MAX_PIXELS:
        raise SetupError(f"a frame of {tuple(shape[-2:])} is beyond the limit of {MAX_PIXELS:,} pixels")
    if (count := math.prod(shape[:-2])) > MAX_FRAMES:
        raise SetupError(f"{count:,} frames for one point are beyond the limit of {MAX_FRAMES:,}")
