class UselessFrame(ValueError):
    """This frame tells nothing about the sample. Another try may."""


class SetupError(ValueError):
    """The settings do not fit the data, so no other frame would do better."""
