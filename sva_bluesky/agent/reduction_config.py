"""To be deleted once the campaign file imports from config.reduction."""

from ..config.reduction import FILES, Reduction

__all__ = ["FILES", "Reduction"]
