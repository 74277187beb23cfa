"""Listeners for other processes' documents. They have no threads: the libraries buffer what arrives."""

import logging
import pickle
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from heapq import merge
from typing import Any

import zmq
from zmq.utils.monitor import recv_monitor_message

from ..errors import UserError
from ..extras import require
from .credentials import SERVERS, File, curve_options
from .wire import MAX_BYTES, Pair, checked, unpack

log = logging.getLogger(__name__)
ANSWER_S = 10.0
BATCH = 2000  # messages in one poll
BACKLOG = 200_000  # messages that may wait while the reader is busy
PICKLE = b"\x80"  # how protocols 2 and up begin. In msgpack it is an empty map, so no document.
REFUSALS: dict[int, str] = {
    zmq.EVENT_HANDSHAKE_FAILED_AUTH: "it does not know the key. Give a secret_key whose public key it has",
    zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL: "either it needs a server_key, or it takes none",
    zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL: "it closed the connection. Is server_key its public CURVE key?",
}


class Source(ABC):
    """Building one waits for its server, and raises ConnectionError. Close it after use."""

    garbage = 0  # messages that were skipped
    objection = ""  # to the latest of them
    gaps = 0  # reconnections, before each of which messages may have been lost
    connected = True
    missing: Sequence[str] = ()  # topics

    def poll(self, timeout_s: float = 0.0) -> list[Pair]:
        """What has arrived, waiting so long for the first message."""
        pairs = []
        for message in self._receive(timeout_s):
            try:
                if len(message) > MAX_BYTES:
                    raise UserError(f"its {len(message)} bytes are over the limit of {MAX_BYTES}")
                pairs.append(checked(*self._decode(message)))
            except Exception as error:  # decoders raise what they like
                self.skip(str(error) or type(error).__name__)
        return pairs

    def skip(self, objection: str) -> None:
        """Count a message as garbage. Ever fewer are logged, so that a flood cannot fill the disk."""
        self.garbage, self.objection = self.garbage + 1, objection[:300]
        if self.garbage <= 4 or self.garbage.bit_count() == 1:
            log.warning("Skipped a message (%d so far): %s", self.garbage, self.objection)

    def bookmark(self) -> dict[str, int]:
        """Where a later listener could take over, if the server keeps messages."""
        return {}

    @abstractmethod
    def _receive(self, timeout_s: float) -> Iterator[bytes]: ...

    @abstractmethod
    def _decode(self, message: bytes) -> Sequence[Any]: ...

    @abstractmethod
    def close(self) -> None: ...


class ZmqSource(Source):
    """The output of bluesky's ZMQ proxy, as HOST:PORT or a full address. A prefix picks one publisher.

    `server_key` and `secret_key` are the CURVE certificates of the proxy and of this listener.
    """

    def __init__(
        self,
        address: str,
        prefix: str = "",
        trust_pickle: bool = False,
        server_key: File | None = None,
        secret_key: File | None = None,
    ) -> None:
        self._load: Callable[[bytes], Any] = pickle.loads if trust_pickle else _no_pickle
        curve = curve_options(server_key, secret_key)
        self._context = zmq.Context()
        self._socket = socket = self._context.socket(zmq.SUB)
        socket.rcvhwm, socket.heartbeat_ivl, socket.heartbeat_timeout = BACKLOG, 5_000, 30_000
        socket.subscribe(f"{prefix} " if prefix else "")
        self._monitor = socket.get_monitor_socket(
            zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED | sum(REFUSALS)
        )
        self._refusal = ""
        self.connected, self.gaps, deadline = False, -1, time.monotonic() + ANSWER_S
        try:
            for option, key in curve.items():
                socket.set(option, key)
            socket.connect(address if "://" in address else f"tcp://{address}")
            while not self.connected:
                if time.monotonic() > deadline:
                    raise TimeoutError(self._refusal or "no answer. Is that the proxy's output port?")
                self._watch(100)
        except (zmq.ZMQError, TimeoutError) as error:
            self.close()
            raise ConnectionError(f"cannot listen to the ZMQ proxy at {address}: {error}") from None

    def _watch(self, timeout_ms: int = 0) -> None:
        while self._monitor.poll(timeout_ms):
            event = recv_monitor_message(self._monitor)["event"]
            self.connected = event == zmq.EVENT_HANDSHAKE_SUCCEEDED
            self._refusal = REFUSALS.get(event, self._refusal)
            self.gaps, timeout_ms = self.gaps + self.connected, 0

    def _receive(self, timeout_s: float) -> Iterator[bytes]:
        self._watch()
        for count in range(BATCH):
            if not self._socket.poll(0 if count else int(1000 * timeout_s)):
                return
            yield self._socket.recv()

    def _decode(self, message: bytes) -> Sequence[Any]:
        if len(parts := message.split(b" ", 2)) < 3:
            raise UserError("it is not a prefix, a name and a document")
        return parts[1].decode(), self._load(parts[2]) if parts[2][:1] == PICKLE else unpack(parts[2])

    def close(self) -> None:
        self._context.destroy(linger=0)


def _no_pickle(body: bytes) -> Any:
    raise UserError(
        "it is a pickle, which can run any code, so it was not read. Have the Publisher send msgpack or, "
        "if you trust all who can reach the proxy, set pickle = true under [documents] in the campaign file "
        "(for sva analyse, --trust-pickle)"
    )


class KafkaSource(Source):
    """Topics in bluesky-kafka's format, from now or from a bookmark.

    `config` goes to librdkafka, and names the brokers if `servers` does not.
    It joins no consumer group, so it starts at once and takes no messages from other readers.
    """

    def __init__(
        self,
        servers: str | None,
        topics: Sequence[str],
        config: Mapping[str, Any] | None = None,
        bookmark: Mapping[str, int] | None = None,
    ) -> None:
        self._kafka = kafka = require("confluent_kafka", "kafka")
        config = config or {}
        servers, errors = servers or config[SERVERS], {}
        own = {SERVERS: servers, "enable.auto.commit": False, "auto.offset.reset": "earliest"}
        own["error_cb"] = lambda error: errors.update({error.code(): error.str()})
        usual = {"group.id": "sva", "fetch.wait.max.ms": 50, "log_level": 2}
        try:
            self._consumer = kafka.Consumer({**usual, **config, **own})
        except kafka.KafkaException as error:
            raise UserError(f"Kafka's configuration is refused: {error.args[0].str()}") from None
        self._next: dict[str, int] = {}
        self._bookmark, self._sought_at = bookmark or {}, 0.0
        self.missing: list[str] = list(topics)  # a topic may come into being with its first message
        try:
            self._seek(from_start=False)
        except kafka.KafkaException as error:
            self.close()  # which also calls error_cb
            where = f"{', '.join(topics)} from Kafka at {servers}"
            why = errors.get(kafka.KafkaError._AUTHENTICATION) or errors.get(kafka.KafkaError._SSL)
            raise ConnectionError(f"cannot read {where}: {why or error.args[0].str()}") from None
        for topic in self.missing:
            log.warning("Kafka has no topic %s yet", topic)

    def _seek(self, from_start: bool) -> None:
        self._sought_at = time.monotonic()
        for topic in list(self.missing):
            about = self._consumer.list_topics(topic, timeout=ANSWER_S).topics[topic]
            if about.error and about.error.code() != about.error.UNKNOWN_TOPIC_OR_PART:
                raise self._kafka.KafkaException(about.error)
            places = [self._kafka.TopicPartition(topic, number) for number in about.partitions]
            for place in places:
                first, end = self._consumer.get_watermark_offsets(place, timeout=ANSWER_S)
                key = f"{topic}/{place.partition}"
                usual = first if from_start or topic in self._bookmark else end
                place.offset = self._next[key] = min(self._bookmark.get(key, usual), end)
            if places:
                self._consumer.incremental_assign(places)
                self.missing.remove(topic)

    def _receive(self, timeout_s: float) -> Iterator[bytes]:
        if self.missing and time.monotonic() - self._sought_at > 1:
            with suppress(self._kafka.KafkaException):
                self._seek(from_start=True)
        partitions = defaultdict(list)
        for count in range(BATCH):
            if (message := self._consumer.poll(0 if count else timeout_s)) is None:
                break
            if message.error():  # librdkafka reconnects by itself
                log.warning("Kafka: %s", message.error().str())
            else:
                partitions[key := f"{message.topic()}/{message.partition()}"].append(message)
                self._next[key] = message.offset() + 1
        # nslsii spreads its runs over the partitions, and a backlog comes one partition after the other.
        for message in merge(*partitions.values(), key=lambda message: message.timestamp()[1]):
            yield message.value() or b""

    def _decode(self, message: bytes) -> Sequence[Any]:
        name, doc = unpack(message)
        return name, doc

    def bookmark(self) -> dict[str, int]:
        return self._next | dict.fromkeys(self.missing, 0)

    def close(self) -> None:
        self._consumer.close()
