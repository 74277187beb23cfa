"""The options that say how a campaign is run and kept."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from os import PathLike
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, StrictStr, model_validator

from ..errors import UserError
from ..states import QueueMode
from ..text import printable
from .base import Config, Flag, NotNegative, Positive, Whole


def print_safely(text: str) -> None:
    print(printable(text, multiline=True), flush=True)


class SessionConfig(Config):
    """Those that `explore` and a campaign file share."""

    adjudicator: QueueMode = QueueMode.AUTO
    """The first mode: "auto", "review" (a person approves each point) or "paused"."""
    dashboard: Flag | StrictStr = True
    """True serves it on a free port of loopback, "host:port" there, and false not at all."""
    webhook: StrictStr | None = None
    """An address that is told when the campaign halts or ends."""
    abscissa_label: StrictStr = ""
    """For the pictures."""
    timeout_s: Positive | None = None
    """The limit on one move or exposure. Without it, twice the expected time plus 10 min, or 2 h if that is
    unknown."""
    file_timeout_s: NotNegative = 30.0
    """How long to wait for a frame's file."""
    beam_timeout_s: NotNegative = 21600.0
    """How long to wait for a lost beam, or for an IOC that is down."""
    max_failures: Annotated[Whole, Field(ge=1)] = 9
    """Failed tries in a row that end the campaign."""
    speedup: Positive | None = None
    """For simulators: beamline seconds in a real one. Without it, the devices' `speedup`, or 1."""

    @model_validator(mode="after")
    def _addresses(self) -> Self:
        _ = self.listens_on
        if self.webhook is not None and urlsplit(self.webhook).scheme not in ("http", "https"):
            raise UserError("the webhook must be an address that begins with http:// or https://")
        return self

    @property
    def listens_on(self) -> tuple[str, int]:
        """The dashboard's host and port. Port 0 is any free one."""
        with suppress(ValueError):
            address = urlsplit(f"//{self.dashboard}" if isinstance(self.dashboard, str) else "//127.0.0.1")
            if address.hostname:
                return address.hostname, address.port or 0
        raise UserError(f'dashboard takes true, false or "host:port", not {self.dashboard!r}')


class RunConfig(SessionConfig):
    """How a campaign is run, and where it is kept."""

    folder: str | PathLike[str] | None = None
    """Where the campaign is kept. The same call on the same folder carries on. Without it, a new folder
    under ./sva-campaigns."""
    sample: Any = None
    """Its name, for the pictures. The folder refuses any other. Without it, `sample_name` in `md`."""
    md: Mapping[str, Any] | None = None
    """Metadata for the start document."""
    prior: Any = ()
    """Earlier data for a new campaign: paths that `sva analyse` reads, or points from `sva.read`."""
    tiled: Any = True
    """True keeps the runs in a Tiled store in the folder, and false in none. Or a server's address, or a
    client."""
    progress: Callable[[Any, Any], Any] | None = None
    """Called as `progress(campaign, proposal)` before each point."""
    report: Callable[[str], Any] = print_safely
    """Called with the text of warnings and of the summary. Without it, they are printed."""


def _key_or_signal(given: Any) -> Any:
    if not (isinstance(given, str | None) or hasattr(given, "describe")):
        raise UserError(f"give a data key or a signal, not {given!r:.60}")
    return given


class DeviceConfig(Config):
    """How the device of one axis is read."""

    tolerance: Positive | None = None
    """How near the target the readback must be. Without it, the largest of 2% of the range, `resolution`
    and the device's `tolerance`."""
    readback: Annotated[Any, AfterValidator(_key_or_signal)] = None
    """The data key of the position, or the signal that reads it. It may be on another device, such as a
    thermocouple among the detectors. Without it, the device's `user_readback` or `readback`, the key of the
    device's name, or its one hinted key."""
    rate: Any = None
    """With `fly`: the signal that sets the ramp rate, or its name on the device. Without it, the device's
    `velocity`, `ramprate_set`, `ramp_rate`, `ramprate` or `rate`, if its units are known. With none, or with
    false, the setpoint is moved in small steps."""
    rate_units: StrictStr | None = None
    """Those of `rate`, such as "K/min", if the signal does not tell them."""


class BeamlineConfig(Config):
    """What else `explore` drives."""

    per_step: Any = None
    """Your own plan for one point, as in bluesky's `scan`. It may also take only the detectors, or no
    arguments, and it may make runs of its own."""
    shutter: Any = None
    """(device, open, closed), or a device with `open_str` and `close_str`. It is open only during exposures,
    and darks are taken behind it."""
    dark_every_s: NotNegative = 1800.0
    """With a shutter: the age at which a dark is taken again."""
    modes: Any = None
    """A quick and a slow measurement, each as {"seconds": 5, "set": {signal: value}, "detectors": [...]}."""
    companions: Mapping[StrictStr, Mapping[str, Any]] | None = None
    """More campaigns that take turns with the main one, each with the options that it changes, as in
    {"wide": {"strategy": "sobol"}}."""

    @model_validator(mode="after")
    def _has_effect(self) -> Self:
        if self.shutter is None and self.dark_every_s != BeamlineConfig.model_fields["dark_every_s"].default:
            raise UserError("dark_every_s would have no effect: darks need a shutter")
        return self
