import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from ophyd import Signal

from sim_iocs import launch
from sva_bluesky.beamline.simulated import connect

SVA = Path(sys.executable).with_name("sva")


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_it_listens_on_loopback_only_whatever_the_shell_says(simulate, monkeypatch):
    monkeypatch.setenv("EPICS_CAS_INTF_ADDR_LIST", "127.0.0.2")
    sim, beamline = simulate()
    assert {link.laddr.ip for link in psutil.Process(sim.pid).net_connections()} == {"127.0.0.1"}
    assert re.fullmatch(r"(127\.0\.0\.1:\d+ ?)+", os.environ["EPICS_CA_ADDR_LIST"])
    assert beamline.cryostream.position == pytest.approx(150, abs=0.2)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_sva_sim_says_how_to_connect_and_leaves_nothing_behind(ending, wait_until):
    with subprocess.Popen(
        [SVA, "sim", "four-phase"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as parent:
        try:
            beamline = connect(int(re.search(r":(\d+)", parent.stdout.readline())[1]))
            (child,) = psutil.Process(parent.pid).children()
            assert beamline.title == "Four-phase library"
            assert os.getpgid(child.pid) != parent.pid  # out of reach of the terminal's Ctrl-C
        finally:
            os.killpg(parent.pid, ending)
        assert parent.stderr.read() == ""
    wait_until(lambda: gone(child))
    assert parent.returncode == (0 if ending == signal.SIGINT else -signal.SIGKILL)
    assert not beamline.frames.exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample": "gold"}, "no sample 'gold'. Choose from batio3"),
        ({"speedup": 0}, "speed-up must be above 0"),
        ({"speedup": float("nan")}, "speed-up must be above 0"),
        ({"seed": -1}, "seed must be 0 or more"),
        ({"sample": "sine-wafer", "hysteresis": 2}, "against temperature"),
        ({"port": 70000}, "port must be"),
        ({"replay": "absent.npz"}, "absent.npz"),
        ({"log": "absent/iocs.log"}, "absent/iocs.log"),
    ],
)
def test_a_mistake_is_named_before_anything_starts(options, message):
    with pytest.raises((ValueError, OSError), match=message), launch(**options):
        pytest.fail("it started")


def test_the_examples_in_the_manual_run(examples, rig, no_picture, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("".join(examples("simulator.md")[:2]), names)
    assert names["reached"] == 5 and list(tmp_path.glob("frames/*.h5"))
    rig.x.limits, shutter = (80, 500), Signal(name="shutter", value=0)
    rig.spectrum = lambda x: np.full(9, 25.0 + shutter.get())
    sva = SimpleNamespace(explore=lambda detectors, *axis, **options: rig.plan(*axis, **options))
    devices = {"pilatus": rig.detector, "cryostream": rig.x, "fast_shutter": shutter}
    exec(examples("safety.md")[0], {"RE": rig.RE, "sva": sva, **devices})
    assert (np.load(rig.folder / "series.npz")["y"] == 40).all() and shutter.get() == -20


def test_a_port_in_use_and_a_port_with_no_simulator_are_named():
    with socket.socket() as mine:
        mine.bind(("127.0.0.1", 0))
        port = mine.getsockname()[1]
        with pytest.raises(ConnectionError, match=f"No simulator answers on 127.0.0.1:{port}"):
            connect(port, timeout=0.1)
        with pytest.raises(OSError, match=f"cannot use port {port}"), launch(port=port):
            pytest.fail("it started")


def test_no_search_goes_to_the_servers_that_the_shell_names():
    with socket.socket(type=socket.SOCK_DGRAM) as facility, launch() as sim:
        facility.bind(("127.0.0.1", 0))
        facility.setblocking(False)
        address = f"127.0.0.1:{facility.getsockname()[1]}"
        code = f"from sva_bluesky.beamline.simulated import connect; print(connect({sim.port}).title)"
        shell = {**os.environ, "EPICS_CA_ADDR_LIST": address, "EPICS_CA_NAME_SERVERS": address}
        assert b"Barium titanate" in subprocess.check_output([sys.executable, "-c", code], env=shell)
        with pytest.raises(BlockingIOError):
            facility.recv(1)
