import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy import exp
from scipy.spatial.distance import cdist

from sva_bluesky import scientific_value

X, Y = np.array([[0.0], [1], [3]]), np.array([[0.0], [2], [7]])


@pytest.mark.parametrize(
    ("scale", "first"),
    [
        ("own", 2 * exp(-1 / 2) + 7 * exp(-9 / 2)),
        ("neighbour", 2 * exp(-1 / 2) + 7 * exp(-9 / 8)),
        ("symmetric", 2 * exp(-1 / 2) + 7 * exp(-9 / 4)),
    ],
)
def test_each_scale_by_hand(scale, first):
    assert scientific_value(X, Y, scale)[0] == pytest.approx(first)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.integers(2, 700), st.floats(1e-3, 1e3))
def test_order_and_units_change_nothing(seed, count, factor):
    rng = np.random.default_rng(seed)
    x, y, order = rng.random((count, 2)), rng.random((count, 5)), rng.permutation(count)
    assert np.allclose(scientific_value(x[order] * factor, y[order]), scientific_value(x, y)[order])


def test_functions_and_names_agree():
    rng = np.random.default_rng(0)
    x, y = rng.random((9, 2)), rng.random((9, 6))
    by_function = scientific_value(
        x, y, g=lambda a, b: np.linalg.norm(a - b), h=lambda a, b: abs(a - b).sum()
    )
    assert np.allclose(by_function, scientific_value(x, y, h="manhattan"))


def test_nothing_to_compare_has_no_value():
    assert scientific_value(X, np.full((3, 4), 0.1)).tolist() == [0, 0, 0]
    assert scientific_value(X[:1], Y[:1]).tolist() == [0]


def test_repeated_positions_and_empty_bins():
    assert np.isfinite(scientific_value([0, 0, 1], [1, 2, 3])).all()
    gappy = np.column_stack([Y, [np.nan, 5, 9]])
    assert np.allclose(scientific_value(X, gappy), scientific_value(X, Y))


def test_what_each_distance_ignores(lab):
    def apart(a, b, g):
        return scientific_value([0, 1], [a, b], g=g, abscissa=lab.Q)[0] / exp(-0.5)

    def peaks(stretch):
        return sum(exp(-0.5 * ((lab.Q - c * stretch) / 0.05) ** 2) for c in (2, 3.3, 5))

    assert apart(peaks(1), 3 * peaks(1), "cosine") < 1e-6
    assert apart(peaks(1), 3 * peaks(1.02), "diffraction") < 0.03 * apart(peaks(1), peaks(1.02), "cosine")
    assert apart(*lab.PHASES[:2], "diffraction") > 0.8
    near, far = (exp(-0.5 * ((lab.Q - centre) / 0.05) ** 2) for centre in (2, 4.5))
    assert apart(near, far, "wasserstein") == pytest.approx(2.5, abs=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"scale": "mine"}, "scale must be"), ({"g": "nope"}, "g must be"), ({"h": lambda a, b: -1}, "gave -1")],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        scientific_value(X, Y, **options)


def test_the_papers_figure_4(shared_data):
    table = np.loadtxt(shared_data("uvvis-gold/uv_data.csv"), delimiter=",", skiprows=1)
    x, rows = np.unique(table[:, [0, 2, 3]], axis=0, return_index=True)
    value = scientific_value(x, table[rows, 4:], scale="neighbour")
    around_the_top = np.linalg.norm(x - x[value.argmax()], axis=1).argsort(kind="stable")[:10]
    assert np.mean((value[around_the_top] - value.min()) / np.ptp(value)) == pytest.approx(0.69, abs=0.02)


def test_strings_are_as_far_apart_as_their_edits():
    assert np.allclose(scientific_value(["a", "ab", "abcd"], Y, h="levenshtein"), scientific_value(X, Y))
    with pytest.raises(ValueError, match="list of strings"):
        scientific_value(X, Y, h="levenshtein")


@pytest.mark.parametrize("g", ["euclidean", "chebyshev"])
def test_leaving_out_far_pairs_changes_nothing(g):
    rng = np.random.default_rng(0)
    x, y = rng.random((600, 2)) ** 3, rng.random((600, 5))
    apart = cdist(x, x)
    weights = exp(-0.5 * (apart / np.sort(apart)[:, 1]) ** 2)
    assert np.allclose(scientific_value(x, y, "neighbour", g), (cdist(y, y, g) * weights).sum(1), rtol=1e-10)
