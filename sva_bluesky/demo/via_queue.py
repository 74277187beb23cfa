"""Runs a demo's campaigns as a service, with a local facility around it."""

import logging
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from threading import Event
from typing import Any

import numpy as np

from ..beamline import wire
from ..config.demo import DemoConfig
from ..extras import require
from .campaigns import Facility, Tables
from .stack import Launch, Stack, local_stack

TOPIC, ENDSTATION = "suggestions", "sim"
EVERY = 4  # the second agent suggests one point in so many


@contextmanager
def facility(config: DemoConfig, iocs: Launch) -> Iterator[Facility]:
    with local_stack(config.out / "stack", iocs) as stack:
        from ..beamline.simulated import connect

        for name in [name for name in os.environ if name.startswith(("QSERVER_", "TILED_"))]:
            del os.environ[name]  # these would name a real beamline's servers
        os.environ.update(stack.keys, no_proxy="127.0.0.1")
        yield connect(stack.simulator.port), partial(_run, config, stack)


def _run(config: DemoConfig, stack: Stack, tables: Tables, stop: Event, **options: Any) -> bool:
    from .. import api
    from ..queueserver.campaign_file import CampaignFile
    from ..queueserver.logs import logging_to
    from ..queueserver.serve import Outcome, serve

    with stack.queue() as operator:  # after a kill, the agent could not tell a new queue from a stopped one
        operator.call("queue_autostart", enable=True)
    with logging_to(logging.FileHandler(stack.home / "agent.log")), ExitStack() as opened:
        if config.second_agent:
            tables, options["progress"] = opened.enter_context(_second_agent(tables, options["progress"]))
        outcome = serve(CampaignFile.of(stack.tables() | tables), stop, api.serve, **options)
    stack.wait_stored()
    return outcome is not Outcome.HALTED


@contextmanager
def _second_agent(tables: Tables, progress: Callable[..., None]) -> Iterator[tuple[Tables, Any]]:
    """It speaks as a bluesky-adaptive 0.4 agent does, over a mock Kafka, and asks for random points."""
    producer = require("confluent_kafka", "kafka").Producer({"test.mock.num.brokers": 1, "log_level": 0})
    [broker] = producer.list_topics(TOPIC, timeout=30).brokers.values()

    def arguments(position: Callable[[Any], Any]) -> list[Any]:
        return [tables["detectors"], *(part for a in tables["axes"] for part in (a["device"], [position(a)]))]

    def suggest_too(campaign: Any, proposal: Any) -> None:
        progress(campaign, proposal)
        if len(campaign) % EVERY == EVERY - 1 and proposal.plan is None:
            rng, uid = np.random.default_rng(len(campaign)), str(uuid.uuid4())
            args = arguments(lambda axis: rng.uniform(axis["low"], axis["high"]))
            plan = {"suggestion_uid": uid, "plan_name": "list_scan", "plan_args": args, "plan_kwargs": {}}
            message = {"agent_name": "wanderer", "uid": uid, "suggestions": {ENDSTATION: [plan]}}
            producer.produce(TOPIC, wire.pack(["agent_suggestions", message]))

    more = {
        "kafka": {"servers": f"{broker.host}:{broker.port}"},
        "suggestions": {"topics": [TOPIC], "endstation": ENDSTATION},
        "allowed_plans": [{"name": "list_scan", "args": arguments(lambda axis: f"{{{axis['name']}}}")}],
    }
    try:
        yield tables | more, suggest_too
    finally:
        producer.purge()
