"""Frames in the files that fabio reads."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from .entry import find_name
from .text import leading_number


@cache
def suffixes() -> set[str]:
    from fabio.fabioformats import get_all_classes

    known = {f".{suffix}" for kind in get_all_classes() for suffix in kind.DEFAULT_EXTENSIONS}
    return known - {".msk", ".xml", ".jpg", ".jpeg"}  # beside frames, these are masks, logs and photographs


def frames_in(path: Path, axes: Sequence[str] = ()) -> Iterator[tuple[np.ndarray, dict[str, float]]]:
    """One at a time, each with the positions that its header gives."""
    if path.suffix.lower() == ".npy":
        stack = np.load(path, mmap_mode="r")
        if stack.ndim < 2:
            raise ValueError(f"it holds no frame, but an array of shape {stack.shape}")
        yield from ((np.array(stack[index]), {}) for index in np.ndindex(stack.shape[:-2]))
        return
    import fabio

    with fabio.open(str(path)) as image:
        for frame in image.frames():
            if frame.data is None or image.incomplete_file:
                raise ValueError("it is cut short, or in no format that fabio knows")
            if frame.data.ndim != 2:
                raise ValueError(f"it holds no frame, but an image of shape {frame.data.shape}")
            yield frame.data, _position(frame.header, axes)


def _position(header: dict[str, object], axes: Sequence[str]) -> dict[str, float]:
    texts = {name: str(value) for name, value in header.items()}
    for group in ("motor", "counter"):  # as SPEC writes them into EDF files
        texts |= zip(*(texts.get(f"{group}_{part}", "").split() for part in ("mne", "pos")), strict=False)
    values = {name: value for name, text in texts.items() if (value := leading_number(text)) is not None}
    found = {axis: find_name(axis, list(values)) for axis in axes}
    return {axis: list(values.values())[index] for axis, index in found.items() if index is not None}
