"""A transition's place by the furnace's readback, and by a thermocouple on a sample that is 20 K colder.

python benchmarks/sensor.py
"""

import tempfile

from bluesky import RunEngine
from ophyd import EpicsSignalRO

import sva_bluesky as sva
from sim_iocs import launch
from sva_bluesky.beamline.simulated import connect

TRUTH = 575.0  # of the simulated ceramic, on heating
WAYS = {"stepping": ({"num": 30}, 600), "flying": ({"fly": True, "budget_s": 3600}, 150)}


def main() -> None:
    print(f"| | Readback | Error of the transition at {TRUTH:g} K | Beam time |\n|---|---|---|---|")
    for way, (options, speedup) in WAYS.items():
        for readback in (None, "sample_T"):
            with (
                launch("ceramic", speedup=speedup, offset=-20) as sim,
                tempfile.TemporaryDirectory() as folder,
            ):
                beamline = connect(sim.port)
                probe = EpicsSignalRO(f"{beamline.furnace.prefix}TC:RBV", name="sample_T")
                beamline.furnace.move(450)
                plan = sva.explore(
                    [beamline.detector, probe],
                    *(beamline.furnace, 450, 700),
                    readback=readback,
                    speed=0.5,
                    speed_down=0.25,
                    settle_s=0 if readback else 200,
                    poni=beamline.poni,
                    pixel_mask=beamline.mask,
                    folder=folder,
                    tiled=False,
                    dashboard=False,
                    report=len,
                    **options,
                )
                RunEngine()(plan)
                found = [t for t in plan.campaign.transitions() if t.branch != "down"]
                errors = ", ".join(f"{t.position - TRUTH:+.2f} ± {t.uncertainty:.2f} K" for t in found)
                print(
                    f"| {way} | {readback or 'furnace'} | {errors} | {plan.campaign.spent_s / 60:.0f} min |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
