"""The service over Kafka and the HTTP server, and beside real messages of bluesky-adaptive 0.3 and 0.4."""

import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest
from event_model import RunRouter

from sva_bluesky.agent.adjudication.commands import PlanCall, Point, SetMode, Suggest
from sva_bluesky.beamline import tiled_client, wire
from sva_bluesky.beamline.sources import ZmqSource
from sva_bluesky.queueserver.campaign_file import CampaignFile
from sva_bluesky.queueserver.check import CheckResult, check
from sva_bluesky.queueserver.client import QueueClient, QueueError, Refused
from sva_bluesky.queueserver.forms import PlanForm, as_command
from sva_bluesky.storage import tiled_store

OLD_AGENT = """
import json, sys, msgpack, msgpack_numpy, numpy
from bluesky_adaptive.adjudicators.msg import DEFAULT_NAME, AdjudicatorMsg, Suggestion
[own], [whole] = ([n for n in kind.model_fields if "uid" in n] for kind in (Suggestion, AdjudicatorMsg))
batch = [
    Suggestion(**{own: "same"}, plan_name=name, plan_args=[["spectrometer"], motor, numpy.array([to])],
               plan_kwargs={"md": {"agent_" + own: "same"}})
    for name, motor, to in json.loads(sys.argv[1])
]
message = AdjudicatorMsg(agent_name="aardvark", **{whole: "1"}, suggestions={"pdf": batch, "bmm": batch[:1]})
sys.stdout.buffer.write(msgpack.packb((DEFAULT_NAME, message.model_dump()), default=msgpack_numpy.encode))
"""


def old_message(release, batch):
    """These releases have the same import name as 1.0, so make setup puts them apart."""
    if not (folder := Path(sys.prefix, f"adaptive-{release}")).exists():
        pytest.skip(f"bluesky-adaptive {release} is not installed apart: run make setup")
    command, path = [sys.executable, "-c", OLD_AGENT, json.dumps(batch)], {"PYTHONPATH": str(folder)}
    return subprocess.run(command, env=os.environ | path, check=True, capture_output=True).stdout


@contextmanager
def bridge(stack, kafka, topic):
    """Passes the RunEngine's documents on to Kafka as nslsii does, whose RunRouter makes pages of events."""
    over = threading.Event()
    router = RunRouter([lambda *_: ([lambda *pair: kafka.send(topic, wire.pack(pair))], [])])

    def run():
        while not over.is_set():
            for pair in source.poll(0.05):
                router(*pair)

    with closing(ZmqSource(stack.proxy)) as source:
        (thread := threading.Thread(target=run)).start()
        try:
            yield
        finally:
            over.set()
            thread.join()


def test_an_old_agent_suggests_within_the_same_limits(stack, tables, kafka, operator, start, wait_until):
    batch = [("list_scan", "cryostream", 411.0), ("list_scan", "cryostream", 422.0)]
    batch += [("list_scan", "cryostream", 2000.0), ("list_scan", "x", 433.0), ("count", "cryostream", 444.0)]
    message = old_message("0.4", batch)
    tables |= {
        "adjudicator": "paused",
        "kafka": {"servers": kafka.servers},
        "suggestions": {"topics": ["agents"], "endstation": "pdf"},
        "allowed_plans": [{"name": "list_scan", "args": ["*", "cryostream", ["{temperature}"]]}],
        "companions": {"dice": {"strategy": "random"}},
    }
    tables["campaign"]["num"] = 7
    start(tables).stop()
    for value in (
        message,
        message,
        wire.pack(["agent_suggestions", {"suggestions": 3}]),
        wire.pack(["aardvark", {}]),
    ):
        kafka.send("agents", value)  # while the service is down
    service = start(tables)
    wait_until(lambda: len(service.read("orders")) == 2)
    lie = PlanCall(name="list_scan", args=[["spectrometer"], "cryostream", [2000]])
    assert not service.handle.steer(Suggest(points=[Point(position={"temperature": 500}, plan=lie)])).accepted
    service.handle.steer(SetMode(mode="auto"))
    assert service.finish() == "ended"

    decisions = sorted(service.read("decisions"), key=lambda decision: decision.proposal.id)
    theirs = [d for d in decisions if d.proposal.author == "aardvark"]
    assert [d.outcome for d in theirs] == ["measured"] * 2 + ["dropped"] * 3
    assert "outside" in theirs[2].verdict and "not among the allowed plans" in theirs[4].verdict
    assert "'x', not 'cryostream'" in theirs[3].proposal.reason
    assert {d.proposal.author for d in decisions if d.outcome == "measured"} == {"sva", "dice", "aardvark"}
    runs = [
        item["meta"]["sva"] for item in operator.call("history_get")["items"] if item["name"] == "list_scan"
    ]
    assert [(run["author"], run["position"]["temperature"]) for run in runs] == [
        ("aardvark", 411),
        ("aardvark", 422),
    ]


def test_a_message_of_the_first_releases_of_0_3_is_read():
    _, doc = wire.unpack(old_message("0.3", [("list_scan", "cryostream", to) for to in (411.0, 422.0)]))
    assert "suggestions_uid" in doc and "ask_uid" in doc["suggestions"]["pdf"][0]
    forms = {"list_scan": PlanForm(name="list_scan", args=["*", "cryostream", ["{T}"]])}
    with_pydantic_1 = doc | {"suggestions": {b"pdf": doc["suggestions"]["pdf"]}}
    for message in (doc, with_pydantic_1):
        points = as_command(message, "pdf", forms).points
        assert [(p.key, p.position) for p in points] == [("1/pdf/0", {"T": 411}), ("1/pdf/1", {"T": 422})]


def test_kafka_keeps_the_documents_that_came_while_it_was_down(
    stack, tables, gated, kafka, operator, start, under_way, wait_until
):
    del tables["tiled"]
    tables |= {"kafka": {"servers": kafka.servers}, "documents": {"topics": ["documents"]}}
    tables["campaign"]["num"] = 2
    with bridge(stack, kafka, "documents"):
        service = start(tables)
        first = under_way()["meta"]["sva"]["id"]
        service.stop()
        gated.unlink()
        wait_until(lambda: operator.call("status")["items_in_history"])
        service = start(tables)
        assert service.finish() == "ended"
    assert service.read("measurements")[0].id == first and operator.call("status")["items_in_history"] == 2
    assert service.read("runs_not_in", tiled="embedded") == []
    assert service.handle.status().positions == service.read("measurements")[-1].position


def test_it_queues_through_the_http_server(stack, tables, operator, start, monkeypatch, wait_until):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address, number = f"http://127.0.0.1:{listener.getsockname()[1]}", listener.fileno()
        settings = {
            "QSERVER_HTTP_SERVER_SINGLE_USER_API_KEY": "opensesame",
            "QSERVER_ZMQ_CONTROL_ADDRESS": stack.control,
            "QSERVER_ZMQ_INFO_ADDRESS": f"tcp://127.0.0.1:{stack.ports['info']}",
        }
        command = [sys.executable, "-m", "uvicorn", "--fd", str(number), "bluesky_httpserver.server:app"]
        server = subprocess.Popen(command, env=os.environ | settings, pass_fds=[number], cwd=stack.home)

    def refuses_a_stranger():
        with closing(QueueClient(address)) as queue, suppress(QueueError):
            try:
                queue.call("queue_get")
            except Refused:
                return True

    try:
        wait_until(refuses_a_stranger)
        monkeypatch.setenv("QSERVER_HTTP_SERVER_API_KEY", "opensesame")
        tables["queue"]["address"], tables["campaign"]["num"] = address, 2
        assert not [test for test in check(CampaignFile.of(tables)) if test[1] is CheckResult.FAILED]
        service = start(tables)
        assert service.finish() == "ended" and len(service.read("measurements")) == 2
    finally:
        server.kill()
        server.wait()


def test_it_stores_runs_that_the_beamline_does_not(stack, tables, start, tmp_path, monkeypatch):
    with tiled_store.client_of(tmp_path, api_key=stack.keys["TILED_API_KEY"]) as client:
        tables["tiled"] = {"address": tiled_client.address(client), "store": True}
        tables["campaign"]["num"] = 2
        assert [found for name, _, found in check(CampaignFile.of(tables)) if name == "Tiled"] == [
            "it holds 0 runs of this sample, and takes writes"
        ]
        service = start(tables)
        assert service.finish() == "ended" and list(client) == service.read("runs_used")
