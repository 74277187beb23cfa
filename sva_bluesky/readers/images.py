"""Frames in the files that fabio reads."""

import gzip
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import UserError
from ..reduction.limits import check_size
from .entry import Entry
from .header import describe, paired


@cache
def suffixes() -> set[str]:
    from fabio.fabioformats import get_all_classes

    known = {f".{suffix}" for kind in get_all_classes() for suffix in kind.DEFAULT_EXTENSIONS}
    return known - {".msk", ".xml", ".jpg", ".jpeg"}  # beside frames, these are masks, logs and photographs


def read_frames(path: Path, axes: Sequence[str] = (), _: str | None = None) -> Iterator[Entry]:
    """One at a time and not yet reduced, each with the positions that its header gives."""
    for images, header in _parts(path):
        if images.ndim < 2 or images.shape[-1] < 5:  # as a photograph's colours are
            raise UserError(f"it holds no frame, but an array of shape {images.shape}")
        for index in np.ndindex(images.shape[:-2]):
            entry = Entry(y=np.array(images[index]))
            describe([entry], header, axes)
            yield entry


def _parts(path: Path) -> Iterator[tuple[np.ndarray, str]]:
    import fabio
    import tifffile

    name = path.name.lower()
    if name.endswith(".npy"):
        yield np.load(path, mmap_mode="r"), ""
    elif name.removesuffix(".gz").endswith((".tif", ".tiff")):  # by the same reader as live frames
        opener: Any = gzip.open if name.endswith(".gz") else open
        with opener(path, "rb") as file, tifffile.TiffFile(file) as tiff:
            for series in tiff.series:
                pages: list[Any] = [page for page in series if page is not None]
                if sum(page.size for page in pages) < series.size:
                    raise UserError("it is cut short, or its frames have no pages of their own")
                for page in pages:
                    check_size(page.shape)
                    yield page.asarray(), page.keyframe.description
    else:
        with fabio.open(str(path)) as image:
            for frame in image.frames():
                if frame.data is None or image.incomplete_file:
                    raise UserError("it is cut short, or in no format that fabio knows")
                yield frame.data, _as_text(frame.header)


def _as_text(header: dict[str, object]) -> str:
    texts = {name: str(value) for name, value in header.items()}
    lines = [f"{name} = {text}" for name, text in texts.items()]
    for group in ("motor", "counter"):  # as SPEC writes them into EDF files
        lines += paired(*(texts.get(f"{group}_{part}", "").split() for part in ("mne", "pos")))
    return "\n".join(lines)
