"""HDF5 files that show a run's frames in the order of its events."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import h5py
import numpy as np

from ..reduction.files import Frames, Hdf5Frames

DATASET = "/frames"
FOLDER = Path("tiled", "data", "stacks")  # in a campaign's folder


def campaign_of(folder: Path) -> Path:
    return folder.parents[len(FOLDER.parts) - 1]


def link(path: Path, places: Sequence[Frames | None], like: np.ndarray) -> bool:
    """Write a virtual dataset of a few kB, if the frames allow it. One that is missing reads as zeros.

    Files in the campaign's own folder are named by relative paths, so that it can be moved.
    """
    campaign = campaign_of(path.parent)
    layout = h5py.VirtualLayout((len(places), *like.shape), like.dtype)
    sources: dict[tuple[str, str], h5py.VirtualSource] = {}
    for row, place in enumerate(places):
        if not isinstance(place, Hdf5Frames):
            return False
        if (place.path, place.dataset) not in sources:
            try:  # this fails for a file whose writer died, which a link would show as zeros
                with h5py.File(place.path) as file:
                    found = file[place.dataset].shape, file[place.dataset].dtype
            except (OSError, KeyError):
                return False
            real = Path(place.path).resolve()
            name = os.path.relpath(real, path.parent) if real.is_relative_to(campaign) else str(real)
            # In the name of a source, HDF5 takes % for a format.
            sources[place.path, place.dataset] = h5py.VirtualSource(
                name.replace("%", "%%"), place.dataset, *found
            )
        source = sources[place.path, place.dataset]
        if place.rows.stop <= source.shape[0] and (len(place.rows), *source.shape[1:]) == like.shape:
            layout[row] = source[place.rows.start : place.rows.stop]
    with h5py.File(path, "w", libver="latest") as file:
        file.create_virtual_dataset(DATASET, layout)
    return True


def copy(path: Path, frames: Iterable[np.ndarray], count: int, like: np.ndarray) -> None:
    with h5py.File(path, "w", libver="latest") as file:
        stack = file.create_dataset(DATASET, (count, *like.shape), like.dtype, chunks=(1, *like.shape))
        for row, frame in enumerate(frames):
            stack[row] = frame


def linked_folders(folder: Path) -> set[Path]:
    """Where the files in this folder really are, and the frames that they link to."""
    folders = set()
    for path in folder.glob("*.h5"):
        folders.add(path.resolve().parent)
        with h5py.File(path) as file:
            if file[DATASET].is_virtual:
                names = {source.file_name.replace("%%", "%") for source in file[DATASET].virtual_sources()}
                folders |= {(folder / name).resolve().parent for name in names}
    return folders
