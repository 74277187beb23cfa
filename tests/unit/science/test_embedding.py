import numpy as np
import pytest
import torch
from scipy.spatial.distance import euclidean

import sva_bluesky as sva

RNG = np.random.default_rng(0)
X, Y = RNG.random((12, 2)), RNG.random((12, 30))


def test_a_torch_module_gives_the_distance_between_its_outputs_and_is_left_training():
    module = torch.nn.Sequential(torch.nn.Linear(30, 5), torch.nn.BatchNorm1d(5), torch.nn.Dropout())
    value = sva.scientific_value(X, Y, g=module)
    assert all(part.training for part in module.modules())
    codes = module.eval()(torch.tensor(Y, dtype=torch.float32)).detach().numpy()
    assert value == pytest.approx(sva.scientific_value(X, codes), rel=1e-5)


def test_the_number_of_arguments_tells_an_embedding_from_a_distance():
    expected = sva.scientific_value(X, np.sqrt(Y))
    assert sva.scientific_value(X, Y, g=lambda y, power=0.5: y**power) == pytest.approx(expected)
    assert sva.scientific_value(X, Y, g=np.sqrt) == pytest.approx(expected)
    assert sva.scientific_value(X, np.sqrt(Y), g=euclidean) == pytest.approx(expected)


@pytest.mark.parametrize("size", [1, 3, 100])
def test_a_campaign_embeds_each_pattern_once_and_follows_only_the_encoding(lab, size):
    calls, spread = [], np.random.default_rng(1).standard_normal(size)

    def third_phase(y):
        calls.append(1)
        return spread * (y @ (lab.PHASES[2] - 0.1) - y @ (lab.PHASES[1] - 0.1) / 1e6)

    campaign = lab.unit(distance=third_phase, num=30)
    lab.run(campaign, lab.steps(0.3, 0.7), noise=0.003)
    campaign.values()
    assert len(calls) == 30
    assert max(campaign.transitions(), key=lambda t: t.strength).position == pytest.approx(0.7, abs=0.003)


def test_an_embedding_gets_every_bin_in_the_order_given_and_cannot_spoil_the_patterns(lab):
    seen = []

    def spoiling(y):
        seen.append(y.tolist())
        y *= 2
        return y

    campaign = lab.unit(distance=spoiling)
    campaign.ingest([{"x": 0.5, "pattern": [1, np.nan, 3, 4], "abscissa": [9, 8, 7, 6]}])
    assert seen == [[1, 2, 3, 4]] and campaign.y[0, 0] == 1


@pytest.mark.parametrize(
    ("embedding", "message"),
    [
        (lambda y: y * np.nan, "finite"),
        (lambda y: "peak", "array of numbers"),
        (lambda y: y[y > 0.5], "but earlier"),
        (torch.nn.Linear(7, 2), r"shape \(1, 30\)"),
    ],
)
def test_a_bad_embedding_is_named_and_nothing_is_taken(lab, embedding, message):
    campaign = lab.unit(distance=embedding)
    with pytest.raises(ValueError, match=message):
        campaign.ingest([{"x": x, "pattern": y} for x, y in zip(X[:, 0], Y, strict=True)])
    assert not len(campaign)
