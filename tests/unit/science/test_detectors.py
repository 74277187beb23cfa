import numpy as np
import pytest
from scipy.special import expit

X = np.linspace(0, 1, 41)


def step(lab, x, at, rng, noise=0.01, phases=(0, 1)):
    share = expit((x - at) / 0.004)
    return np.array([1 - share, share]) @ lab.PHASES[list(phases)] + noise * rng.standard_normal(len(lab.Q))


def filled(lab, measure, **options):
    campaign, rng = lab.unit(**options), np.random.default_rng(0)
    campaign.ingest([{"x": x, "pattern": measure(x, rng)} for x in X])
    return campaign


def test_each_detector_counts_whatever_its_units(lab):
    def two(gain):
        return lambda x, rng: {"a": step(lab, x, 0.31, rng), "b": gain * step(lab, x, 0.71, rng, 0.05)[:100]}

    small, large = filled(lab, two(1e-6)), filled(lab, two(1e6))
    assert [t.position for t in small.transitions()] == pytest.approx([0.31, 0.71], abs=0.015)
    assert small.values() == pytest.approx(large.values(), abs=1e-6)
    assert small.y.shape == (len(X), len(lab.Q))


def test_a_noisier_detector_counts_for_less_and_pure_noise_for_nothing(lab):
    def measure(x, rng):
        noisy = step(lab, x, 0.71, rng, 0.2)
        return {"noise": rng.normal(1e4, 1e3, 3000), "clean": step(lab, x, 0.31, rng), "noisy": noisy}

    value = filled(lab, measure).values()
    clean, noisy = (value[np.abs(X - at) < 0.03].max() for at in (0.31, 0.71))
    assert clean == 1 and 0.1 < noisy < 0.5
    assert value[(np.abs(X - 0.31) > 0.1) & (np.abs(X - 0.71) > 0.1)].max() < noisy / 2


def test_one_number_counts_beside_a_whole_pattern(lab):
    def measure(x, rng):
        return {"xrd": step(lab, x, 0.31, rng), "ohms": 5 + (x > 0.71) + 0.02 * rng.standard_normal()}

    assert [t.position for t in filled(lab, measure).transitions()] == pytest.approx([0.31, 0.71], abs=0.015)


def test_the_search_follows_both_detectors(lab):
    campaign, rng = lab.unit(num=36), np.random.default_rng(0)
    while points := campaign.suggest(1):
        patterns = {key: step(lab, points[0]["x"], at, rng) for key, at in (("a", 0.3), ("b", 0.7))}
        campaign.ingest([{**points[0], "pattern": patterns, "abscissa": {"a": lab.Q}}])
    assert [t.position for t in campaign.transitions()] == pytest.approx([0.3, 0.7], abs=0.002)
    assert np.array_equal(campaign.abscissa, lab.Q)


def test_each_detector_may_have_its_own_distance_and_range(lab):
    def measure(x, rng):
        return {"a": step(lab, x, 0.31, rng), "b": np.r_[step(lab, x, 0.51, rng), step(lab, x, 0.71, rng)]}

    lengths = set()
    distance = {"b": lambda y: lengths.add(len(y)) or y}
    campaign = filled(lab, measure, distance=distance, abscissa_range={"b": (0, len(lab.Q) - 1)})
    assert [t.position for t in campaign.transitions()] == pytest.approx([0.31, 0.51], abs=0.015)
    assert lengths == {len(lab.Q)}
    with pytest.raises(ValueError, match="names 'c'"):
        filled(lab, measure, distance={"c": "cosine"})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pattern": {"a": [1, 2]}}, "earlier ones have the detectors"),
        ({"pattern": [1, 2]}, "one unnamed pattern"),
        ({"pattern": {}}, "1 to 16"),
        ({"pattern": {"a": [1, 2], "b": [1, 2]}}, "b: this pattern has 2 bins"),
        ({"abscissa": {"c": [1, 2]}}, "no such pattern"),
    ],
)
def test_a_bad_measurement_changes_no_detector(lab, change, message):
    campaign, good = lab.unit(), {"x": 0.5, "pattern": {"a": [1, 2], "b": [1, 2, 3]}}
    campaign.ingest([good])
    with pytest.raises(ValueError, match=message):
        campaign.ingest([good, good | change])
    campaign.ingest([good | {"x": 0.7}])
    assert campaign.y.tolist() == [[1, 2], [1, 2]] and len(campaign.values()) == 2
