import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sim_iocs.sample import Sample, Span
from sva_bluesky.bench import samples
from sva_bluesky.bench.trials import Scorer, interpolate


def scattered(sample, count=200):
    return np.random.default_rng(0).uniform(*sample.bounds, (count, len(sample.axes)))


@pytest.mark.parametrize("name", samples.SHAPES)
def test_a_sample_follows_its_seed_and_its_patterns_follow_its_truth(name):
    sample = samples.build(name, 1)
    x = scattered(sample)
    truth, patterns = sample.truth(x), sample.patterns(x)
    assert np.array_equal(patterns, samples.build(name, 1).patterns(x))
    assert not np.allclose(truth, samples.build(name, 2).truth(x))
    assert patterns.shape == (len(x), len(sample.abscissa)) and patterns.min() >= 0
    if not name.startswith("drifting"):
        assert truth.sum(axis=1) == pytest.approx(1) and truth.min() > -1e-3
        explained = truth @ np.linalg.lstsq(truth, patterns)[0]
        assert np.var(patterns - explained) < 0.2 * patterns.var(axis=0).mean()


@pytest.mark.parametrize("seed", range(5))
def test_a_hidden_phase_is_thin_and_has_one_phase_on_both_sides(seed):
    truth = samples.build("hidden-phase", seed).truth(np.linspace(0, 1, 1000)[:, None])
    assert truth[[0, -1], 0] == pytest.approx(1)
    assert truth[:, 1].mean() == pytest.approx(0.04, abs=0.002)


def residuals(noise):
    sample, rng, x = samples.build(f"steps+{noise}", 0), np.random.default_rng(0), np.zeros((1, 1))
    clean = sample.patterns(x)[0]
    return clean, np.array([sample.measure(x, rng) for _ in range(200)]) - clean


def test_each_noise_is_of_its_kind():
    clean, noise = residuals("poisson")
    assert np.median(noise.var(axis=0) / clean) == pytest.approx(1 / 200, rel=0.1)
    for name, expected in (("white", 0), ("correlated", 0.9)):
        noise = residuals(name)[1]
        assert np.mean(noise[:, 1:] * noise[:, :-1]) / np.mean(noise**2) == pytest.approx(expected, abs=0.05)
    assert residuals("faint")[1].std() > 2 * clean.std()
    assert np.ptp(residuals("flux")[1] @ clean / (clean @ clean)) > 0.25
    assert np.flatnonzero(abs(residuals("outlier")[1]).max(axis=1) > 1).tolist() == [11]


def test_the_error_of_a_parabola_through_its_ends_is_a_thirtieth():
    parabola = lambda x: ((x - 10) / 10) ** 2  # noqa: E731
    scorer = Scorer(Sample("", (Span("x", 10, 20),), np.zeros(1), parabola, parabola))
    assert scorer.error(np.array([[20.0], [10.0], [10.0]])) == pytest.approx(1 / 30, rel=1e-3)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(1, 4), st.integers(1, 20))
def test_interpolation_is_linear_inside_and_bounded_outside(seed, d, count):
    rng = np.random.default_rng(seed)
    x, slopes = np.unique(rng.random((count, d)), axis=0), rng.normal(size=(d, 2))
    if count > d + 1:
        inside = rng.dirichlet(np.ones(count), 10) @ x
        assert interpolate(x, x @ slopes, inside) == pytest.approx(inside @ slopes)
    assert abs(interpolate(x, x @ slopes, rng.uniform(-1, 2, (30, d)))).max() <= abs(x @ slopes).max() + 1e-9
