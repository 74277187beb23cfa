"""The findings of a campaign that is not running in this process."""

import csv
import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter
from scipy.spatial import KDTree

from ..agent.campaign_group import CampaignGroup
from ..campaign import Campaign
from ..config.functions import FUNCTION
from ..errors import UserError
from ..science import Gap, Lag, RegionMap, Transition, Unplaced
from ..science.results.findings import Findings
from ..science.space.search_space import Space
from ..storage.exports import as_text
from ..storage.folder import JOURNAL, read_settings
from ..storage.journal import Journal
from ..storage.settings import Settings

UNSEEN: dict[str, Any] = {"mask": None, "acquisition": None}  # they choose points, and change no answer
MAX_PHASED = 3000  # patterns: the phases of more take too much time and memory for a page


def with_phases(journal: Journal, campaign: Campaign) -> Findings:
    found = journal.findings(campaign, phases=len(campaign) <= MAX_PHASED)
    left_out = f"The phases of more than {MAX_PHASED} patterns are not shown here. `sva export` gives them."
    return replace(found, notes=[*found.notes, *[left_out] * (len(campaign) > MAX_PHASED)])


def read_findings(folder: Path) -> tuple[list[int], Findings | None]:
    """The rows in use, and what they show. It takes seconds, so it has a connection of its own."""
    with closing(Journal(folder / JOURNAL, read_only=True)) as journal:
        rows = journal.rows_used()
        return rows, _findings(folder, read_settings(folder), journal) if rows else None


def _findings(folder: Path, settings: Settings, journal: Journal) -> Findings:
    """A folder holds only the names of functions. With such options, the exports say what they gave."""
    rows = _table(folder / "measurements.csv") if f'"{FUNCTION}' in settings.to_json() else []
    if not rows or len(rows) != len(journal.runs_used()):  # there are no functions, or the exports are behind
        return with_phases(journal, CampaignGroup(replace(settings, companions={}), journal, **UNSEEN).main)
    try:
        if settings.options.get("objectives"):
            return journal.findings(_optimised(settings, journal, rows))
        return _exported(folder, settings, journal, rows)
    except UserError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"the CSV files in {folder} are not as exported ({error!r}): run it again") from None


def _optimised(settings: Settings, journal: Journal, rows: list[dict[str, Any]]) -> Campaign:
    """Each feature that a function gave becomes a plain reading."""
    goals = settings.options["objectives"]
    lost = [goal["name"] for goal in goals if str(goal.get("feature")).startswith(FUNCTION)]
    goals = [goal | {"feature": None, "within": None} if goal["name"] in lost else goal for goal in goals]
    campaign = settings.campaign(objectives=goals, **UNSEEN)
    pairs = zip(journal.measurements(), rows, strict=True)
    campaign.ingest([m.as_point() | {name: float(row[name]) for name in lost} for m, row in pairs])
    campaign.reconcile(journal.get("beam_s", 0.0))
    return campaign


def _table(path: Path) -> list[dict[str, Any]]:
    if not path.exists():
        return []
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def _records(kind: Any, path: Path) -> list[Any]:
    """An empty cell, or a column that an older file lacks, takes its field's default."""
    rows = [{k: json.loads(v) if k == "changes" else v for k, v in row.items() if v} for row in _table(path)]
    return TypeAdapter(list[kind]).validate_python(rows)


def _exported(folder: Path, settings: Settings, journal: Journal, rows: list[dict[str, Any]]) -> Findings:
    """The campaign without its functions, and from the exports each answer that they may have changed."""
    plain = with_phases(journal, CampaignGroup(settings.without_functions(), journal).main)
    found = replace(
        plain,
        values=np.array([float(row["value"]) for row in rows]),
        transitions=_records(Transition, folder / "transitions.csv"),
        gaps=_records(Gap, folder / "hysteresis.csv"),
        unplaced=_records(Unplaced, folder / "unplaced.csv"),
        lag=next(iter(_records(Lag, folder / "lag.csv")), None),
        remembered=[row.get("remembered") == "True" for row in rows],
        regions=plain.regions and _regions(folder, plain),
        sweep=None,
    )
    samples = {
        label: replace(own, transitions=[t for t in found.transitions if t.sample == str(as_text(label))])
        for label, own in plain.samples.items()
    }
    return replace(found, samples=samples)


def _regions(folder: Path, plain: Findings) -> RegionMap:
    """Unless the functions changed no region, each place takes that of the nearest measurement."""
    labels = np.array([int(row["region"]) for row in _table(folder / "regions.csv")])
    if (own := plain.regions) and own.phases:
        pairs = set(zip(labels, own.labels, strict=True))
        if len(pairs) == len(set(labels)) == len(own.phases):  # they are only numbered otherwise, if at all
            return own
    x, space = plain.x, Space(plain.axes, None, None)
    tree = KDTree(space.to_unit(x))
    reach = tree.query(tree.data, 2)[0].max()

    def label(points: np.ndarray) -> np.ndarray:
        return np.r_[labels, -1][tree.query(points, distance_upper_bound=reach)[1]]

    return RegionMap(labels, x[:0], np.zeros((0, 2), int), space, label)
