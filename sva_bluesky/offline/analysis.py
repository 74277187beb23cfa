"""`analyse`: the value and the transitions of data that were taken without the agent."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import UserError
from ..readers.abscissae import gives_q, to_q
from ..readers.entry import Q
from ..science import Axis
from ..science.space.axes import check_number
from ..storage.settings import Settings
from .advice import candidates, next_points
from .inputs import Inputs
from .measurements import ORDER, as_measurements, prepare, settings_for
from .options import LoadedData, Options
from .output import Analysis, check_out, write

POLL_S = 0.5
MAX_NEXT = 100


def analyse(
    *inputs: Any,
    out: str | PathLike[str] | None = None,
    distance: Any = None,
    scale: str | None = None,
    abscissa_range: Sequence[float] | None = None,
    own_units: bool | None = None,
    suggest: int = 5,
    watch: bool = False,
    idle_s: float | None = None,
    report: Callable[[str], None] = print,
    **options: Any,
) -> Analysis:
    """The value of each measurement, the transitions or regions, and where to measure next.

        result = analyse("ramp/", names="*_T{temperature}C*", out="ramp-out")
        result.findings.transitions

    inputs: tables, 1D patterns, frames, folders of those, series, Tiled or databroker, or a live stream.
    out: a folder for the exports, which `sva report` and the dashboard open.
    watch, idle_s: follow the inputs until Ctrl-C, or until nothing has come for so long, with a `report`
        of each new answer. A live stream is always followed.

    docs/analyse.md has the other options, which `read` takes too.
    """
    given = {"distance": distance, "scale": scale, "abscissa_range": abscissa_range, "own_units": own_units}
    chosen, parsed = {k: value for k, value in given.items() if value is not None}, Options.parse(**options)
    if isinstance(distance, str | PathLike) and Path(distance).is_file():  # a model, to be found again
        chosen["distance"] = str(Path(distance).absolute())
    Settings((Axis("x", 0, 1),), chosen).campaign()  # a mistake shows before any file is read
    if not (isinstance(suggest, int) and 0 <= suggest <= MAX_NEXT):
        raise UserError(f"suggest must be a whole number from 0 to {MAX_NEXT}, not {suggest!r}")
    if idle_s is not None:
        check_number("idle_s", idle_s, above=0)
    if folder := None if out is None else Path(out).expanduser():
        check_out(folder)
        if any(isinstance(i, str | PathLike) and Path(i).resolve() == folder.resolve() for i in inputs):
            raise UserError(f"{out} is an input. Give the answers a folder of their own")

    def answer(haul: LoadedData) -> Analysis:
        return _answer(haul, parsed, chosen, suggest, folder)

    with Inputs(inputs, parsed) as sources:
        if watch or idle_s or sources.live:
            report("Watching for data. Ctrl-C ends it.")
            with suppress(KeyboardInterrupt):
                _follow(sources, answer, idle_s or np.inf, report)
        sources.poll()
        haul = sources.haul()
    return answer(haul)


def _follow(
    sources: Inputs, answer: Callable[[LoadedData], Analysis], idle_s: float, report: Callable[[str], None]
) -> None:
    last, said = time.monotonic(), ""
    while time.monotonic() - last < idle_s:
        began = time.monotonic()
        if sources.poll(filling=True):
            try:
                words = str(answer(sources.haul(filling=True)))
            except ValueError as error:  # the next file may mend it; if not, the last answer will raise it
                words = f"No answer yet: {error}"
            if words != said:
                report(f"{time.strftime('%H:%M:%S')} {words}\n")
            last, said = time.monotonic(), words
        else:  # looking through a large folder must not take a whole core
            time.sleep(min(4 * (time.monotonic() - began), 10))
        time.sleep(POLL_S)


def _answer(
    haul: LoadedData, options: Options, chosen: dict[str, Any], suggest: int, out: Path | None
) -> Analysis:
    good, names = prepare(haul, options)
    is_model = isinstance(distance := chosen.get("distance"), str) and Path(distance).is_file()
    if is_model and good[0].quantity != Q and all(map(gives_q, good)):  # as `sva train` read its patterns
        haul.notes.append(f"The patterns were put against {Q}, for the model.")
        to_q(good)
    settings, label = settings_for(haul, good, names, chosen), good[0].quantity
    settings = replace(settings, source={"sample": haul.title})
    measurements = as_measurements(haul.entries, settings.axes)
    used = [measurement for measurement in measurements if not measurement.refusal]
    campaign = settings.campaign(candidates=candidates(settings.axes, used))
    campaign.ingest([measurement.as_point() for measurement in used])
    points = next_points(campaign, 0 if names == [ORDER] else suggest)
    where = np.array([[axis.number(p["position"][axis.name]) for axis in settings.axes] for p in points])
    found = replace(campaign.findings(), title=haul.title, next=where if points else None)
    found = replace(found, abscissa_label=label or found.abscissa_label, notes=haul.notes)
    refused = [(entry.label, entry.refusal) for entry in haul.entries if entry.refusal]
    analysis = Analysis(campaign, found, [entry.label for entry in good], points, refused)
    if out:
        from ..plotting.summary import draw_summary

        write(out, analysis, settings, measurements, draw_summary)
    return analysis
