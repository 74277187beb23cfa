"""Distances learned from crystal structures or from earlier patterns. torch loads only with a model."""

import os
from collections.abc import Mapping
from typing import Any

SUFFIX = ".safetensors"


def load_distance(distance: Any) -> Any:
    """The embedding in a file from `sva train`, also within a mapping. Anything else as it is."""
    if isinstance(distance, Mapping):
        return {key: load_distance(value) for key, value in distance.items()}
    if isinstance(distance, os.PathLike) or (isinstance(distance, str) and distance.lower().endswith(SUFFIX)):
        from .model import TrainedDistance

        return TrainedDistance.load(distance)
    return distance
