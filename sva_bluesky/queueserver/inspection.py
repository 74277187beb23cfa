"""What the agent asks of the queueserver's worker: a look at the devices, and a plan for each point."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..agent.intake import Intake
from ..beamline.devices import TOLERANCE, AxisDevice
from ..beamline.proposal import Proposal
from ..science import Axis
from ..storage.settings import Settings
from .campaign_file import CampaignFile
from .client import QueueClient, Refused

PLAN, INSPECT = "sva_measure", "sva_inspect"


@dataclass(frozen=True)
class Inspection:
    """The devices as `sva_inspect` found them or, without it, as the campaign file has them."""

    axes: list[Axis]
    tolerances: list[float]
    position: dict[str, Any] = field(default_factory=dict)
    offer: list[Any] = field(default_factory=list)  # the detectors' data keys, hints and settings
    exposure_s: float | None = None
    speedup: float | None = None

    @classmethod
    def of(cls, file: CampaignFile, queue: QueueClient | None) -> "Inspection":
        """ValueError if a device is missing or out of reach, or a range is beyond its limits."""
        if queue:
            if not (file.watch_only or queue.call("status")["worker_environment_exists"]):
                raise Refused("the queueserver's environment is closed: open it")
            signals = [signal for mode in file.modes.values() for signal in mode.set]
            shutter = [file.shutter.device, file.shutter.open, file.shutter.closed] if file.shutter else []
            try:
                found = queue.execute(
                    INSPECT,
                    detectors=sorted(set().union(*file.groups())),
                    **_motors(file),
                    signals=signals,
                    shutter=shutter,
                )
                return cls(**found | {"axes": [Axis(**axis) for axis in found["axes"]]})
            except Refused as refusal:
                if not (file.watch_only or (file.plan and not any(a.axis.one_way for a in file.axes))):
                    raise Refused(
                        f"{refusal}. The start-up code must define {INSPECT}, and allow it"
                    ) from None
        usual = [(s, max(TOLERANCE * s.axis.span, s.axis.resolution or 0)) for s in file.axes]
        return cls([s.axis for s in file.axes], [s.tolerance or tolerance for s, tolerance in usual])

    def intake(self, file: CampaignFile, settings: Settings) -> Intake:
        """It reads the geometry and the masks, and holds the named keys against the detectors'."""
        reduction, (outcomes, needs_pattern) = file.reduction(), settings.needs()
        if self.offer and not file.plan:  # the beamline's own plan may read any device
            reduction.check(*self.offer, outcomes, needs_pattern)
        named = zip(file.axes, self.axes, self.tolerances, strict=True)
        misses = {
            axis.name: AxisDevice(Named(s.device or s.name), axis, tolerance, 0).miss
            for s, axis, tolerance in named
        }
        return Intake(reduction, misses, outcomes, needs_pattern)


@dataclass(frozen=True)
class Named:
    """Stands for a device of the worker's in messages."""

    name: str


def read_position(file: CampaignFile, queue: QueueClient) -> dict[str, Any]:
    return queue.execute(INSPECT, detectors=[], **_motors(file), signals=[], shutter=[])["position"]


def _motors(file: CampaignFile) -> dict[str, Any]:
    return {
        "motors": [section.device or section.name for section in file.axes],
        "axes": [section.model_dump(exclude={"device"}) for section in file.axes],
    }


def plan_for(file: CampaignFile, proposal: Proposal, options: Mapping[str, Any]) -> dict[str, Any]:
    """`options` are those of sva_measure that only a running campaign knows."""
    if proposal.plan and not file.needs_own_plan():
        return proposal.plan
    name = proposal.mode or next(iter(file.modes), None)
    if file.plan:
        return file.plan.fill({"mode": name, **proposal.position})
    mode, shutter = file.modes[name] if name else None, file.shutter
    # The manager does not list the parts of an area detector, so the plan finds them from their owners.
    signals = [(signal.split("."), value) for signal, value in (mode.set if mode else {}).items()]
    point = {key: getattr(proposal, key) for key in ("id", "position", "reason", "via", "branch", "author")}
    own = {
        "seconds": mode.seconds if mode else 0,
        "set": [(path[1:], value) for path, value in signals],
        "shutter": shutter and (shutter.open, shutter.closed, shutter.dark_every_s),
    }
    kwargs = {
        "detectors": (mode and mode.detectors) or file.detectors,
        **_motors(file),
        "shutter": shutter and shutter.device,
        "owners": [path[0] for path, _ in signals],
        "point": point | {"mode": name},
        "options": {**options, **own},
    }
    return {"name": PLAN, "kwargs": kwargs}
