"""Soft devices that misbehave on request."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from ophyd import Component, Device, Signal
from ophyd.sim import SynSignal
from ophyd.status import Status

import sva_bluesky as sva


class Stage(Device):
    """`behave(target)` gives the readback, or None for a move that never ends."""

    setpoint = Component(Signal, value=0.0, kind="hinted")
    readback = Component(Signal, value=0.0)
    limits = (-100, 100)

    def __init__(self, name):
        super().__init__(name=name)
        self.readback.name = name
        self.targets, self.stops, self.status = [], 0, None
        self.behave = lambda target: target

    def set(self, target):
        self.targets.append(target)
        self.setpoint.put(target)
        self.status = Status(self)
        if (reached := self.behave(target)) is not None:
            self.readback.put(reached)
            self.status.set_finished()
            self.status.wait()
        return self.status

    def stop(self, *, success=False):
        self.stops += 1
        status, self.status = self.status, None
        if status and not status.done:
            status.set_finished() if success else status.set_exception(RuntimeError("stopped"))


class Rig:
    """A spectrometer whose peak jumps at x = 6. `spoil` maps an exposure's number to what becomes of it."""

    def __init__(self, RE, folder):
        self.RE, self.folder = RE, folder
        self.x, self.y = Stage("x"), Stage("y")
        self.spoil, self.exposures, self.documents, self.said = {}, 0, [], []
        self.detector = SynSignal(lambda: self.spectrum(0), name="spectrum")
        self.detector.sim_set_func(self._expose)
        RE.subscribe(lambda name, doc: self.documents.append((name, doc)))

    @staticmethod
    def spectrum(x):
        return 1 + 0.01 * x + 50 * np.exp(-((np.arange(40) - (10 if x < 6 else 25)) ** 2) / 8)

    def _expose(self):
        self.exposures += 1
        return self.spoil.get(self.exposures, np.asarray)(self.spectrum(self.x.readback.get()))

    def plan(self, *args, detectors=None, **options):
        options = {"folder": self.folder, "tiled": False, "report": self.said.append} | options
        return sva.explore(detectors or [self.detector], *(args or (self.x, 0, 10)), **options)

    def run(self, *args, **options):
        self.RE(plan := self.plan(*args, **options))
        return plan

    def emitted(self, kind):
        return [doc for name, doc in self.documents if name == kind]

    def query(self, sql):
        with closing(sqlite3.connect(self.folder / "journal.sqlite")) as db:
            return db.execute(sql).fetchall()


@pytest.fixture
def rig(RE, tmp_path):
    return Rig(RE, tmp_path / "campaign")


@pytest.fixture
def no_picture(monkeypatch):
    """Drawing takes most of a short campaign's time."""
    monkeypatch.setattr("sva_bluesky.api.draw", None)


@pytest.fixture
def pause_at():
    """pause_at(plan, command, n): the plan, pausing just after its nth message of that kind."""
    from bluesky import Msg
    from bluesky.preprocessors import plan_mutator

    def wrap(plan, command, n):
        seen = []

        def pause():
            yield Msg("pause")

        def insert(msg):
            if msg.command == command:
                seen.append(msg)
                if len(seen) == n:
                    return None, pause()
            return None, None

        return plan_mutator(plan, insert)

    return wrap
