# ruff: noqa: F821  (IPython runs the start-up files in one namespace)
"""The agent. Your own profile needs only the import, and then:

    RE(sva.explore([pilatus], cryostream, 150, 445, num=40, poni="ceo2.poni", distance="diffraction"))

For a cryostream that settles before it reports done, and holds with the gas on when stopped:

    from sva_bluesky.beamline.cryostream import Cryostream
    cryostream = Cryostream("YOUR:PREFIX{Env:01}", name="cryostream", limits=(80, 500))
"""

import sva_bluesky as sva


def explore_sample(**options):
    """`sva.explore` over the whole of the simulated sample, with its calibration filled in."""
    ranges = zip(beamline.motors, beamline.axes, strict=True)
    known = {
        "poni": beamline.poni,
        "pixel_mask": beamline.mask,
        "distance": beamline.distance,
        "mask": beamline.inside,
        "sample": beamline.title,
    }
    args = [item for motor, axis in ranges for item in (motor, axis.low, axis.high)]
    return sva.explore([detector], *args, **(known | options))


print(f"""
{beamline.title}, simulated at {beamline.speedup:g} times real speed.
Devices: detector, cryostream, stage_x, stage_y. Try:

    RE(explore_sample(num=30))
    RE(explore_sample(num=30), sva.LiveView())    # with a live plot

On your own beamline, two lines do the same:

    import sva_bluesky as sva
    RE(sva.explore([det], cryostream, 150, 445, num=30, poni="ceo2.poni", distance="diffraction"))
""")
