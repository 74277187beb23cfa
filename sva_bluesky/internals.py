"""All that reaches into other packages' private parts. Each has a test that fails if that part changes."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any


@contextmanager
def write_timeouts(signals: Iterable[Any], seconds: float) -> Iterator[None]:
    """For a while, give a limit to those ophyd signals that would wait for ever. It has no public setter."""
    endless = [signal for signal in signals if getattr(signal, "write_timeout", 0) is None]
    for signal in endless:
        signal._write_timeout = seconds
    try:
        yield
    finally:
        for signal in endless:
            signal._write_timeout = None


def write_address(signal: Any) -> str | None:
    """The PV that an ophyd-async signal writes, with its protocol. `source` is the one that it reads."""
    protocol = str(getattr(signal, "source", "")).partition("://")[0]
    if protocol not in ("ca", "pva") or not hasattr(signal, "_connector"):
        return None
    return f"{protocol}://{signal._connector.backend.write_pv}"


def image_key(detector: Any) -> str | None:
    """The data key of an ophyd area detector's frames, which it describes only once it has taken one."""
    return getattr(detector, "_image_name", None)


def limit_triggers(detector: Any, seconds: float) -> None:
    """Make the exposures of an ophyd `SingleTrigger` fail after so long."""
    from ophyd.areadetector.trigger_mixins import ADTriggerStatus

    detector._status_type = partial(ADTriggerStatus, timeout=seconds)


def publish_position(positioner: Any, position: float) -> None:
    """Give an ophyd positioner's subscribers, such as progress bars, a new readback."""
    positioner._set_position(position)


def limit_tiled_attempts(attempts: int) -> None:
    """For every Tiled client of this process. Tiled reads its environment variable only when imported."""
    from tiled.client import utils

    utils.TILED_RETRY_ATTEMPTS = attempts


def tiled_http() -> Any:
    """The HTTP library whose errors Tiled's client raises: httpx, or httpx2 in later releases."""
    from tiled.client import utils

    return utils.httpx


def file_template(template: str, filename: str) -> str:
    """A stream resource's template of file names, for `str.format`. Only later releases made this public."""
    try:
        from bluesky_tiled_plugins.utils import compile_template
    except ImportError:
        from bluesky_tiled_plugins.writing.consolidators import MultipartRelatedConsolidator

        return MultipartRelatedConsolidator._compile_template(template, filename)
    return compile_template(template, filename)


def serving_tiled(app: Any, port: int, logs: Path) -> AbstractContextManager[str]:
    """Serves on loopback from a thread, and gives the address. SimpleTiledServer takes no app of ours."""
    import uvicorn
    from tiled.server.logging_config import LOGGING_CONFIG
    from tiled.server.simple import ThreadedServer

    config: Any = deepcopy(LOGGING_CONFIG)
    for handler, name in (("access", "access.log"), ("default", "error.log")):
        del config["handlers"][handler]["stream"]
        config["handlers"][handler] |= {"class": "logging.FileHandler", "filename": logs / name}
    return ThreadedServer(uvicorn.Config(app, port=port, loop="asyncio", log_config=config)).run_in_thread()
