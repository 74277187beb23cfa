"""A client of bluesky-queueserver's manager, over ZMQ or through its HTTP server."""

import json
import os
import time
from collections.abc import Mapping
from enum import StrEnum
from http import HTTPStatus
from typing import Any
from urllib.parse import urlparse

from ..errors import UserError

ANSWER_S = 10.0
TASK_S = 120.0
EDITS = ("queue_item_add", "queue_item_remove", "queue_autostart", "queue_stop", "queue_stop_cancel")
STUCK = "the queueserver's manager is stuck: it reports a running queue, but runs nothing. Restart it"


class ManagerState(StrEnum):
    """Those of its states that matter here."""

    IDLE = "idle"
    STARTING_QUEUE = "starting_queue"
    EXECUTING_QUEUE = "executing_queue"
    PAUSED = "paused"


def seems_stuck(status: Mapping[str, Any]) -> str | None:
    """The version of its history, if its queue runs and its worker does not. Between plans, that is brief."""
    going = status["manager_state"] in (ManagerState.STARTING_QUEUE, ManagerState.EXECUTING_QUEUE)
    return status["plan_history_uid"] if going and status["worker_environment_state"] == "idle" else None


class QueueError(ConnectionError):
    """The manager did not answer. What was asked may or may not have been done."""


class Refused(QueueError):
    """The manager answered, and said no."""


class QueueClient:
    """For one thread. An address that begins with http is the HTTP server's.

    Keys come from QSERVER_ZMQ_PUBLIC_KEY, QSERVER_HTTP_SERVER_API_KEY and QSERVER_LOCK_KEY.
    """

    def __init__(
        self,
        address: str,
        user: str = "sva",
        group: str = "primary",
        environment: Mapping[str, str] = os.environ,
    ) -> None:
        self._lock = {"lock_key": key} if (key := environment.get("QSERVER_LOCK_KEY")) else {}
        self._who: dict[str, str] = {}  # the HTTP server takes both from the key
        self._api: Any
        self.address = address.replace(urlparse(address).netloc, urlparse(address).netloc.rpartition("@")[2])
        if address.startswith("http"):
            from bluesky_queueserver_api.comm_threads import ReManagerComm_HTTP_Threads as Http

            self._api = Http(http_server_uri=address, timeout=ANSWER_S)
            self._api.set_authorization_key(api_key=environment.get("QSERVER_HTTP_SERVER_API_KEY"))
        else:
            from bluesky_queueserver_api.comm_threads import ReManagerComm_ZMQ_Threads as Zmq

            key = environment.get("QSERVER_ZMQ_PUBLIC_KEY")
            self._api = Zmq(zmq_control_addr=address, zmq_public_key=key, timeout_recv=ANSWER_S)
            self._who = {"user": user, "user_group": group}

    def call(self, method: str, **params: Any) -> dict[str, Any]:
        """One of the manager's methods, with the user and the lock's key filled in."""
        if method in ("queue_item_add", "function_execute"):
            params |= self._who
        elif method.endswith("_allowed") and self._who:
            params["user_group"] = self._who["user_group"]
        if method in (*EDITS, "function_execute"):
            params |= self._lock
        json.dumps(params, allow_nan=False)  # the client would hang for good on what is not JSON
        api = self._api
        try:
            return api.send_request(method=method, params=params)
        except (api.RequestFailedError, api.HTTPClientError) as error:
            # The HTTP server answers for a silent manager.
            if (
                isinstance(error, api.RequestFailedError)
                or error.response.status_code != HTTPStatus.REQUEST_TIMEOUT
            ):
                raise Refused(f"the queueserver refused {method}: {str(error)[:500]}") from None
        except (api.RequestTimeoutError, api.HTTPRequestError, api.HTTPServerError):
            pass
        raise QueueError(f"the queueserver at {self.address} does not answer")

    def objection(self, plan: Mapping[str, Any]) -> str | None:
        """Why the manager would never take this call of a plan, by its own rules."""
        from bluesky_queueserver import validate_plan

        plans, devices = (self.call(what)[what] for what in ("plans_allowed", "devices_allowed"))
        valid, why = validate_plan(plan, allowed_plans=plans, allowed_devices=devices)
        return None if valid else why.partition("\nPlan: ")[0]

    def execute(self, function: str, **kwargs: Any) -> Any:
        """Call a function in the worker, beside any plan that is running. Its error raises UserError."""
        item = {"item_type": "function", "name": function, "kwargs": kwargs}
        task = self.call("function_execute", item=item, run_in_background=True)["task_uid"]
        deadline = time.monotonic() + TASK_S
        while (answer := self.call("task_result", task_uid=task))["status"] != "completed":
            if time.monotonic() > deadline:
                raise QueueError(f"{function} gave no answer within {TASK_S:g} s")
            time.sleep(0.1)
        if not answer["result"]["success"]:
            raise UserError(answer["result"]["msg"].split("function': ", 1)[-1].removeprefix("Exception: "))
        return answer["result"]["return_value"]

    def close(self) -> None:
        self._api.close()
