"""`sva bench`: strategies side by side, on simulated samples or a recorded series."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from ..errors import UserError
from ..parallel import ParallelMap
from . import heaters, trials
from .picture import draw_bench
from .problem import Problem, recorded, simulated
from .results import curves, write_csv
from .samples import ALL, NOISES, SHAPES
from .strategies import NAMES, chosen
from .text import describe, overview

USUAL_SAMPLES = ("four-phase", "sine-wafer", "batio3")
MAX_SEEDS = 1000


def catalogue() -> str:
    groups: dict[str, Iterable[str]] = {
        "Samples": SHAPES,
        "Noises, as SAMPLE+NOISE": NOISES,
        "Strategies": NAMES,
        "Against a ramp, on samples that lag and remember": [heaters.NAME],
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
    heated, given = heaters.NAME in samples, (strategies, points, distance, speed, dwell_s)
    if heated and (len(samples) > 1 or any(option is not None for option in given)):
        raise UserError(f"{heaters.NAME} has its own samples and plans, so give it only --seeds")
    strategies = chosen(strategies)
    costs = {name: value for name, value in (("speed", speed), ("dwell_s", dwell_s)) if value is not None}
    problems, results = _problems([] if heated else samples or USUAL_SAMPLES, points, distance, costs), {}
    out.mkdir(parents=True, exist_ok=True)
    if not os.access(out, os.W_OK):
        raise PermissionError(f"{out} cannot be written to")
    with ParallelMap(scheduler, True, workers) as parallel:
        if heated:
            for text in heaters.compare_plans(parallel, seeds, out):
                report(text)
            return report(f"Wrote {heaters.NAME}.csv to {out}")
        for label, problem in problems.items():
            planned = list(trials.plan(problem, strategies, seeds))
            outcomes = parallel.map(partial(trials.run, problem), planned, label, quick=False)
            results[label] = found = curves(problem, outcomes)
            write_csv(out / "bench.csv", results)
            report(describe(problem, found) + "\n")
            draw_bench(out / f"{label}.png", problem, list(found.values()))
    if summary := overview(list(problems.values()), list(results.values())):
        report(summary + "\n")
    report(f"Wrote bench.csv and a picture of each sample to {out}")


def _problems(
    given: Sequence[str], points: int | None, distance: str | None, costs: dict[str, float]
) -> dict[str, Problem]:
    """By a label that is safe as a file name and in a spreadsheet."""
    names = dict.fromkeys(one for name in given for one in (ALL if name == "all" else [name]))
    files = [name for name in names if "." in name or os.sep in name]
    if costs and not files:
        raise UserError(
            "--speed and --dwell are for a series.npz; simulated samples are compared at equal counts"
        )
    problems = {}
    for name in names:
        if name in files:
            label = "series" if len(files) == 1 else f"series-{files.index(name) + 1}"
            problems[label] = recorded(name, points, distance, **costs)
        else:
            problems[name] = simulated(name, points, distance)
    return problems
