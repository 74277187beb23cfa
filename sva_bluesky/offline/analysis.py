"""`analyse`: the value and the transitions of data that were taken without the agent."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..campaign import Campaign
from ..config.analysis import AnalysisConfig, FileReader
from ..config.base import naming_unknown_options
from ..config.campaign import DistanceName, Scale, is_model_file
from ..config.reduction import Array, File, FrameReducer, Image, Normalise
from ..config.reference import as_docstring, options_of
from ..errors import UserError
from ..learning import load_distance
from ..readers.abscissae import gives_q, to_q
from ..readers.entry import Q
from ..storage.records import Measurement
from ..storage.settings import Settings
from .advice import candidates, next_points
from .inputs import Inputs
from .loaded import LoadedData
from .measurements import NUMBERED, as_measurements, prepare, settings_for, share_memory
from .naming import all_equal
from .output import Analysis, check_out, write

POLL_S = 0.5


@naming_unknown_options
def analyse(
    *inputs: Any,
    out: File | None = None,
    distance: DistanceName | File | Callable[..., Any] | Mapping[str, Any] | None = None,
    scale: Scale | None = None,
    abscissa_range: Sequence[float] | Mapping[str, Any] | None = None,
    own_units: bool | None = None,
    suggest: int = 5,
    watch: bool = False,
    idle_s: float | None = None,
    report: Callable[[str], Any] = print,
    axes: str | Sequence[str] = (),
    names: str | None = None,
    positions: File | None = None,
    wavelength: float | None = None,
    label: str | None = None,
    units: str | Mapping[str, str] | None = None,
    readers: Mapping[str, FileReader] | None = None,
    query: Mapping[str, Any] | None = None,
    uids: str | Sequence[str] = (),
    pattern: str | Sequence[str] | None = None,
    abscissa: str | Array | None = None,
    stream: str | None = None,
    path_map: Mapping[Any, File] | None = None,
    poni: File | None = None,
    flip: bool | None = None,
    bins: int | None = None,
    polarization: float | None = None,
    reducer: FrameReducer | None = None,
    pixel_mask: Image | None = None,
    mask: Image | None = None,
    flat: Image | None = None,
    dark: bool | Image | None = None,
    saturation: float | None = None,
    monitor: str | None = None,
    exposure: str | None = None,
    normalise: Normalise | None = None,
    min_flux: float | None = None,
    skip_bad: bool = False,
    trust_pickle: bool = False,
    server_key: File | None = None,
    secret_key: File | None = None,
    kafka_file: File | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Analysis:
    """The value of each measurement, the transitions or regions, and where to measure next.

        result = analyse("ramp/", names="*_T{temperature}C*", out="ramp-out")
        result.findings.transitions

    inputs: tables, 1D patterns, frames, folders of those, series, Tiled or databroker, or a live stream.
    """
    options = AnalysisConfig.of_call(locals())
    chosen = options.campaign
    if is_model_file(distance):  # to be found again from any folder
        chosen["distance"] = str(Path(chosen["distance"]).expanduser().absolute())
    load_distance(chosen.get("distance"))  # a damaged model shows before any file is read
    if folder := None if out is None else Path(out).expanduser():
        check_out(folder)
        if any(isinstance(i, str | PathLike) and Path(i).resolve() == folder.resolve() for i in inputs):
            raise UserError(f"{out} is an input. Give the answers a folder of their own")
    answer = partial(_answer, options, chosen, folder)
    with Inputs(inputs, options) as loader:
        if watch or idle_s or loader.live:
            report("Watching for data. Ctrl-C ends it.")
            with suppress(KeyboardInterrupt):
                _follow(loader, answer, idle_s or np.inf, report)
        loader.poll()
        data = loader.loaded()
    return answer(data)


analyse.__doc__ = f"{analyse.__doc__}{as_docstring({'Options': options_of(AnalysisConfig)})}"


def _follow(
    loader: Inputs, answer: Callable[[LoadedData], Analysis], idle_s: float, report: Callable[[str], Any]
) -> None:
    last, said = time.monotonic(), ""
    while time.monotonic() - last < idle_s:
        began = time.monotonic()
        if loader.poll(filling=True):
            try:
                # Ctrl-C strikes the main thread. Inside matplotlib's C++, it would become another error.
                with ThreadPoolExecutor(1) as aside:
                    words = str(aside.submit(answer, loader.loaded(filling=True)).result())
            except UserError as error:  # the next file may mend it; if not, the last answer will raise it
                words = f"No answer yet: {error}"
            if words != said:
                report(f"{time.strftime('%H:%M:%S')} {words}\n")
            last, said = time.monotonic(), words
        else:  # looking through a large folder must not take a whole core
            time.sleep(min(4 * (time.monotonic() - began), 10))
        time.sleep(POLL_S)


def _answer(options: AnalysisConfig, chosen: dict[str, Any], out: Path | None, data: LoadedData) -> Analysis:
    good, names = prepare(data, options)
    if same := all_equal(good, names):
        raise UserError(f"{same}, or leave them out to number the patterns")
    is_model = is_model_file(options.distance)
    if is_model and good[0].quantity != Q and all(map(gives_q, good)):  # as `sva train` read its patterns
        data.notes.append(f"The patterns were put against {Q}, for the model.")
        to_q(good)
    settings, label = settings_for(data, good, names, chosen), good[0].quantity
    settings = replace(settings, source={"sample": data.title})
    share_memory(good)
    measurements = as_measurements(data.entries, settings.axes)
    used = [measurement for measurement in measurements if not measurement.refusal]
    campaign, count = _holding(settings, used), 0 if names == [NUMBERED] else options.suggest
    # The next points are wanted wherever they are, not as the rest of a pass along a slow axis.
    free = tuple(
        replace(a, speed=None, speed_down=None, settle_s=0, one_way=None, fly=False, units="")
        for a in settings.axes
    )
    timed = any(a.speed or a.speed_down or a.settle_s or a.one_way for a in settings.axes)
    adviser = _holding(replace(settings, axes=free), used) if count and timed else campaign
    points = next_points(adviser, count)
    where = np.array([[axis.number(p["position"][axis.name]) for axis in settings.axes] for p in points])
    found = replace(campaign.findings(), title=data.title, beam_s=0, next=where if points else None)
    found = replace(found, abscissa_label=label or found.abscissa_label, notes=[data.summary, *data.notes])
    analysis = Analysis(campaign, found, [entry.label for entry in good], points, data.refused)
    if out:
        write(out, analysis, settings, measurements)
    return analysis


def _holding(settings: Settings, used: list[Measurement]) -> Campaign:
    campaign = settings.campaign(candidates=candidates(settings.axes, used))
    campaign.ingest([m.as_point() for m in used])
    campaign.values()  # while the fits do not yet hold memory
    return campaign
