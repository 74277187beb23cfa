"""`sva demo quantum-dots`: three optimisations on the simulated synthesis robot."""

import argparse
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

from ..demo.progress import Progress
from ..errors import UserError
from .interrupts import interrupts, run_until

SAMPLE = "quantum-dots"
POINTS, SPEEDUP = 20, 3000.0
RECIPE = {
    "ratio": (0.5, 2.0, 0.001),
    "temperature": (150, 300, 0.1),
    "duration": (5, 60, 0.1),
}  # and its step
GREEN = {"goal": "target", "name": "emission", "target": 520, "feature": "peak_position"}
CAMPAIGNS: dict[str, tuple[str, dict[str, Any]]] = {
    "target": ("Quantum dots at 520 nm", {"objectives": [GREEN]}),
    "constrained": (
        "Quantum dots at 520 nm, within 250 °C and 30 min",
        {"objectives": [GREEN], "constraints": ["temperature <= 250", "duration <= 30"]},
    ),
    "pareto": (
        "Quantum dots at 520 nm, against yield",
        {"objectives": [GREEN, {"goal": "maximise", "name": "yield"}]},
    ),
}
LABEL = "Wavelength (nm)"
Runner = Callable[..., bool]  # runs one campaign; False if it gave up


def run(args: argparse.Namespace) -> int:

    out, speedup = args.out.expanduser().resolve(), SPEEDUP if args.speedup is None else args.speedup
    with interrupts() as interrupted:
        from sim_iocs import launch

        shared, well = _checked(args, out), True
        iocs = partial(launch, "four-phase", speedup=speedup, seed=args.seed)  # the robot stands beside it
        with (_through_queue if args.via else _in_process)(args, iocs, out, interrupted) as campaign:
            for name, (title, options) in CAMPAIGNS.items():
                if well and not interrupted.is_set():
                    progress = Progress(f"{title}, at {speedup:g} times real speed", shared["num"])
                    well = campaign(out / name, title, shared | options, progress=progress, report=print)
                    print()
        return 130 if interrupted.is_set() else int(not well)


def _checked(args: argparse.Namespace, out: Path) -> dict[str, Any]:
    """The options that the campaigns share."""
    from ..campaign import Campaign
    from ..science import Axis
    from ..storage.folder import check_usable

    for option in (
        "precision",
        "distance",
        "hysteresis",
        "approach",
        "second_agent",
        *["tiled"] * bool(args.via),
    ):
        if getattr(args, option):
            raise UserError(f"--{option.replace('_', '-')} does not apply to this demo")
    num = POINTS if args.points is None and args.budget is None else args.points
    if num is not None and num < 1:
        raise UserError(f"--points must be at least 1, not {num}")
    shared = {"num": num, "budget_s": args.budget}
    shared |= {option: getattr(args, option) for option in ("seed", "strategy", "acquisition")}
    Campaign([Axis("x", 0, 1)], **shared)
    for folder in (out, *(out / name for name in CAMPAIGNS)):
        check_usable(folder)
    return shared


@contextmanager
def _in_process(args: argparse.Namespace, iocs: Any, out: Path, interrupted: Event) -> Iterator[Runner]:
    def campaign(folder: Path, title: str, options: dict[str, Any], **config: Any) -> bool:
        plan = explore(
            [robot],
            *(item for name, (low, high, _) in RECIPE.items() for item in (getattr(robot, name), low, high)),
            resolution={name: step for name, (*_, step) in RECIPE.items()},
            abscissa=robot.wavelength.name,
            abscissa_label=LABEL,
            folder=folder,
            sample=title,
            **({"tiled": args.tiled} if args.tiled else {}),
            **options,
            **config,
        )
        with suppress(Fault):  # the summary names it
            run_until(plan, interrupted)
        return not plan.gave_up

    with iocs() as simulator:
        from ..api import explore
        from ..beamline.plans.faults import Fault
        from ..beamline.simulated import connect

        robot = connect(simulator.port).robot
        yield campaign


@contextmanager
def _through_queue(args: argparse.Namespace, iocs: Any, out: Path, interrupted: Event) -> Iterator[Runner]:
    from ..demo.stack import local_stack
    from .demo_queue import run_service

    axes = [
        {"name": name, "device": f"robot.{name}", "low": low, "high": high, "resolution": step}
        for name, (low, high, step) in RECIPE.items()
    ]
    tables = {"detectors": ["robot"], "axes": axes, "pattern": {"abscissa": "robot_wavelength"}}

    def campaign(folder: Path, title: str, options: dict[str, Any], **config: Any) -> bool:
        own = {"folder": folder, "sample": title, "abscissa_label": LABEL, "campaign": options}
        return run_service(stack, tables | own, interrupted, **config)

    with local_stack(out / "stack", iocs) as stack:
        yield campaign
