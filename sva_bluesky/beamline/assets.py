"""Where the documents of one run say that its frames are."""

import os
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote, urlparse

from ..patterns.errors import SetupError
from ..patterns.files import FileFrames, Frames, Hdf5Frames

Document = Mapping[str, Any]
AREA_DETECTOR_DATASET = "/entry/data/data"


class Assets:
    """Joins resource and datum, or stream_resource and stream_datum, to events, in any order of arrival."""

    def __init__(self) -> None:
        self._resources: dict[str, Document] = {}
        self._datums: dict[str, Document] = {}
        self._rows: dict[tuple[str, str, int], tuple[Document, int]] = {}

    def add_resource(self, doc: Document) -> None:
        self._resources[doc["uid"]] = doc

    def add_datum(self, doc: Document) -> None:
        self._datums[doc["datum_id"]] = doc

    def add_stream_datum(self, doc: Document) -> None:
        if resource := self._resources.get(doc["stream_resource"]):
            seq_nums = range(doc["seq_nums"]["start"], doc["seq_nums"]["stop"])
            for index, seq_num in enumerate(seq_nums, doc["indices"]["start"]):
                self._rows[doc["descriptor"], resource["data_key"], seq_num] = resource, index

    def locate(self, descriptor: Document, event: Document, key: str) -> Frames:
        """OSError means that the documents have not said yet."""
        if key in event["data"]:
            datum = self._datums.get(event["data"][key])
            if datum and datum["resource"] in self._resources:
                return _from_datum(self._resources[datum["resource"]], datum["datum_kwargs"])
        elif row := self._rows.get((descriptor["uid"], key, event["seq_num"])):
            return _from_stream(*row, descriptor["data_keys"][key]["shape"])
        raise OSError(f"no document says where {key} of event {event['seq_num']} is")


def _rows(index: int, per_point: int | None) -> range:
    return range(index * (per_point or 1), (index + 1) * (per_point or 1))


def _from_datum(resource: Document, datum: Document) -> Frames:
    spec, options = resource["spec"], resource["resource_kwargs"]
    path = os.path.join(resource.get("root", ""), resource["resource_path"])
    rows = _rows(datum.get("point_number", 0), options.get("frame_per_point"))
    if spec in ("AD_HDF5", "AD_HDF5_SWMR"):
        return Hdf5Frames(path, AREA_DETECTOR_DATASET, rows)
    if spec == "AD_TIFF":
        folder = os.path.join(path, "")
        return FileFrames(tuple(options["template"] % (folder, options["filename"], i) for i in rows), "tiff")
    if spec == "NPY_SEQ":
        return FileFrames((f"{path}_{datum['index']}.npy",), "npy")
    raise SetupError(f"cannot read frames of spec {spec}; AD_HDF5, AD_HDF5_SWMR, AD_TIFF and NPY_SEQ can be")


def _from_stream(resource: Document, index: int, shape: list[int]) -> Frames:
    kind, options = resource["mimetype"], resource["parameters"]
    path = unquote(urlparse(resource["uri"]).path)
    # A shape with as many dimensions as the file's begins with the number of frames in an event.
    stacked = len(shape) == (len(options.get("chunk_shape", ())) or 3)
    rows = _rows(index, options.get("multiplier") or (shape[0] if stacked else 1))
    if kind == "application/x-hdf5":
        return Hdf5Frames(path, options["dataset"], rows)
    if kind == "multipart/related;type=image/tiff":
        return FileFrames(tuple(os.path.join(path, options["template"].format(i)) for i in rows), "tiff")
    raise SetupError(f"cannot read frames of type {kind}; HDF5 and TIFF can be")
