# ruff: noqa: F821  (IPython runs the start-up files in one namespace)
"""The agent. Start `ipython --profile-dir=profiles/xpdacq`, and then `xrun(heat(num=40))`."""

import sva_bluesky as sva


def heat(low=300, high=1100, exposure=6, **options):
    """Look for transitions on heating. The beamline's `ct` measures each point."""
    furnace = {
        "speed": 0.5,
        "settle_s": 200,
        "one_way": "up",
        "speedup": SPEEDUP,
    }  # no speedup on real hardware
    step = {"per_step": lambda: ct([pe1c], exposure), "distance": "diffraction"}
    return sva.explore([pe1c], eurotherm, low, high, **furnace | step | options)
