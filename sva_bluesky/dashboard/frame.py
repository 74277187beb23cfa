"""A picture of a measurement's raw frame."""

import io
import math

import numpy as np

from ..beamline.documents import Reading

MAX_PIXELS = 1024  # along a side of the picture


def frame_png(reading: Reading, path_map: dict[str, str]) -> bytes:
    """On a logarithmic scale, with gaps left clear. Empty if the event has no image."""
    keys = reading.descriptor["data_keys"]
    images = [key for key, about in keys.items() if sum((n or 2) > 1 for n in about.get("shape") or ()) > 1]
    if not images or (frame := np.squeeze(reading.value(images[0], path_map))).ndim < 2:
        return b""
    from matplotlib.image import imsave

    frame = frame.reshape(-1, *frame.shape[-2:])[0].astype(np.float32)  # the first of a stack
    frame[~(np.isfinite(frame) & (frame >= 0))] = np.nan
    step = math.ceil(max(frame.shape) / MAX_PIXELS)
    for side in (0, 1):  # the brightest of each block, so that no spot is lost
        frame = np.fmax.reduceat(frame, np.arange(0, frame.shape[side], step), side)
    lit = frame[frame > 0]
    low, high = np.log(np.quantile(lit, (0.02, 0.999))) if lit.size else (0, 1)
    shades = np.log(np.maximum(frame, math.exp(low)))
    png, quickly = io.BytesIO(), {"compress_level": 1}
    imsave(png, shades, low, max(high, low + 0.1), "viridis", "png", pil_kwargs=quickly)
    return png.getvalue()
