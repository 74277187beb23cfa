"""The ways in which measuring a point can go wrong."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from bluesky.utils import FailedPause, FailedStatus, RunEngineControlException

# ophyd, ophyd-async and caproto each have errors of their own, with no common base.
LOST = re.compile("[Cc]onnect|DeadCircuit|ReadTimeout|CaprotoTimeout")


class Fault(RuntimeError):
    """A device failed, timed out or did not arrive."""

    @property
    def unreachable(self) -> bool:
        """Whether a connection was lost, which may mend by itself."""
        error = self.__cause__
        while error and not LOST.search(type(error).__name__):
            error = error.__cause__
        return error is not None


class OutOfTime(Exception):
    """A move was cut short, because the budget would not have covered the exposure."""


class Overdue(Exception):
    """A move or an exposure outlasted its timeout."""


class Paused(Exception):
    """A pause or a suspension broke into a measurement."""


@contextmanager
def blaming(what: str) -> Iterator[None]:
    try:
        yield
    except (RunEngineControlException, FailedPause, Fault, OutOfTime, Paused):
        raise
    except Exception as error:  # drivers raise what they like
        cause = error.__cause__ if isinstance(error, FailedStatus) and error.__cause__ else error
        raise Fault(f"{what} failed: {str(cause) or type(cause).__name__}") from error
