"""The arguments of `explore`, checked and sorted by who needs them."""

import difflib
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Any

from bluesky.protocols import Movable, Readable

from ..science import Axis, Campaign
from ..science.axes import check_number
from .folder import check_usable, new_path
from .intake import Reduction

AXIS_OPTIONS = [field.name for field in fields(Axis)][3:]
DRIVE_OPTIONS = ["tolerance", "readback"]
CAMPAIGN_DEFAULTS = {
    name: parameter.default
    for name, parameter in inspect.signature(Campaign).parameters.items()
    if name not in ("axes", "start")
}


@dataclass(frozen=True)
class Conduct:
    """The options that say how a sitting is run and kept. See docs/explore.md."""

    folder: str | PathLike[str] | None = None
    md: Mapping[str, Any] | None = None
    sample: str | None = None
    abscissa_label: str = ""
    tiled: Any = True
    timeout_s: float | None = None
    file_timeout_s: float = 30.0
    max_failures: int = 9
    speedup: float | None = None
    progress: Callable[[Campaign, Any], None] | None = None
    report: Callable[[str], None] = print

    def __post_init__(self) -> None:
        check_number("max_failures", self.max_failures, least=1)
        check_number("file_timeout_s", self.file_timeout_s, least=0)
        for name in ("timeout_s", "speedup"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), above=0)


@dataclass(frozen=True)
class Motor:
    device: Any
    axis: Axis  # under the device's name, until its readback's key is known
    options: dict[str, Any]


@dataclass(frozen=True)
class Request:
    detectors: list[Any]
    motors: list[Motor]
    campaign: dict[str, Any]
    reduction: Reduction
    conduct: Conduct
    folder: Path

    @classmethod
    def parse(cls, detectors: Sequence[Any], args: Sequence[Any], options: dict[str, Any]) -> "Request":
        if len(args) % 3 == 1 and len(args) > 1 and options.get("num") is None:
            args, options = args[:-1], options | {"num": args[-1]}  # as scan allows
        groups = [list(CAMPAIGN_DEFAULTS), *([f.name for f in fields(c)] for c in (Reduction, Conduct))]
        known = [*AXIS_OPTIONS, *DRIVE_OPTIONS, *(name for group in groups for name in group)]
        if unknown := [name for name in options if name not in known]:
            like = difflib.get_close_matches(unknown[0], known, 1)
            hint = f"Did you mean {like[0]}?" if like else f"It takes {', '.join(known)}"
            raise ValueError(f"explore has no option {unknown[0]}. {hint}")
        campaign, reduction, conduct = ({n: options[n] for n in group if n in options} for group in groups)
        if not isinstance(detectors, list | tuple) or not all(isinstance(d, Readable) for d in detectors):
            raise ValueError(
                "the first argument must be a list of detectors, as in explore([det], motor, 0, 1)"
            )
        if not detectors:
            raise ValueError("explore needs a detector")
        motors = _motors(args, options)
        if all(campaign.get(end) is None for end in ("num", "budget_s", "precision", "candidates")):
            raise ValueError("say when to stop: give num (points), budget_s (seconds) or precision")
        Campaign([motor.axis for motor in motors], **campaign)  # it checks its own options
        folder = Path(conduct.get("folder") or new_path()).expanduser().resolve()
        check_usable(folder)
        reduced, conducted = Reduction(**reduction), Conduct(**conduct)
        return cls(list(detectors), motors, CAMPAIGN_DEFAULTS | campaign, reduced, conducted, folder)

    @property
    def sample(self) -> str | None:
        md = self.conduct.md or {}
        name = self.conduct.sample or md.get("sample_name") or md.get("sample")
        return None if name is None else str(name)


def _motors(args: Sequence[Any], options: dict[str, Any]) -> list[Motor]:
    devices = args[::3]
    if (
        not args
        or len(args) % 3
        or not all(isinstance(d, Movable) and isinstance(d, Readable) for d in devices)
    ):
        raise ValueError(
            "after the detectors give motor, start, stop for each axis: explore([det], motor, 0, 1)"
        )
    names = [device.name for device in devices]
    each: dict[str, dict[str, Any]] = {name: {} for name in names}
    for option in (*AXIS_OPTIONS, *DRIVE_OPTIONS):
        given = options.get(option)
        for key, value in (given if isinstance(given, Mapping) else dict.fromkeys(names, given)).items():
            if (name := getattr(key, "name", key)) not in each:
                raise ValueError(f"{option} names {name!r}, but the motors are {', '.join(names)}")
            if value is not None:
                each[name][option] = value
    motors = []
    for device, low, high in zip(devices, args[1::3], args[2::3], strict=True):
        own = each[device.name]
        if "tolerance" in own:
            check_number(f"{device.name}: tolerance", own["tolerance"], above=0)
        axis = Axis(device.name, low, high, **{name: own[name] for name in AXIS_OPTIONS if name in own})
        motors.append(Motor(device, axis, own))
    return motors
