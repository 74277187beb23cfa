"""Regions that are phases, and their boundaries as curves."""

from functools import partial

import numpy as np
import pytest
from alloys import Powders, coverage
from matplotlib.figure import Figure

import sva_bluesky as sva
from sva_bluesky.plotting.summary import charts, show
from sva_bluesky.science.models import mesh
from sva_bluesky.science.results.fields import fields


def regions_of(name, seed, points, reach=(1, 1)):
    powders = Powders(seed, bins=300)
    x = powders.rng.random((points, 2)) * reach
    return powders, powders.campaign(x, getattr(powders, name)(x)[1]).regions()


def test_a_solid_solution_is_one_region():
    regions = regions_of("solid_solution", 0, 80)[1]
    assert regions.phases == ((0,),) and not regions.curves


def test_a_eutectic_has_four_fields():
    powders, regions = regions_of("eutectic", 3, 200)
    labels = regions.label_at([[0.5, 0.2], [0.1, 0.5], [0.9, 0.5], [0.5, 0.8]])
    assert [regions.name(label) for label in labels] == ["α + β", "α + γ", "β + γ", "γ"]
    assert len(regions.phases) == 4 and coverage(regions, partial(powders.regions, "eutectic")) > 0.85


def test_bands_are_narrow_and_hold_and_nothing_is_drawn_beyond_the_measurements():
    powders, regions = regions_of("polymorphs", 3, 120, reach=(1, 0.55))
    [curve] = regions.curves
    assert np.linalg.norm(curve.high - curve.low, axis=1).mean() < 0.04
    assert coverage(regions, partial(powders.regions, "polymorphs")) > 0.9
    sides = regions.label_at([curve.low[60], curve.high[60], [0.5, 0.75]])
    assert sides.tolist() == [*curve.between, -1]


@pytest.mark.parametrize("three_axes", [False, True])
def test_a_ternary_is_a_triangle(three_axes):
    powders = Powders(1, bins=200)
    parts = powders.rng.dirichlet(np.ones(3), 70)
    y = powders.measured(np.eye(3)[parts.argmax(1)], np.zeros(70))
    names = "ABC"[: 2 + three_axes]
    constraints = [] if three_axes else ["A + B <= 100"]
    campaign = sva.Campaign([sva.Axis(name, 0, 100) for name in names], constraints=constraints)
    campaign.ingest(
        dict(zip(names, 100 * at, strict=False), pattern=p) for at, p in zip(parts, y, strict=True)
    )
    found = campaign.findings()
    assert len(found.regions.curves) == 3 and found.regions.curves[0].points.shape[1] == len(names)
    texts = {mark.text for mark in charts(found)[0].marks if hasattr(mark, "text")}
    assert {"A", "B", "C" if three_axes else "100 − A − B", "α", "β", "γ", "40"} <= texts
    show(found, Figure()).draw_without_rendering()


def test_a_phase_that_drifts_keeps_its_field_beside_a_mixture():
    x = np.random.default_rng(0).random((400, 2))
    beta = np.select([x[:, 0] < 0.3, x[:, 0] < 0.7], [0, 0.37], 1 - 0.2 * (x[:, 0] - 0.7))
    cells = mesh.triangulate(x)
    held, own = fields(x, np.c_[1 - beta, beta], cells, mesh.edges(cells, x), x)
    assert len(held) == 3 and (held[own[x[:, 0] > 0.75]] == [False, True]).all(1).mean() > 0.6
