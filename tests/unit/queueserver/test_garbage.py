"""Damaged documents of the campaign's own sample, which get further than other garbage."""

import copy

import numpy as np
import zmq
from event_model import compose_run

from sva_bluesky.beamline import wire

ODD = [None, "x", -1, 2**63, float("nan"), [], [[1], "a"], {}, {"id": []}, b"\xff", True]


def documents(kelvin):
    run = compose_run(metadata={"sample_name": "s", "motors": ["m"], "hints": {}, "sva": {"id": 1}})
    about = {"source": "test", "dtype": "number", "shape": []}
    keys = {"T": about, "y": about | {"dtype": "array", "shape": [3]}}
    stream = run.compose_descriptor("primary", keys)
    event = stream.compose_event({"T": kelvin, "y": [1.0, 2.0, kelvin]}, {"T": 0, "y": 0})
    return [
        ["start", run.start_doc],
        ["descriptor", stream.descriptor_doc],
        ["event", event],
        ["stop", run.compose_stop()],
    ]


def paths(node, path=()):
    for key, value in node.items():
        yield *path, key
        if isinstance(value, dict):
            yield from paths(value, (*path, key))


def test_no_damage_stops_the_service_or_its_restart(tmp_path, start, wait_until):
    chance = np.random.default_rng(0)
    with zmq.Context() as context, context.socket(zmq.XPUB) as socket:
        socket.sndhwm, socket.linger = 0, 0
        address = f"127.0.0.1:{socket.bind_to_random_port('tcp://127.0.0.1')}"
        tables = {"sample": "s", "folder": str(tmp_path), "watch_only": True, "documents": {"zmq": address}}
        tables |= {"axes": [{"name": "T", "low": 0, "high": 10}], "campaign": {"strategy": "random"}}
        service = start(tables)
        socket.recv()
        for which, (_, doc) in enumerate(documents(1.0)):
            for *parents, key in paths(doc):
                for choice in chance.choice(len(ODD), 2, replace=False):
                    run = copy.deepcopy(documents(chance.uniform(1, 9)))
                    node = run[which][1]
                    for parent in parents:
                        node = node[parent]
                    node[key] = ODD[choice]
                    for name, damaged in run:
                        socket.send(f" {name} ".encode() + wire.pack(damaged))
        for name, doc in documents(9.5):
            socket.send(f" {name} ".encode() + wire.pack(doc))
        wait_until(lambda: service.future.done() or service.handle.status().positions.get("T") == 9.5)
        assert service.stop() == "stopped" and service.read("measurements")[-1].position == {"T": 9.5}
        assert start(tables).stop() == "stopped"
