import json
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from event_model import compose_run

import sva_bluesky as sva
from sva_bluesky.beamline import wire
from sva_bluesky.storage import tiled_store


def documents(sample, temperatures, /, stop=True, **md):
    run = compose_run(metadata={"motors": ["T"], **md})
    keys = {
        "T": {"source": "", "dtype": "number", "shape": [], "units": "K"},
        "det": {"source": "", "dtype": "array", "shape": [len(sample.Q)]},
    }
    stream = run.compose_descriptor(name="primary", data_keys=keys)
    pairs = [("start", run.start_doc), ("descriptor", stream.descriptor_doc)]
    for temperature in map(float, temperatures):
        data = {"T": temperature, "det": sample.pattern(temperature).tolist()}
        pairs.append(("event", stream.compose_event(data=data, timestamps=dict.fromkeys(data, 0.0))))
    return pairs + [("stop", run.compose_stop())] * stop


def test_a_demos_store_gives_the_live_values(tmp_path, command, columns):
    import databroker

    demo = [sys.executable, "-m", "sva_bluesky.cli.main", "demo", "--points", "12", "--speedup", "1000"]
    subprocess.run([*demo, "--out", tmp_path / "live"], check=True, capture_output=True)
    live = columns(tmp_path / "live/measurements.csv")
    with sva.open_tiled(tmp_path / "live") as client:
        result = sva.analyse(databroker.Broker(client), suggest=0)
    assert result.findings.values == pytest.approx(live["value"], abs=1e-9) and result.sources == live["uid"]
    shutil.move(tmp_path / "live", tmp_path / "moved")
    for source in ("moved/tiled", "moved"):
        assert command(tmp_path / source)[0] == 0
        assert columns(tmp_path / "out/measurements.csv")["value"] == pytest.approx(live["value"], abs=1e-9)


def test_runs_by_query_and_uid_with_or_without_a_stop(tmp_path, sample, caplog):
    from bluesky_tiled_plugins import TiledWriter

    runs = [
        documents(sample, [200, 210], sample_name="a"),
        documents(sample, [220], sample_name="b"),
        documents(sample, [330, 340], stop=False, sample_name="a"),
    ]
    with tiled_store.client_of(tmp_path) as client:
        writer = TiledWriter(client, batch_size=1)
        for pair in (pair for run in runs for pair in run):
            writer(*pair)
        assert [point["T"] for point in sva.read(client, query={"sample_name": "a"})] == [200, 210, 330, 340]
        [point] = sva.read(client, runs[1][0][1]["uid"][:8])
        assert point["pattern"] == pytest.approx(sample.pattern(220)) and not caplog.text.count("several")
        assert len(sva.read(client)) == 5 and "several samples: a, b" in caplog.text


def test_a_file_of_documents_with_a_rewind_and_another_scan(tmp_path, sample, caplog):
    pairs = documents(sample, [200, 210, 215, 220])
    pairs[4][1]["seq_num"] = 2
    other = documents(sample, [])[:2]
    path = tmp_path / "runs.jsonl"
    path.write_text("".join(json.dumps(pair) + "\n" for pair in [*other, *pairs, ("event", {})]))
    assert [point["T"] for point in sva.read(path)] == [200, 215, 220]
    assert other[0][1]["uid"][:8] in caplog.text and "Damaged documents" in caplog.text
    path.write_text('["start", {"uid": "a"}]\n["stop", {')
    with pytest.raises(ValueError, match=r"runs.jsonl: line 2"):
        sva.read(path)
    path.write_bytes(b"\xff\xfe\x00")
    with pytest.raises(sva.UserError, match="not UTF-8"):
        sva.read(path)


def test_frames_before_the_beam_came_are_taken_back(tmp_path, sample, caplog):
    pairs, rng = documents(sample, [200, 210, 220, 230]), np.random.default_rng(0)
    offsets = rng.uniform(100, 200, len(sample.Q))
    for _, event in pairs[2:6]:
        lit = np.array(event["data"]["det"]) * 10 * (event["data"]["T"] > 215)
        event["data"]["det"] = rng.normal(offsets + lit, 1).tolist()
    (path := tmp_path / "runs.json").write_text(json.dumps(pairs))
    assert [point["T"] for point in sva.read(path)] == [220, 230] and "later frames showed" in caplog.text


def test_a_campaigns_reducer_must_be_given_again_and_may_replace_its_geometry(tmp_path, sample):
    for reduction in ({"poni": "lost.poni", "bins": 9}, {"reducer": "function head"}):
        pairs = documents(sample, [200], sva={"reduction": reduction})
        (path := tmp_path / "runs.json").write_text(json.dumps(pairs))
        [point] = sva.read(path, reducer=lambda y: y[:3])
        assert point["pattern"] == pytest.approx(sample.pattern(200)[:3])
    with pytest.raises(ValueError, match="function head: pass it again"):
        sva.read(path)


@pytest.mark.parametrize("transport", ["tcp", "kafka"])
def test_a_live_stream(sample, transport, request):
    if transport == "tcp":
        import zmq

        context = zmq.Context()
        request.addfinalizer(lambda: context.destroy(linger=0))
        socket = context.socket(zmq.XPUB)  # as the proxy's output is
        socket.rcvtimeo = 200_000
        address = f"tcp://127.0.0.1:{socket.bind_to_random_port('tcp://127.0.0.1')}"
    else:
        from confluent_kafka import Producer

        producer = Producer({"test.mock.num.brokers": 1})
        [broker] = producer.list_topics("runs", timeout=60).brokers.values()
        address = f"kafka://{broker.host}:{broker.port}/runs"
    listening = threading.Event()

    def report(text):
        listening.set()
        if "20 patterns" in text:
            raise KeyboardInterrupt

    with ThreadPoolExecutor() as pool:
        future = pool.submit(sva.analyse, address, suggest=0, idle_s=60, report=report)
        assert listening.wait(200) and (transport == "kafka" or socket.recv())
        for name, doc in documents(sample, sample.TEMPERATURES, stop=False):
            if transport == "tcp":
                socket.send(b" ".join([b"", name.encode(), wire.pack(doc)]))
            else:
                producer.produce("runs", wire.pack([name, doc]), key="one")
                producer.flush()
        found = future.result().findings
    assert np.array_equal(found.x[:, 0], sample.TEMPERATURES) and found.axes[0].units == "K"
    assert [transition.position for transition in found.transitions] == pytest.approx([315], abs=5)


def test_a_slow_campaigns_folder_gives_its_live_answer(rig, tmp_path):
    live = rig.run(num=20, speed=0.01, speedup=10**6).campaign.transitions()
    result = sva.analyse(rig.folder, out=tmp_path / "out", suggest=2)
    for found in (result.findings.transitions, sva.load(tmp_path / "out").transitions()):
        [ours], [its] = found, live
        assert (ours.position, ours.uncertainty) == pytest.approx((its.position, its.uncertainty))
    assert len(result.next) == 2 and "Beam time" not in str(result)
