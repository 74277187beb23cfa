"""Where the documents of one run say that its frames are."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlparse

from ...errors import SetupError
from ...internals import file_template
from ...reduction.files import FileFrames, Frames, Hdf5Frames
from ...reduction.limits import check_size

Document = Mapping[str, Any]
PathMap = Mapping[str, str]  # from a folder as the writer names it to the same folder here
AREA_DETECTOR_DATASET = "/entry/data/data"
MAX_ROWS = 100_000  # of one stream datum


class FrameLocation(NamedTuple):
    resource: Document
    within: Any  # a datum's kwargs, or an index in a stream resource


class Assets:
    """Joins datums and stream datums to events, whichever comes first.

    A datum does not name its run. `recent` has the latest of every run, for a detector that serves several.
    """

    def __init__(self, recent: Mapping[str, FrameLocation] | None = None) -> None:
        self.datums: dict[str, FrameLocation] = {}
        self._recent = {} if recent is None else recent
        # By descriptor and data key, and then by seq_num.
        self._rows: dict[tuple[str, str], dict[int, FrameLocation]] = defaultdict(dict)

    def add_stream_datum(self, doc: Document, resource: Document) -> None:
        seq_nums = range(doc["seq_nums"]["start"], doc["seq_nums"]["stop"])[:MAX_ROWS]
        for index, seq_num in enumerate(seq_nums, doc["indices"]["start"]):
            self._rows[doc["descriptor"], resource["data_key"]][seq_num] = FrameLocation(resource, index)

    def seq_nums(self, descriptor: Document, key: str) -> list[int]:
        return sorted(self._rows.get((descriptor["uid"], key), ()))

    def place(self, event: Document, key: str) -> FrameLocation | None:
        if key in event["data"]:
            return self.datums.get(event["data"][key]) or self._recent.get(event["data"][key])
        return self._rows.get((event["descriptor"], key), {}).get(event["seq_num"])


def frames_at(place: FrameLocation, shape: list[int], path_map: PathMap) -> Frames:
    """`shape` is the descriptor's."""
    resource, within = place
    if isinstance(within, Mapping):
        return _from_datum(resource, within, path_map)
    return _from_stream(resource, within, shape, path_map)


def mapped(path: str, path_map: PathMap) -> str:
    """The path as this machine names it. The writer may run Windows."""
    written = re.sub(r"^/(?=\w:)", "", re.sub(r"[\\/]+", "/", path))
    for folder in sorted(path_map, key=len, reverse=True):
        prefix = re.sub(r"[\\/]+", "/", f"{folder}/")
        if f"{written}/".startswith(prefix):
            return os.path.join(os.path.expanduser(path_map[folder]), written[len(prefix) :])
    return path


def relocated(frames: Frames, folder: Path) -> Frames:
    """For a campaign's folder that was moved with its frames. A file that is gone is looked for inside it."""

    def find(path: str) -> str:
        parts = Path(os.path.normpath(path)).parts
        inside = (folder.joinpath(*parts[n:]) for n in range(1, len(parts)))
        return path if os.path.exists(path) else str(next(filter(os.path.isfile, inside), path))

    if isinstance(frames, Hdf5Frames):
        return replace(frames, path=find(frames.path))
    return FileFrames(tuple(map(find, frames.paths))) if isinstance(frames, FileFrames) else frames


def _rows(index: int, per_point: int | None) -> range:
    check_size((count := per_point or 1, 1, 1))
    return range(index * count, (index + 1) * count)


def _from_datum(resource: Document, datum: Document, path_map: PathMap) -> Frames:
    spec, options = resource["spec"], resource["resource_kwargs"]
    path = mapped(os.path.join(resource.get("root", ""), resource["resource_path"]), path_map)
    rows = _rows(datum.get("point_number", 0), options.get("frame_per_point"))
    if spec in ("AD_HDF5", "AD_HDF5_SWMR"):
        return Hdf5Frames(path, AREA_DETECTOR_DATASET, rows)
    if spec == "AD_TIFF":
        folder = os.path.join(path, "")
        return FileFrames(tuple(options["template"] % (folder, options["filename"], i) for i in rows))
    if spec == "NPY_SEQ":
        return FileFrames((f"{path}_{datum['index']}.npy",))
    raise SetupError(f"cannot read frames of spec {spec}; AD_HDF5, AD_HDF5_SWMR, AD_TIFF and NPY_SEQ can be")


def _from_stream(resource: Document, index: int, shape: list[int], path_map: PathMap) -> Frames:
    kind, options = resource.get("mimetype") or resource["spec"], resource.get("parameters", {})
    path = mapped(unquote(urlparse(resource.get("uri", "")).path), path_map)
    # A shape with as many dimensions as the file's begins with the number of frames in an event.
    stacked = (
        len(shape) == (len(options.get("chunk_shape", ())) if kind.endswith("hdf5") else 3) or len(shape) > 2
    )
    rows = _rows(index, options.get("multiplier") or (shape[0] if stacked and shape else 1))
    if kind == "application/x-hdf5":
        return Hdf5Frames(path, options.get("dataset") or options["path"], rows)
    if kind == "multipart/related;type=image/tiff":
        template = file_template(options["template"], options.get("filename", ""))
        stem = os.path.join(path, "") if os.path.isdir(path) else path  # it may end in half a file's name
        return FileFrames(tuple(stem + template.format(i) for i in rows))
    raise SetupError(f"cannot read frames of type {kind}; HDF5 and TIFF can be")
