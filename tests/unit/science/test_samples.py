"""Several samples on one heater."""

import numpy as np
import pytest
from alloys import Changer
from matplotlib.figure import Figure

import sva_bluesky as sva
from sva_bluesky.storage.exports import export
from sva_bluesky.storage.records import Measurement

CHANGER = Changer({"A": 450, "B": 641, "=C": 777}, bins=120)


def test_each_sample_gets_its_own_transition_in_one_pass(tmp_path):
    campaign = CHANGER.run(CHANGER.campaign(num=75))
    found = campaign.findings()
    assert [t.sample for t in found.transitions] == list(CHANGER.places)
    assert [t.position for t in found.transitions] == pytest.approx([450, 641, 777], abs=4)
    assert campaign.sample("B").transitions()[0].position == found.transitions[1].position
    assert np.abs(np.diff(campaign.x[:, 1])).sum() < 2 * 600
    assert "B: 1 transition in T (95% intervals):" in found.lines() and found.regions is None
    assert len(campaign.plot(figure=Figure()).axes) == 4
    export(tmp_path, found, [Measurement("", 0, "", 0.0, None, {}, {}, None)] * 75)
    assert (tmp_path / "transitions.csv").read_text().count(",'=C\n") == 1


def test_ranges_of_their_own_in_batches_on_a_one_way_heater():
    campaign = CHANGER.campaign("up", num=30, mask=lambda sample, t: (sample > 0) | (t <= 500))
    sample, t = CHANGER.run(campaign, batch=3).x.T
    assert (np.diff(t) >= 0).all() and t[sample == 0].max() <= 500 and t[sample == 2].max() > 850
    assert np.bincount(sample.astype(int)).min() >= 5


def test_no_boundary_lies_between_two_labels():
    axes = [sva.Axis("sample", choices=["A", "B"]), sva.Axis("x", 0, 1), sva.Axis("T", 300, 900)]
    campaign, rng = sva.Campaign(axes), np.random.default_rng(0)
    points = [{"sample": "AB"[i % 2], "x": rng.random(), "T": rng.uniform(300, 900)} for i in range(80)]
    campaign.ingest([CHANGER.measured(point) for point in points])
    assert set(campaign.regions().boundaries[:, 0]) == {0, 1}


def test_mistakes_are_named():
    with pytest.raises(sva.UserError, match="must be one of"):
        CHANGER.campaign().sample("D")
    with pytest.raises(sva.UserError, match="transitions"):
        CHANGER.campaign().regions()
    with pytest.raises(sva.UserError, match="choices"):
        sva.Campaign([sva.Axis("T", 0, 1)]).sample("A")
