"""What `sva bench` prints."""

from collections.abc import Iterator, Sequence

from ..science.results.findings import count, duration, plus_minus
from .contenders import OURS
from .results import NO_ERROR, Curve
from .savings import Saving, savings, transitions_from, whole_series_s
from .subject import Subject


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *others in rows:
        yield "  ".join(["", first.ljust(widths[0]), *map(str.rjust, others, widths[1:])]).rstrip()


def _ratio(curve: Curve, ours: Curve, points: int) -> str:
    return f"{curve.error_at(points) / ours.error_at(points):.2f}"


def describe(subject: Subject, curves: dict[str, Curve]) -> str:
    timed, ours = subject.recorded is not None, curves.get(OURS)
    rows = [["strategy", "error", *["÷ default's"] * bool(ours), *["beam time"] * timed, "ms a decision"]]
    for curve in curves.values():
        rows.append(
            [
                f"{curve.strategy} ({curve.variant})" if curve.variant else curve.strategy,
                f"{error:.2e}" if (error := curve.error_at(subject.points)) > 2 * NO_ERROR else "0",
                *([_ratio(curve, ours, subject.points)] if ours else []),
                *([duration(curve.beam_s[:, curve.counts == subject.points].mean())] if timed else []),
                f"{1000 * curve.decision_s.mean():.1f}",
            ]
        )
    seeds = count(max(len(curve.errors) for curve in curves.values()), "seed")
    lines = [f"{subject.name}: {subject.points} points, {seeds}, {subject.distance} distance", *_table(rows)]
    if timed and ours:
        lines += ["", *_saved(subject, ours, curves.get("grid"))]
    return "\n".join(lines)


def _saved(subject: Subject, ours: Curve, grid: Curve | None) -> Iterator[str]:
    assert subject.recorded is not None
    whole_s, agent_s = whole_series_s(subject), ours.beam_s[:, -1].mean()
    travel = f"{subject.speed:g} axis units a second" if subject.speed else "no time to travel"
    yield f"Beam time, with {subject.dwell_s:g} s at each point and {travel}:"
    yield f"  The whole series, {len(subject.recorded)} points, takes {duration(whole_s)}."
    verdict = _verdict(whole_s - agent_s, whole_s)
    yield f"  The agent's {subject.points} points take {duration(agent_s)}: {verdict}."
    if subject.recorded.shape[1] == 1:
        for whose, x in (("whole series", subject.recorded), ("agent's points (seed 0)", ours.x)):
            found = [plus_minus(t.position, t.uncertainty) for t in transitions_from(subject, x)]
            yield f"  Transitions in the {whose}: {', '.join(found) or 'none'}"
    if grid:
        yield "\nAgainst the smallest even sweep that reconstructs the series as well:"
        header = ["agent's points", "time", "sweep's points", "time", ""]
        yield from _table([header, *map(_against_sweep, savings(ours, grid))])


def _against_sweep(saving: Saving) -> list[str]:
    over = "" if saving.matched else "over "
    sweep = [f"{over}{saving.sweep_points}", over + duration(saving.sweep_s)]
    verdict = _verdict(saving.saved_s, saving.sweep_s) + ("" if saving.matched else ", or better")
    return [str(saving.points), duration(saving.beam_s), *sweep, verdict]


def _verdict(saved_s: float, of_s: float) -> str:
    if abs(saved_s) <= 1e-6 * of_s or not of_s:
        return "nothing saved"
    return f"{duration(abs(saved_s))} {'saved' if saved_s > 0 else 'lost'} ({abs(saved_s) / of_s:.0%})"


def overview(subjects: Sequence[Subject], results: Sequence[dict[str, Curve]]) -> str:
    """Every sample on a line, when there are several."""
    others = [name for name in results[0] if name != OURS]
    if len(subjects) < 2 or OURS not in results[0] or not others:
        return ""
    rows = [
        [subject.name, *(_ratio(curves[name], curves[OURS], subject.points) for name in others)]
        for subject, curves in zip(subjects, results, strict=True)
    ]
    title = "Each strategy's error ÷ the default's (above 1, the default is better):"
    return "\n".join([title, *_table([["sample", *others], *rows])])
