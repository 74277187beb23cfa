import csv

import pytest

from sva_bluesky import Axis, Campaign, Maximise, Target
from sva_bluesky.plotting.optimisation import charts
from sva_bluesky.storage.exports import export
from sva_bluesky.storage.records import Measurement

AXES = [Axis("x", 0, 1, units="mm"), Axis("salt", choices=["=NaCl", "$K$"])]


def measured(count, **options):
    campaign = Campaign(AXES, strategy="sobol", **options)
    campaign.ingest(
        [{**p, "a": p["x"], "b": (p["salt"] == "=NaCl") - p["x"]} for p in campaign.suggest(count)]
    )
    return campaign


def test_a_pareto_set_is_drawn_worded_and_exported(tmp_path):
    campaign = measured(10, objectives=[Target("a", 1), Maximise("b")])
    found = campaign.findings()
    assert [chart.key[:-2] for chart in charts(found)] == ["pareto", *["convergence"] * 2, *["model"] * 2]
    campaign.plot().savefig(tmp_path / "plot.png")
    assert found.lines()[0].startswith(f"A Pareto set of {len(campaign.get_best_points())} points")
    export(tmp_path, found, [Measurement(f"run-{i}", 0, "", 0.0, None, {}, {}, None) for i in range(10)])
    with (tmp_path / "best.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["uid"] for row in rows] == [f"run-{row}" for row in found.optimum.rows]
    assert rows[-1]["salt"] == "'=NaCl" and float(rows[-1]["a"]) == pytest.approx(
        float(rows[-1]["x"]), abs=0.02
    )


@pytest.mark.parametrize("count", [1, 6])
def test_nothing_feasible_can_still_be_drawn(tmp_path, count):
    campaign = measured(count, objectives=[Maximise("a"), Maximise("b")], constraints=["b > 9"])
    campaign.plot().savefig(tmp_path / "plot.png")
    assert campaign.findings().lines() == ["No measurement meets the constraints yet."]
