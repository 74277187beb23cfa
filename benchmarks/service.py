"""The service beside a real queueserver: the beam's idle time, resuming, and other people's documents."""

import logging
import os
import tempfile
import threading
import time
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from queue import SimpleQueue

os.environ.setdefault("OMP_NUM_THREADS", "1")

import numpy as np
from bluesky.callbacks.zmq import Publisher
from event_model import compose_run

from sim_iocs import launch
from sva_bluesky.beamline import wire
from sva_bluesky.beamline.simulated import connect
from sva_bluesky.demo.campaigns import tables_of
from sva_bluesky.demo.stack import local_stack
from sva_bluesky.queueserver.campaign_file import CampaignFile
from sva_bluesky.queueserver.logs import log, logging_to
from sva_bluesky.queueserver.serve import serve

POINTS, STORED, BINS = 20, 1000, 3000


@contextmanager
def running(tables):
    """Yields a function that waits for the next log record of a kind."""
    records, stop = SimpleQueue(), threading.Event()

    def until(event):
        while getattr(record := records.get(timeout=100), "event", None) != event:
            pass
        return record

    arguments = CampaignFile.of(tables), stop, lambda *_: nullcontext()
    thread = threading.Thread(target=serve, args=arguments, kwargs={"report": log.debug})
    log.addFilter(keep := lambda record: records.put(record))
    with logging_to(logging.NullHandler()):
        thread.start()
        try:
            yield until
        finally:
            stop.set()
            thread.join()
            log.removeFilter(keep)


def idle(stack, beamline, tables):
    def finished(queue):
        while (status := queue.call("status"))["manager_state"] != "idle" or status["items_in_queue"]:
            time.sleep(0.1)
        items = queue.call("history_get")["items"]
        queue.call("history_clear")
        took_s = items[-1]["result"]["time_stop"] - items[1]["result"]["time_start"]
        return items, took_s / (len(items) - 1) - beamline.exposure_s / beamline.speedup

    with stack.queue() as queue:
        with running(tables | {"campaign": tables["campaign"] | {"num": POINTS}}) as until:
            until("ended")
        items, live_s = finished(queue)
        for item in items:
            queue.call("queue_item_add", item={key: item[key] for key in ("item_type", "name", "kwargs")})
        queue.call("queue_start")
        _, ahead_s = finished(queue)
    print(
        f"Between 1 s exposures the beam idles {live_s:.2f} s, against {ahead_s:.2f} s with the same "
        f"{POINTS} plans queued in advance: {live_s / ahead_s:.2f} times (target: at most 1.1)"
    )


def scan(sample, rows):
    run = compose_run(metadata={"sample_name": sample}, validate=False)
    about = {"source": "bench", "dtype": "number", "shape": []}
    keys = {"x": about, "y": about, "pattern": about | {"dtype": "array", "shape": [len(rows[0]["pattern"])]}}
    stream = run.compose_descriptor("primary", keys, validate=False)
    events = [stream.compose_event(row, dict.fromkeys(row, 0.0), validate=False) for row in rows]
    ends = ("start", run.start_doc), ("descriptor", stream.descriptor_doc), ("stop", run.compose_stop())
    return [*ends[:2], *(("event", event) for event in events), ends[2]]


def listen_and_resume(stack, tables):
    chance, (x, y), q = np.random.default_rng(0), tables["axes"], np.linspace(0, 1, BINS)
    tables = tables | {"sample": "stored", "folder": tables["folder"] + "-stored", "campaign": {"num": 5000}}

    def own():
        at = chance.uniform(0.2, 0.8, 2)
        pattern = (
            1 + 9 * np.exp(-(((q - 0.3 - 0.4 * (at.sum() > 1)) / 0.01) ** 2)) + chance.normal(0, 0.05, BINS)
        )
        where = {a["name"]: a["low"] + u * (a["high"] - a["low"]) for a, u in zip((x, y), at, strict=True)}
        return scan("stored", [where | {"pattern": pattern}])

    others = scan("someone else's", [{"x": 0.0, "y": 0.0, "pattern": np.ones(100)}] * 97)
    with closing(Publisher(f"127.0.0.1:{stack.ports['publish']}", serializer=wire.pack)) as publish:
        with running(tables | {"adjudicator": "paused"}) as until:
            until("state")
            for _ in range(STORED // 50):
                for pair in (pair for _ in range(50) for pair in own()):
                    publish(*pair)
                for _ in range(50):
                    until("measured")
        for rate in (1000, 10_000):
            with running(tables | {"adjudicator": "paused"}) as until:
                until("state")
                pairs, began = [*others * (3 * rate // len(others)), *own()], time.monotonic()
                for count, pair in enumerate(pairs):
                    if (early_s := began + count / rate - time.monotonic()) > 0.002:
                        time.sleep(early_s)
                    publish(*pair)
                sent = time.monotonic()
                until("measured")
                lag_s = time.monotonic() - sent
            lost = len(pairs) - until("stopped").facts["heard"]
            print(
                f"At {len(pairs) / (sent - began):,.0f} documents a second it ends {lag_s:.2f} s behind, "
                f"with {lost} lost (target: keep up with 1,000)"
            )
    began = time.monotonic()
    with running(tables) as until:
        until("queued")
        took_s = time.monotonic() - began
    print(
        f"From {STORED:,} points of {BINS:,} bins to the next plan queued: {took_s:.1f} s (target: under 5)"
    )


iocs = partial(launch, "sine-wafer", speedup=30)
with tempfile.TemporaryDirectory() as scratch, local_stack(Path(scratch, "stack"), iocs) as stack:
    os.environ.update(stack.keys)
    beamline = connect(stack.simulator.port)
    for motor in beamline.motors:  # so that moves hide none of the idle time
        motor.velocity.put(100 * motor.velocity.get())
    tables = stack.tables() | tables_of(beamline) | {"folder": f"{scratch}/campaign"}
    idle(stack, beamline, tables)
    listen_and_resume(stack, tables)
