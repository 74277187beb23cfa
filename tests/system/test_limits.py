"""Input past the stated limits is refused under a cap on memory and CPU time."""

import subprocess
import sys

CAPPED = """
import resource
import numpy as np, psutil, pytest
import sva_bluesky as sva
from sva_bluesky.agent.adjudication.commands import Suggest
from sva_bluesky.beamline import wire
from sva_bluesky.reduction.reducer import Reducer

def huge(*shape):
    return np.broadcast_to(np.float32(1), shape)

def campaign(**options):
    return sva.Campaign([sva.Axis("x", 0, 1)], **options)

campaign().ingest([{"x": 0, "pattern": [1, 2]}])  # so that all is loaded
me = psutil.Process()
resource.setrlimit(resource.RLIMIT_AS, (me.memory_info().vms + 400_000_000,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(sum(me.cpu_times()[:2])) + 20,) * 2)

for limit, job in [
    ("20", lambda: sva.Campaign([sva.Axis(f"x{n}", 0, 1) for n in range(5000)])),
    ("20000", lambda: campaign(num=10**9)),
    ("20000", lambda: campaign().suggest(10**9)),
    ("20000", lambda: campaign().ingest([{"x": 0.5, "pattern": huge(50_000)}] * 100_000)),
    ("100000", lambda: campaign().ingest([{"x": 0.5, "pattern": huge(10**10)}])),
    ("16", lambda: campaign().ingest([{"x": 0.5, "pattern": {str(n): huge(90_000) for n in range(5000)}}])),
    ("1000000", lambda: campaign(candidates=huge(10**10, 1))),
    ("100", lambda: campaign(constraints=["x <= 1"] * 10**6)),
    ("500", lambda: campaign(constraints=["(" * 10**7 + "x"])),
    ("40000000", lambda: Reducer().reduce(huge(10**5, 10**5))),
    ("10000", lambda: Reducer().reduce(huge(10**6, 1000, 1000))),
    ("1000", lambda: Suggest(points=[{"position": {"x": 0.5}}] * 10**4)),
    ("exceeds|limit", lambda: wire.unpack(b"\\xdd\\xff\\xff\\xff\\xff")),  # it claims four billion items
    ("", lambda: wire.unpack(b"\\x91" * 10**7)),
]:
    with pytest.raises(ValueError) as refusal:
        job()
    said = str(refusal.value).replace(",", "").replace(" million", "000000")
    assert any(word in said for word in limit.split("|")), (limit, said)
    print(".", end="")
"""


def test_input_past_each_limit_is_refused_cheaply():
    done = subprocess.run([sys.executable, "-c", CAPPED], capture_output=True, text=True)
    assert done.stdout == "." * 14, done.stderr[-2000:]
