"""What goes wrong at beamlines. The numbers in the tests' names are those of docs/reference/failures.md."""

import json
from contextlib import closing

import pytest
from ophyd import EpicsSignalRO

from sva_bluesky.agent.intake import Intake, Reduction
from sva_bluesky.agent.session import Session
from sva_bluesky.config.run import RunConfig
from sva_bluesky.science import Axis
from sva_bluesky.storage.journal import Journal
from sva_bluesky.storage.settings import Settings


class Night:
    """A simulated beamline with its own log, and the campaign in `folder`."""

    def __init__(self, beamline, log, folder):
        self.beamline, self.log, self.folder = beamline, log, folder
        self.flow = EpicsSignalRO(f"{beamline.cryostream.prefix}Flow-I", name="flow")

    def cause(self, fault, size=1):
        getattr(self.beamline.faults, fault).put(size, wait=fault != "restart")  # that one cannot answer

    def at(self, points, fault, size=1):
        """A `progress` that causes the fault once, when so many points are done."""
        causes = [lambda: self.cause(fault, size)]
        return lambda campaign, _: len(campaign) == points and causes and causes.pop()()

    def logged(self, what):
        """From the IOCs, whatever the agent says."""
        entries = map(json.loads, self.log.read_text().split("\n")[:-1])
        return [entry for entry in entries if entry["what"] == what]

    def ask(self, question, **options):
        with closing(Journal(self.folder / "journal.sqlite", read_only=True)) as journal:
            return getattr(journal, question)(**options)

    def is_safe(self):
        """The gas flows, nothing moves, and no command but RAMP and HOLD was ever sent."""
        cryostream, stage = self.beamline.cryostream, (self.beamline.stage_x, self.beamline.stage_y)
        assert {entry["code"] for entry in self.logged("command")} <= {11, 13}
        assert (cryostream.mode.get(), self.flow.get()) == ("Run", 5)
        return cryostream.phase.get() == "Hold" and not any(motor.moving for motor in stage)


@pytest.fixture(scope="session")
def night_of():
    return Night


@pytest.fixture
def night(simulate, rig, tmp_path, no_picture):
    """night(sample, **options of launch). Its `run(axis..., **options)` is `explore` on that beamline."""

    def begin(sample="batio3", **options):
        options = {"speedup": 1000, "log": tmp_path / "iocs.log", "frames": tmp_path / "frames"} | options
        this = Night(beamline := simulate(sample, **options)[1], options["log"], rig.folder)
        usual = {"detectors": [beamline.detector], "poni": beamline.poni, "pixel_mask": beamline.mask}
        this.plan = lambda *args, **more: rig.plan(*args, **{"strategy": "grid"} | usual | more)
        this.run = lambda *args, **more: rig.RE(plan := this.plan(*args, **more)) and plan
        return this

    return begin


@pytest.fixture
def agent(rig):
    """An agent on the rig's x with no runner. `catch_up()` gives it the documents that it has not heard."""
    settings = Settings((Axis("x", 0, 10),), {"num": 5})
    session = Session(rig.folder, settings, Intake(Reduction(), ["x"]), RunConfig(tiled=False, report=len))
    agent, heard = session.agent, []

    def catch_up():
        for pair in rig.documents[len(heard) :]:
            agent.on_document(*pair)
            heard.append(pair)
        agent.ingest(last_try=True)

    agent.catch_up = catch_up
    yield agent
    session.close()
