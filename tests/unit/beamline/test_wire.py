"""Listeners on real sockets, and what they make of garbage."""

import os
import pickle
import time
from contextlib import closing

import msgpack
import msgpack_numpy
import numpy as np
import pytest
import zmq
from hypothesis import given, settings
from hypothesis import strategies as st

from sva_bluesky.beamline import sources, wire
from sva_bluesky.beamline.sources import KafkaSource, ZmqSource

START = {"uid": "a", "time": 1.0}


class Marks:
    """Unpickling it makes a folder."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.fixture
def proxy():
    """`proxy(messages, **options)` gives a listener and all that it made of them."""
    with zmq.Context() as context, context.socket(zmq.XPUB) as socket:
        socket.sndhwm, socket.linger, socket.xpub_verbose = 0, 0, True
        port = socket.bind_to_random_port("tcp://127.0.0.1")

        def send(messages, **options):
            with closing(ZmqSource(f"127.0.0.1:{port}", **options)) as source:
                while socket.recv()[0] != 1:  # the subscription
                    pass
                for message in [*messages, b"pdf end " + wire.pack({"last": True})]:
                    socket.send(message)
                received = []
                while ("end", {"last": True}) not in received:
                    received += source.poll(1)
                return source, received[:-1]

        yield send


@pytest.mark.parametrize(
    "value", [np.arange(6, dtype=">u2").reshape(2, 3).T, np.ones(0), np.float32(1.5), np.True_]
)
def test_arrays_agree_with_msgpack_numpy_both_ways(value):
    ours = wire.unpack(msgpack.packb({"v": value}, default=msgpack_numpy.encode))["v"]
    theirs = msgpack.unpackb(wire.pack({"v": value}), object_hook=msgpack_numpy.decode)["v"]
    assert np.array_equal(ours, value) and np.array_equal(theirs, value)


def test_no_pickle_is_read_unless_asked_for(proxy, tmp_path, caplog):
    marker = Marks(str(tmp_path / "ran"))
    hidden = msgpack.packb(START | {"x": np.array([marker])}, default=msgpack_numpy.encode)
    source, received = proxy([b" start " + hidden, b" start " + pickle.dumps(START | {"x": marker})])
    assert (received, source.garbage) == ([], 2) and not (tmp_path / "ran").exists()
    assert "pickle = true" in caplog.text
    assert proxy([b" start " + pickle.dumps(START)], trust_pickle=True)[1] == [("start", START)]


def test_a_prefix_picks_one_publisher(proxy):
    messages = [prefix + b" start " + wire.pack(START | {"by": prefix}) for prefix in (b"", b"pdf2", b"pdf")]
    assert [doc["by"] for _, doc in proxy(messages, prefix="pdf")[1]] == [b"pdf"]


def test_garbage_is_counted_and_skipped(proxy, monkeypatch):
    monkeypatch.setattr(sources, "MAX_BYTES", 10_000)
    chance, good = np.random.default_rng(0), b" start " + wire.pack(START | {"x": np.arange(3)})
    huge = {b"nd": True, b"type": "<f8", b"shape": [10**6, 10**6], b"data": b""}
    bodies = [
        b"",
        b"\xdd\xff\xff\xff\xff",
        b"\x91" * 5000,
        *map(wire.pack, ([1], {}, huge, START | {"x": "y" * 10**4})),
    ]
    bad = [
        b"",
        b"\xff \xff \x01",
        *(b" start " + body for body in bodies),
        *(good[:n] for n in range(len(good))),
    ]
    bad += [b" start " + chance.bytes(20) for _ in range(300)]
    source, received = proxy([*bad, good])
    assert source.garbage == len(bad) and [name for name, _ in received] == ["start"]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.recursive(
        st.none() | st.integers(-9, 9) | st.text(),
        lambda s: st.lists(s) | st.dictionaries(st.text(), s),
        max_leaves=8,
    )
)
def test_plain_data_comes_back_as_it_was(value):
    assert wire.unpack(wire.pack(value)) == value


def test_a_server_that_is_not_there_is_named(monkeypatch, dead_port):
    monkeypatch.setattr(sources, "ANSWER_S", 0.2)
    with pytest.raises(ConnectionError, match=f"proxy at 127.0.0.1:{dead_port}"):
        ZmqSource(f"127.0.0.1:{dead_port}")
    with pytest.raises(ConnectionError, match=f"Kafka at 127.0.0.1:{dead_port}"):
        KafkaSource(f"127.0.0.1:{dead_port}", ["documents"])


def test_kafka_is_read_from_now_or_from_a_bookmark(kafka):
    def send(*uids):
        for uid in uids:
            kafka.send("marks", wire.pack(["start", START | {"uid": uid}]))

    def read(source, count):
        received = []
        while len(received) < count:
            received += source.poll(1)
        return [doc["uid"] for _, doc in received]

    send("before")
    with closing(KafkaSource(kafka.servers, ["marks"])) as source:
        kafka.send("marks", b"garbage")
        send("first")
        assert read(source, 1) == ["first"] and source.garbage == 1
        bookmark = source.bookmark()
    send("meanwhile")
    with closing(KafkaSource(kafka.servers, ["marks"], bookmark=bookmark)) as source:
        assert read(source, 1) == ["meanwhile"]


def test_a_backlog_in_several_partitions_comes_in_the_order_of_time(kafka):
    for n in range(12):
        kafka.send("spread", wire.pack(["start", START | {"time": n}]), partition=n % 4, timestamp=1 + n)
    with closing(KafkaSource(kafka.servers, ["spread"], bookmark={"spread": 0})) as source:
        polls = []
        while sum(map(len, polls)) < 12:
            time.sleep(0.2)
            polls.append([doc["time"] for _, doc in source.poll(1)])
    assert all(times == sorted(times) for times in polls) and max(map(len, polls)) > 3
