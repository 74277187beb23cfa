import numpy as np
import pytest
from scipy.special import expit

import sva_bluesky as sva

MODES = {"slow": 60, "quick": 5}


def probes(lab, seen=0.3, unseen=0.62):
    """The quick mode gives diffraction. The slow one adds a spectrum, which alone shows one transition."""
    rng = np.random.default_rng(0)

    def measure(point, mode):
        def step(x, at):
            share = expit((x - at) / 0.002)
            return np.array([1 - share, share]) @ lab.PHASES[:2] + rng.normal(0, 0.02, len(lab.Q))

        spectrum = {"xas": step(point.get("y", point["x"]), unseen)} if mode == "slow" else {}
        return {"xrd": step(point["x"], seen), **spectrum}

    return measure


def run(campaign, measure, only=None, batch=1):
    asked = []
    while points := campaign.suggest(batch):
        campaign.ingest([{**point, "pattern": measure(point, only or point.mode)} for point in points])
        asked += points
    return asked


def test_the_quick_mode_surveys_and_the_slow_one_places_what_it_alone_sees(lab):
    campaign = lab.unit(modes=MODES, budget_s=1500, dwell_s=1)
    asked = run(campaign, probes(lab))
    slow = np.array([point["x"] for point in asked if point.mode == "slow"])
    assert campaign.modes == [point.mode for point in asked] and set(campaign.modes[:13]) == {"quick"}
    assert 1494 <= campaign.spent_s == sum(1 + MODES[point.mode] for point in asked) <= 1500
    assert np.sum(np.abs(slow - 0.62) < 0.05) >= 5
    assert [t.position for t in campaign.transitions()] == pytest.approx([0.3, 0.62], abs=0.001)
    assert campaign.should_stop() == (True, "the time budget is spent")
    assert all(campaign.values()[np.abs(campaign.x[:, 0] - at) < 0.05].max() > 0.2 for at in (0.3, 0.62))


def test_both_modes_place_transitions_better_than_either_in_equal_time(lab):
    def error(only):
        campaign = lab.unit(budget_s=1100, **({"dwell_s": MODES[only]} if only else {"modes": MODES}))
        run(campaign, probes(lab), only)
        found = np.array([t.position for t in campaign.transitions()])
        return np.abs(found[:, None] - [0.3, 0.62]).min(0).sum()

    assert error(None) < min(error("quick"), error("slow")) / 2


@pytest.mark.parametrize(("noise", "better"), [(0.02, "quick"), (5, "slow")])
def test_most_time_goes_to_the_mode_that_tells_more_per_second(lab, noise, better):
    rng, modes = np.random.default_rng(0), {"quick": 20, "slow": 80}

    def measure(point, mode):
        pattern = lab.steps(0.43)(np.array([[point["x"]]]))[0] @ lab.PHASES[:2]
        return rng.normal(pattern, noise if mode == "quick" else 0.02)

    campaign = lab.unit(modes=modes, budget_s=2400)
    run(campaign, measure)
    assert campaign.modes.count(better) * modes[better] > campaign.spent_s / 2
    assert [t.position for t in campaign.transitions()] == pytest.approx([0.43], abs=0.0005)


def test_a_failed_fit_does_not_stop_two_modes(lab, monkeypatch):
    def fail(*_):
        failures.append(1)
        raise np.linalg.LinAlgError

    failures, campaign = [], lab.unit(modes=MODES, num=35)
    monkeypatch.setattr("sva_bluesky.science.models.gp.shared_kernel", fail)
    assert len(run(campaign, probes(lab))) == 35 and failures


def test_with_a_slow_axis_the_modes_share_one_pass(lab):
    campaign = sva.Campaign([sva.Axis("x", 0, 1, speed=1 / 3000)], modes=MODES, budget_s=9000)
    asked = run(campaign, probes(lab))
    assert {point.mode for point in asked[:10]} == set(MODES) and campaign.spent_s <= 9000
    top = np.argmax(campaign.x[:, 0] > 0.9)
    assert np.abs(np.diff(campaign.x[:top, 0])).sum() < 1.5 and top > len(campaign) / 2
    assert [t.position for t in campaign.transitions()] == pytest.approx([0.3, 0.62], abs=0.003)


def test_on_a_wafer_the_regions_come_from_both_modes(lab):
    campaign = lab.unit(2, modes=MODES, budget_s=2400, strategy="no-gp")
    run(campaign, probes(lab))
    regions = campaign.regions()
    assert sorted(regions.label_at([[0.1, 0.2], [0.1, 0.9], [0.7, 0.2], [0.7, 0.9]])) == [0, 1, 2, 3]
    assert len(regions.labels) == len(campaign)


def test_a_precision_ends_it_only_after_the_slow_mode_has_looked(lab):
    campaign = lab.unit(modes=MODES, precision=0.003, num=150)
    run(campaign, probes(lab))
    assert campaign.should_stop() == (True, "every transition is known within 0.003")
    assert len(campaign.transitions()) == 2 and len(campaign) < 100


@pytest.mark.parametrize(
    "options",
    [{"num": 60}, {"candidates": np.linspace(0, 1, 21)[:, None]}, {"budget_s": 200}, {"num": 3}],
    ids=str,
)
@pytest.mark.parametrize("batch", [1, 7])
def test_every_point_is_new_in_its_mode_and_the_campaign_ends(lab, options, batch):
    campaign = lab.unit(modes=MODES, strategy="no-gp", **options)
    asked = run(campaign, probes(lab), batch=batch)
    assert len({(point["x"], point.mode) for point in asked}) == len(asked) == options.get("num", len(asked))
    assert campaign.should_stop()[0] and campaign.spent_s <= options.get("budget_s", np.inf)


def test_a_brighter_slow_mode_invents_no_transition(lab):
    rng, campaign = np.random.default_rng(0), lab.unit(modes=MODES, budget_s=1200)
    run(campaign, lambda point, mode: rng.poisson(20 * MODES[mode] * lab.PHASES[0]))
    assert "slow" in campaign.modes and not campaign.transitions()


def test_a_mode_goes_with_its_request_and_costs_its_seconds(lab):
    campaign = lab.unit(modes=MODES)
    assert (campaign.cost_s({"x": 0.5}), campaign.cost_s({"x": 0.5}, "slow")) == (5, 60)
    slow, quick = campaign.register_suggestions([{"x": 0.5, "_mode": "slow"}, {"x": 0.5}])
    campaign.ingest([{"x": 0.5, "_mode": "quick", "pattern": [1, 2]}])
    campaign.register_failures([slow])
    [again] = campaign.suggest(1)
    campaign.ingest([{"_id": again["_id"], "pattern": [1, 2, 3]}])
    assert (quick.mode, again.mode, again["x"], campaign.spent_s) == ("quick", "slow", 0.5, 125)
    assert campaign.modes == ["quick", "slow"] and np.isnan(campaign.y).tolist() == [[0, 0], [1, 1]]
    for other in (campaign, lab.unit()):
        with pytest.raises(ValueError, match="_mode"):
            other.ingest([{"x": 0.1, "pattern": [1, 2], "_mode": "fast"}])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"modes": {"only": 1}}, "two names"),
        ({"modes": ["quick", "slow"]}, "modes must be a valid dictionary"),
        ({"modes": {"a": 1, "b": 0}}, "modes.b must be greater than 0"),
        ({"modes": MODES, "strategy": "paper"}, "default strategy"),
        ({"modes": MODES, "objectives": [sva.Maximise("yield")]}, "no objectives"),
    ],
)
def test_modes_that_cannot_work_are_refused(lab, options, message):
    with pytest.raises(ValueError, match=message):
        lab.unit(**options)


def test_the_example_in_the_manual_runs(examples):
    exec(examples("modes.md")[-1], names := {})
    assert [round(t.position) for t in names["campaign"].transitions()] == [220, 350]


@pytest.mark.parametrize(("names", "lengths"), [(None, [2, 2]), ("quick", [2]), ("slow", [2]), ("xas", [3])])
def test_a_distance_goes_to_the_first_detector_or_to_the_mode_or_detector_named(lab, names, lengths):
    seen = []

    def embedding(y):
        return seen.append(len(y)) or y

    campaign = lab.unit(modes=MODES, distance={names: embedding} if names else embedding)
    slow = {"x": 0.5, "_mode": "slow", "pattern": {"pattern": [3, 4], "xas": [1, 2, 3]}}
    campaign.ingest([{"x": 0.5, "pattern": [1, 2]}, slow])
    assert seen == lengths and campaign.y.tolist() == [[1, 2], [3, 4]]


def test_a_short_gap_on_a_tail_does_not_pass_a_step_off_as_drift(lab):
    campaign, measure = lab.unit(modes=MODES, num=75), probes(lab, unseen=0.1)
    taken = [(x, "quick") for x in np.r_[np.linspace(0, 1, 31), 0.297, 0.303]]
    taken += [(x, "slow") for x in (0, 0.001, 0.105, 0.106, 0.11, 0.2, 0.28, 0.32, 0.6, 1)]
    campaign.ingest([{"x": x, "_mode": mode, "pattern": measure({"x": x}, mode)} for x, mode in taken])
    run(campaign, measure)
    assert [t.position for t in campaign.transitions()] == pytest.approx([0.1, 0.3], abs=0.002)
