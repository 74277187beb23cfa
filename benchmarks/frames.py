"""Time from a 2048 x 2048 frame to its pattern, dark and mask included, against pyFAI's default."""

import time

import numpy as np
from pyFAI.integrator.azimuthal import AzimuthalIntegrator

from sva_bluesky.agent.intake import Intake, Reduction
from sva_bluesky.beamline.documents import Listener

TARGET = 2.0
FRAMES = 10


def scene(side):
    """Rings on a tilted detector, with a beam stop, and a function that exposes it."""
    pixel = 0.4096 / side
    geometry = {"dist": 0.25, "poni1": 0.19, "poni2": 0.21, "rot1": 0.01, "wavelength": 1.8e-11}
    geometry |= {"pixel1": pixel, "pixel2": pixel}
    q = AzimuthalIntegrator(**geometry).center_array((side, side), "q_A^-1")
    rng = np.random.default_rng(0)
    dark = rng.integers(90, 110, q.shape).astype("u2")
    counts = rng.poisson(200 + 5000 * np.cos(2 * q) ** 60 * np.exp(-q / 10)).astype("u2") + dark

    def expose(saturated):
        frame = counts.copy()
        frame.flat[rng.integers(0, frame.size, saturated)] = 65535
        return frame

    return geometry, dark, q < 0.5, expose


def documents(geometry, dark):
    """A listener that has had a run's start and its dark, and a function that adds a frame."""
    listener = Listener()
    keys = {"x": {"dtype": "number", "shape": []}, "image": {"dtype": "array", "shape": dark.shape}}
    listener("start", {"uid": "run", "calibration_md": geometry})

    def on_document(stream, image):
        listener("descriptor", {"uid": stream, "name": stream, "run_start": "run", "data_keys": keys})
        data = {"x": 0.0, "image": image}
        listener("event", {"uid": stream, "descriptor": stream, "seq_num": 1, "time": 0, "data": data})
        return listener.take()[0]

    on_document("dark", dark)
    return lambda image: on_document("primary", image)


def timed(function, frames):
    """The last result, the first call's CPU seconds, and the median of the others."""
    times = []
    for frame in frames:
        began = time.process_time()
        result = function(frame)
        times.append(time.process_time() - began)
    return result, times[0], np.median(times[1:])


def compare(side, saturated):
    geometry, dark, mask, expose = scene(side)
    frames = [expose(saturated) for _ in range(FRAMES)]
    intake, on_document = Intake(Reduction(pixel_mask=mask), ["x"]), documents(geometry, dark)
    ours, our_first, our_s = timed(lambda frame: intake.measure(on_document(frame), True).pattern, frames)
    q, pyfai, dark = ours.abscissa, AzimuthalIntegrator(**geometry), dark.astype("f4")
    half = (q[1] - q[0]) / 2
    options = {"unit": "q_A^-1", "radial_range": (q[0] - half, q[-1] + half), "dark": dark, "mask": mask}
    options |= {"dummy": 65535} if saturated else {}
    theirs, their_first, their_s = timed(lambda frame: pyfai.integrate1d(frame, len(q), **options), frames)
    filled = theirs.count > 1
    error = np.abs(ours.y[filled] / theirs.intensity[filled] - 1).max()
    print(
        f"{side} x {side}, {saturated} saturated: {our_s * 1e3:.0f} ms against {their_s * 1e3:.0f} ms, "
        f"{their_s / our_s:.1f} times faster (target {TARGET:g}); first frame {our_first:.1f} s against "
        f"{their_first:.1f} s; largest relative difference {error:.0e}"
    )


if __name__ == "__main__":
    for case in [(2048, 0), (2048, 100), (4096, 0)]:
        compare(*case)
