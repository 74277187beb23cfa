"""The demos' campaigns, as the tables of a campaign file without its servers."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..config.demo import DOTS, DemoConfig

if TYPE_CHECKING:
    from ..beamline.simulated import SimulatedBeamline

Tables = dict[str, Any]
# The devices, and a function that runs one campaign and says whether all went well.
Facility = tuple["SimulatedBeamline", Callable[..., bool]]
# The robot's settings: low, high and resolution.
RECIPE = {"ratio": (0.5, 2.0, 0.001), "temperature": (150, 300, 0.1), "duration": (5, 60, 0.1)}
PACE = ("speed", "speed_down", "settle_s")  # which a furnace does not tell
GREEN = {"goal": "target", "name": "emission", "target": 520, "feature": "peak_position"}
YIELD = {"goal": "maximise", "name": "yield"}
SYNTHESES: dict[str, tuple[str, dict[str, Any]]] = {
    "target": ("Quantum dots at 520 nm", {"objectives": [GREEN]}),
    "constrained": (
        "Quantum dots at 520 nm, within 250 °C and 30 min",
        {"objectives": [GREEN], "constraints": ["temperature <= 250", "duration <= 30"]},
    ),
    "pareto": ("Quantum dots at 520 nm, against yield", {"objectives": [GREEN, YIELD]}),
}


def folders(config: DemoConfig) -> list[Path]:
    """One for each of the demo's campaigns."""
    return [config.out / name for name in SYNTHESES] if config.sample == DOTS else [config.out]


def devices_of(beamline: "SimulatedBeamline") -> dict[str, Any]:
    """By the names that the tables use."""
    return {device.name: device for device in vars(beamline).values() if hasattr(device, "describe")}


def campaigns(config: DemoConfig, beamline: "SimulatedBeamline") -> list[Tables]:
    is_dots = config.sample == DOTS
    each = [_synthesis(*which) for which in SYNTHESES.values()] if is_dots else [_mapping(config, beamline)]
    dashboard = True if config.dashboard is None else config.dashboard
    return [
        tables | {"folder": folder, "campaign": tables["campaign"] | config.campaign, "dashboard": dashboard}
        for tables, folder in zip(each, folders(config), strict=True)
    ]


def tables_of(beamline: "SimulatedBeamline", approach: str | None = None, fly: bool = False) -> Tables:
    """A map of the simulated sample, without a folder or an end."""
    axes = [
        {"name": a.name, "device": motor.name, "low": a.low, "high": a.high, "resolution": a.resolution}
        | ({"approach": approach} if approach else {})
        | ({"fly": True} if fly else {})
        | ({name: getattr(a, name) for name in PACE} if motor is beamline.furnace else {})
        for motor, a in zip(beamline.motors, beamline.axes, strict=True)
    ]
    campaign = {"distance": beamline.distance} | ({"mask": beamline.inside} if beamline.inside else {})
    labels = {"sample": beamline.title, "abscissa_label": beamline.abscissa_label}
    tables = labels | {"axes": axes, "campaign": campaign, "detectors": [beamline.detector.name]}
    if beamline.detector is not beamline.camera:
        return tables
    monitor = beamline.monitor.name
    return tables | {
        "detectors": [beamline.camera.name, monitor],
        "pattern": {"poni": str(beamline.poni), "pixel_mask": str(beamline.mask), "monitor": monitor},
        "shutter": {"device": beamline.shutter.name},
    }


def _mapping(config: DemoConfig, beamline: "SimulatedBeamline") -> Tables:
    tables = tables_of(beamline, config.approach or ("both" if config.hysteresis else None), config.fly)
    if config.replay:  # two files of one name are two samples
        with config.replay.open("rb") as file:
            tables["sample"] += f" [{hashlib.file_digest(file, 'sha256').hexdigest()[:8]}]"
    if config.hysteresis:
        tables["sample"] += f", with {config.hysteresis:g} K of hysteresis"
    return tables


def _synthesis(title: str, options: dict[str, Any]) -> Tables:
    axes = [
        {"name": name, "device": f"robot.{name}", "low": low, "high": high, "resolution": step}
        for name, (low, high, step) in RECIPE.items()
    ]
    spectrum = {"pattern": {"abscissa": "robot_wavelength"}, "abscissa_label": "Wavelength (nm)"}
    return {"sample": title, "detectors": ["robot"], "axes": axes, "campaign": options, **spectrum}
