"""The errors that say whose fault it is. Any other error is a bug."""

from .states import Failure


class UserError(ValueError):
    """An option, a file or a call is wrong, and the message names the cause. A command exits with 2."""


class SetupError(UserError):
    """The settings do not fit the data, so no other frame would do better."""


class UselessFrame(UserError):
    """This frame tells nothing about the sample. Another try may."""

    def __init__(self, message: str, failure: Failure = Failure.FRAME) -> None:
        super().__init__(message)
        self.failure = failure
