"""The arguments of `explore`, checked and sorted by who needs them."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Real
from pathlib import Path
from typing import Any

from bluesky.protocols import Movable, Readable

from ...beamline.devices import AxisDevice
from ...beamline.plans.modes import Mode, parse_modes
from ...beamline.plans.shutter import DARK_EVERY_S, Shutter
from ...config.run import RunConfig
from ...errors import UserError
from ...science import Axis
from ...science.space.axes import check_number
from ...storage.folder import check_usable, new_path
from ...storage.settings import DEFAULTS, Settings
from ..intake import Reduction

AXIS_OPTIONS = [f.name for f in fields(Axis) if f.name not in ("name", "low", "high", "choices")]
DRIVE_OPTIONS = ["tolerance", "readback"]
OTHER_OPTIONS = ["companions", "dark_every_s", "shutter"]


@dataclass(frozen=True)
class Motor:
    device: Any
    axis: Axis  # under the device's name, until its readback's key is known
    options: dict[str, Any]


@dataclass(frozen=True)
class ExploreConfig:
    detectors: list[Any]
    motors: list[Motor]
    campaign: dict[str, Any]
    reduction: Reduction
    config: RunConfig
    folder: Path
    companions: dict[str, dict[str, Any]]
    modes: dict[str, Mode]
    shutter: Shutter | None

    @classmethod
    def parse(cls, detectors: Sequence[Any], args: Sequence[Any], options: dict[str, Any]) -> "ExploreConfig":
        if len(args) > 3 and isinstance(args[-3], Real) and options.get("num") is None:
            args, options = args[:-1], options | {"num": args[-1]}  # as scan allows
        groups = [list(DEFAULTS), *([f.name for f in fields(c)] for c in (Reduction, RunConfig))]
        known = [*AXIS_OPTIONS, *DRIVE_OPTIONS, *OTHER_OPTIONS, *(name for group in groups for name in group)]
        if unknown := [name for name in options if name not in known]:
            like = difflib.get_close_matches(unknown[0], known, 1)
            hint = f"Did you mean {like[0]}?" if like else f"It takes {', '.join(known)}"
            raise UserError(f"explore has no option {unknown[0]}. {hint}")
        campaign, reduction, config = ({n: options[n] for n in group if n in options} for group in groups)
        if not isinstance(detectors, list | tuple) or not all(isinstance(d, Readable) for d in detectors):
            raise UserError(
                "the first argument must be a list of detectors, as in explore([det], motor, 0, 1)"
            )
        if not detectors:
            raise UserError("explore needs a detector")
        motors = _motors(args, options)
        if all(campaign.get(end) is None for end in ("num", "budget_s", "precision", "candidates")):
            raise UserError("say when to stop: give num (points), budget_s (seconds) or precision")
        if modes := parse_modes(campaign.get("modes"), detectors):
            campaign["modes"] = {name: mode.seconds for name, mode in modes.items()}
        shutter = Shutter.of(options.get("shutter"), options.get("dark_every_s", DARK_EVERY_S))
        folder = Path(config.get("folder") or new_path()).expanduser().resolve()
        check_usable(folder)
        reduced, conducted = Reduction(**reduction), RunConfig(**config)
        companions = options.get("companions") or {}
        # Constraints name axes by their readbacks' keys, which only the devices can tell.
        unconstrained = {name: value for name, value in campaign.items() if name != "constraints"}
        Settings(tuple(motor.axis for motor in motors), unconstrained, {}, companions).needs()
        campaign = DEFAULTS | campaign
        return cls(list(detectors), motors, campaign, reduced, conducted, folder, companions, modes, shutter)

    def settings(self, drives: Sequence[AxisDevice], **options: Any) -> Settings:
        md = self.config.md or {}
        sample = self.config.sample or md.get("sample_name") or md.get("sample")
        source = {"sample": sample and str(sample), "detectors": [device.name for device in self.detectors]}
        return Settings(
            tuple(drive.axis for drive in drives), self.campaign | options, source, self.companions
        )


def _motors(args: Sequence[Any], options: dict[str, Any]) -> list[Motor]:
    ranges = _ranges(args)
    names = [device.name for device, _ in ranges]
    each: dict[str, dict[str, Any]] = {name: {} for name in names}
    for option in (*AXIS_OPTIONS, *DRIVE_OPTIONS):
        given = options.get(option)
        for key, value in (given if isinstance(given, Mapping) else dict.fromkeys(names, given)).items():
            if (name := getattr(key, "name", key)) not in each:
                raise UserError(f"{option} names {name!r}, but the motors are {', '.join(names)}")
            if value is not None:
                each[name][option] = value
    motors = []
    for device, extent in ranges:
        own = each[device.name]
        if "tolerance" in own:
            check_number(f"{device.name}: tolerance", own["tolerance"], above=0)
        axis = Axis(device.name, **extent, **{name: own[name] for name in AXIS_OPTIONS if name in own})
        motors.append(Motor(device, axis, own))
    return motors


def _ranges(args: Sequence[Any]) -> list[tuple[Any, dict[str, Any]]]:
    match args:
        case [Movable() as motor, list() | tuple() as choices, *rest] if isinstance(motor, Readable):
            extent: dict[str, Any] = {"choices": choices}
        case [Movable() as motor, low, high, *rest] if isinstance(motor, Readable):
            extent = {"low": low, "high": high}
        case _:
            raise UserError(
                "after the detectors give motor, start, stop for each axis: explore([det], motor, 0, 1). "
                "Or give a device and a list of choices"
            )
    return [(motor, extent), *(_ranges(rest) if rest else [])]
