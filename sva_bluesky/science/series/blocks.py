"""Work on a long series a part at a time, so that no step needs several copies of it."""

import numpy as np

BLOCK = 250_000  # numbers
LARGE = 10**7  # numbers, from which a series is not copied, and its working copies have single precision


def blocks(count: int, width: int) -> list[slice]:
    """Of `count` rows that are `width` numbers wide."""
    size = max(BLOCK // max(width, 1), 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def frozen_base(row: object) -> np.ndarray | None:
    """The read-only matrix of which this is a row. Nobody can change such a row, so it needs no copy."""
    base = row.base if isinstance(row, np.ndarray) and row.ndim == 1 and row.dtype == float else None
    return base if isinstance(base, np.ndarray) and base.flags.owndata and not base.flags.writeable else None
