"""An analysis's folder: a campaign's, which the dashboard and the report open like any other."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..campaign import Campaign
from ..errors import UserError
from ..readers.entry import listed
from ..science.results.findings import Findings, count, place
from ..storage.exports import export, write_table
from ..storage.folder import JOURNAL, SETTINGS, SUMMARY, Folder, check_usable, read_settings, replacing
from ..storage.journal import Journal
from ..storage.records import Measurement
from ..storage.settings import Settings
from .listing import is_measurement
from .measurements import by_reason

MARK = "analysis"  # in the settings' source
REFUSED = "refused.csv"


@dataclass(frozen=True, repr=False)
class Analysis:
    campaign: Campaign  # holds the measurements, and can go on from them
    findings: Findings  # x, y, abscissa, values, transitions or regions, and notes
    sources: list[str]  # of each measurement
    next: list[dict[str, Any]]  # where to measure, each a position and a reason
    refused: list[tuple[str, str]]  # sources, and why

    def __repr__(self) -> str:
        found = self.findings
        lines = [f"{count(len(found.x), 'pattern')} of {count(len(found.abscissa), 'bin')}.", *found.lines()]
        if found.values.any():
            best = int(found.values.argmax())
            at = {axis.name: axis.value(x) for axis, x in zip(found.axes, found.x[best], strict=True)}
            lines.append(f"The highest value is at {place(found.axes, at)} ({self.sources[best]}).")
        if self.refused:
            lines += [f"{len(self.refused)} could not be used ({REFUSED}):", *by_reason(self.refused)]
        lines += ["Measure next:"] * bool(self.next)
        return "\n".join(lines + [f"  {place(found.axes, p['position'])}: {p['reason']}" for p in self.next])


def check_out(out: Path) -> None:
    """An earlier analysis may be replaced, and nothing else."""
    check_usable(out)
    if (out / SETTINGS).exists():
        if MARK not in read_settings(out).source:
            raise UserError(
                f"{out} holds a campaign, which an analysis would overwrite. Choose another folder"
            )
    elif (out / REFUSED).exists():
        raise UserError(f"{out} holds {REFUSED} but no analysis. Choose another folder, to keep that file")
    elif len(data := [path.name for path in sorted(out.glob("*")) if is_measurement(path)]) > 1:
        # As an input, the folder would then give the answers and not those files.
        raise UserError(f"{out} holds data ({listed(data, 2)}). Give the answers a folder of their own")


def write(out: Path, analysis: Analysis, settings: Settings, measurements: Sequence[Measurement]) -> None:
    from ..plotting.summary import draw_summary

    check_out(out)
    found, settings = analysis.findings, replace(settings, source={MARK: True, **settings.source})
    with closing(Folder(out, None if (out / SETTINGS).exists() else settings)) as folder:
        settings = settings.with_models(folder.keep_model)
        with replacing(out / JOURNAL) as draft:
            draft.unlink(missing_ok=True)  # a killed analysis's
            with closing(Journal(draft)) as journal:
                journal.add_measurements(measurements)
                about = {"title": found.title, "abscissa_label": found.abscissa_label, "notes": found.notes}
                journal.set(**about, next=analysis.next, ending="an analysis of data already taken")
        with replacing(out / SETTINGS) as draft:
            draft.write_text(settings.to_json(), encoding="utf-8")
        export(out, found, [m for m in measurements if not m.refusal])
        rows = [[*point["position"].values(), point["reason"]] for point in analysis.next]
        write_table(out / "next.csv", [*(axis.name for axis in found.axes), "reason"], rows)
        write_table(out / REFUSED, ["uid", "reason"], analysis.refused)
        with replacing(out / SUMMARY) as draft:
            draw_summary(found, draft)
