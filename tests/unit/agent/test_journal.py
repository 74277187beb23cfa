"""Whatever happens, and whenever the process dies, the journal loses and doubles nothing."""

from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sva_bluesky.reduction.reducer import Pattern
from sva_bluesky.states import Failure
from sva_bluesky.storage.journal import Journal
from sva_bluesky.storage.records import Measurement

ACTS = ["decide", "decide", "suggest", "hear", "hear", "hear", "learn", "replay", "fail", "release", "die"]
numbers = st.floats(allow_nan=False, allow_infinity=False)
names = st.text(st.characters(exclude_categories=["Cs"]), max_size=8)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.sampled_from(ACTS), min_size=20, max_size=50))
def test_any_order_of_events_and_deaths_files_each_exposure_once(make_bench, acts):
    bench = make_bench(strategy="random", config={"max_failures": 99})
    unsent, wire, exposed, ids = [], [], [], []
    for number, act in enumerate(acts):
        if act == "decide" and (proposal := bench.decide()):
            unsent.append(proposal)
            ids.append(proposal.id)
        elif act == "suggest":
            bench.suggest(number / 5.1)
        elif act == "hear" and wire:
            bench.agent.on_document(*wire.pop(0))
        elif act == "hear" and unsent:
            proposal = unsent.pop(0)
            exposed.append(bench.documents(proposal.position["x"], proposal.metadata()))
            wire += exposed[-1]
        elif act == "learn":
            bench.agent.ingest()
        elif act == "replay" and exposed:
            bench.on_document(
                [(name, doc | {"uid": "new"} if name == "event" else doc) for name, doc in exposed[0]]
            )
        elif act == "fail" and unsent:
            bench.agent.fail(unsent.pop().id, "it stuck", Failure.FRAME)
        elif act == "release" and unsent:
            bench.agent.release("withdrawn", unsent.pop().id)
        elif act == "die":
            bench.restart()
    bench.restart()
    for documents in exposed:
        if not bench.journal.has_run(documents[0][1]["uid"]):
            bench.on_document(documents)
    xs = sorted(documents[2][1]["data"]["x"] for documents in exposed)
    assert sorted(bench.agent.campaign.x[:, 0]) == xs and len(set(xs)) == len(xs)
    assert list(bench.agent.pending) == [proposal.id for proposal in unsent] and len(set(ids)) == len(ids)
    assert all(bench.journal.has_run(documents[0][1]["uid"]) for documents in exposed)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(names, st.dictionaries(names, numbers | names), st.dictionaries(names, numbers), st.lists(st.floats()))
def test_a_measurement_comes_back_as_it_went_in(tmp_path_factory, run, position, outcomes, y):
    path, pattern = (
        tmp_path_factory.mktemp("a?b#") / "journal.sqlite",
        Pattern(np.array(y), None, 1.0, (len(y),)),
    )
    sent = Measurement(run, 1, "e", 2.0, 3, position, position, None, None, pattern, {"b": pattern}, outcomes)
    with closing(Journal(path)) as writer, closing(Journal(path, read_only=True)) as reader:
        before = reader.version()
        writer.add_measurements([sent])
        [found] = reader.measurements()
        assert reader.version() != before
        with pytest.raises(OSError, match="readonly"):
            reader.set(ending="never")
    assert (found.run, found.position, found.outcomes) == (run, position, outcomes)
    np.testing.assert_array_equal([found.pattern.y, found.others["b"].y], [y, y])


def test_a_run_with_a_lost_event_is_not_whole(make_bench):
    bench = make_bench()
    documents = bench.documents(1.0)
    bench.on_document([each for each in documents if each[0] != "event"])
    assert not bench.journal.has_run(documents[0][1]["uid"])
