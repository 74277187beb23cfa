"""Frames and patterns in HDF5. What a NeXus file says of itself comes first, and silx reads that."""

import math
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401  # detectors' compressions
import numpy as np

from ..errors import UserError
from ..reduction.limits import check_size
from .arrays import as_entries
from .columns import NO_PATTERN, Columns, read_columns
from .entry import (
    ERRORS,
    Entry,
    check_amount,
    deviations,
    errors_beside,
    is_abscissa,
    listed,
    quantity_of,
    stated_quantity,
    titled,
)
from .header import describe
from .names import natural

Part = tuple[str, tuple[int, ...]]  # a dataset, and one frame's index in it
Datasets = dict[str, Any]
Found = list[tuple[Entry, Part | None]]
folder_of, name_of = posixpath.dirname, posixpath.basename


def _open(path: Path) -> Any:
    try:
        return h5py.File(path, "r", swmr=True)
    except OSError:  # this process has it open in the plain way, as a notebook may
        return h5py.File(path, "r")


def read_frame(path: Path, part: Part) -> np.ndarray:
    with _open(path) as file:
        check_size(file[part[0]].shape[-2:])
        return file[part[0]][part[1]]


def contents(path: Path, axes: Sequence[str], name: str | None, are_frames: bool) -> Found:
    """An entry for each pattern, or an empty one for each frame with the place to read it from."""
    found: Found = []
    with _open(path) as file:
        for datasets in _scans(file, dict(_walk(file, "", ())), name):
            found += Scan(file, datasets, axes).read(name, are_frames)
            check_amount(len(found), len(found[0][0].y) if found else 0)
    for i, (entry, _) in enumerate(found):
        entry.label = f":{i}"
    return found


def _walk(group: Any, prefix: str, above: tuple[Any, ...]) -> Iterator[tuple[str, Any]]:
    """Datasets of numbers. Unlike `visititems`, this follows links to other files, as Eigers write them."""
    for name in sorted(group, key=natural):
        if (member := group.get(name)) is None:
            if name.startswith("data"):
                raise UserError(f"{prefix}/{name} links to a file that is missing")
        elif isinstance(member, h5py.Group) and member not in (*above, group):
            yield from _walk(member, f"{prefix}/{name}", (*above, group))
        elif isinstance(member, h5py.Dataset) and member.dtype.kind in "iuf" and member.shape is not None:
            yield f"{prefix}/{name}", member


def _scans(file: Any, datasets: Datasets, name: str | None, above: str = "") -> list[Datasets]:
    """The whole file or, as BLISS and NeXus keep scans, each of its numbered groups or entries."""
    groups, shared = defaultdict[str, Datasets](dict), Datasets()
    for key, data in datasets.items():
        top, inside, _ = key.removeprefix(f"{above}/").partition("/")
        (groups[f"{above}/{top}"] if inside else shared)[key] = data
    keys = (name and _matches(name, datasets)) or list(datasets)
    has_images = any(datasets[key].ndim > 1 for key in keys)
    chosen = {key for key in keys if datasets[key].ndim > has_images and datasets[key].size > 1}
    held = [top for top, own in groups.items() if not chosen.isdisjoint(own)]
    if len(held) == 1 and not has_images and len(inner := _scans(file, groups[held[0]], name, held[0])) > 1:
        return inner
    are_entries = not has_images and all(_attribute(file[top], "NX_class").endswith("entry") for top in held)
    if len(held) < 2 or not (are_entries or len({re.sub(r"[\d.]+", "", top) for top in held}) == 1):
        return [datasets]
    return [shared | groups[top] for top in held]


def _matches(name: str, datasets: Datasets) -> list[str]:
    if (exact := f"/{name.strip('/')}") in datasets:
        return [exact]
    endings = tuple(f"{exact}{leaf}".casefold() for leaf in ("", "/value", "/data"))
    return [key for key in datasets if key.casefold().endswith(endings)]


class Scan:
    def __init__(self, file: Any, datasets: Datasets, axes: Sequence[str]) -> None:
        self._file, self._datasets, self._axes = file, datasets, axes
        self._folders = defaultdict[str, list[str]](list)
        for key in datasets:
            self._folders[folder_of(key)].append(key)
        self._signals = dict(filter(None, map(self._plot, self._folders)))  # each with its axes
        by_title = {self._position_name(key): [key] for key in datasets if self._is_axis(key)}
        self._places = {a: keys for a in axes if (keys := by_title.get(a) or _matches(a, datasets))}
        self._taken = {datasets[key] for keys in self._places.values() for key in keys}

    def read(self, name: str | None, are_frames: bool) -> Found:
        keys = self._distinct(_matches(name, self._datasets)) if name else self._usual(are_frames)
        is_flat = all(
            self._datasets[key].ndim == 1 for key in keys or self._datasets if self._datasets[key].ndim
        )
        if name and len(keys) != 1 and (keys or not is_flat):
            raise UserError(f"{name!r} must name one dataset; there are {listed(keys or self._datasets, 20)}")
        found: Found
        if is_flat:
            key = keys[0] if keys else self._fullest_folder()
            found = [(entry, None) for entry in self._curves(key, name_of(key) if keys else name)]
        elif not are_frames and (bins := self._bins(key := keys[0])):
            found = [(entry, None) for entry in self._patterns(key, *bins)]
        else:
            found = self._frames(keys)
            key = keys[0]
        describe([entry for entry, _ in found], self._header(key, len(found) == 1), self._axes)
        return found

    def _plot(self, folder: str) -> tuple[str, list[str | None]] | None:
        """The signal of an NXdata group, and the dataset along each of its dimensions."""
        if "signal" in (group := self._file[folder]).attrs or _attribute(group, "NX_class") == "NXdata":
            from silx.io.nxdata import NXdata

            with suppress(Exception):  # silx has no one error for a group that breaks the rules
                plot = NXdata(group, validate=False)
                axes = [name and posixpath.join(folder, name) for name in plot.axes_dataset_names]
                if (signal := posixpath.join(folder, plot.signal_dataset_name)) in self._datasets:
                    return signal, [key if key in self._datasets else None for key in axes]
        return None

    def _usual(self, are_frames: bool) -> list[str]:
        """An Eiger's parts, NeXus's signal, or else the dataset that is by far the largest."""
        datasets = self._datasets
        images = [key for key, data in datasets.items() if data.ndim > 1]
        if parts := [key for key in images if key.startswith("/entry/data/data_0")]:
            return sorted(parts)
        if "/entry/data/data" in images:
            return ["/entry/data/data"]
        keys = [self._as_spectra(key) for key in images if key in self._signals]
        if not (keys or are_frames or any(datasets[key].ndim > 2 for key in images)):
            titles = {key: self._title(self._abscissa(key, 0)) for key in self._signals if datasets[key].ndim}
            keys = [key for key in titles if quantity_of(titles[key])]
            keys = keys or [key for key in titles if is_abscissa(titles[key]) or not images]
        keys = self._distinct(keys or [key for key in images if not ERRORS.search(name_of(key))] or images)
        keys = [key for key in keys if 1.5 * datasets[key].size >= max(datasets[o].size for o in keys)]
        if len(keys := [key for key in keys if self._is_default(key)] or keys) > 1:
            raise UserError(
                f"name the dataset of frames or patterns with --pattern; there are {listed(keys, 20)}"
            )
        return keys

    def _as_spectra(self, signal: str) -> str:
        """pyFAI's signal is a view of its patterns with the bins first. Only the patterns have errors."""
        data, patterns = self._datasets[signal], posixpath.join(folder_of(signal), "intensity")
        is_view = patterns in self._datasets and self._datasets[patterns].shape == (
            *data.shape[1:],
            len(data),
        )
        return (
            patterns
            if is_view and _attribute(self._datasets[patterns], "interpretation") == "spectrum"
            else signal
        )

    def _is_default(self, key: str) -> bool:
        groups = (self._file[folder] for folder in _above(key))
        return any(g.get(_attribute(g, "default") or "?") == self._file[folder_of(key)] for g in groups)

    def _distinct(self, keys: list[str]) -> list[str]:
        """NeXus links one dataset into several places. The place that says most about it is kept."""
        keys = sorted(keys, key=lambda key: (key in self._signals, len(self._folders[folder_of(key)])))
        return sorted({self._datasets[key]: key for key in keys}.values())

    def _dimensions(self, key: str) -> list[str | None]:
        """The dataset that NeXus gives along each dimension."""
        shape = self._datasets[key].shape
        for signal, axes in self._signals.items():
            if folder_of(signal) == folder_of(key) and len(axes) == len(shape):
                if key != signal and key == self._as_spectra(signal):
                    axes = axes[1:] + axes[:1]
                sized = zip(axes, shape, strict=True)
                return [a if a and self._datasets[a].shape in ((n,), (n + 1,)) else None for a, n in sized]
        return [None] * len(shape)

    def _is_axis(self, key: str, dimension: int | None = None) -> bool:
        """By NeXus's attributes `axes` and, for one dimension, AXISNAME_indices."""
        if dimension is None:
            return any(key in axes for axes in self._signals.values()) or self._is_axis(key, 0)
        indices = self._file[folder_of(key)].attrs.get(f"{name_of(key)}_indices", [])
        return np.array_equal(np.ravel(indices), [dimension])

    def _abscissa(self, key: str, dimension: int) -> str | None:
        """What NeXus gives, or else the one dataset beside the patterns that has a value for each bin."""
        datasets = self._datasets
        if (stated := self._dimensions(key)[dimension]) and datasets[stated] not in self._taken:
            return stated
        size = datasets[key].shape[dimension]
        fit = [k for k, data in datasets.items() if data.shape == (size,) and data not in self._taken]
        beside = [k for k in fit if folder_of(k) == folder_of(key) and (k != key or is_abscissa(name_of(k)))]
        named = [k for k in fit if is_abscissa(self._title(k))]
        named = [k for k in named if k in beside] or [k for k in named if folder_of(k) in _above(key)]
        running = [
            k for k in beside if not re.fullmatch(NO_PATTERN, name_of(k).lower()) and _runs(datasets[k])
        ]
        for found in (
            [k for k in beside if self._is_axis(k, dimension)],
            [k for k in named if quantity_of(self._title(k)) and _runs(datasets[k])],
            [k for k in named if np.ptp(datasets[k])],
            running,
        ):
            if len(found := self._distinct(found)) == 1 or (found and quantity_of(self._title(found[0]))):
                return found[0]
        return None

    def _bins(self, key: str) -> tuple[int, str | None] | None:
        """The dimension along which patterns run, and their abscissa. None if the dataset holds frames."""
        data, dimensions = self._datasets[key], self._dimensions(key)
        meaning = _attribute(data, "interpretation") or _attribute(
            self._file[folder_of(key)], "interpretation"
        )
        last = self._abscissa(key, data.ndim - 1)
        if meaning == "spectrum" or (is_abscissa(self._title(last)) and (data.ndim == 2 or all(dimensions))):
            return data.ndim - 1, last
        first = self._abscissa(key, 0)
        if is_abscissa(self._title(first)) and all(dimensions) and data.ndim == 2:
            return 0, first
        is_placed = all(dimensions) or (data.ndim == 2 and (last or self._fits(data.shape[1])))
        if quantity_of(self._title(first)) and is_placed and not re.search("chan|pix", last or "", re.I):
            return 0, first
        is_table = data.ndim == 2 and (
            self._fits(len(data)) or (meaning != "image" and (self._places or last))
        )
        return (data.ndim - 1, last) if is_table or quantity_of(self._title(last)) else None

    def _fits(self, count: int) -> bool:
        return any(data.shape == (count,) for data in self._taken)

    def _patterns(self, key: str, dimension: int, along: str | None) -> list[Entry]:
        data, order = self._datasets[key], self._dimensions(key)
        shape, bins = tuple(np.delete(data.shape, dimension)), data.shape[dimension]
        check_amount(math.prod(shape), bins)
        del order[dimension]
        stated = [
            k for k in self._folders[folder_of(key)] if k in order or (self._is_axis(k, 0) and k != along)
        ]
        places = self._places if self._axes else {self._position_name(k): [k] for k in stated}
        x, units = self._positions(places, shape, order)
        y, errors = (
            np.moveaxis(own, dimension, -1).reshape(-1, bins) for own in (data[()], self._errors(key))
        )
        abscissa = self._centres(along, bins) if along else None
        entries = as_entries(y, abscissa, self._title(along), x, units, errors if errors.size else None, key)
        for axis, [place, *_] in places.items():
            labels = dict(enumerate(map(_text, self._datasets[place].attrs.get("choices", ()))))
            for entry in entries if labels else ():
                entry.position[axis] = labels[entry.position[axis]]
        return entries

    def _fullest_folder(self) -> str:
        """A dataset of the group that holds most values in 1D datasets of one length."""
        flat = {key: (folder_of(key), len(data)) for key, data in self._datasets.items() if data.ndim}
        if not (counts := Counter(flat.values())):
            raise UserError("it holds no array of numbers")
        return max(flat, key=lambda key: counts[flat[key]] * flat[key][1])

    def _curves(self, key: str, wanted: str | None) -> list[Entry]:
        """The 1D datasets of one length in a group are the columns of a table."""
        datasets, size = self._datasets, len(self._datasets[key])
        keys = [k for k in self._folders[folder_of(key)] if datasets[k].shape == (size,)]
        check_amount(len(keys), size)
        along = self._abscissa(key, 0)
        columns = {name_of(k): datasets[k][()] for k in keys if k != along}
        if wanted == name_of(key) and (errors := self._errors(key)).size:
            columns = {name_of(key): columns.pop(name_of(key)), "its errors": errors} | columns
        abscissa = self._centres(along, size) if along else np.arange(size)
        table = Columns(
            [self._title(along) or "point", *columns], np.c_[abscissa, *columns.values()], along=0
        )
        units = {name_of(k): _units(datasets[k]) for k in keys}
        table.units = {i: units.get(name, "") for i, name in enumerate(table.names)}
        entries = read_columns(table, self._axes, wanted)
        lacking = {axis: keys for axis, keys in self._places.items() if axis not in entries[0].position}
        x, units = self._positions(lacking, (), [], size)
        for entry in entries:
            entry.position |= {axis: float(values[0]) for axis, values in x.items()}
            entry.units = entry.units | units
        return entries

    def _frames(self, keys: list[str]) -> Found:
        datasets, first = self._datasets, self._datasets[keys[0]]
        if first.ndim < 2:
            raise UserError(f"{keys[0]} has the shape {first.shape}, so it holds no frames")
        count = sum(math.prod(datasets[key].shape[:-2]) for key in keys)
        check_amount(count, 1)
        parts = [(key, index) for key in keys for index in np.ndindex(datasets[key].shape[:-2])]
        shape = first.shape[:-2] if len(keys) == 1 else (count,)
        x, units = self._positions(self._places, shape, self._dimensions(keys[0]))
        return [
            (Entry(position={axis: float(x[axis][i]) for axis in x}, units=units, column=keys[0]), part)
            for i, part in enumerate(parts)
        ]

    def _centres(self, key: str, bins: int) -> np.ndarray:
        values = self._datasets[key][()]
        return values if len(values) == bins else (values[1:] + values[:-1]) / 2

    def _errors(self, key: str) -> np.ndarray:
        """By NeXus's names for them, or canSAS's attribute. Empty if there are none."""
        data, folder = self._datasets[key], folder_of(key)
        names = [name_of(k) for k in self._folders[folder] if self._datasets[k].shape == data.shape]
        stated = _attribute(data, "uncertainties") or _attribute(data, "uncertainty") or f"{name_of(key)}dev"
        if name := stated if stated in names else errors_beside(name_of(key), names):
            return deviations(self._datasets[posixpath.join(folder, name)][()], name)
        return np.empty((0,) * data.ndim)

    def _positions(
        self, places: dict[str, list[str]], shape: tuple[int, ...], order: list[str | None], bins: int = 0
    ) -> tuple[dict[str, np.ndarray], dict[str, str]]:
        """A value for each pattern, one for all, one for each step of a map's dimension, or for each bin."""
        datasets, x, units, count, free = self._datasets, {}, {}, math.prod(shape), list(range(len(shape)))
        for axis, keys in places.items():
            keys = [key for key in keys if datasets[key].size == count] or keys
            if any(not np.array_equal(datasets[key], datasets[keys[0]]) for key in keys[1:]):
                raise UserError(f"{axis!r} may be any of {listed(keys)}: give --axes more of its path")
            data = datasets[keys[0]]
            dims = [dim for dim in free if (shape[dim],) == data.shape]
            is_log = _attribute(data.parent, "NX_class") == "NXlog"
            if data.size in (1, count, bins) or (count == 1 and is_log and data.size):
                x[axis] = np.broadcast_to(np.mean(data) if count == 1 else np.ravel(data), count)
            elif dims:
                dim = next((dim for dim in dims if order[dim] in keys), dims[0])
                free.remove(dim)
                x[axis] = data[()][np.indices(shape)[dim].ravel()]
            else:
                raise UserError(f"{keys[0]} has {data.size} values, but there are {count} frames or patterns")
            units[axis] = _units(data)
        return x, units

    def _title(self, key: str | None) -> str:
        """Of an abscissa: whichever of its names says most."""
        if key is None:
            return ""
        data = self._datasets[key]
        names = [titled(name, _units(data)) for name in (_attribute(data, "long_name"), name_of(key)) if name]
        known = sorted(filter(quantity_of, [*names, _units(data)]), key=lambda name: stated_quantity(name)[1])
        return (known or names)[0]

    def _position_name(self, key: str) -> str:
        data = self._datasets[key]
        return _attribute(data, "long_name").removesuffix(f" ({_units(data)})") or name_of(key)

    def _header(self, key: str, with_time: bool) -> str:
        """The attributes around a dataset, the wavelength, and the settings that pyFAI keeps as JSON."""
        file, lines = self._file, []
        for name in ("wavelength", "incident_wavelength"):
            for data in (self._datasets[k] for k in _matches(name, self._datasets)):
                lines += [f"wavelength = {np.mean(data)} {_units(data)}"] if data.size == 1 else []
        for node in (file[key], *(file[folder] for folder in _above(key))):
            wanted = {axis.casefold() for axis in self._axes}
            lines += [
                f"{n} = {_text(node.attrs[n]) or node.attrs[n]}" for n in node.attrs if n.casefold() in wanted
            ]
            for name in ["configuration/data", *["start_time"] * with_time]:
                text = node.get(name) if isinstance(node, h5py.Group) else None
                if isinstance(text, h5py.Dataset) and text.shape == ():
                    lines.append(f"{name} = {_text(text[()])}")
        return "\n".join(lines)


def _above(key: str) -> list[str]:
    return [] if key == "/" else [folder_of(key), *_above(folder_of(key))]


def _runs(data: Any) -> bool:
    steps = np.diff(data[()].astype(float))
    return bool((steps > 0).all() or (steps < 0).all())


def _units(data: Any) -> str:
    return _attribute(data, "units") or _attribute(data, "unit")


def _attribute(node: Any, name: str) -> str:
    return _text(node.attrs.get(name))


def _text(value: Any) -> str:
    text = value.item() if isinstance(value, np.ndarray) and value.size == 1 else value
    text = text.decode(errors="replace") if isinstance(text, bytes) else text
    return text if isinstance(text, str) else ""
