"""Commands and priors through the queueserver, across restarts."""

import numpy as np
import pytest
import tomli_w

from sva_bluesky import load
from sva_bluesky.agent.adjudication.commands import Exclude, Narrow, Point, Review, SetMode, Suggest
from sva_bluesky.beamline.simulated import connect
from sva_bluesky.cli.main import main


def kelvins(service):
    return [m.requested["temperature"] for m in service.read("measurements")]


def test_a_rejected_point_stays_out_after_an_exclusion_and_a_restart(tables, start, wait_until):
    def offered():
        wait_until(lambda: service.handle.state == "review" and service.read("decisions", only_open=True))
        return service.read("decisions", only_open=True)[0].proposal

    service = start(tables | {"adjudicator": "review", "campaign": {"num": 3, "strategy": "no-gp"}})
    service.handle.steer(Review(id=offered().id, approve=True))
    wait_until(lambda: kelvins(service))
    service.handle.steer(Review(id=(rejected := offered()).id, approve=False))
    assert service.handle.steer(Exclude(row=service.read("measurements")[0].row)).accepted
    service.stop()
    service = start(tables | {"adjudicator": "review", "campaign": {"num": 3, "strategy": "no-gp"}})
    service.handle.steer(SetMode(mode="auto"))
    assert service.finish() == "ended" and len(kelvins(service)) == 3
    assert rejected.position["temperature"] not in kelvins(service)


def test_a_used_up_range_waits_until_it_is_widened(tables, start, wait_until):
    tables["axes"][0]["resolution"], tables["campaign"]["num"], tables["adjudicator"] = 10, 3, "paused"
    service = start(tables)
    service.handle.steer(Narrow(ranges={"temperature": (495, 505)}))
    service.handle.steer(SetMode(mode="auto"))
    wait_until(lambda: kelvins(service) and "Widen it" in service.detail)
    assert service.stop() == "stopped" and kelvins(service) == [500]
    service = start(tables)
    wait_until(lambda: "Widen it" in service.detail)
    service.handle.steer(Narrow(ranges={}))
    assert service.finish() == "ended" and len(kelvins(service)) == 3


def test_a_persons_far_point_waits_for_the_sweep_of_a_one_way_axis(stack, tables, start):
    connect(stack.simulator.port).cryostream.set(300).wait(60)
    tables["axes"][0]["one_way"] = "up"
    service = start(tables | {"adjudicator": "paused", "campaign": {"num": 5}})
    service.handle.steer(Suggest(points=[Point(position={"temperature": 850}, priority=1)]))
    service.handle.steer(SetMode(mode="auto"))
    assert service.finish() == "ended" and not service.read("failures")
    measured = kelvins(service)
    assert measured == sorted(measured) and measured[0] < 400 and measured.index(850) > 1


def test_an_aborted_move_on_a_one_way_axis_is_not_followed_by_one_back(
    stack, tables, operator, start, wait_until
):
    """The plan would refuse a point behind the last setpoint, also after a restart of the agent."""
    beamline = connect(stack.simulator.port)
    beamline.stage_x.set(0).wait(60)
    beamline.faults.stuck_motor.put(1, wait=True)
    tables |= {"axes": [{"name": "x", "low": 0, "high": 2, "one_way": "up"}], "campaign": {"num": 2}}
    service = start(tables | {"adjudicator": "paused"})
    service.handle.steer(Suggest(points=[Point(position={"x": 1}, priority=1, insist=True)], author="Ada"))
    service.handle.steer(SetMode(mode="auto"))
    wait_until(lambda: beamline.stage_x.user_setpoint.get() == 1 and service.handle.state.is_busy)
    service.handle.steer(SetMode(mode="paused"))
    wait_until(lambda: operator.call("status")["re_state"] == "running")
    operator.call("re_pause", option="immediate")
    wait_until(lambda: "RunEngine is paused" in service.detail)
    operator.call("re_abort")
    wait_until(lambda: service.handle.state == "paused")
    service.handle.steer(Suggest(points=[], author="Ada", replace=True))
    service.stop()
    operator.call("queue_autostart", enable=True)
    service = start(tables | {"adjudicator": "paused"})
    service.handle.steer(SetMode(mode="auto"))
    assert service.finish() == "ended" and not service.read("failures")
    assert min(m.requested["x"] for m in service.read("measurements")) >= 1


@pytest.mark.parametrize(("width", "kept"), [(0.01, True), (0.04, False)])
def test_a_prior_in_the_file_is_kept_only_if_it_is_of_this_set_up(tables, tmp_path, capsys, width, kept):
    x, q = np.linspace(300, 500, 11), np.linspace(1, 6, 200)
    y = np.random.default_rng(0).normal(1 + 40 * np.exp(-((q - 2) ** 2) / width), 0.05, (len(x), len(q)))
    np.savez(tmp_path / "earlier.npz", x=x[:, None], axis=q, y=y)
    tables |= {"prior": ["earlier.npz"], "campaign": {"num": 2, "strategy": "sobol"}}
    (tmp_path / "campaign.toml").write_text(tomli_w.dumps(tables))
    assert main(["run", str(tmp_path / "campaign.toml")]) == 0
    assert len(load(tables["folder"])) == 2 + len(x) * kept
    assert ("left out" not in capsys.readouterr().out) == kept
