"""An autonomous Bluesky agent that finds phase transitions with the Scientific Value Function."""

from importlib import import_module
from typing import Any

# Names load on first use, so that `sva --help` and a profile start at once.
_HOMES = {
    "connect": ".views.client",
    "LiveView": ".views.live",
    "plot": ".views.summary",
    "analyse": ".passive",
    "read": ".analysis",
    "load_distance": ".learning",
    **dict.fromkeys(("explore", "load", "open_tiled"), ".api"),
    **dict.fromkeys(
        ("Axis", "Campaign", "Gap", "RegionMap", "Suggestion", "Transition", "scientific_value"), ".science"
    ),
    **dict.fromkeys(("Maximise", "Minimise", "Target"), ".science"),
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
