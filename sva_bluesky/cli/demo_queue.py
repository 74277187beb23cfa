"""`sva demo --via queueserver`: the service, with a local facility around it."""

import logging
import os
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .. import api
from ..beamline import wire
from ..demo.stack import Stack
from ..extras import require
from ..queueserver.campaign_file import CampaignFile
from ..queueserver.logs import logging_to
from ..queueserver.serve import serve

TOPIC, ENDSTATION = "suggestions", "sim"
EVERY = 4  # the second agent suggests one point in so many


def tables_of(beamline: Any, approach: str | None = None) -> dict[str, Any]:
    """What a campaign file would say of the simulated beamline, without an end."""
    axes = [
        {"name": a.name, "device": motor.name, "low": a.low, "high": a.high, "resolution": a.resolution}
        | ({"approach": approach} if approach else {})
        for motor, a in zip(beamline.motors, beamline.axes, strict=True)
    ]
    campaign = {"distance": beamline.distance} | ({"mask": beamline.inside} if beamline.inside else {})
    tables = {
        "sample": beamline.title,
        "abscissa_label": beamline.abscissa_label,
        "axes": axes,
        "campaign": campaign,
    }
    if beamline.detector is not beamline.camera:
        return tables | {"detectors": [beamline.detector.name]}
    pattern = {"poni": str(beamline.poni), "pixel_mask": str(beamline.mask), "monitor": beamline.monitor.name}
    shutter = {"device": beamline.shutter.name}
    return tables | {
        "detectors": [beamline.camera.name, beamline.monitor.name],
        "pattern": pattern,
        "shutter": shutter,
    }


def run_service(
    stack: Stack, tables: Mapping[str, Any], stop: threading.Event, second_agent: bool = False, **config: Any
) -> bool:
    """`tables` are a campaign file's, without the servers. False if it halted."""
    for name in [name for name in os.environ if name.startswith(("QSERVER_", "TILED_"))]:
        del os.environ[name]
    os.environ.update(stack.keys, no_proxy="127.0.0.1")
    with stack.queue() as operator:  # after a kill, the agent could not tell a new queue from a stopped one
        operator.call("queue_autostart", enable=True)
    with ExitStack() as opened:
        opened.enter_context(logging_to(logging.FileHandler(stack.home / "agent.log")))
        if second_agent:
            more, config["progress"] = opened.enter_context(_second_agent(tables, config["progress"]))
            tables = {**tables, **more}
        file = CampaignFile.of({**stack.tables(), **tables}, Path())
        outcome = serve(file, stop, api.serve, api.draw, **config)
    stack.wait_stored()
    return outcome != "halted"


@contextmanager
def _second_agent(tables: Mapping[str, Any], progress: Callable[..., None]) -> Iterator[tuple[Any, Any]]:
    """It speaks as a bluesky-adaptive 0.4 agent does, over a mock Kafka, and asks for random points."""
    producer = require("confluent_kafka", "kafka").Producer({"test.mock.num.brokers": 1, "log_level": 0})
    [broker] = producer.list_topics(TOPIC, timeout=30).brokers.values()

    def arguments(position: Callable[[Any], Any]) -> list[Any]:
        return [tables["detectors"], *(part for a in tables["axes"] for part in (a["device"], [position(a)]))]

    def suggest_too(campaign: Any, proposal: Any) -> None:
        progress(campaign, proposal)
        if len(campaign) % EVERY == EVERY - 1 and proposal.plan is None:
            chance, uid = np.random.default_rng(len(campaign)), str(uuid.uuid4())
            args = arguments(lambda axis: chance.uniform(axis["low"], axis["high"]))
            plan = {"suggestion_uid": uid, "plan_name": "list_scan", "plan_args": args, "plan_kwargs": {}}
            message = {"agent_name": "wanderer", "uid": uid, "suggestions": {ENDSTATION: [plan]}}
            producer.produce(TOPIC, wire.pack(["agent_suggestions", message]))

    more = {
        "kafka": {"servers": f"{broker.host}:{broker.port}"},
        "suggestions": {"topics": [TOPIC], "endstation": ENDSTATION},
        "allowed_plans": [{"name": "list_scan", "args": arguments(lambda axis: f"{{{axis['name']}}}")}],
    }
    try:
        yield more, suggest_too
    finally:
        producer.purge()
