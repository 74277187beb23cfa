"""Whole series in one file: series.npz and NetCDF."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import UserError
from .entry import (
    ERRORS,
    Entry,
    check_amount,
    check_unzipped,
    deviations,
    errors_beside,
    find_name,
    is_abscissa,
    listed,
    name_abscissa,
    titled,
)

FORM = "x (n, d), axis (bins) and y (n, bins)"


def read_series(path: Path, axes: Sequence[str] = (), _: str | None = None) -> list[Entry]:
    check_unzipped(path)
    with np.load(path) as arrays:
        if not {"x", "axis", "y"} <= set(arrays):
            raise UserError(f"a series holds {FORM}, but this holds {listed(arrays) or 'nothing'}")
        x, axis, y = (
            arrays[name].astype(float, casting="same_kind", copy=False) for name in ("x", "axis", "y")
        )
        errors = arrays["errors"].astype(float, casting="same_kind") if "errors" in arrays else None
    x = x[:, None] if x.ndim == 1 else x
    if x.ndim != 2 or axis.ndim != 1 or y.shape != (len(x), len(axis)):
        raise UserError(f"the shapes must be {FORM}, not {x.shape}, {axis.shape} and {y.shape}")
    if errors is not None and errors.shape != y.shape:
        raise UserError(f"errors must have the shape of y, {y.shape}, not {errors.shape}")
    check_amount(*y.shape)
    names = axes or (["temperature"] if x.shape[1] == 1 else "xyzw"[: x.shape[1]])  # as in a replay
    if len(names) != x.shape[1]:
        raise UserError(f"x has {x.shape[1]} columns, so --axes must give as many names")
    return as_entries(y, axis, "", dict(zip(names, x.T, strict=True)), {}, errors, "y")


def read_netcdf(path: Path, axes: Sequence[str] = (), name: str | None = None) -> list[Entry]:
    import xarray

    with xarray.open_dataset(path, decode_times=False, decode_timedelta=False) as data:
        names = [str(key) for key in data.variables]
        places = {axis: data[names[_index(axis, names)]] for axis in axes}
        patterns = data[names[_index(name, names)]] if name else _only_series(data)
        spanned = {dim for place in places.values() for dim in place.dims}
        if not (free := [dim for dim in patterns.dims if dim not in spanned]):
            raise UserError(f"--axes leaves none of {listed(patterns.dims)} to be the abscissa")
        along = _abscissa(patterns, free)
        others = [dim for dim in patterns.dims if dim != along]
        check_amount(patterns.size // max(patterns.sizes[along], 1), patterns.sizes[along])
        places = places or _coordinates(patterns, others)
        if wrong := [axis for axis, place in places.items() if not set(place.dims) <= set(others)]:
            raise UserError(f"{wrong[0]} does not go with the patterns in {patterns.name}")
        patterns = patterns.transpose(*others, along)
        first = patterns.isel({along: 0}, drop=True)
        x = {a: place.variable.set_dims(first.sizes).values.ravel() for a, place in places.items()}
        units = {axis: str(place.attrs.get("units", "")) for axis, place in places.items()}
        title = titled(str(along), patterns[along].attrs.get("units"))
        y = patterns.values.reshape(-1, patterns.sizes[along])
        alike = [str(key) for key, own in data.data_vars.items() if dict(own.sizes) == dict(patterns.sizes)]
        errors = None
        if stated := errors_beside(str(patterns.name), alike):
            errors = deviations(data[stated].transpose(*others, along).values.reshape(y.shape), stated)
        return as_entries(y, patterns[along].values, title, x, units, errors, str(patterns.name))


def _index(name: str, names: list[str]) -> int:
    if (index := find_name(name, names)) is None:
        raise UserError(f"nothing in it is named {name!r}, only {listed(names, 30)}")
    return index


def _only_series(data: Any) -> Any:
    most = max((v.size for v in data.data_vars.values() if v.dtype.kind in "iuf"), default=0)
    found = [v for v in data.data_vars.values() if v.size == most and v.dtype.kind in "iuf"]
    found = [v for v in found if not ERRORS.search(str(v.name))] or found
    if len(found) != 1:
        raise UserError(
            f"name the variable of patterns with --pattern; there are {listed(data.data_vars, 30)}"
        )
    return found[0]


def _abscissa(patterns: Any, dims: list[Any]) -> Any:
    """The dimension whose name says so or, failing that, by far the longest."""
    named = [dim for dim in dims if is_abscissa(dim) or dim.lower().startswith(("wave", "bin"))]
    *rest, longest = sorted(named or dims, key=patterns.sizes.__getitem__)
    if rest and 2 * patterns.sizes[rest[-1]] > patterns.sizes[longest]:
        raise UserError(f"say which of {listed(dims)} are positions, with --axes")
    return longest


def _coordinates(patterns: Any, dims: list[Any]) -> dict[str, Any]:
    """Those of the dimensions or, for one that only counts points, those that lie along it."""
    counting = {dim for dim in dims if dim not in patterns.coords}
    return {
        str(name): place
        for name, place in patterns.coords.items()
        if place.dtype.kind in "iuf" and (name in dims or (place.dims and set(place.dims) <= counting))
    }


def checked_abscissa(abscissa: Any) -> np.ndarray | None:
    if abscissa is not None:
        steps = np.diff(abscissa := np.asarray(abscissa, float))
        if not np.isfinite(abscissa).all() or not ((steps > 0).all() or (steps < 0).all()):
            raise UserError("its abscissa must be finite, and rise or fall throughout")
    return abscissa


def as_entries(
    y: np.ndarray,
    abscissa: Any,
    title: str,
    x: dict[str, np.ndarray],
    units: dict[str, str],
    errors: np.ndarray | None,
    column: str,
) -> list[Entry]:
    abscissa = checked_abscissa(abscissa)
    if wrong := [axis for axis, values in x.items() if values.dtype.kind not in "iuf"]:
        raise UserError(f"{wrong[0]} must hold numbers")
    entries = [
        Entry(f":{i}", row, abscissa, position={a: float(x[a][i]) for a in x}, units=units, column=column)
        for i, row in enumerate(y.astype(float, copy=False))
    ]
    for entry, row in zip(entries, () if errors is None else errors, strict=False):
        entry.errors = row
    name_abscissa(entries, title)
    return entries
