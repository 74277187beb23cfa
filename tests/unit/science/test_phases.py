"""The number of phases, and their fractions, patterns and strains."""

from functools import partial

import numpy as np
import pytest
from alloys import LABEL, Powders, fraction_error

import sva_bluesky as sva
from sim_iocs.batio3 import barium_titanate
from sva_bluesky.abscissae import TWO_THETA, D
from sva_bluesky.science.mixtures import unmixing


@pytest.mark.parametrize(
    ("sample", "dim", "points"), [("ramp", 1, 400), ("solid_solution", 2, 60), ("eutectic", 2, 120)]
)
def test_fractions_despite_expansion(sample, dim, points):
    powders = Powders(1)
    x = powders.rng.random((points, dim))
    truth, y = getattr(powders, sample)(x)
    fractions = powders.campaign(x, y).phases().fractions
    assert fraction_error(fractions, truth) < 0.03
    assert np.allclose(fractions.sum(1), 1) and fractions.min() >= 0


def test_a_cell_that_becomes_less_tetragonal_is_no_mixture():
    sample, x = barium_titanate(), np.linspace(150, 445, 80)[:, None]
    y = np.random.default_rng(1).poisson(1e5 * sample.patterns(x))
    campaign = sva.Campaign([sva.Axis("T", 150, 445)])
    campaign.ingest(
        [{"T": t, "pattern": p, "abscissa": sample.abscissa} for [t], p in zip(x, y, strict=True)]
    )
    assert np.abs(campaign.phases().fractions - sample.truth(x)).max() < 0.1


def test_flux_and_a_stray_frame_make_no_phase():
    powders, x = Powders(2), np.linspace(0, 1, 60)[:, None]
    truth, y = powders.ramp(x)
    y *= powders.rng.uniform(0.8, 1.2, (60, 1))
    y[7] = powders.rng.poisson(3000 * (powders.pattern(5, np.zeros(1))[0] + 0.1))
    phases, sound = powders.campaign(x, y).phases(), np.arange(60) != 7
    assert fraction_error(phases.fractions[sound], truth[sound]) < 0.03
    assert phases.misfit[7] > 0.5 > 10 * phases.misfit[sound].max()


def test_each_pattern_is_as_sharp_as_one_measurement_and_within_its_errors():
    powders, x = Powders(3, counts=500), np.linspace(0, 1, 90)[:, None]
    phases = powders.campaign(x, powders.ramp(x)[1], abscissa_range=(1.6, 6.4)).phases()
    used = (powders.q >= 1.6) & (powders.q <= 6.4)
    assert (np.isfinite(phases.patterns) == used).all()
    for k, [at] in enumerate(phases.positions):
        truth = 500 * (powders.pattern(k, np.array([0.012 * at]))[0] + 0.1 + 0.2 / powders.q)
        misses = (phases.patterns[k] - truth)[used]
        assert np.std(misses / np.sqrt(truth[used])) < 0.4  # one measurement would give 1
        assert 0.7 < np.std(misses / phases.errors[k, used]) < 1.8


@pytest.mark.parametrize("label", [LABEL, D, TWO_THETA, ""])
def test_strain_against_each_abscissa(label):
    powders, x = Powders(4), np.linspace(0, 1, 30)[:, None]
    powders.anisotropy[:] = 1
    y, q = powders.measured(np.ones((30, 1)), 0.01 * x[:, 0]), powders.q
    powders.q = {D: 2 * np.pi / q, TWO_THETA: 2 * np.degrees(np.arcsin(1.54 * q / 4 / np.pi))}.get(label, q)
    campaign = powders.campaign(x, y)
    campaign.abscissa_label = label
    phases = campaign.phases()
    assert phases.is_strain == bool(label)
    slope = np.polyfit(x[:, 0], phases.strain[:, 0], 1)[0]
    assert slope == pytest.approx(0.01 if label else -0.01, rel=0.03)


@pytest.mark.parametrize(("points", "bins"), [(0, 50), (2, 50), (20, 3)])
def test_too_little_is_refused(points, bins):
    campaign = sva.Campaign([sva.Axis("t", 0, 1)])
    campaign.ingest([{"t": t, "pattern": np.arange(bins) + t} for t in np.linspace(0, 1, points)])
    with pytest.raises(sva.UserError, match="phases"):
        campaign.phases()


@pytest.mark.parametrize("pattern", [np.ones(40), np.sin(np.arange(40))])
def test_equal_patterns_at_one_place_are_one_phase(pattern):
    campaign = sva.Campaign([sva.Axis("t", 0, 1)])
    campaign.ingest([{"t": 0.5, "pattern": pattern}] * 3)
    assert campaign.phases().fractions.tolist() == [[1]] * 3


def test_unmixing_answers_when_the_quick_solver_gives_up(monkeypatch):
    matrix, target = np.random.default_rng(0).standard_normal((12, 8)), np.arange(12.0)
    expected = unmixing.not_negative(matrix, target)
    monkeypatch.setattr(unmixing, "nnls", partial(unmixing.nnls, maxiter=1))
    assert unmixing.not_negative(matrix, target) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("sample", "dim", "panels"), [("ramp", 1, 3), ("polymorphs", 2, 6)])
def test_the_figure(sample, dim, panels):
    powders = Powders(5, bins=300)
    x = powders.rng.random((50, dim))
    figure = powders.campaign(x, getattr(powders, sample)(x)[1]).plot_phases()
    assert len(figure.axes) == panels and figure.axes[-2].get_ylabel() == "Strain (%)"


def test_real_barium_titanate_agrees_with_its_rietveld_refinement(shared_data):
    real = np.load(shared_data("batio3/series.npz"))
    campaign = sva.Campaign([sva.Axis("T", 150, 445)], abscissa_range=(1.2, 20))
    pairs = zip(real["x"][:, 0], real["y"], strict=True)
    campaign.ingest([{"T": t, "pattern": y, "abscissa": real["axis"]} for t, y in pairs])
    assert fraction_error(campaign.phases().fractions, real["fractions"]) < 0.08
