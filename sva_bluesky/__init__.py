"""An autonomous Bluesky agent that finds phase transitions with the Scientific Value Function."""

import lazy_loader

# The names are in __init__.pyi. Each loads on first use, so that `sva --help` and a profile start at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
