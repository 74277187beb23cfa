"""The HTTP API, the Python client, the commands that use it, and the webhook."""

import json
import shutil
import socket
import stat
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import numpy as np
import pytest

import sva_bluesky as sva
from sva_bluesky.cli.main import main
from sva_bluesky.dashboard.address import Address
from sva_bluesky.dashboard.server import showing

RESUME = json.dumps({"kind": "resume"})
PATHS = ["/", "/plotly.js", "/openapi.json", "/api/status", "/api/log", "/api/view", "/api/orders", "/no"]


def call(url, path, body=None, token=True, **headers):
    parts = urlsplit(url)
    if token:
        headers["Authorization"] = f"token {parts.query.removeprefix('token=') if token is True else token}"
    connection = HTTPConnection(parts.netloc, timeout=90)
    try:
        connection.request(
            "POST" if body else "GET", path, body, {"Content-Type": "application/json"} | headers
        )
        reply = connection.getresponse()
        return reply.status, reply.read()
    finally:
        connection.close()


@pytest.mark.parametrize("token", [False, "0" * 48, "é"])
def test_every_request_needs_the_token(idle, token):
    assert {call(idle.client.url, path, token=token)[0] for path in PATHS} == {403}
    assert call(idle.client.url, "/api/orders", RESUME, token=token)[0] == 403
    assert idle.client.status()["mode"] == "paused"


def test_other_origins_and_host_names_are_refused_even_with_the_token(idle):
    url = idle.client.url
    for origin in ("http://elsewhere.example", "null", "http://127.0.0.1:1"):
        assert call(url, "/api/orders", RESUME, Origin=origin)[0] == 403
    for host in ("elsewhere.example", "localhost.elsewhere.example:80", "192.0.2.1"):
        assert call(url, "/api/orders", RESUME, Host=host, Origin=f"http://{host}")[0] == 403
    for tunnel in ("localhost:9000", "[::1]:9000"):
        assert call(url, "/api/status", Host=tunnel, Origin=f"http://{tunnel}")[0] == 200
    assert idle.client.status()["mode"] == "paused"


def test_the_address_is_on_loopback_and_private(idle, tmp_path):
    assert idle.client.url.startswith("http://127.0.0.1:")
    assert f"Dashboard: {idle.client.url}" in idle.said[0]
    assert stat.S_IMODE((idle.folder / "dashboard.json").stat().st_mode) == 0o600
    shutil.copy(idle.folder / "dashboard.json", tmp_path)
    assert Address.of(tmp_path) is None


def test_openapi_describes_the_orders_and_the_status(idle):
    described = json.loads(call(idle.client.url, "/openapi.json")[1])
    assert {"Suggest", "Narrow", "TimedStatus", "Verdict"} <= described["components"]["schemas"].keys()
    assert described["paths"]["/api/orders"]["post"]["security"]


@pytest.mark.parametrize(
    "body, status, cause",
    [
        ('{"kind": "move"}', 422, "move"),
        ('{"kind": "suggest", "points": [{"position": {"x": NaN}}]}', 422, "finite"),
        ('{"kind": "extend", "num": 5, "speed": 1}', 422, "speed"),
        ('{"kind": "exclude", "row": 99999999999999999999}', 422, "row"),
        ('{"kind": "resume", "author": "\\ud800"}', 422, "author"),
        ("{", 422, "JSON"),
        ("[" * 100_000, 400, "pars"),
    ],
    ids=range(7),
)
def test_a_malformed_order_is_refused_by_name(idle, body, status, cause):
    code, reply = call(idle.client.url, "/api/orders", body)
    assert code == status and cause in json.loads(reply)["detail"]


def test_requests_have_limits(idle):
    assert call(idle.client.url, "/api/orders", "{}", **{"Content-Length": "2000000"})[0] == 413
    assert (
        call(idle.client.url, "/api/orders", "2\r\n{}\r\n0\r\n\r\n", **{"Transfer-Encoding": "chunked"})[0]
        == 411
    )
    assert call(idle.client.url, "/api/patterns?" + "&row=1" * 41)[0] == 422
    assert call(idle.client.url, "/api/frame?row=1")[0] == 404


def test_the_example_in_the_manual_steers_a_campaign(running, examples, monkeypatch):
    rig = running()
    monkeypatch.chdir(rig.folder.parent)
    exec(examples("dashboard.md")[0], {})
    rig.thread.join()
    assert 2.5 in rig.x.targets and len(rig.x.targets) == 14
    assert all(2 <= x <= 8 for x in rig.x.targets)
    assert rig.query("SELECT outcome FROM suggestions WHERE author='fitter'") == [("measured",)]


def test_no_command_passes_a_hard_limit(running, wait_until):
    client = (rig := running(adjudicator="review")).client
    assert not client.narrow({"x": (15, 20)}).accepted
    client.narrow({"x": (-5, 20)})
    assert "outside" in client.suggest({"x": np.float32(11)}).reason
    with pytest.raises(ValueError, match="priority"):
        client.suggest({"x": 1}, priority=1000)
    wait_until(lambda: client.log()["open"])
    first = client.log()["open"][0]["proposal"]
    assert client.reject(first["id"]).accepted
    wait_until(lambda: client.log()["open"])
    second = client.log()["open"][0]["proposal"]
    assert client.approve(second["id"]).accepted
    wait_until(lambda: client.status()["points"])
    assert rig.x.targets == [second["position"]["x"]] != [first["position"]["x"]]
    assert client.exclude(1).accepted and client.log()["excluded"] == [1]
    assert [order["accepted"] for order in client.log()["orders"]][2:] == [False, True, True, True]


@pytest.mark.parametrize("insist", [False, True])
def test_on_a_one_way_axis_a_point_waits_for_the_sweep_unless_insisted_on(running, insist):
    rig = running(num=6, one_way="up")
    assert rig.client.suggest({"x": 8}, priority=1, insist=insist).accepted
    rig.client.resume()
    rig.thread.join()
    assert (rig.x.targets.index(8) == 0) == insist


@pytest.fixture
def lossy():
    """lossy(url) -> an address of the same agent, through which the reply to the first command gets lost."""

    class Relay(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, reply = call(server.url, self.path, body)
            server.commands += bool(body)
            if not (body and server.commands == 1):
                self.send_response(status)
                self.end_headers()
                self.wfile.write(reply)

        do_POST = do_GET

    def relayed(url):
        server.url, server.commands = url, 0
        return f"http://127.0.0.1:{server.server_port}/"

    with HTTPServer(("127.0.0.1", 0), Relay) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield relayed
        server.shutdown()


def test_a_command_whose_reply_is_lost_is_carried_out_once(running, lossy, capsys):
    client = (rig := running()).client
    assert sva.connect(lossy(client.url)).suggest({"x": 3}, repeat=True).accepted
    assert len(client.log()["open"]) == 1
    assert main(["resume", lossy(client.url)]) == 0
    assert "Done: the campaign goes on" in capsys.readouterr().out
    rig.thread.join()
    assert rig.query("SELECT count(*) FROM orders") == [(2,)]


def test_status_pause_and_resume(running, capsys):
    rig = running(adjudicator="review")
    assert main(["pause", str(rig.folder)]) == main(["status", str(rig.folder)]) == 0
    assert {"Mode: paused", "Mode after the pause: review", "Points: 0 of 12", "x: 0"} <= set(
        capsys.readouterr().out.splitlines()
    )
    assert main(["resume", rig.client.url]) == main(["dashboard", str(rig.folder)]) == 0
    assert rig.client.url in capsys.readouterr().out
    assert main(["status", str(rig.folder), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["mode"] == "review"


def test_the_commands_on_other_folders(finished, tmp_path, capsys):
    assert main(["status", str(finished.folder)]) == 0
    said = capsys.readouterr().out
    assert "Ended: all 14 points are measured" in said and f"\nx: {finished.x.targets[-1]:.6g} " in said
    assert main(["pause", str(finished.folder)]) == 2
    assert "no agent" in capsys.readouterr().err
    for command in ("status", "dashboard", "report"):
        assert main([command, str(tmp_path)]) == 2
        assert "not a campaign's folder" in capsys.readouterr().err


def test_a_finished_folder_is_read_only(finished):
    def files():
        return {path: path.read_bytes() for path in finished.folder.iterdir() if path.is_file()}

    before = files()
    with showing(finished.folder) as url:
        assert "1 transition" in sva.connect(url).answer()[0]
        with pytest.raises(ValueError, match="read-only"):
            sva.connect(url).exclude(1)
    assert files() == before


def test_a_port_in_use_is_named_before_anything_moves(rig):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ValueError, match="cannot listen"):
        rig.run(num=2, dashboard=f"127.0.0.1:{taken.getsockname()[1]}")
    assert not rig.x.targets


@pytest.mark.parametrize("options", [{}, {"objectives": [sva.Maximise("value")], "num": 9}])
def test_looking_changes_no_suggestion(RE, tmp_path, no_picture, options):
    from soft_rig import Rig

    from sva_bluesky.dashboard.scene import Scene

    def look(campaign, proposal):
        if len(campaign):
            assert Scene(list(range(len(campaign))), campaign.findings()).charts

    plain, watched = Rig(RE, tmp_path / "plain"), Rig(RE, tmp_path / "watched")
    plain.run(**{"num": 18} | options)
    watched.run(**{"num": 18} | options, progress=look)
    assert watched.x.targets == plain.x.targets


@pytest.mark.parametrize("option", ["mask", "distance"])
def test_the_agents_thread_draws_only_what_needs_a_users_function(running, wait_until, monkeypatch, option):
    code = {"mask": lambda x: x < 9.5, "distance": lambda a, b: np.abs(a - b).max()}[option]
    client = (rig := running(num=40, **{option: code})).client
    findings, asked = sva.Campaign.findings, []
    monkeypatch.setattr(sva.Campaign, "findings", lambda *args: asked.append(1) or findings(*args))
    rig.spoil[rig.exposures + 16] = lambda y: client.pause() and y
    client.resume()
    wait_until(lambda: client.status()["state"] == "paused" and client.status()["points"])
    for command in (lambda: None, lambda: client.exclude(2), lambda: client.exclude(2, False)):
        command()
        view = json.loads(call(client.url, "/api/view")[1])
        assert view["values"] == pytest.approx(sva.load(rig.folder, **{option: code}).values())
    assert "1 transition" in client.answer()[0] and bool(asked) == (option == "distance")


@pytest.fixture
def hook():
    """An address that fails once, and the messages that it then takes."""
    heard = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            heard.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(503 if len(heard) == 1 else 200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield f"http://127.0.0.1:{server.server_port}/", heard
        server.shutdown()


def test_the_webhook_hears_of_an_end_and_of_a_halt(rig, hook, no_picture):
    url, heard = hook
    rig.run(num=3, webhook=url)
    rig.spoil = dict.fromkeys(range(4, 9), lambda y: y * np.nan)
    rig.run(num=5, webhook=url, max_failures=2, dashboard=False)
    assert [(message["state"], message["points"]) for message in heard[1:]] == [("ended", 3), ("halted", 3)]
    assert "2 tries in a row failed" in heard[-1]["text"]
    with pytest.raises(ValueError, match="http"):
        rig.run(num=9, webhook="hooks.example")
