"""What `sva bench` prints."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..science.results.findings import count, duration, plus_minus
from .problem import Problem
from .results import NO_ERROR, ErrorCurve
from .strategies import OURS


def table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *others in rows:
        yield "  ".join(["", first.ljust(widths[0]), *map(str.rjust, others, widths[1:])]).rstrip()


def _ratio(curve: ErrorCurve, ours: ErrorCurve, points: int) -> str:
    return f"{curve.error_at(points) / ours.error_at(points):.2f}"


def describe(problem: Problem, curves: dict[str, ErrorCurve]) -> str:
    timed, ours = problem.recorded is not None, curves.get(OURS)
    rows = [["strategy", "error", *["÷ default's"] * bool(ours), *["beam time"] * timed, "ms a decision"]]
    for curve in curves.values():
        rows.append(
            [
                f"{curve.strategy} ({curve.variant})" if curve.variant else curve.strategy,
                f"{error:.2e}" if (error := curve.error_at(problem.points)) > 2 * NO_ERROR else "0",
                *([_ratio(curve, ours, problem.points)] if ours else []),
                *([duration(curve.beam_s[:, curve.counts == problem.points].mean())] if timed else []),
                f"{1000 * curve.decision_s.mean():.1f}",
            ]
        )
    seeds = count(max(len(curve.errors) for curve in curves.values()), "seed")
    lines = [f"{problem.name}: {problem.points} points, {seeds}, {problem.distance} distance", *table(rows)]
    if timed and ours:
        lines += ["", *_saved(problem, ours, curves.get("grid"))]
    return "\n".join(lines)


def _saved(problem: Problem, ours: ErrorCurve, grid: ErrorCurve | None) -> Iterator[str]:
    assert problem.recorded is not None
    sample = problem.build(0)
    whole_s, agent_s = problem.beam_s(sample, problem.recorded, any_order=True), ours.beam_s[:, -1].mean()
    travel = f"{problem.speed:g} axis units a second" if problem.speed else "no time to travel"
    yield f"Beam time, with {problem.dwell_s:g} s at each point and {travel}:"
    yield f"  The whole series, {len(problem.recorded)} points, takes {duration(whole_s)}."
    verdict = _verdict(whole_s - agent_s, whole_s)
    yield f"  The agent's {problem.points} points take {duration(agent_s)}: {verdict}."
    if problem.recorded.shape[1] == 1:
        for whose, x in (("whole series", problem.recorded), ("agent's points (seed 0)", ours.x)):
            campaign, name = problem.campaign(sample), sample.axes[0].name
            campaign.ingest(
                {name: at, "pattern": pattern, "abscissa": sample.abscissa}
                for at, pattern in zip(x[:, 0], sample.patterns(x), strict=True)
            )
            found = [plus_minus(t.position, t.uncertainty) for t in campaign.transitions()]
            yield f"  Transitions in the {whose}: {', '.join(found) or 'none'}"
    if grid:
        yield "\nAgainst the smallest even sweep that reconstructs the series as well:"
        header = ["agent's points", "time", "sweep's points", "time", ""]
        yield from table([header, *against_sweeps(ours, grid)])
    if grid and problem.speed and problem.recorded.shape[1] == 1:
        frames = grid.counts[np.r_[np.flatnonzero(grid.error <= ours.error[-1] * (1 + 1e-9)), -1][0]]
        ramp_s = max(float(np.ptp(problem.recorded)) / problem.speed, frames * problem.dwell_s)
        yield f"\nAn even ramp that exposes all the way gives {frames} frames or more in {duration(ramp_s)}."
        yield f"  Against that, if the sample does not lag, the agent's {problem.points} steps have"
        yield f"  {_verdict(ramp_s - agent_s, ramp_s)}. `sva bench heaters` compares ramps with fly=True."


def against_sweeps(agent: ErrorCurve, grid: ErrorCurve) -> Iterator[list[str]]:
    """The agent at each size, against the smallest even sweep tried that is at least as accurate."""
    for points, error, beam_s in zip(agent.counts, agent.error, agent.beam_s.mean(axis=0), strict=True):
        enough = np.flatnonzero(grid.error <= error * (1 + 1e-9))
        sweep, over = (enough[0], "") if len(enough) else (-1, "over ")
        sweep_s = grid.beam_s[0, sweep]
        verdict = _verdict(sweep_s - beam_s, sweep_s) + (over and ", or better")
        yield [
            str(points),
            duration(beam_s),
            f"{over}{grid.counts[sweep]}",
            over + duration(sweep_s),
            verdict,
        ]


def _verdict(saved_s: float, of_s: float) -> str:
    if abs(saved_s) <= 1e-6 * of_s or not of_s:
        return "nothing saved"
    return f"{duration(abs(saved_s))} {'saved' if saved_s > 0 else 'lost'} ({abs(saved_s) / of_s:.0%})"


def overview(problems: Sequence[Problem], results: Sequence[dict[str, ErrorCurve]]) -> str:
    """Every sample on a line, when there are several."""
    others = [name for name in results[0] if name != OURS]
    if len(problems) < 2 or OURS not in results[0] or not others:
        return ""
    rows = [
        [problem.name, *(_ratio(curves[name], curves[OURS], problem.points) for name in others)]
        for problem, curves in zip(problems, results, strict=True)
    ]
    title = "Each strategy's error ÷ the default's (above 1, the default is better):"
    return "\n".join([title, *table([["sample", *others], *rows])])
