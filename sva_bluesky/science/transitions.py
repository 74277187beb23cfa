from dataclasses import dataclass

from .axes import Axis
from .signal import Signal


@dataclass(frozen=True)
class Transition:
    position: float
    uncertainty: float
    width: float
    strength: float
    branch: str | None = None


@dataclass(frozen=True)
class Gap:
    up: float
    down: float
    gap: float
    uncertainty: float


def find_transitions(signal: Signal, axis: Axis, branch: str | None) -> list[Transition]:
    return []


def pair_branches(found: list[Transition]) -> list[Gap]:
    return []


def all_known(signal: Signal, precision: float) -> bool:
    return False
