"""The ways in which measuring a point can go wrong."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from bluesky.utils import FailedPause, FailedStatus, RunEngineControlException

from ...states import Failure

# The errors of a lost connection, by module. They have no common base.
LOST = {
    "builtins": ["ConnectionError"],
    "ophyd.utils": ["DisconnectedError"],
    "ophyd.signal": ["ConnectionTimeoutError", "ReadTimeoutError"],
    "ophyd_async.core": ["NotConnectedError"],
    "caproto": ["CaprotoNetworkError", "CaprotoTimeoutError"],
    "caproto.threading.client": ["ContextDisconnectedError", "DeadCircuitError", "DisconnectedError"],
}


class Fault(RuntimeError):
    """A device failed, timed out or did not arrive."""

    @property
    def failure(self) -> Failure:
        """UNREACHABLE if a lost connection caused it, which may mend by itself. Otherwise DEVICE."""
        # A library that is not loaded has raised nothing, and need not be installed.
        lost = tuple(getattr(sys.modules[m], name) for m in LOST if m in sys.modules for name in LOST[m])
        error = self.__cause__
        while error and not isinstance(error, lost):
            error = error.__cause__
        return Failure.UNREACHABLE if error else Failure.DEVICE


class OutOfTime(Exception):
    """A move was cut short, because the budget would not have covered the exposure."""


class Overdue(TimeoutError):
    """A time limit was reached."""


class Paused(Exception):
    """A pause, a suspension or a signal broke into a measurement."""


@contextmanager
def blaming(what: str) -> Iterator[None]:
    try:
        yield
    except (RunEngineControlException, FailedPause, Fault, OutOfTime, Paused):
        raise
    except Exception as error:  # drivers raise what they like
        cause = error.__cause__ if isinstance(error, FailedStatus) and error.__cause__ else error
        raise Fault(f"{what} failed: {str(cause) or type(cause).__name__}") from error
