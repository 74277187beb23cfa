"""An agent on its own."""

import pytest
from event_model import compose_run
from soft_rig import Rig

import sva_bluesky as sva
from sva_bluesky.agent.conduct import Conduct
from sva_bluesky.agent.intake import Intake, Reduction
from sva_bluesky.agent.orders import Point, Suggest
from sva_bluesky.agent.settings import Settings
from sva_bluesky.agent.sitting import Sitting


class Bench:
    """An agent with no RunEngine: the test plays the beamline, one run to a point."""

    def __init__(self, folder, companions=None, conduct=None, axis=None, **options):
        axes = (sva.Axis("x", 0, 10, **axis or {}),)
        self.settings = Settings(axes, {"num": 30, "budget_s": None, **options}, {}, companions or {})
        self.folder, self.conduct, self.now_s = folder, Conduct(tiled=False, **conduct or {}), 0.0
        self.sitting = None
        self.restart()

    def restart(self):
        """As after kill -9: nothing is tidied."""
        if self.sitting:
            self.sitting.folder.close()
        wanted, own = (lambda start: start.get("sample") != "other"), (lambda start: "sva" in start)
        self.sitting = Sitting(
            self.folder, self.settings, Intake(Reduction(), ["x"]), self.conduct, wanted, own
        )
        self.agent, self.journal = self.sitting.agent, self.sitting.agent.journal

    def decide(self):
        return self.agent.decide(self.now_s, self.agent.last_asked, None)

    def documents(self, x, md=None, flux=1.0):
        run = compose_run(metadata=md)
        keys = {"x": {"dtype": "number", "shape": []}, "spectrum": {"dtype": "array", "shape": [40]}}
        stream = run.compose_descriptor("primary", {key: {"source": "", **keys[key]} for key in keys})
        data = {"x": x, "spectrum": flux * Rig.spectrum(x)}
        event = stream.compose_event(data, dict.fromkeys(data, 0.0))
        docs = run.start_doc, stream.descriptor_doc, event, run.compose_stop()
        return list(zip(("start", "descriptor", "event", "stop"), docs, strict=True))

    def hear(self, documents):
        for name, doc in documents:
            self.agent.hear(name, doc)
        self.agent.learn()

    def step(self, flux=1.0):
        if proposal := self.decide():
            self.hear(self.documents(proposal.position["x"], proposal.metadata(), flux))
        return proposal

    def suggest(self, *positions, author="person", replace=False, **about):
        points = [Point(position={"x": x}, **about) for x in positions]
        return self.agent.steer(Suggest(points=points, author=author, replace=replace))


@pytest.fixture(scope="session")
def make_bench(tmp_path_factory):
    made = []

    def make(**options):
        made.append(Bench(tmp_path_factory.mktemp("bench"), **options))
        return made[-1]

    yield make
    for bench in made:
        bench.sitting.folder.close()
