# ruff: noqa: F821  (IPython runs the start-up files in one namespace)
"""All that the agent adds to the beamline's profile. Run it with RE(find_transitions(400, 700, num=30))."""

import sva_bluesky as sva


def find_transitions(low, high, **options):
    """Heat the sample, and file each pattern under the reading of the thermocouple on the sample."""
    known = {"readback": sample_T, "abscissa": diffractometer.q.name, "speed": 0.5, "speed_down": 0.25}
    return sva.explore([diffractometer], furnace, low, high, **known | options)
