"""The public functions that need both the agent and the views."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from .agent.campaign_group import CampaignGroup
from .agent.handle import AgentHandle
from .agent.runengine.config import ExploreConfig
from .agent.runengine.plan import Exploration
from .campaign import Campaign
from .config.run import RunConfig
from .dashboard.server import serving
from .dashboard.webhook import announcing, check_webhook
from .science.results.findings import Findings
from .storage.folder import JOURNAL, Folder, read_settings
from .storage.journal import Journal


def explore(
    detectors: Sequence[Any],
    *args: Any,
    num: int | None = None,
    budget_s: float | None = None,
    precision: float | None = None,
    folder: str | PathLike[str] | None = None,
    md: dict[str, Any] | None = None,
    **options: Any,
) -> Exploration:
    """A plan like `scan` that chooses its own points, and looks for where the patterns change.

        plan = explore([det], cryostream, 150, 445, num=40, distance="diffraction", poni="ceo2.poni")
        RE(plan)
        plan.campaign.transitions()

    args: motor, start, stop for each axis, or a device and a list of its choices.
    num, budget_s, precision: stop after so many points in all, within so many seconds of beam time, or once
        every transition is known so well. At least one is needed, unless there are `candidates`.
    folder: where the campaign is kept. The same call on the same folder carries on. By default a new
        folder under ./sva-campaigns.
    md: metadata for the start document.

    The other options are in docs/explore.md:
    the campaign: seed, strategy, acquisition, distance, abscissa_range, candidates, mask, dwell_s,
        objectives, constraints, modes, companions, prior
    each axis, as one value or {motor: value}: speed, speed_down, settle_s, resolution, approach, backoff,
        one_way, integer, units, tolerance, readback
    the pattern: pattern, abscissa, poni, pixel_mask, bins, monitor, min_flux, shutter, and those in
        docs/frames.md
    the sitting: adjudicator, dashboard, webhook, sample, abscissa_label, tiled, timeout_s, file_timeout_s,
        beam_timeout_s, max_failures, speedup, progress, report
    """
    options |= {"num": num, "budget_s": budget_s, "precision": precision, "folder": folder, "md": md}
    request = ExploreConfig.parse(detectors, args, options)
    check_webhook(request.config.webhook)
    prior = read_prior(request.config.prior, [motor.axis.name for motor in request.motors])
    request = replace(request, config=replace(request.config, prior=prior))
    return Exploration(request, draw, partial(serve, request.config))


def read_prior(prior: Any, axes: Sequence[str]) -> Sequence[Mapping[str, Any]]:
    """Points stay as they are. A path, or a list of them, is read as `sva analyse` would."""
    given = list(prior or ()) if isinstance(prior, list | tuple | None) else [prior]
    if all(isinstance(point, Mapping) for point in given):
        return given
    from .offline.inputs import read

    return read(*given, axes=axes)


@contextmanager
def serve(config: RunConfig, handle: AgentHandle) -> Iterator[None]:
    """The dashboard and the webhook, as far as they are asked for."""
    if not config.dashboard:
        with announcing(handle, config.webhook):
            yield
        return
    with serving(handle, *config.listens_on, config.webhook) as url:
        config.report(f"Dashboard: {url}")
        yield


def draw(findings: Findings, path: Path) -> None:
    from .plotting.summary import draw_summary

    draw_summary(findings, path)


def load(folder: str | PathLike[str], **functions: Any) -> Campaign:
    """The campaign in a folder, even while it runs. Pass a `distance` or `mask` function again."""
    path = Path(folder).expanduser()
    settings = read_settings(path)
    with closing(Journal(path / JOURNAL, read_only=True)) as journal:
        return CampaignGroup(settings, journal, **functions).main


@contextmanager
def open_tiled(folder: str | PathLike[str]) -> Iterator[Any]:
    """A Tiled client of the runs in a campaign's folder, for as long as the `with` block lasts."""
    with closing(Folder(Path(folder).expanduser().resolve())) as held, held.tiled() as client:
        yield client
