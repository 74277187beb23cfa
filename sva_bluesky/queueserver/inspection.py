"""What the agent asks of the queueserver's worker: a look at the devices, and a plan for each point."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field
from types import SimpleNamespace
from typing import Any

from ..agent.detectors import check_detectors
from ..agent.intake import Intake
from ..beamline.devices import TOLERANCE, AxisDevice
from ..beamline.proposal import Proposal
from ..config.axis import Axis
from ..errors import UserError
from ..states import Ending, Failure
from .campaign_file import CampaignFile
from .client import QueueClient, Refused

PLAN, INSPECT = "sva_measure", "sva_inspect"
POINT = ("id", "position", "reason", "via", "branch", "author", "sweep", "repeat")
EVERY_S, STALE_S = 2.0, 5.0  # of the positions for the dashboard
Position = Mapping[str, Any]


def connect(file: CampaignFile, opened: ExitStack) -> QueueClient | None:
    if not (rules := file.queue):
        return None
    return opened.enter_context(closing(QueueClient(rules.address, rules.user, rules.group)))


@dataclass(frozen=True)
class Inspection:
    """The devices as `sva_inspect` found them or, without it, as the campaign file has them."""

    axes: list[Axis]
    tolerances: list[float]
    position: dict[str, Any] = field(default_factory=dict)
    offer: list[Any] = field(default_factory=list)  # the detectors' data keys, hints and settings
    exposure_s: float | None = None
    speedup: float | None = None
    rate: str | None = None  # the signal that sets the rate of an axis that flies

    @classmethod
    def of(cls, file: CampaignFile, client: QueueClient | None) -> "Inspection":
        """UserError if a device is missing or out of reach, or a range is beyond its limits."""
        if client:
            if not (file.watch_only or client.call("status")["worker_environment_exists"]):
                raise Refused("the queueserver's environment is closed: open it")
            signals = [signal for mode in file.modes.values() for signal in mode.set]
            shutter = [file.shutter.device, file.shutter.open, file.shutter.closed] if file.shutter else []
            try:
                found = client.execute(
                    INSPECT,
                    detectors=sorted(set().union(*file.groups())),
                    **_motors(file),
                    sensors=_in_each_mode(file),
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

    def intake(self, file: CampaignFile) -> Intake:
        """It reads the geometry and the masks, and holds the named keys against the detectors'."""
        reduction, (outcomes, needs_pattern) = file.pattern, file.settings(self.axes, self.exposure_s).needs()
        if self.offer and not file.plan:  # the beamline's own plan may read any device
            # The offer is of all modes' detectors, so it cannot tell which frames a mode's own files are for.
            check_detectors(reduction.of_mode(None), *self.offer, outcomes, needs_pattern)
        named = zip(file.axes, self.axes, self.tolerances, strict=True)
        misses = {
            axis.name: AxisDevice(SimpleNamespace(name=s.device or s.name), axis, tolerance, 0).miss
            for s, axis, tolerance in named
        }
        return Intake(reduction, misses, outcomes, needs_pattern)


def read_position(file: CampaignFile, client: QueueClient) -> dict[str, Any]:
    return client.execute(INSPECT, **_motors(file), sensors=_in_each_mode(file))["position"]


def _in_each_mode(file: CampaignFile) -> list[str]:
    """A plan gets only its own mode's detectors."""
    return sorted(set.intersection(*map(set, file.groups())))


def ask_worker(client: QueueClient, campaign: str, id: int) -> tuple[Failure | Ending | None, bool]:
    """What kept sva_measure from a point, and whether any plan runs, as far as the worker can be asked."""
    try:
        found = client.execute(INSPECT, fault_of=[campaign, id])
    except (Refused, UserError):
        return None, False
    kind = found["fault"]
    return kind and (Ending.BUDGET if kind == Ending.BUDGET else Failure(kind)), found["busy"]


class Readout:
    """The axes' true positions for the dashboard, since no document tells of them during a move.

    Calling it never waits. It asks the worker, through a client of its own, only when it is called.
    """

    def __init__(
        self, file: CampaignFile, client: QueueClient | None, otherwise: Callable[[], Position]
    ) -> None:
        self._file, self._client, self._otherwise = file, client, otherwise
        self._thread = ThreadPoolExecutor(1, "sva-readout")
        self._reading: Future[None] | None = None
        self._position: Position = {}
        self._asked_at = self._read_at = -STALE_S

    def __call__(self) -> Position:
        now = time.monotonic()
        if self._client and now - self._asked_at > EVERY_S and (not self._reading or self._reading.done()):
            self._asked_at, self._reading = now, self._thread.submit(self._read, self._client)
        return self._position if now - self._read_at < STALE_S else self._otherwise()

    def _read(self, client: QueueClient) -> None:
        self._position, self._read_at = read_position(self._file, client), time.monotonic()

    def close(self) -> None:
        self._asked_at = math.inf
        self._thread.shutdown()
        self._read_at = -math.inf


def _motors(file: CampaignFile, speed: float | None = None) -> dict[str, Any]:
    """`speed` is that of an axis that flies, as it was found before any plan had changed its rate."""
    driving = [s.model_dump(include={"tolerance", "fly", "rate", "rate_units"}) for s in file.axes]
    driving[0] |= {"speed": speed} if speed else {}
    return {
        "motors": [section.device or section.name for section in file.axes],
        "axes": [asdict(section.axis) | own for section, own in zip(file.axes, driving, strict=True)],
    }


def plan_for(
    file: CampaignFile, batch: Sequence[Proposal], options: Mapping[str, Any], speed: float | None = None
) -> dict[str, Any]:
    """`options` are those of sva_measure that only a running campaign knows. Only sweeps come in batches."""
    proposal = batch[0]
    if proposal.plan and not file.needs_own_plan():
        return proposal.plan
    name = proposal.mode or next(iter(file.modes), None)
    if file.plan:
        return file.plan.fill({"mode": name, **proposal.position})
    mode, shutter = file.modes[name] if name else None, file.shutter
    # The manager does not list the parts of an area detector, so the plan finds them from their owners.
    signals = [(signal.split("."), value) for signal, value in (mode.set if mode else {}).items()]
    point, *later = ({key: getattr(each, key) for key in POINT} for each in batch)
    own = {
        "then": later,
        "seconds": mode.seconds if mode else 0,
        "set": [(path[1:], value) for path, value in signals],
        "shutter": shutter and (shutter.open, shutter.closed, shutter.dark_every_s),
    }
    kwargs = {
        "detectors": (mode and mode.detectors) or file.detectors,
        **_motors(file, speed),
        "shutter": shutter and shutter.device,
        "owners": [path[0] for path, _ in signals],
        "point": point | {"mode": name},
        "options": {**options, **own},
    }
    return {"name": PLAN, "kwargs": kwargs}
