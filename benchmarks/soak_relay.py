"""Stands between the soak's agent and the manager, to make the manager look idle or to delay a removal."""

import json
import threading
import time

import zmq

IDLE = {"manager_state": "idle", "worker_environment_state": "idle", "re_state": "idle"}
IDLE |= {"running_item_uid": None, "items_in_queue": 0, "plan_queue_uid": "none"}
EMPTY = {"items": [], "running_item": {}, "plan_queue_uid": "none"}


class Relay:
    def __init__(self, manager, key):
        self.idle_until, self.before_removal = 0.0, []
        context = zmq.Context.instance()
        self._front, self._back = context.socket(zmq.ROUTER), context.socket(zmq.DEALER)
        self._back.curve_publickey, self._back.curve_secretkey = zmq.curve_keypair()
        self._back.curve_serverkey = key.encode()
        self._back.connect(manager)
        self.address = f"tcp://127.0.0.1:{self._front.bind_to_random_port('tcp://127.0.0.1')}"
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self):
        while True:
            for socket in zmq.select([self._front, self._back], [], [])[0]:
                *envelope, body = socket.recv_multipart()
                message = json.loads(body)
                if socket is self._front:
                    while message["method"] == "queue_item_remove" and self.before_removal:
                        self.before_removal.pop()()
                    self._back.send_multipart([*envelope, body])
                    continue
                if time.time() < self.idle_until:
                    message |= (
                        IDLE if "manager_state" in message else EMPTY if "running_item" in message else {}
                    )
                self._front.send_multipart([*envelope, json.dumps(message).encode()])
