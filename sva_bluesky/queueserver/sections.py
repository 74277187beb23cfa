"""The tables of a campaign file that Python has no model for."""

# ruff: noqa: RUF012  (pydantic copies a default)
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, InstanceOf, ValidationInfo, model_validator

from ..agent.adjudication.commands import Name
from ..beamline.elapsed import ELAPSED
from ..config.axis import Axis
from ..config.base import Config, Flag, NotNegative, Number, Positive, refuse_unknown
from ..config.run import BeamlineConfig, DeviceConfig
from ..errors import UserError


def beside(path: str | Path, info: ValidationInfo) -> Path:
    """A path is relative to the file that names it."""
    return Path(info.context or "", Path(path).expanduser()).resolve()


def _address(*schemes: str) -> AfterValidator:
    def check(address: str) -> str:
        if "@" in address or "api_key=" in address:
            raise UserError("keep keys and passwords out of this file: they are taken from the environment")
        if not address or not address.startswith(schemes or ""):
            raise UserError(f"give an address{' that begins with ' * bool(schemes)}{' or '.join(schemes)}")
        return address

    return AfterValidator(check)


Place = Annotated[Path, AfterValidator(beside)]
Value = bool | int | Number | str


class AxisSection(DeviceConfig):
    """`name` is the data key of the readback. Every other option of an Axis may stand beside it."""

    device: Name | None = None
    """The device that moves the axis, if that has another name."""
    fly: Flag = False  # which an axis takes only once its speed is known
    axis: InstanceOf[Axis]

    @model_validator(mode="before")
    @classmethod
    def _known(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        options = {field.name: given[field.name] for field in fields(Axis) if field.name in given}
        refuse_unknown(
            given, [*(field.name for field in fields(Axis)), "device", "tolerance", "rate", "rate_units"]
        )
        if not isinstance(given.get("rate", ""), str) and given["rate"] is not False:
            raise UserError("rate is the name of a signal of the axis's device, or false")
        return given | {"axis": Axis(**{"name": "", **options, "fly": False})}

    @property
    def name(self) -> str:
        return self.axis.name

    @property
    def is_time(self) -> bool:
        return self.name == ELAPSED and self.device is None


class ModeSection(Config):
    """A quick or a slow measurement."""

    seconds: NotNegative = 0.0
    """What it adds to each point."""
    set: dict[str, Value] = {}
    """Signals and their values, as in { "pilatus.cam.acquire_time" = 30 }."""
    detectors: list[Name] = []
    """In place of the campaign's."""


class ShutterSection(Config):
    """It is open only during exposures, and darks are taken behind it."""

    device: Name
    """Its name in the queueserver."""
    open: int | str | None = None
    """The value that opens it, unless the device has `open_str` and `close_str`."""
    closed: int | str | None = None
    """The value that closes it."""
    dark_every_s: NotNegative = BeamlineConfig.model_fields["dark_every_s"].default
    """The age at which a dark is taken again."""

    @model_validator(mode="after")
    def _both(self) -> Self:
        if (self.open is None) != (self.closed is None):
            raise UserError("give both open and closed, or neither")
        return self


class QueueSection(Config):
    """The queueserver's manager."""

    address: Annotated[str, _address("tcp://", "ipc://", "http://", "https://")]
    """Its control socket (tcp://), or its HTTP server (https://)."""
    user: Name = "sva"
    """Under whose name the plans are queued. The HTTP server takes this and `group` from the key."""
    group: Name = "primary"
    """The user group whose permissions hold."""
    start: Flag = False
    """Whether the agent may turn the manager's autostart on."""
    outage_s: Positive = 1800.0
    """How long to wait for a server that is away, stuck or locked, before the campaign halts."""
    plan_timeout_s: Positive = 21600.0
    """If one of its plans runs for longer, the campaign halts."""


class DocumentsSection(Config):
    """Where the RunEngine's documents come from: give `zmq` or `topics`."""

    zmq: Annotated[str, _address()] | None = None
    """The output of bluesky's ZMQ proxy, as "host:port"."""
    prefix: str = ""
    """With `zmq`: hear only the publisher with this prefix."""
    pickle: Flag = False
    """With `zmq`: read pickles too. They can run any code, so trust all who can reach the proxy."""
    server_key: Place | None = None
    """With `zmq`: the file of the proxy's public CURVE key."""
    secret_key: Place | None = None
    """With `server_key`: the file of the agent's own CURVE key, if the proxy has a list of its clients."""
    topics: list[Name] = []
    """Kafka's topics, in bluesky-kafka's format."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.zmq) == bool(self.topics):
            raise UserError("give either zmq, the proxy's address, or topics, for Kafka")
        for name in ("prefix", "pickle", "server_key", "secret_key"):
            if self.topics and getattr(self, name):
                raise UserError(f"{name} would have no effect: it needs zmq")
        return self


class SuggestionsSection(Config):
    """Agents of bluesky-adaptive 0.3 and 0.4."""

    topics: Annotated[list[Name], Field(min_length=1)]
    """The Kafka topics on which they send to their adjudicator."""
    endstation: Name
    """The key under which they name this endstation."""


class KafkaSection(Config):
    """For `topics`. Give `file` or `servers`."""

    file: Place | None = None
    """The facility's kafka.yml, which names the brokers and holds the login."""
    servers: Annotated[str, _address()] | None = None
    """The brokers, as "host:port", with commas between them. They replace those in `file`."""
    config: dict[str, bool | int | str] = {}
    """More options for librdkafka. $NAME in a value comes from the environment."""

    @model_validator(mode="after")
    def _brokers(self) -> Self:
        if not (self.file or self.servers):
            raise UserError("give either file, the facility's kafka.yml, or servers")
        return self


class TiledSection(Config):
    """The server that holds the beamline's runs. Runs that the agent missed are fetched from there."""

    address: Annotated[str, _address("http://", "https://")]
    """That of the container of the runs."""
    store: Flag = False
    """Whether the agent writes its runs there, for a beamline that does not."""
