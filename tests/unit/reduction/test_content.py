"""What a frame holds, on made-up darks and on real data."""

import numpy as np
import pytest

from sva_bluesky.config.reduction import Reduction
from sva_bluesky.reduction import content
from sva_bluesky.reduction.beam import BeamWatch
from sva_bluesky.reduction.reducer import Pattern

ROWS, COLUMNS = np.indices((300, 400))
RADIUS = np.hypot(ROWS - 140, COLUMNS - 30)
SCENES = {
    "ring": 5 * np.exp(-((RADIUS - 200) ** 2) / 4),
    "halo": np.exp(-((RADIUS - 150) ** 2) / 5000),
    "spots": 50 * (np.hypot(ROWS % 97 - 40, COLUMNS % 131 - 50) < 2.5),
}


@pytest.mark.parametrize("level", [0.02, 1, 20])
def test_a_dark_with_strips_hot_pixels_and_gaps_holds_no_scattering(level):
    rng, valid = np.random.default_rng(0), (RADIUS > 20) & (abs(COLUMNS - 200) > 3)
    dark = level * (1 + 0.8 * np.cos(2.4 * (COLUMNS // 32)) + 0.1 * (ROWS % 2))
    dark.flat[rng.integers(0, dark.size, 30)] = 500
    assert not content.scatters(rng.poisson(dark), valid)
    assert all(content.scatters(rng.poisson(dark + (1 + level) * scene), valid) for scene in SCENES.values())


@pytest.mark.parametrize("bins", [40, 4000])
def test_noise_is_flat_and_a_faint_peak_or_a_constant_is_not(bins):
    rng, peak = np.random.default_rng(0), np.exp(-(np.linspace(-8, 8, bins) ** 2))
    assert all(content.is_flat(rng.normal(100, 10, bins)) for _ in range(50))
    assert not any(content.is_flat(rng.normal(100 + 150 * peak, 10)) for _ in range(50))
    assert not content.is_flat(np.ones(bins))


@pytest.mark.parametrize(
    "name",
    ["batio3", "co2sio4-neutron", "cr2o3-xas-repeats", "fegapd-spread", "p123-saxs", "rutile-operando-pdf"],
)
def test_no_real_pattern_is_doubted(shared_data, name):
    watch, series = BeamWatch(Reduction()), np.load(shared_data(name) / "series.npz")
    for x, y in zip(series["x"], series["y"].astype(float), strict=True):
        pattern, position = Pattern(y, None, np.nanmean(abs(y)), y.shape), dict(enumerate(np.atleast_1d(x)))
        assert not watch.objection(pattern, position) and not watch.darks_before(pattern, repeatable=True)
        watch.remember(pattern, position)
