"""A facility's Tiled: one that keeps runs in MongoDB, and one whose keys have few rights."""

import secrets
import socket
import subprocess
import sys
from contextlib import closing, contextmanager, suppress

import numpy as np
import pytest
import yaml
from programs import program
from tiled.profiles import load_profiles

import sva_bluesky as sva
from sva_bluesky.beamline import past, tiled_client
from sva_bluesky.internals import tiled_http
from sva_bluesky.storage import tiled_store
from sva_bluesky.storage.folder import Folder
from sva_bluesky.storage.tidy import TidyRun

READ = ["read:data", "read:metadata"]
WRITE = [*READ, "create:node", "write:data", "write:metadata"]


@contextmanager
def serving(command, home, wait_until):
    """Runs a server whose command ends in --port, and gives the port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def listens():
        assert server.poll() is None, (home / "log").read_text()[-1000:]
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    with (
        (home / "log").open("w") as log,
        subprocess.Popen([*command, str(port)], stdout=log, stderr=log) as server,
    ):
        try:
            wait_until(listens)
            yield port
        finally:
            server.kill()


@pytest.fixture(scope="module")
def mongodb(tmp_path_factory, wait_until):
    """A tree for Tiled's configuration, on a real mongod."""
    home = tmp_path_factory.mktemp("mongodb")
    command = [program("mongod"), "--dbpath", home, "--bind_ip", "127.0.0.1", "--nounixsocket", "--port"]
    with serving(command, home, wait_until) as port:
        args = {"uri": f"mongodb://127.0.0.1:{port}/runs", "cache_ttl_partial": 0}
        yield {"path": "/", "tree": "databroker.mongo_normalized:MongoAdapter.from_uri", "args": args}


@pytest.fixture(scope="module")
def facility(request, tmp_path_factory, wait_until):
    """facility(path, scopes) -> an address, with a key that has only those scopes."""
    home, trees = tmp_path_factory.mktemp("tiled"), []
    storage = {"writable_storage": [str(home / "data"), f"duckdb:///{home}/tables.db"]}
    for name, own in (("sql", storage), ("bare", {})):
        args = {"uri": f"sqlite:///{home}/{name}.db", "init_if_not_exists": True}
        trees.append({"path": f"/{name}", "tree": "catalog", "args": args | own})
    with suppress(pytest.skip.Exception):
        trees.append(request.getfixturevalue("mongodb") | {"path": "/pdf/raw"})
    people = {"provider": "toy", "authenticator": "tiled.authenticators:DictionaryAuthenticator"}
    people["args"] = {"users_to_passwords": {"alice": "word"}}
    config = {
        "authentication": {"providers": [people], "secret_keys": [secrets.token_hex(32)]},
        "database": {"uri": f"sqlite:///{home}/keys.db", "init_if_not_exists": True},
        "trees": trees,
    }
    (home / "tiled.yml").write_text(yaml.safe_dump(config))
    command = [sys.executable, "-m", "tiled", "serve", "config", home / "tiled.yml", "--host", "127.0.0.1"]
    with (
        serving([*command, "--port"], home, wait_until) as port,
        tiled_http().Client(base_url=(api := f"http://127.0.0.1:{port}/api/v1")) as http,
    ):
        login = http.post("auth/provider/toy/token", data={"username": "alice", "password": "word"})
        bearer = {"Authorization": f"Bearer {login.json()['access_token']}"}

        def address(path, scopes):
            key = http.post("auth/apikey", json={"scopes": scopes, "expires_in": None}, headers=bearer)
            return f"{api}/metadata/{path}?api_key={key.json()['secret']}"

        yield address


@pytest.fixture(params=["sql", pytest.param("pdf/raw", marks=pytest.mark.tools)])
def connect(request, facility):
    """connect(scopes) -> a client."""
    if request.param != "sql":
        request.getfixturevalue("mongodb")
    return lambda scopes: tiled_client.connect(facility(request.param, scopes))


@pytest.fixture
def profile(examples, tmp_path, monkeypatch):
    """profile(uri) writes the manual's profile for this database, and gives its name as an input."""
    monkeypatch.setattr("tiled.profiles.paths", [tmp_path])

    def write(uri):
        text = examples("servers.md", "yaml")[1].replace("mongodb://localhost:27017/pdf", uri)
        (tmp_path / "profiles.yml").write_text(text)
        load_profiles.cache_clear()
        return "databroker:pdf"

    yield write
    load_profiles.cache_clear()


def test_the_check_of_a_write_needs_no_right_to_delete_and_leaves_nothing(connect):
    client = connect(WRITE)
    before = list(client)
    tiled_store.check_writable(client)
    for scopes in (READ, [scope for scope in WRITE if scope != "write:data"]):
        with pytest.raises(sva.UserError, match="refuses a write: 401 Unauthorized"):
            tiled_store.check_writable(connect(scopes))
    assert list(client) == before


def test_the_check_finds_a_server_without_storage(facility):
    with pytest.raises(sva.UserError, match="refuses a write: 405"):
        tiled_store.check_writable(tiled_client.connect(facility("bare", WRITE)))


def test_half_a_run_is_completed_or_named_and_holds_up_no_other(connect, rig, no_picture, caplog):
    client = connect(WRITE)
    rig.run(num=2)
    half = rig.documents[:3]
    rig.run(num=3)
    tiled_store.store(client, TidyRun(half[0][1]["uid"], half.copy, None))
    with closing(Folder(rig.folder)) as folder, folder.tiled(client):
        waiting = folder.journal.runs_not_in(tiled_client.address(client))
    first, second = (start["uid"] for start in rig.emitted("start"))
    assert client[second].metadata["stop"]
    if tiled_client.is_mongodb(client):
        assert not waiting and len(sva.read(client, uids=[first, second])) == 3
    else:
        assert waiting == [first] and f"half of run {first}" in caplog.text


@pytest.mark.tools
def test_a_campaign_goes_to_mongodb_and_comes_back(facility, mongodb, profile, rig, beamline, no_picture):
    address = facility("pdf/raw", WRITE)
    devices = {"detectors": [beamline.camera], "shutter": beamline.shutter}
    plan = rig.run(beamline.cryostream, 200, 400, **devices, num=3, tiled=address, md={"sample_name": "bto"})
    assert not [text for text in rig.said if "failed" in text]
    client, [start] = tiled_client.connect(address), rig.emitted("start")
    assert past.find(client, {"sample_name": "bto"}, since=start["time"]) == [start["uid"]]

    for source in (address, profile(mongodb["args"]["uri"])):
        points = sva.read(source, query={"sample_name": "bto"})
        np.testing.assert_allclose([point["pattern"] for point in points], plan.campaign.y)
        assert [point["temperature"] for point in points] == list(plan.campaign.x[:, 0])
    key = address.rpartition("=")[2].encode()
    assert not [path for path in rig.folder.rglob("*") if path.is_file() and key in path.read_bytes()]


def test_a_database_that_is_away_is_named(profile, dead_port):
    with pytest.raises(ConnectionError, match=r"catalog 'pdf': ServerSelectionTimeoutError$"):
        sva.read(profile(f"mongodb://me:word@127.0.0.1:{dead_port}/pdf?serverSelectionTimeoutMS=1"))
