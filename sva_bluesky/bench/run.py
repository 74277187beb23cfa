"""`sva bench`: strategies side by side, on simulated samples or a recorded series."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from ..errors import UserError
from ..parallel import ParallelMap
from . import contenders, trials
from .picture import draw_bench
from .results import curves, write_csv
from .samples import ALL, NOISES, SHAPES
from .subject import Subject, recorded, simulated
from .text import describe, overview

USUAL_SAMPLES = ("four-phase", "sine-wafer", "batio3")
MAX_SEEDS = 1000


def catalogue() -> str:
    groups: dict[str, Iterable[str]] = {
        "Samples": SHAPES,
        "Noises, as SAMPLE+NOISE": NOISES,
        "Strategies": contenders.NAMES,
    }
    return "\n".join(f"{title}: {', '.join(names)}" for title, names in groups.items())


def compare(
    samples: Sequence[str] = (),
    *,
    strategies: Sequence[str] | None = None,
    seeds: int = 4,
    points: int | None = None,
    distance: str | None = None,
    speed: float | None = None,
    dwell_s: float | None = None,
    out: Path = Path("bench-out"),
    workers: int | None = None,
    scheduler: str | None = None,
    report: Callable[[str], None] = print,
) -> None:
    """Report a table for each sample, and write its picture and bench.csv to `out`."""
    if not 1 <= seeds <= MAX_SEEDS:
        raise UserError(f"--seeds must be from 1 to {MAX_SEEDS}, not {seeds}")
    if workers is not None and (workers < 1 or scheduler):
        raise UserError("--workers must be 1 or more, and is for local processes, not for --scheduler")
    strategies = contenders.chosen(strategies)
    costs = {name: value for name, value in (("speed", speed), ("dwell_s", dwell_s)) if value is not None}
    subjects, results = _subjects(samples or USUAL_SAMPLES, points, distance, costs), {}
    out.mkdir(parents=True, exist_ok=True)
    if not os.access(out, os.W_OK):
        raise PermissionError(f"{out} cannot be written to")
    with ParallelMap(scheduler, True, workers) as parallel:
        for label, subject in subjects.items():
            planned = list(trials.plan(subject, strategies, seeds))
            outcomes = parallel.map(partial(trials.run, subject), planned, label, quick=False)
            results[label] = found = curves(subject, outcomes)
            write_csv(out / "bench.csv", results)
            report(describe(subject, found) + "\n")
            draw_bench(out / f"{label}.png", subject, list(found.values()))
    if summary := overview(list(subjects.values()), list(results.values())):
        report(summary + "\n")
    report(f"Wrote bench.csv and a picture of each sample to {out}")


def _subjects(
    given: Sequence[str], points: int | None, distance: str | None, costs: dict[str, float]
) -> dict[str, Subject]:
    """By a label that is safe as a file name and in a spreadsheet."""
    names = dict.fromkeys(one for name in given for one in (ALL if name == "all" else [name]))
    files = [name for name in names if "." in name or os.sep in name]
    if costs and not files:
        raise UserError(
            "--speed and --dwell are for a series.npz; simulated samples are compared at equal counts"
        )
    subjects = {}
    for name in names:
        if name in files:
            label = "series" if len(files) == 1 else f"series-{files.index(name) + 1}"
            subjects[label] = recorded(name, points, distance, **costs)
        else:
            subjects[name] = simulated(name, points, distance)
    return subjects
