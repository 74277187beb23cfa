"""What the journal holds, and how it is packed."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import msgpack
import numpy as np

from ..beamline.proposal import Proposal
from ..reduction.reducer import Pattern
from ..states import Failure, ProposalState

ARRAY = 1  # msgpack extension type: a .npy file


@dataclass(frozen=True)
class Measurement:
    """An event of the sample. It has either a pattern or outcomes, or the reason for its refusal."""

    run: str
    seq_num: int
    event: str
    time: float
    id: int | None  # of the suggestion that it answers
    position: dict[str, Any]  # as read back
    requested: dict[str, Any]
    branch: str | None
    refusal: str | None = None
    pattern: Pattern | None = None
    others: dict[str, Pattern] = field(default_factory=dict)  # of further detectors, by data key
    outcomes: dict[str, float] = field(default_factory=dict)
    mode: str | None = None
    stream: str = "primary"
    failure: Failure | None = None  # the kind of the refusal
    excluded: bool = False  # by a person
    row: int = 0  # in the journal; later measurements have larger ones
    sweep: dict[str, list[float]] | None = None  # on the fly: the readback at the exposure's start and end
    time_s: list[float] | None = None  # that start and end, on the beam clock

    def refused(self, reason: str, failure: Failure | None) -> "Measurement":
        return replace(self, pattern=None, others={}, outcomes={}, refusal=reason, failure=failure)

    def as_point(self) -> dict[str, Any]:
        """What `Campaign.ingest` takes."""
        point = {**self.position, **self.outcomes, "_id": self.id, "_branch": self.branch}
        if self.id is not None and self.requested.keys() == self.position.keys():
            point["_requested"] = self.requested
        labels = {"_mode": self.mode, "_sweep": self.sweep, "_time_s": self.time_s}
        point |= {key: label for key, label in labels.items() if label}
        if self.others:
            named = ({"pattern": self.pattern} if self.pattern else {}) | self.others
            point["pattern"] = {key: pattern.y for key, pattern in named.items()}
            point["abscissa"] = {key: pattern.abscissa for key, pattern in named.items()}
            point.setdefault("errors", {key: pattern.errors for key, pattern in named.items()})
        elif self.pattern:
            point |= {"pattern": self.pattern.y, "abscissa": self.pattern.abscissa}
        if self.pattern and self.pattern.errors is not None:
            point.setdefault("errors", self.pattern.errors)  # an axis may have that name
        return point


@dataclass(frozen=True)
class Decision:
    """The adjudicator's verdict on a proposal, and what became of it."""

    time: float
    beam_s: float | None  # when it was sent off
    proposal: Proposal
    accepted: bool
    verdict: str
    outcome: ProposalState
    detail: str | None


def pack(doc: Mapping[str, Any]) -> bytes:
    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.ndim and value.dtype.kind in "biuf":
            np.save(buffer := io.BytesIO(), value)
            return msgpack.ExtType(ARRAY, buffer.getvalue())
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        if isinstance(value, Pattern):
            return vars(value)
        return dict(value) if isinstance(value, Mapping) else str(value)

    return msgpack.packb(doc, default=plain)


def unpack(body: bytes) -> dict[str, Any]:
    return msgpack.unpackb(body, ext_hook=lambda _, data: np.load(io.BytesIO(data)), strict_map_key=False)


def as_pattern(fields: dict[str, Any]) -> Pattern:
    return Pattern(shape=tuple(fields.pop("shape")), **fields)
