"""nslsii's Kafka publisher stands behind a RunRouter, which makes a page of each event."""

from contextlib import closing

from event_model import RunRouter, compose_run

from sva_bluesky.beamline import wire
from sva_bluesky.storage.folder import Folder


def test_pages_move_the_position_and_count_in_a_run_that_never_stopped(tmp_path, kafka, start, wait_until):
    (config := tmp_path / "kafka.yml").write_text(f"bootstrap_servers: ['{kafka.servers}']")
    tables = {"sample": "s", "folder": str(tmp_path / "campaign"), "watch_only": True, "dashboard": False}
    tables |= {"kafka": {"file": str(config)}, "documents": {"topics": ["pages"]}}
    tables |= {"axes": [{"name": "T", "low": 0, "high": 10}], "campaign": {"strategy": "random"}}
    service = start(tables)
    publish = RunRouter([lambda *_: ([lambda *pair: kafka.send("pages", wire.pack(pair))], [])])
    run, about = compose_run(metadata={"sample_name": "s"}), {"source": "", "dtype": "number", "shape": []}
    stream = run.compose_descriptor("primary", {"T": about, "y": about | {"dtype": "array", "shape": [3]}})
    publish("start", run.start_doc)
    publish("descriptor", stream.descriptor_doc)
    for kelvin in (2.0, 7.5):
        publish("event", stream.compose_event({"T": kelvin, "y": [1.0, 2.0, kelvin]}, {"T": 0, "y": 0}))
    wait_until(lambda: len(service.read("measurements")) == 2)
    assert service.handle.status().positions == {"T": 7.5}
    service.stop()
    with closing(Folder(service.folder)) as folder:
        folder.end_open_runs()
        documents = dict(folder.journal.documents(run.start_doc["uid"]))
    assert "event_page" in documents and documents["stop"]["num_events"] == {"primary": 2}
