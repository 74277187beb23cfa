"""A facility on loopback: IOCs, Redis, the document proxy, the queueserver's manager and Tiled."""

from .supervisor import PARTS, Stack, local_stack

__all__ = ["PARTS", "Stack", "local_stack"]
