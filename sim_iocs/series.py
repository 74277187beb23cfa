"""Read a series.npz, and turn it into a sample by interpolating between its positions."""

import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sim_iocs.sample import Field, InputError, Sample, Span

KEYS = ("x", "axis", "y")
FORM = "x (n, d), axis (bins) and y (n, bins)"
MAX_BYTES = 10**9
MAX_PATTERNS = MAX_BINS = 100_000
MAX_AXES = 4  # triangulating more takes too long


@dataclass(frozen=True)
class Series:
    """Distinct positions in order, an ascending abscissa, and a finite pattern for each position."""

    name: str
    x: np.ndarray
    axis: np.ndarray
    y: np.ndarray


def read_series(path: str | Path) -> Series:
    """Patterns at one position are averaged, and bins that are empty (NaN) in any are dropped."""
    try:
        x, axis, y = _checked(*_load(Path(path)))
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    x, group, repeats = np.unique(x, axis=0, return_inverse=True, return_counts=True)
    order = np.argsort(axis, kind="stable")
    total = np.zeros((len(x), len(axis)))
    np.add.at(total, group.ravel(), y)
    total /= repeats[:, None]
    return Series(Path(path).name, x, axis[order], total[:, order])


def _load(path: Path) -> list[np.ndarray]:
    with path.open("rb") as file:
        if not zipfile.is_zipfile(file):
            raise InputError(f"not an .npz file, or cut short. Save {FORM} with numpy.savez")
        try:
            with zipfile.ZipFile(file) as archive:
                return [_member(archive, key) for key in KEYS]
        except (zipfile.BadZipFile, zlib.error, EOFError, MemoryError) as error:
            raise InputError(f"the file is damaged ({error})") from None


def _member(archive: zipfile.ZipFile, key: str) -> np.ndarray:
    name = f"{key}.npy"
    if name not in archive.namelist():
        found = ", ".join(member.removesuffix(".npy") for member in archive.namelist()) or "nothing"
        raise InputError(f"no array named {key!r}. A series holds {FORM}; this file holds {found}")
    if (size := archive.getinfo(name).file_size) > MAX_BYTES:
        raise InputError(f"{key} unpacks to {size / 1e9:.1f} GB; the limit is {MAX_BYTES / 1e9:g} GB")
    try:
        with archive.open(name) as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
    except ValueError as error:
        raise InputError(f"{key} is not a plain array of numbers ({error})") from None
    if array.dtype.kind not in "iuf":
        raise InputError(f"{key} must hold real numbers, not {array.dtype}")
    return array.astype(float, copy=False)


def _checked(x: np.ndarray, axis: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    shapes = f"x {x.shape}, axis {axis.shape} and y {y.shape}"
    x = x[:, None] if x.ndim == 1 else x
    if x.ndim != 2 or axis.ndim != 1 or y.shape != (len(x), len(axis)):
        raise InputError(f"the shapes must be {FORM}, not {shapes}")
    if not (2 <= len(x) <= MAX_PATTERNS and 1 <= len(axis) <= MAX_BINS and 1 <= x.shape[1] <= MAX_AXES):
        raise InputError(
            f"a series has 2 to {MAX_PATTERNS:,} patterns of 1 to {MAX_BINS:,} bins on 1 to {MAX_AXES} axes, "
            f"but the shapes are {shapes}"
        )
    empty = np.isnan(y).all(axis=0)
    if (~empty).sum() < min(2, len(axis)):
        raise InputError("y is NaN in all its bins, or all but one")
    gappy = np.isnan(y).any(axis=0)
    if (~gappy).sum() >= max(2, 0.8 * (~empty).sum()):  # else one bad pattern would cost all the rest
        empty = gappy
    for key, good in zip(KEYS, (np.isfinite(x), np.isfinite(axis), np.isfinite(y) | empty), strict=True):
        if not good.all():
            first = [int(index) for index in np.unravel_index(good.argmin(), good.shape)]
            raise InputError(f"{key} holds NaN or infinity, first at {key}{first}")
    if (fixed := np.flatnonzero(np.ptp(x, axis=0) == 0)).size:
        raise InputError(f"column {fixed[0]} of x is {x[0, fixed[0]]:g} throughout, so it is not an axis")
    return x, axis[~empty], y[:, ~empty]


def replay(series: Series) -> Sample:
    """The series as a sample. It adds no noise, since the patterns carry their own."""
    d = series.x.shape[1]
    names = ("temperature",) if d == 1 else ("x", "y", "z", "w")[:d]
    axes = tuple(
        Span(name, float(column.min()), float(column.max()), "K" if d == 1 else "")
        for name, column in zip(names, series.x.T, strict=True)
    )
    patterns, outline = (_along_line(series), None) if d == 1 else _within_hull(series)
    return Sample(
        f"Replay of {series.name}",
        axes,
        series.axis,
        patterns,
        patterns,
        abscissa_label="Abscissa",
        distance="diffraction" if d == 1 and len(series.axis) > 1 else "euclidean",
        outline=outline,
    )


def _along_line(series: Series) -> Field:
    def patterns(x: np.ndarray) -> np.ndarray:
        row = np.interp(x[:, 0], series.x[:, 0], np.arange(len(series.x)))
        left = np.minimum(row.astype(int), len(series.x) - 2)
        share = (row - left)[:, None]
        return (1 - share) * series.y[left] + share * series.y[left + 1]

    return patterns


def _within_hull(series: Series) -> tuple[Field, np.ndarray]:
    from scipy.interpolate import LinearNDInterpolator  # slow to import, and one axis does without
    from scipy.spatial import ConvexHull, QhullError

    centre, extent = series.x.mean(axis=0), np.ptp(series.x, axis=0)
    scaled = (series.x - centre) / extent
    try:
        facets = np.unique(ConvexHull(scaled).equations, axis=0)
        interpolate = LinearNDInterpolator(scaled, series.y)
    except QhullError:
        raise InputError(
            f"{series.name}: the positions lie on a line or a plane, so x needs fewer columns"
        ) from None
    normals, offsets = facets[:, :-1], facets[:, -1]

    def patterns(x: np.ndarray) -> np.ndarray:
        # A point outside the hull is drawn in to its edge, which invents no boundary out there.
        u = (x - centre) / extent
        reach = (u @ normals.T / -offsets).max(axis=1, keepdims=True)
        return interpolate(u / np.maximum(1, reach * (1 + 1e-9)))

    # The slack keeps the series' own edge points inside.
    outline = np.column_stack([normals / extent, offsets - (normals / extent) @ centre - 1e-6])
    return patterns, outline
