"""The end of a time budget, on a clock that only the devices advance."""

import pytest

from sva_bluesky.beamline.plans.clock import BeamClock

pytestmark = pytest.mark.usefixtures("no_picture")


@pytest.mark.parametrize(("budget_s", "targets"), [(1570, [0]), (1610, [0, 5])])
def test_no_move_is_begun_that_leaves_no_time_for_its_exposure(rig, monkeypatch, budget_s, targets):
    waits = []
    monkeypatch.setattr(BeamClock, "now", lambda _: sum(waits))

    def ramp(target):
        step = abs(target - rig.x.readback.get())
        waits.append(300 * step + 25 * (step > 0))  # it settles for longer than it says
        return target

    rig.x.behave = ramp
    rig.spoil = dict.fromkeys(range(100), lambda y: waits.append(30) or y)
    rig.run(candidates=[0, 5], budget_s=budget_s, speed=1 / 300, dwell_s=30)
    assert set(rig.query("SELECT outcome FROM suggestions")) == {("measured",)}
    assert rig.x.targets == targets and sum(waits) <= budget_s
