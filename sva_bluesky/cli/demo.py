"""`sva demo`: the whole loop on the simulated beamline."""

import argparse
import hashlib
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

from ..demo.archivist import archivist
from ..demo.progress import Progress
from ..errors import UserError
from . import dots
from .interrupts import interrupts, run_until

POINTS, SPEEDUP = 40, 300.0


def add_parser(subparsers: Any) -> None:
    about = "run the whole loop on a simulated beamline"
    parser = subparsers.add_parser("demo", help=about, description=about.capitalize())
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "sample", nargs="?", help="batio3 (the default), four-phase, sine-wafer or quantum-dots"
    )
    source.add_argument("--replay", metavar="SERIES.npz", type=Path, help="measure a recorded series")
    add = parser.add_argument
    add("--out", metavar="DIR", type=Path, required=True, help="the campaign's folder; run again to carry on")
    add("--points", metavar="N", type=int, help=f"points in all ({POINTS} unless another end is given)")
    add("--budget", metavar="TIME", type=_seconds, help="beam time in all, as in 3h, 90min or 600s")
    add("--precision", metavar="K", type=float, help="stop once every transition is known this well")
    add("--seed", metavar="S", type=int, default=0, help="of the strategy and of the noise")
    add("--strategy", default="default", help="default, no-gp, paper, grid, random, sobol or kmeans")
    add("--acquisition", help="ei, ucb or pi, when optimising and for the paper's strategy")
    add("--distance", help="euclidean, cosine, wasserstein, diffraction, or a model from sva train")
    add(
        "--hysteresis",
        metavar="K",
        type=float,
        default=0.0,
        help="give the sample this gap, and map both ways",
    )
    add("--approach", choices=("up", "down", "both"), help="reach each point from one side, or map both")
    add("--speedup", type=float, help=f"beamline seconds in a real one (default {SPEEDUP:g})")
    add("--tiled", metavar="URL", help="a Tiled server to write to, instead of one in DIR")
    add("--dashboard", metavar="HOST:PORT", default=True, help="where it listens (default: on loopback)")
    add("--via", choices=("queueserver",), help="run as a service, beside a local queueserver and Tiled")
    add("--second-agent", action="store_true", help="with --via: another agent suggests too, over Kafka")
    parser.set_defaults(run=run)


def _seconds(text: str) -> float:
    number = text.rstrip("hmins ")
    try:
        return float(number) * {"h": 3600, "min": 60, "m": 60, "s": 1, "": 1}[text[len(number) :].strip()]
    except (ValueError, KeyError):
        raise argparse.ArgumentTypeError(f"{text!r} is not a time such as 3h, 90min or 600s") from None


def run(args: argparse.Namespace) -> int:
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # the IOCs need the other core
    os.environ["OPHYD_CONTROL_LAYER"] = "caproto"
    if args.sample == dots.SAMPLE:
        return dots.run(args)
    args.speedup = SPEEDUP if args.speedup is None else args.speedup
    out, summary = args.out.expanduser().resolve(), list[str]()
    with interrupts() as interrupted:
        from sim_iocs import SAMPLES, launch

        _check(args, out)
        options = {name: getattr(args, name) for name in ("replay", "speedup", "seed", "hysteresis")}
        iocs = partial(launch, args.sample or SAMPLES[0], frames=out / "frames", **options)
        with _tidying(out):
            well = (_via_queueserver if args.via else _in_process)(args, iocs, out, summary, interrupted)
        print("", *summary, sep="\n")
        return 130 if interrupted.is_set() else int(not well)


def _in_process(
    args: argparse.Namespace, iocs: Any, out: Path, summary: list[str], interrupted: Event
) -> bool:
    with iocs() as sim, archivist(out) as store:
        from ..beamline.plans.faults import Fault
        from ..beamline.simulated import connect

        plan = _plan(args, connect(sim.port), out, summary)
        if interrupted.is_set():
            return True
        with suppress(Fault):  # the summary names it
            run_until(plan, interrupted)
        if summary and not args.tiled and not store():
            print("sva: writing to Tiled failed; the journal holds every run", file=sys.stderr)
            return False
    return not plan.gave_up


def _via_queueserver(
    args: argparse.Namespace, iocs: Any, out: Path, summary: list[str], interrupted: Event
) -> bool:
    from ..demo.stack import local_stack

    with local_stack(out / "stack", iocs) as stack:
        from ..beamline.simulated import connect
        from .demo_queue import run_service, tables_of

        beamline = connect(stack.simulator.port)
        tables: dict[str, Any] = tables_of(beamline, _approach(args)) | {
            "folder": out,
            "sample": _sample(args, beamline),
            "dashboard": args.dashboard,
        }
        tables["campaign"] |= _choices(args) | {"distance": args.distance or beamline.distance}
        progress = _progress(args, beamline)
        return run_service(
            stack, tables, interrupted, args.second_agent, progress=progress, report=partial(_report, summary)
        )


@contextmanager
def _tidying(out: Path) -> Iterator[None]:
    """Some mistakes show only once the simulator runs. If no campaign began, take back the folders made."""
    from ..storage.folder import SETTINGS

    had_out, new = out.exists(), [out / name for name in ("frames", "stack") if not (out / name).exists()]
    try:
        yield
    finally:
        if not (out / SETTINGS).exists():
            for path in new:
                shutil.rmtree(path, ignore_errors=True)
            if not had_out:
                with suppress(OSError):
                    out.rmdir()


def _choices(args: argparse.Namespace) -> dict[str, Any]:
    endless = args.points is None and args.budget is None and args.precision is None
    same = {name: getattr(args, name) for name in ("precision", "seed", "strategy", "acquisition")}
    return {"num": POINTS if endless else args.points, "budget_s": args.budget, **same}


def _check(args: argparse.Namespace, out: Path) -> None:
    """Before the simulator writes its first file."""
    from ..campaign import Campaign
    from ..learning import load_distance
    from ..science import Axis
    from ..storage.folder import check_usable

    if args.points is not None and args.points < 1:
        raise UserError(f"--points must be at least 1, not {args.points}")
    if args.second_agent and not args.via:
        raise UserError("--second-agent needs --via queueserver")
    if args.tiled and args.via:
        raise UserError("--via queueserver has a Tiled server of its own, so leave out --tiled")
    Campaign([Axis("x", 0, 1)], distance=load_distance(args.distance or "euclidean"), **_choices(args))
    check_usable(out)


def _report(summary: list[str], text: str) -> None:
    """The summary comes last, once all is stored."""
    summary.append(text) if text.startswith("Stopped:") else print(text, flush=True)


def _sample(args: argparse.Namespace, beamline: Any) -> str:
    sample = beamline.title
    if args.replay:  # two files of one name are two samples
        with args.replay.open("rb") as file:
            sample += f" [{hashlib.file_digest(file, 'sha256').hexdigest()[:8]}]"
    return sample + (f", with {args.hysteresis:g} K of hysteresis" if args.hysteresis else "")


def _approach(args: argparse.Namespace) -> str | None:
    return args.approach or ("both" if args.hysteresis else None)


def _progress(args: argparse.Namespace, beamline: Any) -> Progress:
    return Progress(f"{_sample(args, beamline)}, at {args.speedup:g} times real speed", _choices(args)["num"])


def _plan(args: argparse.Namespace, beamline: Any, out: Path, summary: list[str]) -> Any:
    from ..api import explore

    axes = dict(zip((motor.name for motor in beamline.motors), beamline.axes, strict=True))
    camera = beamline.detector is beamline.camera
    return explore(
        [beamline.detector, beamline.monitor] if camera else [beamline.detector],
        *(item for m in beamline.motors for item in (m, axes[m.name].low, axes[m.name].high)),
        **_choices(args),
        **({"shutter": beamline.shutter, "monitor": beamline.monitor.name} if camera else {}),
        folder=out,
        distance=args.distance or beamline.distance,
        mask=beamline.inside,
        resolution={name: axis.resolution for name, axis in axes.items()},
        approach=_approach(args),
        poni=beamline.poni,
        pixel_mask=beamline.mask,
        sample=_sample(args, beamline),
        abscissa_label=beamline.abscissa_label,
        tiled=args.tiled or False,
        dashboard=args.dashboard,
        progress=_progress(args, beamline),
        report=partial(_report, summary),
    )
