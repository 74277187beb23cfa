"""`sva demo` and `sva sim`: the simulated beamline, with the agent and alone."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from ..config.campaign import CampaignConfig
from ..config.demo import DemoConfig
from .terminal import WholeFlag, converted, flags, interrupts, say, taking

HOW_TO_CONNECT = """\
The simulated beamline listens on 127.0.0.1:{port}, at {speedup:g} times real speed. Ctrl-C ends it.

From Python:
    from sva_bluesky.beamline.simulated import connect
    beamline = connect({port})
From the IPython profile:
    SVA_SIM_PORT={port} ipython --profile-dir=profiles/simulated
From any Channel Access client:
    export EPICS_CA_AUTO_ADDR_LIST=NO EPICS_CA_ADDR_LIST=127.0.0.1:{port}
    caproto-get --no-repeater SIM{port}:Cryo:T-RB
A fault, here ten minutes without beam:
    caproto-put --no-repeater SIM{port}:Fault:BeamDump 600"""


def _seconds(text: str) -> float:
    number = text.rstrip("hmins ")
    try:
        return float(number) * {"h": 3600, "min": 60, "m": 60, "s": 1, "": 1}[text[len(number) :].strip()]
    except (ValueError, KeyError):
        raise ValueError("it is not a time such as 3h, 90min or 600s") from None


Points = Annotated[WholeFlag, Parameter(name="--points")]
Budget = Annotated[float, converted(_seconds), Parameter(name="--budget", metavar="3h|90min|600s")]
Distance = Annotated[str, Parameter(metavar="NAME", show_default=False)]  # it suits the sample


@taking(
    flags(
        DemoConfig,
        "General",
        out="DIR",
        replay="SERIES.npz",
        hysteresis="K",
        approach="",
        fly="",
        speedup="X",
    ),
    flags(
        CampaignConfig,
        "The end (by default 99 min on the fly, or 40 points)",
        num=Points,
        budget_s=Budget,
        precision="K",
    ),
    flags(CampaignConfig, "The campaign", seed="N", strategy="NAME", acquisition="NAME", distance=Distance),
    flags(DemoConfig, "Servers", tiled="URL", dashboard="HOST:PORT", via="", second_agent=""),
)
def demo(sample: str | None = None, /, **options: Any) -> int:
    """
    Args:
        sample: batio3 (the default), hydrate, spin-crossover, antiferromagnet, ceramic, four-phase,
            sine-wafer, phase-diagram, or quantum-dots (three campaigns of 20 points).
    """
    config = DemoConfig.of(sample=sample, **options)
    with interrupts() as stop:
        from ..demo.run import run_demo

        succeeded = run_demo(config, stop, say)
        return 130 if stop.is_set() else int(not succeeded)


def sim(
    sample: str | None = None,
    /,
    *,
    replay: Path | None = None,
    speedup: float = 100.0,
    port: WholeFlag = 0,
    frames: Path | None = None,
    seed: WholeFlag = 0,
    hysteresis: float = 0.0,
    overshoot: float = 1.0,
    lag_s: Annotated[float | None, Parameter(name="--lag")] = None,
    offset: float = 0.0,
    dark: float = 0.1,
    log: Path | None = None,
) -> None:
    """
    Args:
        sample: batio3 (the default), hydrate, spin-crossover, antiferromagnet, ceramic, four-phase,
            sine-wafer or phase-diagram.
        replay: A series.npz to serve as the sample.
        speedup: Beamline seconds in a real one.
        port: For Channel Access. 0 picks a free one.
        frames: A folder for the camera's files. Without one, they are deleted at the end.
        seed: Of the noise.
        hysteresis: The gap between heating and cooling, in K.
        overshoot: Of the gas after a ramp, in K.
        lag_s: Of the sample behind its heater, in seconds: 4, or 45 in the furnace.
        offset: Of the sample from the gas, in K.
        dark: Dark counts in a pixel and a second.
        log: A file to which each move, exposure and fault is appended, as JSON lines.
    """
    options = dict(locals())
    from ..demo.run import simulator

    with suppress(KeyboardInterrupt), simulator(**options) as running:
        running.wait_ready()
        say(HOW_TO_CONNECT.format(port=running.port, speedup=speedup))
        if status := running.process.wait():
            raise OSError(f"The simulator ended with status {status}")
