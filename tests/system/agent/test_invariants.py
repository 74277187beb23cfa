"""Any mixture of commands, faults and restarts keeps the journal and the adjudicator true to each other."""

import itertools

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from sva_bluesky.agent.adjudication.commands import Exclude, Extend, Narrow, Resume, Review, SetMode
from sva_bluesky.states import LIFE, Failure, PointKind, ProposalState, QueueMode

places = st.integers(0, 40).map(lambda n: n / 4)


def may_follow(before, after):
    return before is after or any(may_follow(step, after) for step in LIFE[before])


class Night(RuleBasedStateMachine):
    def __init__(self, bench):
        super().__init__()
        self.bench, self.axis = bench, bench.settings.axes[0]
        self.beam, self.at, self.range = True, 0.0, (0, 10)
        self.lit, self.rejected, self.excluded, self.seen = {}, set(), set(), {}
        self.mode = QueueMode.AUTO

    @rule(count=st.integers(1, 4))
    def measure(self, count):
        for _ in range(count):
            self.ask()
            self.expose()

    @precondition(lambda self: len(self.bench.agent.pending) < 2)
    @rule()
    def ask(self):
        self.bench.now_s += 100
        if proposal := self.bench.agent.suggest(self.bench.now_s, {"x": self.at}):
            x, is_own = proposal.position["x"], proposal.author == "sva" and proposal.kind is PointKind.SAMPLE
            assert self.range[0] <= x <= self.range[1] and not (is_own and x in self.rejected)
            assert self.mode is QueueMode.AUTO or (self.mode is QueueMode.REVIEW and proposal.approved)

    @rule()
    def expose(self):
        for proposal in itertools.islice(list(self.bench.agent.pending.values()), 1):
            assert not self.axis.reverses(self.at, proposal.position["x"])
            self.at = proposal.position["x"]
            documents = self.bench.documents(self.at, proposal.metadata(), float(self.beam), dark=0.4)
            self.lit[documents[0][1]["uid"]] = self.beam and proposal.kind is PointKind.SAMPLE
            self.bench.on_document(documents)

    @rule(beam=st.sampled_from([True, True, False]))
    def dump_or_refill(self, beam):
        self.beam = beam

    @precondition(lambda self: self.bench.agent.pending)
    @rule(failure=st.sampled_from([Failure.DEVICE, Failure.UNREACHABLE, None]))
    def fail_or_withdraw(self, failure):
        id = list(self.bench.agent.pending)[-1]
        self.bench.agent.fail(id, "it broke", failure) if failure else self.bench.agent.release(
            "withdrawn", id
        )

    @rule()
    def die(self):
        self.bench.restart()

    @rule(x=places, priority=st.integers(-1, 1), insist=st.booleans())
    def suggest(self, x, priority, insist):
        self.bench.suggest(x, priority=priority, insist=insist)

    @rule(mode=st.sampled_from([*QueueMode, QueueMode.AUTO, None]))
    def set_mode(self, mode):
        self.bench.agent.steer(SetMode(mode=mode) if mode else Resume())
        self.mode = mode or self.bench.agent.mode

    @precondition(lambda self: self.bench.agent.adjudicator.queue.waiting)
    @rule(approve=st.booleans())
    def review(self, approve):
        proposal, *others = self.bench.agent.adjudicator.queue.waiting.values()
        assert self.bench.agent.steer(Review(id=proposal.id, approve=approve)).accepted
        if not approve and all(
            p.position != proposal.position for p in [*others, *self.bench.agent.pending.values()]
        ):
            self.rejected.add(proposal.position["x"])

    @rule(low=places, width=st.sampled_from([0.5, 4, None, None]))
    def narrow(self, low, width):
        if self.bench.agent.steer(Narrow(ranges={"x": (low, low + width)} if width else {})).accepted:
            self.range = (low, low + width) if width else (0, 10)

    @rule(index=st.integers(0, 9), excluded=st.booleans())
    def exclude(self, index, excluded):
        if good := [m for m in self.bench.journal.measurements(every=True) if not m.refusal]:
            m = good[index % len(good)]
            assert self.bench.agent.steer(Exclude(row=m.row, excluded=excluded)).accepted
            (self.excluded.add if excluded else self.excluded.discard)(m.run)

    @rule()
    def extend(self):
        assert self.bench.agent.steer(Extend(num=self.bench.agent.adjudicator.group.num + 1)).accepted

    @invariant()
    def each_exposure_is_filed_once_and_only_lit_ones_are_used(self):
        journal = self.bench.journal
        assert sorted(m.run for m in journal.measurements(every=True)) == sorted(self.lit)
        assert set(journal.runs_used()) == {run for run, lit in self.lit.items() if lit} - self.excluded
        assert self.bench.agent.campaign.x[:, 0].tolist() == [m.position["x"] for m in journal.measurements()]

    @invariant()
    def memory_and_journal_agree_and_each_life_is_legal(self):
        agent, states = self.bench.agent, {d.proposal.id: d.outcome for d in self.bench.journal.decisions()}
        assert all(may_follow(before, states[id]) for id, before in self.seen.items())
        assert [id for id, state in states.items() if state is ProposalState.PENDING] == list(agent.pending)
        waiting = {id for id, state in states.items() if state in ("waiting", "approved")}
        assert waiting == agent.adjudicator.queue.waiting.keys() and agent.mode is self.mode
        self.seen = states


@pytest.mark.parametrize("axis", [{}, {"one_way": "up"}])
def test_any_night(make_bench, axis):
    def night():
        options = {"config": {"max_failures": 999}, "axis": {"resolution": 0.25, **axis}}
        return Night(make_bench(strategy="no-gp", noise=np.random.default_rng(0), **options))

    quick = settings(derandomize=True, max_examples=20, stateful_step_count=40, deadline=None)
    run_state_machine_as_test(night, settings=quick)
