"""What the adjudicator is asked, and what it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..states import PointKind

OWN = "sva"  # the author's name of the main campaign


@dataclass(frozen=True)
class Proposal:
    """A point to measure, as plain data."""

    id: int
    position: dict[str, Any]
    reason: str = ""
    via: Sequence[dict[str, float]] = ()  # waypoints, each naming only the axes that it moves
    branch: str | None = None
    author: str = OWN
    priority: int = 0  # higher goes first
    expires: float | None = None  # Unix time
    repeat: bool = False  # it is meant to measure a position again
    mode: str | None = None  # the fidelity
    plan: dict[str, Any] | None = None  # another agent's own: name, args and kwargs
    insist: bool = False  # it does not wait for the sweep along a one-way axis
    approved: bool = False  # by a person, which covers its repeats
    tries: int = 0  # that have failed
    sweep: Mapping[str, Sequence[float]] | None = None  # on the fly: where the exposure starts and ends

    @property
    def kind(self) -> PointKind:
        return PointKind.of_id(self.id)

    @property
    def path(self) -> list[dict[str, Any]]:
        ends = [{name: at} for name, sweep in (self.sweep or {}).items() for at in sweep]
        return [*self.via, *(ends or [self.position])]

    @property
    def end(self) -> dict[str, Any]:
        """Where it leaves the axes."""
        return self.path[-1]

    def as_point(self) -> dict[str, Any]:
        """What `Campaign.register_suggestions` takes."""
        labels = {"_id": self.id, "_branch": self.branch, "_mode": self.mode, "_sweep": self.sweep}
        return self.position | labels

    def metadata(self) -> dict[str, Any]:
        """For the start document of its run."""
        names = "id", "author", "reason", "position", "branch", "mode"
        return {"sva": {name: getattr(self, name) for name in names}}


@dataclass(frozen=True)
class Verdict:
    accepted: bool
    reason: str
