"""How a campaign was measured and analysed, in sentences that a paper's methods could use."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from importlib.metadata import version

import numpy as np

from ..plotting.labels import UNNAMED, extent, per_minute, rounded
from ..science.results.findings import Findings, count, duration
from ..storage.records import Measurement
from ..storage.settings import Settings

VALUE = "The scientific value of each measurement follows Carbone et al., arXiv:2307.13871."
OUTCOMES = (
    "Each outcome was modelled by a Gaussian process. The best points are those of the model, so that noise "
    "does not choose them, and their intervals are the model's."
)
TRANSITIONS = (
    "Transitions were found by comparing a smooth model of the series of patterns with models that hold a "
    "step, a continuous onset or a kink. A position is the half-way point of a step, the start of a "
    "continuous change, or the corner of a kink, with its 95% interval. The changes of the peaks are "
    "described as the axis rises."
)
PHASES = (
    "The patterns were fitted as non-negative mixtures of phases, whose number and patterns were found from "
    "the data. No crystal structure was assumed."
)
BOUNDARIES = (
    "Each boundary is a smooth curve that passes between neighbouring measurements of two regions, with a "
    "95% band."
)


def methods(
    found: Findings, settings: Settings, measurements: Sequence[Measurement], versions: Mapping[str, str]
) -> list[str]:
    """Paragraphs. `measurements` include those that are not used."""
    used = [m for m in measurements if not (m.refusal or m.excluded)]
    sentences = [
        *_extent(found, used),
        *_geometry(settings),
        *_frames(settings),
        *_pace(found, settings, used),
    ]
    if unused := len(measurements) - len(used):
        sentences.append(f"Not counted: {count(unused, 'refused or excluded frame')}.")
    if release := versions.get("sva-bluesky"):  # an analysis chose no position, and has none
        aim = f" to {' and '.join(map(str, found.optimum.objectives))}" if found.optimum else ""
        strategy = settings.options.get("strategy", "default")
        sentences.append(
            f'The campaign was run by sva-bluesky {release}{aim}, with the strategy "{strategy}".'
        )
    return [" ".join(sentences), " ".join(_analysis(found))]


def _range(values: Sequence[float] | np.ndarray, units: str, digits: int = 4) -> str:
    ends = dict.fromkeys(rounded(end, digits) for end in (np.min(values), np.max(values)))
    return f"{' to '.join(ends)} {units}".strip()


def _extent(found: Findings, used: Sequence[Measurement]) -> list[str]:
    covered = zip(found.axes, found.x.T, strict=True)
    where = " and ".join(f"{axis.name} = {extent(axis, x)} {axis.units}".strip() for axis, x in covered)
    sentences = [f"The data are {count(len(found.x), 'measurement')} at {where}."]
    if (bins := found.y.shape[1]) > 1:
        across = f", at {found.abscissa_label} = {_range(found.abscissa, '')}"
        sentences.append(f"Each pattern has {bins} bins{across * (found.abscissa_label not in UNNAMED)}.")
    if times := [m.time for m in used if m.event and m.time]:
        first, last = (f"{datetime.fromtimestamp(t, UTC):%Y-%m-%d %H:%M}" for t in (min(times), max(times)))
        beam = f", in {duration(found.beam_s)} of beam time" if found.beam_s else ""
        sentences.append(f"They were measured from {first} to {last} UTC{beam}.")
    if found.beam_s and (earlier := sum(found.earlier)):
        sentences.append(f"Of these, {earlier} came from earlier data.")
    return sentences


def _geometry(settings: Settings) -> list[str]:
    """pyFAI's lengths are in metres."""
    geometry = settings.source.get("geometry") or {}
    if not geometry.get("wavelength") or settings.options.get("modes"):  # modes may each have their own
        return []
    wavelength, distance = rounded(1e10 * geometry["wavelength"], 5), rounded(1e3 * geometry["dist"])
    return [f"The wavelength was {wavelength} Å, and the detector was {distance} mm from the sample."]


def _frames(settings: Settings) -> list[str]:
    masked, monitor = settings.source.get("masked_pixels"), settings.source.get("monitor")
    sentences = [f"A mask left out {count(masked, 'pixel')}."] if masked else []
    return [*sentences, f"The beam monitor was {monitor}."] if monitor else sentences


def _pace(found: Findings, settings: Settings, used: Sequence[Measurement]) -> list[str]:
    sentences, axis = [], found.axes[0]
    exposures = [m.pattern.exposure_s for m in used if m.pattern and m.pattern.exposure_s]
    if exposures := exposures or [s for s in [settings.options.get("dwell_s")] if s and axis.fly]:
        sentences.append(f"An exposure took {_range(exposures, 's', 3)}.")
    for mode in filter(None, dict.fromkeys(found.modes)):
        sentences.append(f'The mode "{mode}" gave {count(list(found.modes).count(mode), "measurement")}.')
    if found.sweeps:
        rates = _range(np.abs(60 * found.sweeps.rates), per_minute(axis), 2)
        sentences.append(
            f"The detector exposed while {axis.name} changed, at {rates}. Each position is the mean readback."
        )
        return sentences
    return sentences + [
        f"After each move of {a.name}, the wait was {a.settle_s:g} s." for a in found.axes if a.settle_s
    ]


def _analysis(found: Findings) -> list[str]:
    steps = {
        f"The data were analysed with sva-bluesky {version('sva-bluesky')}.": True,
        OUTCOMES: found.optimum,
        VALUE: not found.optimum,
        TRANSITIONS: found.is_line or found.samples,
        PHASES: any(own.phases for own in [found, *found.samples.values()]) and not found.optimum,
        BOUNDARIES: found.regions and found.regions.curves,
    }
    return [sentence for sentence, was_taken in steps.items() if was_taken]
