"""Stacks of frames or of patterns in HDF5 and NeXus files."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import h5py
import hdf5plugin  # noqa: F401  # detectors' compressions
import numpy as np

from ..errors import UserError
from ..reduction.limits import check_size
from .arrays import as_entries
from .entry import ERRORS, Entry, check_amount, deviations, errors_beside, listed, quantity_of

SUFFIXES = (".h5", ".hdf5", ".hdf", ".nxs", ".nx", ".nexus", ".cxi")
Part = tuple[str, tuple[int, ...]]  # a dataset, and one frame's index in it
Datasets = dict[str, Any]


def read_frame(path: Path, part: Part) -> np.ndarray:
    with h5py.File(path, "r", swmr=True) as file:
        check_size(file[part[0]].shape[-2:])
        return file[part[0]][part[1]]


def contents(
    path: Path, axes: Sequence[str], name: str | None, are_frames: bool
) -> list[tuple[Entry, Part | None]]:
    """An entry for each pattern, or an empty one for each frame with the place to read it from.

    Without `are_frames`, a 2D dataset with a position for each row holds patterns.
    """
    with h5py.File(path, "r", swmr=True) as file:
        scans = _scans(dict(_walk(file, "", ())), name)
        found = [item for datasets in scans for item in _scan(datasets, axes, name, are_frames)]
    for i, (entry, _) in enumerate(found):
        entry.label = f":{i}"
    return found


def _runs_along(key: str, datasets: Datasets, dimension: int) -> bool:
    """By NeXus's attribute AXISNAME_indices."""
    indices = datasets[key].parent.attrs.get(f"{PurePosixPath(key).name}_indices", [])
    return np.array_equal(np.ravel(indices), [dimension])


def _declared(stack: str, datasets: Datasets) -> dict[str, list[str]]:
    """The datasets that a NeXus group gives as positions, by their names."""
    found, group = {}, datasets[stack].parent
    for name in group:
        key = f"{PurePosixPath(stack).parent}/{name}"
        if key in datasets and _runs_along(key, datasets, 0):
            label = _text(datasets[key].attrs.get("long_name"))
            found[label.removesuffix(f" ({_units(datasets[key])})") or name] = [key]
    return found


def _scans(datasets: Datasets, name: str | None) -> list[Datasets]:
    """The whole file or, as BLISS and NeXus keep scans, each of its numbered groups that holds images."""
    groups = defaultdict[str, Datasets](dict)
    for key, data in datasets.items():
        groups[key.split("/")[1]][key] = data
    held = [
        top
        for top, own in groups.items()
        if f"/{top}" not in own and any(own[key].ndim > 1 for key in (_matches(name, own) if name else own))
    ]
    if len(held) < 2 or len({re.sub(r"\d+", "", top) for top in held}) > 1:
        return [datasets]
    return [groups[top] for top in sorted(held, key=lambda top: [int(n) for n in re.findall(r"\d+", top)])]


def _scan(
    datasets: Datasets, axes: Sequence[str], name: str | None, are_frames: bool
) -> list[tuple[Entry, Part | None]]:
    stacks = [_named(name, datasets)] if name else _largest(datasets)
    first = datasets[stacks[0]]
    declared = _declared(stacks[0], datasets)
    places = {axis: found for axis in axes if (found := declared.get(axis) or _matches(axis, datasets))}
    if first.ndim == 2 and not axes and _text(first.attrs.get("interpretation")) == "spectrum":
        places = declared
    if first.ndim == 2 and not are_frames and (places or _abscissa(stacks[0], datasets, ())):
        check_amount(*first.shape)
        x, units = _positions(places, datasets, first.shape[:1])
        along = _abscissa(stacks[0], datasets, [key for keys in places.values() for key in keys])
        title = f"{PurePosixPath(along).name} ({_units(datasets[along])})" if along else ""
        label = _text(datasets[along].attrs.get("long_name")) if along else ""
        title = quantity_of(title) or quantity_of(label) or label or title.removesuffix(" ()")
        abscissa = datasets[along][()] if along else None
        entries = as_entries(first[()], abscissa, title, x, units, _errors(stacks[0], datasets))
        for axis, [key, *_] in places.items():
            labels = dict(enumerate(map(_text, datasets[key].attrs.get("choices", ()))))
            for entry in entries if labels else ():
                entry.position[axis] = labels[entry.position[axis]]
        return [(entry, None) for entry in entries]
    if first.ndim < 2:
        raise UserError(f"{stacks[0]} has the shape {first.shape}, so it holds no frames")
    count = sum(math.prod(datasets[stack].shape[:-2]) for stack in stacks)
    check_amount(count, 1)
    parts = [(stack, index) for stack in stacks for index in np.ndindex(datasets[stack].shape[:-2])]
    x, units = _positions(places, datasets, first.shape[:-2] if len(stacks) == 1 else (count,))
    return [
        (Entry(position={axis: float(x[axis][i]) for axis in x}, units=units), part)
        for i, part in enumerate(parts)
    ]


def _walk(group: Any, prefix: str, above: tuple[Any, ...]) -> Iterator[tuple[str, Any]]:
    """Datasets of numbers. Unlike `visititems`, this follows links to other files, as Eigers write them."""
    for name in group:
        if (member := group.get(name)) is None:
            if name.startswith("data"):
                raise UserError(f"{prefix}/{name} links to a file that is missing")
        elif isinstance(member, h5py.Group) and member not in (*above, group):
            yield from _walk(member, f"{prefix}/{name}", (*above, group))
        elif isinstance(member, h5py.Dataset) and member.dtype.kind in "iuf" and member.shape is not None:
            yield f"{prefix}/{name}", member


def _distinct(keys: list[str], datasets: Datasets) -> list[str]:
    """NeXus links one dataset into several places."""
    return sorted({datasets[key]: key for key in reversed(keys)}.values())


def _matches(name: str, datasets: Datasets) -> list[str]:
    endings = tuple(f"/{name.strip('/')}{leaf}".casefold() for leaf in ("", "/value", "/data"))
    return _distinct([key for key in datasets if key.casefold().endswith(endings)], datasets)


def _named(name: str, datasets: Datasets) -> str:
    exact = f"/{name.strip('/')}"
    if len(found := [exact] if exact in datasets else _matches(name, datasets)) != 1:
        raise UserError(f"{name!r} must name one dataset; there are {listed(found or datasets, 20)}")
    return found[0]


def _largest(datasets: Datasets) -> list[str]:
    """NeXus's signal, an Eiger's numbered parts, or else the one dataset that is by far the largest."""
    images = [key for key, data in datasets.items() if data.ndim > 1]
    if parts := [key for key in images if key.startswith("/entry/data/data_0")]:
        return sorted(parts)
    if "/entry/data/data" in images:
        return ["/entry/data/data"]
    signals = [k for k in images if _text(datasets[k].parent.attrs.get("signal")) == PurePosixPath(k).name]
    values = [key for key in images if not ERRORS.search(PurePosixPath(key).name)]
    keys = _distinct(signals or values or images, datasets)
    if len(keys := [k for k in keys if 1.5 * datasets[k].size >= max(datasets[o].size for o in keys)]) != 1:
        raise UserError(
            f"name the dataset of frames or patterns with --pattern; there are {listed(keys or datasets, 20)}"
        )
    return keys


def _abscissa(stack: str, datasets: Datasets, taken: Sequence[str]) -> str | None:
    """The one dataset beside the patterns that has a value for each bin."""
    folder, shape = PurePosixPath(stack).parent, datasets[stack].shape[1:]
    beside = [key for key in datasets if PurePosixPath(key).parent == folder and datasets[key].shape == shape]
    beside = [key for key in beside if _runs_along(key, datasets, 1)] or beside
    found = [key for key in beside if all(datasets[key] != datasets[other] for other in taken)]
    found = [key for key in found if quantity_of(PurePosixPath(key).name)] or found
    return found[0] if len(found) == 1 else None


def _errors(stack: str, datasets: Datasets) -> np.ndarray | None:
    """By NeXus's names for them, or canSAS's attribute."""
    path, data = PurePosixPath(stack), datasets[stack]
    beside = {PurePosixPath(key): own for key, own in datasets.items() if own.shape == data.shape}
    names = [key.name for key in beside if key.parent == path.parent]
    stated = _text(data.attrs.get("uncertainties"))
    name = stated if stated in names else errors_beside(path.name, names)
    return deviations(beside[path.parent / name][()], name) if name else None


def _positions(
    places: dict[str, list[str]], datasets: Datasets, shape: tuple[int, ...]
) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """A value for each frame, one for all, or one for each step of a map's dimension."""
    x, units, count, free = {}, {}, math.prod(shape), list(range(len(shape)))
    for axis, keys in places.items():
        keys = [key for key in keys if datasets[key].size == count] or keys
        if any(not np.array_equal(datasets[key], datasets[keys[0]]) for key in keys[1:]):
            raise UserError(f"{axis!r} may be any of {listed(keys)}: give --axes more of its path")
        data = datasets[keys[0]]
        dims = [dim for dim in free if (shape[dim],) == data.shape]
        if data.size in (1, count):
            x[axis] = np.broadcast_to(np.ravel(data), count)
        elif dims:
            order = [_text(name) for name in np.ravel(data.parent.attrs.get("axes", []))]
            dims = [dim for dim in dims if order[dim : dim + 1] == [PurePosixPath(keys[0]).name]] or dims
            free.remove(dims[0])
            x[axis] = data[()][np.indices(shape)[dims[0]].ravel()]
        else:
            raise UserError(f"{keys[0]} has {data.size} values, but there are {count} frames")
        units[axis] = _units(data)
    return x, units


def _units(data: Any) -> str:
    return _text(data.attrs.get("units"))


def _text(value: Any) -> str:
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    return text if isinstance(text, str) else ""
