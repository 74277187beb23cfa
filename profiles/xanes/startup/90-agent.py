# ruff: noqa: F821  (IPython runs the start-up files in one namespace)
"""The agent. Start `ipython --profile-dir=profiles/xanes`, and then `RE(heat(num=30))`."""

import sva_bluesky as sva


def heat(low=300, high=800, **options):
    """Look for changes of the spectrum on heating. The beamline's `xafs` measures each point."""
    axis = {"speed": 0.5, "settle_s": 200, "one_way": "up", "speedup": SPEEDUP}  # no speedup on real hardware
    spectrum = {"per_step": xafs, "pattern": "ln(I0/It)", "abscissa": "dcm_energy"}
    return sva.explore([quadem], furnace, low, high, **axis | spectrum | options)
