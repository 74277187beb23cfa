"""CURVE keys for the ZMQ proxy and a login for Kafka, from a campaign file and from `sva analyse`."""

import socketserver
import struct
import threading
from contextlib import closing

import pytest
import zmq
from zmq.auth import CURVE_ALLOW_ANY, create_certificates, load_certificate
from zmq.auth.thread import ThreadAuthenticator

from sva_bluesky.beamline import sources, wire
from sva_bluesky.beamline.credentials import kafka_options
from sva_bluesky.errors import UserError
from sva_bluesky.queueserver.campaign_file import CampaignFile
from sva_bluesky.queueserver.consumer import listen

PASSWORD = "open$esame"
KAFKA_YML = f"""
abort_run_on_kafka_exception: true
bootstrap_servers:
  - SERVER
producer_consumer_security_config:
  security.protocol: SASL_PLAINTEXT
  sasl.mechanisms: PLAIN
runengine_producer_config:
  acks: 0
  message.timeout.ms: 3000
  sasl.username: beamline
  sasl.password: {PASSWORD}
"""


@pytest.fixture
def hear(tmp_path):
    """hear(**tables) -> the listener of a campaign file that lies in tmp_path."""
    usual = {"sample": "s", "folder": "c", "watch_only": True, "axes": [{"name": "T", "low": 0, "high": 1}]}
    return lambda **tables: closing(listen(CampaignFile.of(usual | tables, tmp_path)))


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(sources, "ANSWER_S", 0.7)


@pytest.fixture
def proxy(tmp_path):
    """An output socket as bluesky's proxy sets it up, which knows the agent's key and not the stranger's."""
    (known := tmp_path / "clients").mkdir()
    create_certificates(known, "agent")
    create_certificates(tmp_path, "stranger")
    public, secret = load_certificate(create_certificates(tmp_path, "proxy")[1])
    with zmq.Context() as context:
        (guard := ThreadAuthenticator(context)).start()
        guard.configure_curve(location=known)
        with context.socket(zmq.XPUB) as socket:
            socket.curve_publickey, socket.curve_secretkey, socket.curve_server = public, secret, True
            socket.linger, socket.rcvtimeo = 0, 60_000
            yield socket, f"127.0.0.1:{socket.bind_to_random_port('tcp://127.0.0.1')}", guard
        guard.stop()


@pytest.mark.parametrize("own", [{"secret_key": "clients/agent.key_secret"}, {}])
def test_documents_come_over_curve(proxy, hear, own):
    socket, address, guard = proxy
    if not own:
        guard.configure_curve(location=CURVE_ALLOW_ANY)
    with hear(documents={"zmq": address, "server_key": "proxy.key", **own}) as source:
        socket.recv()
        socket.send(b" start " + wire.pack({"uid": "a", "time": 1}))
        assert source.poll(60) == [("start", {"uid": "a", "time": 1})]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "server_key"),
        ({"server_key": "stranger.key"}, "Is server_key its public CURVE key?"),
        ({"server_key": "proxy.key", "secret_key": "stranger.key_secret"}, "it does not know the key"),
        ({"server_key": "proxy.key", "secret_key": "stranger.key"}, "holds no secret key"),
        ({"secret_key": "stranger.key_secret"}, "secret_key needs server_key"),
        ({"server_key": "proxy.key", "secret_key": PASSWORD}, "must each name a file"),
        ({"server_key": __file__}, "is not a CURVE certificate"),
    ],
)
def test_a_wrong_key_is_named(proxy, hear, impatient, keys, message):
    with pytest.raises((ConnectionError, UserError)) as refusal:
        hear(documents={"zmq": proxy[1], **keys})
    assert message in str(refusal.value) and PASSWORD not in str(refusal.value)


def test_analyse_takes_the_keys(proxy, command, tmp_path):
    socket, address, _ = proxy
    keys = "--server-key", tmp_path / "proxy.key", "--secret-key", tmp_path / "clients/agent.key_secret"
    command(f"tcp://{address}", *keys, "--idle", 0.3)
    assert socket.recv() == b"\x01"  # its subscription


class Login(socketserver.StreamRequestHandler):
    """As much of a Kafka broker as hears a login and refuses it. librdkafka's mock cluster has no SASL."""

    HANDSHAKE, VERSIONS = 17, 18

    def handle(self):
        while size := self.rfile.read(4):
            request = self.rfile.read(int.from_bytes(size))
            if b"beamline" in request:
                return self.server.logins.append(request)
            kind, version = struct.unpack_from(">hh", request)
            if kind == self.VERSIONS:  # only version 0 of each request is known here
                body = struct.pack(">hi6h", 35 * bool(version), 2, self.HANDSHAKE, 0, 0, self.VERSIONS, 0, 0)
            else:
                body = struct.pack(">hih5s", 0, 1, 5, b"PLAIN")
            self.wfile.write(struct.pack(">i", 4 + len(body)) + request[4:8] + body)


@pytest.fixture
def logins(tmp_path):
    """What a broker was sent, whose address is in tmp_path / "kafka.yml"."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Login) as server:
        server.logins, server.daemon_threads = [], True
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        (tmp_path / "kafka.yml").write_text(
            KAFKA_YML.replace("SERVER", "{}:{}".format(*server.server_address))
        )
        yield server.logins
        server.shutdown()


def test_analyse_logs_in_to_kafka_and_shows_no_password(logins, command, tmp_path, impatient, caplog):
    status, said = command("kafka:///runs", "--kafka-file", tmp_path / "kafka.yml")
    assert logins[0].endswith(f"\0beamline\0{PASSWORD}".encode())
    assert status == 2 and "SASL" in said and PASSWORD not in said + caplog.text
    status, said = command(f"kafka://beamline:{PASSWORD}@localhost/runs")
    assert status == 2 and "--kafka-file" in said and PASSWORD not in said


def test_a_campaign_may_take_the_password_from_the_environment(logins, hear, impatient, monkeypatch):
    tables = {"kafka": {"file": "kafka.yml", "config": {"sasl.password": "$SVA_WORD"}}}
    tables["documents"] = {"topics": ["runs"]}
    with pytest.raises(UserError, match="a variable that the environment does not have"):
        hear(**tables)
    monkeypatch.setenv("SVA_WORD", "another")
    with pytest.raises(ConnectionError, match="SASL"):
        hear(**tables)
    assert logins[0].endswith(b"\0beamline\0another")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("sasl.password: ", "sasl.password: [", "not valid YAML, at line"),
        ("sasl.password: ", "sasl.password: !!python/name:os.", "not valid YAML, at line 12"),
        ("bootstrap_servers", "servers", "must have bootstrap_servers"),
        ("producer_config:", "producer_config: |", "runengine_producer_config must hold options"),
    ],
)
def test_a_damaged_kafka_file_is_not_quoted(tmp_path, old, new, message):
    (path := tmp_path / "kafka.yml").write_text(KAFKA_YML.replace(old, new))
    with pytest.raises(UserError, match=message) as refusal:
        kafka_options(path)
    assert PASSWORD not in str(refusal.value)


def test_the_manuals_kafka_file_gives_its_whole_login(tmp_path, examples):
    (path := tmp_path / "kafka.yml").write_text(examples("servers.md", "yaml")[0])
    options = kafka_options(path)
    assert options.pop("bootstrap.servers") == "kafka1.example.org:9092,kafka2.example.org:9092"
    assert (len(options), options["security.protocol"], options["sasl.username"]) == (
        5,
        "SASL_SSL",
        "beamline",
    )
