"""Scenarios 17 to 20. The model is the same whoever runs the plans."""

import gc
import tracemalloc

import numpy as np
import pytest
from botorch.exceptions import ModelFittingError
from ophyd.sim import SynSignal

pytestmark = pytest.mark.usefixtures("no_picture")


@pytest.mark.parametrize("strategy", ["default", "paper"])
def test_17_no_point_comes_twice_and_it_says_when_none_is_left(rig, strategy):
    plan = rig.run(num=50, resolution=2, strategy=strategy)
    assert sorted(rig.x.targets) == [0, 2, 4, 6, 8, 10] and "position" in plan.ending


def test_18_a_failed_fit_gives_a_legal_point_labelled_as_a_fallback(rig, monkeypatch):
    def fail(*_, **__):
        raise ModelFittingError

    monkeypatch.setattr("sva_bluesky.science.models.gp.fit_gpytorch_mll", fail)
    x = rig.run(num=6, strategy="paper").campaign.x[:, 0]
    assert len(set(x)) == 6 and 0 <= x.min() < x.max() <= 10
    assert all("fallback" in event["data"]["sva_reason"] for event in rig.emitted("event")[3:])


@pytest.mark.parametrize("axes", [1, 2])
def test_19_identical_frames_give_new_points_and_no_transition(rig, axes):
    rig.spectrum = lambda x: np.linspace(1, 2, 40)
    plan = rig.run(*(rig.x, 0, 10, rig.y, 0, 10)[: 3 * axes], num=21)
    x = plan.campaign.x
    assert len(np.unique(x, axis=0)) == 21 and ((x >= 0) & (x <= 10)).all()
    assert np.isfinite(plan.campaign.values()).all() and (axes > 1 or not plan.campaign.transitions())


def test_20_memory_grows_by_patterns_and_not_by_frames(rig):
    rng, held = np.random.default_rng(0), []
    image = SynSignal(lambda: rng.normal(100 + 9 * (rig.x.readback.get() > 6), 1, (128, 128)), name="image")

    def weigh(campaign, _):
        rig.documents.clear()
        if len(campaign) == 255:
            tracemalloc.start()
        elif len(campaign) in (260, 300):
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0])

    try:
        rig.run(detectors=[image], num=301, bins=64, progress=weigh)
    finally:
        tracemalloc.stop()
    assert (held[1] - held[0]) / 40 < 25_000  # a frame has 131,072 bytes, and a pattern 512
