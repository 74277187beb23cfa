"""Data taken without the agent: from any source to measurements, and to a folder of answers."""

from .inputs import read

__all__ = ["read"]
