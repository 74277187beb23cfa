"""A campaign's or an analysis's folder as files for other programs."""

from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ..agent.campaign_group import CampaignGroup
from ..errors import UserError
from ..plotting import phases as charts
from ..plotting.matplotlib_backend import draw
from ..science.results.findings import count
from ..science.results.phases import NoPhases
from ..storage import nexus, patterns
from ..storage.folder import JOURNAL, read_settings
from ..storage.journal import Journal
from ..storage.records import Measurement

NEXUS = "campaign.nxs"


def export(folder: Path, out: Path) -> list[str]:
    """Writes all of `out` or none of it, and returns a line about each part."""
    settings = read_settings(folder)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} is not empty. Remove it, or name another folder with --out")
    with closing(Journal(folder / JOURNAL, read_only=True)) as journal:
        if not (series := _series(used := journal.measurements())):
            raise UserError(f"{folder} holds no pattern to export")
        campaign = CampaignGroup(settings.without_functions(), journal, used).main  # no export needs them
        found = journal.findings(campaign)
    try:
        phases, lines = campaign.phases(), []
    except NoPhases as reason:
        phases, lines = None, [f"No phases were written: {reason}."]
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=out.parent, prefix=".export-") as scratch:
        (draft := Path(scratch, "export")).mkdir()
        label = found.abscissa_label
        for number, (title, measurements) in enumerate(series.items(), 1):
            name, own = ("patterns", label) if number == 1 else (f"patterns-{number}", "abscissa")
            patterns.write_series(draft / name, found.axes, own, measurements)
            lines.append(f"{name}/: {count(len(measurements), 'pattern')}{title and f' of {title}'}.")
        if phases:
            patterns.write_phases(draft / "phases", found.axes, label, found.x, campaign.abscissa, phases)
            draw(charts.charts(replace(found, phases=phases)), found.title).savefig(draft / "phases.png")
            lines.append(f"phases/, phases.csv and phases.png: {count(len(phases.patterns), 'phase')}.")
        nexus.write_nexus(draft / NEXUS, found, series, phases, settings.to_json())
        draft.replace(out)
    return [*lines, f"{NEXUS}: the whole campaign."]


def _series(measurements: list[Measurement]) -> dict[str, list[Measurement]]:
    """By mode and detector, the first of each first. Each measurement holds that detector's pattern."""
    series = defaultdict[str, list[Measurement]](list)
    for m in measurements:
        for key, pattern in ({"": m.pattern} | m.others).items():
            if pattern:
                series[" in ".join(filter(None, [key, m.mode and f"the mode {m.mode}"]))].append(
                    replace(m, pattern=pattern)
                )
    return series
