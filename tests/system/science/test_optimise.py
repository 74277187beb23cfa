import json
import tomllib
from dataclasses import asdict

import numpy as np
import pytest

from sva_bluesky import Axis, Campaign, Maximise, Minimise, Target

NM = np.linspace(400, 700, 301)


def optimise(campaign, measure, count, batch=1):
    while len(campaign) < count:
        campaign.ingest([{**point, **measure(point)} for point in campaign.suggest(batch)])
    return campaign.get_best_points()


def hill(noise=0.01):
    rng = np.random.default_rng(0)
    return lambda p: {
        "f": rng.normal(-((p["x"] - 0.3) ** 2) - (p["y"] - 0.6) ** 2, noise),
        "g": p["x"] + p["y"],
    }


@pytest.mark.parametrize(("acquisition", "batch"), [("ei", 1), ("ei", 4), ("ucb", 4), ("pi", 4)])
def test_each_acquisition_climbs_a_noisy_hill(lab, acquisition, batch):
    campaign = lab.unit(2, objectives=[Maximise("f")], acquisition=acquisition)
    [(_, best, outcomes)] = optimise(campaign, hill(), 16, batch)
    assert np.hypot(best["x"] - 0.3, best["y"] - 0.6) < 0.1
    assert abs(outcomes["f"]) < 0.03 and 0 < outcomes["f_sd"] < 0.02
    assert len(np.unique(campaign.x.round(3), axis=0)) == 16


def test_a_settled_search_looks_elsewhere(lab):
    def slope_and_bump(point):
        return {"f": point["x"] + 1.2 * np.exp(-(((point["x"] - 0.4) / 0.06) ** 2))}

    [(_, best, _)] = optimise(lab.unit(objectives=[Maximise("f")], seed=1), slope_and_bump, 18)
    assert best["x"] == pytest.approx(0.4, abs=0.03)


def test_a_lucky_reading_is_not_the_best_point(lab):
    x, campaign = np.linspace(0, 1, 60), lab.unit(objectives=[Minimise("cost")])
    cost = np.random.default_rng(0).normal(4 * (x - 0.7) ** 2, 0.15)
    cost[24] = cost.min() - 0.05
    campaign.ingest([{"x": a, "cost": b} for a, b in zip(x, cost, strict=True)])
    [(row, best, _)] = campaign.get_best_points()
    assert best == {"x": x[row]} and abs(best["x"] - 0.7) < 0.15


def test_a_target_on_a_peak_is_met_within_its_error_bar(lab):
    def spectrum(point):
        centre = rng.normal(450 + 150 * point["x"] + 40 * point["y"], 2)
        return {"pattern": rng.poisson(9 + 900 * np.exp(-(((NM - centre) / 15) ** 2))), "abscissa": NM}

    rng, aim = np.random.default_rng(0), Target("emission", 520, feature="peak_position")
    campaign = lab.unit(2, objectives=[aim], constraints=["y <= 0.5"])
    assert campaign.needs_pattern and not campaign.outcome_names
    [(_, best, outcomes)] = optimise(campaign, spectrum, 12)
    assert abs(450 + 150 * best["x"] + 40 * best["y"] - 520) < 3 * outcomes["emission_sd"] < 4
    assert campaign.predict([[1, 0.5]], "emission")[0] == pytest.approx(620, abs=8)


@pytest.mark.parametrize("shape", [lambda t: 2 ** -(t**2), lambda t: 1 / (1 + t**2)])
def test_features_of_a_peak_on_a_slope_beside_a_taller_one(lab, shape):
    y = 3 + NM / 100 + 10 * shape(2 * (NM - 480.3) / 12) + 30 * 2 ** -(((NM - 620) / 5) ** 2)
    y[100], y[30] = np.nan, 500
    objectives = [
        Maximise(name, within=(400, 550)) for name in ("peak_position", "peak_height", "peak_width")
    ]
    campaign = lab.unit(objectives=[*objectives, Maximise("last", feature=lambda q, y: q[-1])])
    campaign.ingest([{"x": 0, "pattern": y[::-1], "abscissa": NM[::-1]}])
    assert np.ravel(list(campaign.outcomes().values())) == pytest.approx([480.3, 10, 12, 700], abs=0.05)


@pytest.mark.parametrize("acquisition", ["ei", "ucb"])
def test_a_constraint_on_an_outcome_is_modelled(lab, acquisition):
    campaign = lab.unit(2, objectives=[Maximise("f")], constraints=["g >= 1.3"], acquisition=acquisition)
    assert campaign.outcome_names == ("f", "g") and not campaign.needs_pattern
    [(_, best, outcomes)] = optimise(campaign, hill(0.002), 14)
    assert outcomes["g"] >= 1.3 and np.hypot(best["x"] - 0.5, best["y"] - 0.8) < 0.1


def test_there_is_no_best_point_until_one_is_feasible(lab):
    campaign = lab.unit(2, objectives=[Maximise("f")], constraints=["g > 5"])
    assert optimise(campaign, hill(), 7) == []


def test_the_best_point_keeps_to_the_constraints_on_axes(lab):
    campaign = lab.unit(objectives=[Maximise("f")], constraints=["x <= 0.5"])
    campaign.ingest([{"x": x, "f": x} for x in (0.1, 0.3, 0.501, 0.9)])
    assert campaign.get_best_points()[0][:2] == (2, {"x": 0.5})


def two_wells(point):
    return {name: (point["x"] - at) ** 2 + (point["y"] - 0.5) ** 2 for name, at in (("a", 0.2), ("b", 0.8))}


def test_rival_objectives_give_a_pareto_set(lab):
    best = optimise(lab.unit(2, objectives=[Minimise("a"), Minimise("b")]), two_wells, 20)
    x, y = np.array([[*position.values()] for _, position, _ in best]).T
    assert len(x) >= 6 and np.ptp(x) > 0.35 and (abs(x - 0.5) < 0.4).all() and np.median(abs(y - 0.5)) < 0.05


def test_weights_give_one_point(lab):
    campaign = lab.unit(2, objectives=[Minimise("a", weight=4), Minimise("b", weight=1)])
    [(_, best, _)] = optimise(campaign, two_wells, 12)
    assert 0.2 < best["x"] < 0.45


def test_the_value_as_an_objective_maps_while_it_optimises(lab):
    def measure(point):
        return {
            "pattern": lab.steps(0.3)(np.array([[point["x"]]]))[0] @ lab.PHASES[:2],
            "f": -abs(point["x"] - 0.8),
        }

    campaign = lab.unit(objectives=[Maximise("f"), Maximise("value")])
    x = [position["x"] for _, position, _ in optimise(campaign, measure, 30)]
    assert abs(x[0] - 0.8) < 0.05 and abs(campaign.transitions()[0].position - 0.3) < 0.02


def test_whole_numbers_and_choices():
    def measure(p):
        return {"f": {"water": 0, "oil": 1, "air": 0.3}[p["solvent"]] - ((p["layers"] - 6) / 5) ** 2 + p["x"]}

    axes = [
        Axis("solvent", choices=["water", "oil", "air"]),
        Axis("layers", 1, 9, integer=True),
        Axis("x", 0, 1),
    ]
    [(_, best, _)] = optimise(Campaign(axes, objectives=[Maximise("f")]), measure, 18)
    assert best == {"solvent": "oil", "layers": 6, "x": pytest.approx(1, abs=0.05)}


def test_plain_objectives_other_units_and_questions_change_no_suggestion(lab):
    aim = Target("f", -0.1)
    first, second = (lab.unit(2, objectives=[o]) for o in (aim, json.loads(json.dumps(asdict(aim)))))
    for count in range(1, 8):
        optimise(first, hill(0), count)
        first.optimum(), first.predict([[0, 0]]), first.predict([[0, 0]], "f")
    while len(second) < 7:
        second.ingest([{**point, **hill(0)(point)} for point in second.suggest(1)])
    assert first.x.tolist() == second.x.tolist()


def test_an_outcome_that_never_varies_is_no_obstacle(lab):
    campaign = lab.unit(2, objectives=[Maximise("f"), Target("g", 1)])
    assert optimise(campaign, lambda _: {"f": 0, "g": 1}, 8) and campaign.optimum().cuts


@pytest.mark.parametrize("bad", [{}, {"f": np.nan}, {"f": "high"}, {"f": [1, 2]}])
def test_a_bad_outcome_leaves_the_campaign_as_it_was(lab, bad):
    campaign = lab.unit(objectives=[Maximise("f")])
    with pytest.raises(ValueError, match=r"\bf\b"):
        campaign.ingest([{"x": 0.1, "f": 1}, {"x": 0.2, **bad}])
    assert not len(campaign) and not len(campaign.outcomes()["f"])


@pytest.mark.parametrize(
    ("objectives", "cause"),
    [
        (Maximise("f"), "must be a list"),
        (["f"], "Maximise, Minimise or Target"),
        ([{"goal": "most", "name": "f"}], "goal must be 'maximise', "),
        ([{"goal": "target", "name": "f"}], "'target'"),
        ([{"goal": "maximise", "name": "f", "wieght": 1}], "wieght"),
        ([Maximise("x")], "cannot name one"),
        ([Maximise("f"), Minimise("f")], "one objective only"),
        ([Maximise("f", weight=1), Minimise("g")], "every objective a weight"),
    ],
)
def test_bad_objectives_are_refused(lab, objectives, cause):
    with pytest.raises(ValueError, match=cause):
        lab.unit(objectives=objectives)


def test_a_feature_that_cannot_be_called_is_refused_before_anything_is_measured():
    with pytest.raises(ValueError, match="two arrays"):
        Maximise("top", feature=lambda pattern: pattern.max())


def test_the_examples_in_the_manual_run(examples):
    exec("".join(examples("optimise.md")), names := {})
    assert names["own"].get_best_points()[0][2]["emission"] > 590
    assert np.mean([names["synthesise"](**names["recipe"]) for _ in range(999)]) == pytest.approx(520, abs=2)
    table = tomllib.loads(examples("optimise.md", "toml")[0])["campaign"]
    assert Campaign(names["campaign"].axes, **table).outcome_names == ("yield",)
