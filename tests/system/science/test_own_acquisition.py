"""A user's BoTorch acquisition function."""

import numpy as np
import pytest
from botorch.acquisition import PosteriorMean, qLogExpectedImprovement, qSimpleRegret

from sva_bluesky import Minimise, UserError


def greedy(model, objective, **_):
    return qSimpleRegret(model, objective=objective)


def contrary(model, objective, **_):
    function = greedy(model, objective)
    return lambda points: -function(points)


def valley(lab, **options):
    campaign = lab.unit(objectives=[Minimise("f")], **options)
    campaign.ingest([{"x": x, "f": (x - 0.33) ** 2, "g": x} for x in np.linspace(0, 1, 8)])
    return campaign


@pytest.mark.parametrize(("own", "best"), [(greedy, 0.33), (qLogExpectedImprovement, 0.33), (contrary, 1)])
def test_it_decides_the_point(lab, own, best):
    campaign = valley(lab, acquisition=own)
    assert campaign.suggest(2)[0]["x"] == pytest.approx(best, abs=0.06)
    assert np.nanmax(campaign.optimum().cuts[0].acquisition) == 1


def test_a_constraint_on_an_outcome_still_counts(lab):
    [point] = valley(lab, acquisition=greedy, constraints=["g >= 0.6"]).suggest()
    assert 0.58 < point["x"] < 0.68


def test_one_that_cannot_know_the_objective_is_refused(lab):
    with pytest.raises(UserError, match="PosteriorMean cannot take the objective"):
        valley(lab, acquisition=lambda model, **_: PosteriorMean(model)).suggest()


@pytest.mark.parametrize("own", [greedy, qLogExpectedImprovement, lambda model, **_: PosteriorMean(model)])
def test_it_serves_the_published_recipe(lab, own):
    campaign = lab.unit(strategy="paper", acquisition=own)
    campaign.ingest([{"x": x, "pattern": lab.PHASES[int(x > 0.6)]} for x in np.linspace(0, 1, 9)])
    assert campaign.suggest()[0]["x"] == pytest.approx(0.56, abs=0.1)
