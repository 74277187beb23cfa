"""A measurement's raw frame, found again through the journal's documents."""

import io
import math

import numpy as np

from ..agent.journal import Journal
from ..agent.records import Measurement, unpack
from ..beamline.documents import Listener, Reading

MOST_PIXELS = 1024  # along a side of the picture


class Reader(Journal):
    def reading_of(self, m: Measurement) -> Reading | None:
        """Events may hold images, so it skips those that come too early to be this one."""
        listener = Listener()
        others = self._rows("SELECT rowid FROM documents WHERE run=? AND name != 'event' ORDER BY 1", m.run)
        events = self._rows("SELECT rowid FROM documents WHERE run=? AND name = 'event' ORDER BY 1", m.run)
        for (row,) in others + events[max(m.seq_num - 1, 0) :]:
            for name, body in self._rows(
                "SELECT name, body FROM documents WHERE rowid=? AND name != 'stop'", row
            ):
                listener(name, unpack(body))
            for reading in listener.take():
                if reading.key == (m.run, m.stream, m.seq_num) and reading.event["time"] == m.time:
                    return reading
        return None


def frame_png(reading: Reading | None, path_map: dict[str, str]) -> bytes | None:
    """On a logarithmic scale, with gaps left clear. None if the event has no image."""
    from matplotlib.image import imsave

    keys = reading.descriptor["data_keys"] if reading else {}
    images = [key for key, about in keys.items() if sum((n or 2) > 1 for n in about.get("shape") or ()) > 1]
    if not reading or not images or (frame := np.squeeze(reading.value(images[0], path_map))).ndim < 2:
        return None
    frame = frame.reshape(-1, *frame.shape[-2:])[0].astype(np.float32)  # the first of a stack
    frame[~(np.isfinite(frame) & (frame >= 0))] = np.nan
    step = math.ceil(max(frame.shape) / MOST_PIXELS)
    for side in (0, 1):  # the brightest of each block, so that no spot is lost
        frame = np.fmax.reduceat(frame, np.arange(0, frame.shape[side], step), side)
    lit = frame[frame > 0]
    low, high = np.log(np.quantile(lit, (0.02, 0.999))) if lit.size else (0, 1)
    shades = np.log(np.maximum(frame, math.exp(low)))
    imsave(
        png := io.BytesIO(),
        shades,
        low,
        max(high, low + 0.1),
        "viridis",
        "png",
        pil_kwargs={"compress_level": 1},
    )
    return png.getvalue()
