import pytest
from bluesky import RunEngine
from bluesky_adaptive import plans, protocols
from bluesky_adaptive.plan_stubs import navigate_to_best
from ophyd.sim import SynAxis, SynSignal

from sva_bluesky import Axis, Campaign, Maximise


@pytest.fixture
def bench():
    """A RunEngine, a motor, and a way to make a problem of a campaign and a function of position."""
    engine, motor, rows = RunEngine(context_managers=[]), SynAxis(name="x"), []
    engine.subscribe(lambda _, doc: rows.append(doc["data"]) if "det" in doc["data"] else None, "event")

    def problem(campaign, key, signal):
        def evaluate(uid, suggestions):
            nearest = (min(rows, key=lambda row: abs(row["x"] - point["x"])) for point in suggestions)
            return [{"_id": p["_id"], key: row["det"]} for p, row in zip(suggestions, nearest, strict=True)]

        detector = SynSignal(lambda: signal(motor.position), name="det")
        return protocols.OptimizationProblem(campaign, [motor], [detector], evaluate)

    return engine, motor, problem


@pytest.mark.parametrize("plan", [plans.optimize, plans.optimize_in_run])
def test_its_plans_optimise_until_the_campaign_stops(bench, plan):
    (engine, motor, problem), campaign = (
        bench,
        Campaign([Axis("x", -2, 2)], objectives=[Maximise("f")], num=13),
    )
    hill = problem(campaign, "f", lambda x: -((x - 0.7) ** 2))
    engine(plans.acquire_baseline(hill))
    engine(plans.sample_suggestions(hill, [{"x": -1.0}]))
    saved = []
    campaign.on_checkpoint = lambda own: saved.append(len(own.to_xarray().f))
    engine(plan(hill, iterations=50, n_points=2, checkpoint_interval=2))
    engine(navigate_to_best([motor], campaign))
    assert campaign.x[:2, 0].tolist() == [0, -1] and len(campaign) == 13 and saved == [6, 10]
    assert motor.position == pytest.approx(0.7, abs=0.05)


def test_its_plan_explores_patterns(bench, lab):
    (engine, _, problem), campaign = bench, lab.unit(precision=0.01)
    engine(plans.optimize(problem(campaign, "pattern", lambda x: lab.PHASES[int(x > 0.4)]), iterations=None))
    assert campaign.transitions()[0].position == pytest.approx(0.4, abs=0.01)


def test_a_failed_acquisition_is_tried_again(bench, lab):
    (engine, motor, problem), campaign = bench, lab.unit(objectives=[Maximise("f")])
    broken = problem(campaign, "f", abs)
    with pytest.raises(ZeroDivisionError):
        engine(
            plans.optimize(protocols.OptimizationProblem(campaign, [motor], broken.sensors, lambda *_: 1 / 0))
        )
    [again] = campaign.suggest(1)
    assert again["x"] == motor.position and "failed" in again.reason
