"""The findings of a campaign that is not running in this process."""

import csv
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter
from scipy.spatial import KDTree

from ..agent.campaign_group import CampaignGroup
from ..campaign import Campaign
from ..config.axis import changer
from ..config.functions import FUNCTION
from ..errors import UserError
from ..science import Gap, Lag, RegionMap, Transition, Unplaced
from ..science.results.findings import Findings
from ..science.space.search_space import Space
from ..storage.journal import Journal
from ..storage.settings import Settings

UNSEEN: dict[str, Any] = {"mask": None, "acquisition": None}  # they choose points, and change no answer


def stored_findings(folder: Path, settings: Settings, journal: Journal) -> Findings:
    """A folder holds only the names of functions. With such options, the exports say what they gave."""
    rows = _table(folder / "measurements.csv") if f'"{FUNCTION}' in settings.to_json() else []
    if not rows or len(rows) != len(journal.runs_used()):  # there are no functions, or the exports are behind
        return journal.findings(CampaignGroup(replace(settings, companions={}), journal, **UNSEEN).main)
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
    with np.load(folder / "series.npz") as series:
        x, y, abscissa = series["x"], series["y"], series["axis"]
    is_map = x.shape[1] > 1 and changer(settings.axes) is None
    return Findings(
        title=journal.get("title", ""),
        abscissa_label=journal.get("abscissa_label") or "abscissa",
        axes=settings.axes,
        x=x,
        y=y,
        abscissa=abscissa,
        values=np.array([float(row["value"]) for row in rows]),
        branches=[row.get("branch") or None for row in rows],
        transitions=_records(Transition, folder / "transitions.csv"),
        gaps=_records(Gap, folder / "hysteresis.csv"),
        regions=_regions(folder, Space(settings.axes, None, None), x) if is_map else None,
        beam_s=journal.get("beam_s", 0.0),
        sweep=None,
        unplaced=_records(Unplaced, folder / "unplaced.csv"),
        lag=next(iter(_records(Lag, folder / "lag.csv")), None),
        remembered=[row.get("remembered") == "True" for row in rows],
    )


def _regions(folder: Path, space: Space, x: np.ndarray) -> RegionMap:
    """Each place takes the region of the nearest measurement, if one is near."""
    labels = np.array([int(row["region"]) for row in _table(folder / "regions.csv")])
    tree = KDTree(space.to_unit(x))
    reach = tree.query(tree.data, 2)[0].max()

    def label(points: np.ndarray) -> np.ndarray:
        return np.r_[labels, -1][tree.query(points, distance_upper_bound=reach)[1]]

    return RegionMap(labels, x[:0], np.zeros((0, 2), int), space, label)
