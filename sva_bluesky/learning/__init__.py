"""Distances learned from crystal structures or from earlier patterns. torch loads only with a model."""

from collections.abc import Mapping
from typing import Any

from ..config.campaign import is_model_file


def load_distance(distance: Any) -> Any:
    """The embedding in a file from `sva train`, also within a mapping. Anything else as it is."""
    if isinstance(distance, Mapping):
        return {key: load_distance(value) for key, value in distance.items()}
    if is_model_file(distance):
        from .model import TrainedDistance

        return TrainedDistance.load(distance)
    return distance
