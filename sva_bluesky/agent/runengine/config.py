"""The arguments of `explore`, checked and sorted by who needs them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Real
from pathlib import Path
from typing import Any

from bluesky.protocols import Movable, Readable

from ...beamline.devices import AxisDevice
from ...beamline.elapsed import ELAPSED, Elapsed, check_alone
from ...beamline.inspection import likely_names
from ...beamline.plans.modes import Mode, parse_modes
from ...beamline.plans.per_step.forms import Step
from ...beamline.plans.shutter import Shutter
from ...config.axis import Axis, validated
from ...config.base import Flag
from ...config.campaign import ENDS, CampaignConfig
from ...config.reduction import Reduction
from ...config.run import BeamlineConfig, DeviceConfig, RunConfig
from ...errors import UserError
from ...storage.folder import check_usable, new_path
from ...storage.settings import DEFAULTS, Settings

AXIS_OPTIONS = [f.name for f in fields(Axis) if f.name not in ("name", "low", "high", "choices")]


@dataclass(frozen=True)
class Motor:
    device: Any
    axis: Axis  # under the device's name, if its readback's key is not known yet
    config: DeviceConfig
    fly: bool  # which an axis takes only once its speed is known


@dataclass(frozen=True)
class ExploreConfig:
    detectors: list[Any]
    motors: list[Motor]
    campaign: dict[str, Any]
    companions: Mapping[str, Any]
    reduction: Reduction
    run: RunConfig
    folder: Path
    modes: dict[str, Mode]
    shutter: Shutter | None
    step: Step | None

    @classmethod
    def parse(cls, detectors: Sequence[Any], args: Sequence[Any], options: dict[str, Any]) -> "ExploreConfig":
        if len(args) > 3 and isinstance(args[-3], Real) and options["num"] is None:
            args, options = args[:-1], options | {"num": args[-1]}  # as scan allows
        if not isinstance(detectors, list | tuple) or not all(isinstance(d, Readable) for d in detectors):
            raise UserError(
                "the first argument must be a list of detectors, as in explore([det], motor, 0, 1)"
            )
        if not detectors:
            raise UserError("explore needs a detector")
        motors, run, beamline = _motors(args, options), RunConfig.pick(options), BeamlineConfig.pick(options)
        check_alone(is_time := [isinstance(motor.device, Elapsed) for motor in motors])
        runs_out = is_time[0] and motors[0].fly
        if not runs_out and all(options[end] is None for end in ENDS):
            raise UserError("say when to stop: give num (points), budget_s (seconds) or precision")
        step = None if beamline.per_step is None else Step(beamline.per_step, len(motors))
        if step and (any(is_time) or any(motor.fly for motor in motors)):
            raise UserError(
                "per_step cannot be used with fly or with elapsed time, since the agent must time each "
                "exposure itself. Leave out one of them"
            )
        if options["stream"] != "primary" and not step:
            raise UserError('stream is for the runs of other plans: explore measures in "primary"')
        modes = parse_modes(beamline.modes, detectors)
        (reduction := Reduction.pick(options)).check_modes(modes)
        seconds = {name: mode.seconds for name, mode in modes.items()} or None
        campaign = DEFAULTS | CampaignConfig.pick(options | {"modes": seconds}).changed()
        check_usable(folder := Path(run.folder or new_path()).expanduser().resolve())
        shutter, companions = Shutter.of(beamline.shutter, beamline.dark_every_s), beamline.companions or {}
        # Constraints name axes by their readbacks' keys, which only the devices can tell.
        early = Settings(tuple(m.axis for m in motors), campaign | {"constraints": ()}, {}, companions)
        if not any(motor.fly for motor in motors):  # whose speed and exposure they tell too
            early.needs()
        return cls(
            list(detectors),
            motors,
            campaign,
            companions,
            reduction,
            run,
            folder,
            modes,
            shutter,
            step,
        )

    def settings(self, devices: Sequence[AxisDevice], **options: Any) -> Settings:
        md = self.run.md or {}
        sample = self.run.sample or md.get("sample_name") or md.get("sample")
        source = {"sample": sample and str(sample), "detectors": [device.name for device in self.detectors]}
        return Settings(
            tuple(each.axis for each in devices), self.campaign | options, source, self.companions
        )


def _motors(args: Sequence[Any], options: dict[str, Any]) -> list[Motor]:
    ranges = _ranges(args)
    each: dict[str, dict[str, Any]] = {device.name: {} for device, _ in ranges}
    names = _names([device for device, _ in ranges], options["readback"])
    for option in (*AXIS_OPTIONS, *DeviceConfig.model_fields):
        if not isinstance(given := options[option], Mapping):
            approaching = [name for name in each if "approach" in each[name]]
            given = dict.fromkeys(approaching if option == "backoff" and approaching else each, given)
        for key, value in given.items():
            if (name := getattr(key, "name", key)) not in names:
                raise UserError(f"{option} names {name!r}, but the motors are {', '.join(each)}")
            if value is not None:
                each[names[name]][option] = value

    def motor(device: Any, extent: dict[str, Any]) -> Motor:
        own = each[device.name]
        fly = validated("fly", Flag, own.pop("fly", False))
        config = DeviceConfig.pick(own)
        name = getattr(config.readback, "name", config.readback) or device.name
        return Motor(
            device, Axis(name, **extent, **{n: own[n] for n in AXIS_OPTIONS if n in own}), config, fly
        )

    return [motor(*pair) for pair in ranges]


def _names(devices: Sequence[Any], readback: Any) -> dict[str, str]:
    """A device's name, under each name by which an option may mean its axis."""
    names = {alias: device.name for device in devices for alias in likely_names(device)}
    for owner, key in readback.items() if isinstance(readback, Mapping) else [(devices[0], readback)]:
        if key is not None and (name := names.get(str(getattr(owner, "name", owner)))):
            names[str(getattr(key, "name", key))] = name
    return names | {device.name: device.name for device in devices}


def _ranges(args: Sequence[Any]) -> list[tuple[Any, dict[str, Any]]]:
    match args:
        case [str() as name, low, high, *rest] if name == ELAPSED:
            return _ranges([Elapsed(), low, high, *rest])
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
