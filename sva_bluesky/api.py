"""The public functions that need both the agent and the views."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypeVar

from numpy.typing import ArrayLike

from .agent.campaign_group import CampaignGroup
from .agent.handle import AgentHandle
from .agent.runengine.config import ExploreConfig
from .agent.runengine.plan import Exploration
from .beamline.plans.termination import handle_signals
from .campaign import Campaign
from .config.base import naming_unknown_options
from .config.campaign import AcquisitionName, DistanceName, Scale, StrategyName
from .config.functions import Acquisition, Strategy
from .config.objectives import Objective
from .config.reduction import File, FrameReducer, Normalise
from .config.reference import as_docstring, explore_options
from .config.run import print_safely
from .dashboard.server import serving
from .dashboard.webhook import announcing
from .storage import tiled_store
from .storage.folder import JOURNAL, Folder, read_settings
from .storage.journal import Journal

T = TypeVar("T")
PerAxis: TypeAlias = T | Mapping[Any, T] | None  # one value for every axis, or {device or axis's name: value}
Distance = DistanceName | Callable[..., Any] | File


@naming_unknown_options
def explore(
    detectors: Sequence[Any],
    *args: Any,
    num: int | None = None,
    budget_s: float | None = None,
    precision: float | None = None,
    candidates: ArrayLike | None = None,
    seed: int = 0,
    strategy: StrategyName | Strategy = "default",
    acquisition: AcquisitionName | Acquisition | None = None,
    objectives: Sequence[Objective | Mapping[str, Any]] = (),
    constraints: Sequence[str] = (),
    distance: Distance | Mapping[str, Distance] = "euclidean",
    abscissa_range: Sequence[float] | Mapping[str, Sequence[float]] | None = None,
    scale: Scale = "neighbour",
    own_units: bool = False,
    mask: Callable[..., ArrayLike] | None = None,
    dwell_s: float = 0.0,
    speed: PerAxis[float] = None,
    speed_down: PerAxis[float] = None,
    settle_s: PerAxis[float] = 0.0,
    resolution: PerAxis[float] = None,
    approach: PerAxis[Literal["up", "down", "both"]] = None,
    backoff: PerAxis[float] = None,
    one_way: PerAxis[Literal["up", "down"]] = None,
    units: PerAxis[str] = "",
    integer: PerAxis[bool] = False,
    fly: PerAxis[bool] = False,
    tolerance: PerAxis[float] = None,
    readback: PerAxis[Any] = None,
    rate: PerAxis[Any] = None,
    rate_units: PerAxis[str] = None,
    pattern: str | Sequence[str] | None = None,
    abscissa: str | ArrayLike | None = None,
    stream: str = "primary",
    path_map: Mapping[Any, Any] | None = None,
    poni: File | Mapping[str, File] | None = None,
    flip: bool | None = None,
    bins: int | None = None,
    polarization: float | None = None,
    reducer: FrameReducer | None = None,
    pixel_mask: File | ArrayLike | Mapping[str, File | ArrayLike] | None = None,
    flat: File | ArrayLike | None = None,
    dark: bool | File | ArrayLike = True,
    saturation: float | None = None,
    monitor: str | None = None,
    exposure: str | None = None,
    normalise: Normalise = "auto",
    min_flux: float = 0.1,
    per_step: Callable[..., Any] | None = None,
    shutter: Any = None,
    dark_every_s: float = 1800.0,
    modes: Mapping[str, Mapping[str, Any]] | None = None,
    companions: Mapping[str, Mapping[str, Any]] | None = None,
    folder: File | None = None,
    sample: str | None = None,
    md: Mapping[str, Any] | None = None,
    prior: File | Sequence[File] | Sequence[Mapping[str, Any]] = (),
    tiled: Any = True,
    adjudicator: Literal["auto", "review", "paused"] = "auto",
    dashboard: bool | str = True,
    webhook: str | None = None,
    abscissa_label: str = "",
    timeout_s: float | None = None,
    file_timeout_s: float = 30.0,
    beam_timeout_s: float = 21600.0,
    max_failures: int = 9,
    speedup: float | None = None,
    progress: Callable[[Campaign, Any], object] | None = None,
    report: Callable[[str], object] = print_safely,
) -> Exploration:
    """A plan like `scan` that chooses its own points, and looks for where the patterns change.

        plan = explore([det], cryostream, 150, 445, num=40, poni="ceo2.poni")
        RE(plan)
        plan.campaign.transitions()

    args: motor, start, stop for each axis, or a device and a list of its choices. For time as the axis, give
    "elapsed" in place of the motor.

    Say when to stop: give num, budget_s, precision or candidates. An axis's options take one value for every
    axis, or {motor: value}.
    """
    config = ExploreConfig.parse(detectors, args, dict(locals()))
    handle_signals()  # only the main thread can, and the plan will run on another
    points = read_prior(prior, [motor.axis.name for motor in config.motors])
    return Exploration(replace(config, run=config.run.model_copy(update={"prior": points})), serve)


explore.__doc__ = f"{explore.__doc__}{as_docstring(explore_options())}"


def read_prior(prior: Any, axes: Sequence[str]) -> Sequence[Mapping[str, Any]]:
    """Points stay as they are. A path, or a list of them, is read as `sva analyse` would."""
    given = list(prior or ()) if isinstance(prior, list | tuple | None) else [prior]
    if all(isinstance(point, Mapping) for point in given):
        return given
    from .offline.inputs import read

    return read(*given, axes=axes)


@contextmanager
def serve(handle: AgentHandle) -> Iterator[None]:
    """The dashboard and the webhook, as far as they are asked for."""
    config = handle.config
    if not config.dashboard:
        with announcing(handle, config.webhook):
            yield
        return
    with serving(handle, *config.listens_on, config.webhook) as url:
        config.report(f"Dashboard: {url}")
        yield


def load(folder: str | PathLike[str], **functions: Any) -> Campaign:
    """The campaign in a folder, even while it runs. Pass again each option of `Campaign` that was code."""
    path = Path(folder).expanduser()
    settings = read_settings(path)
    with closing(Journal(path / JOURNAL, read_only=True)) as journal:
        return CampaignGroup(settings, journal, **functions).main


@contextmanager
def open_tiled(folder: str | PathLike[str]) -> Iterator[Any]:
    """A Tiled client of the runs in a campaign's folder, for as long as the `with` block lasts."""
    given = Path(folder).expanduser().resolve()
    with tiled_store.writable(given) as path, closing(Folder(path)) as held, held.tiled() as client:
        yield client
