"""What a campaign loads, seen in a process of its own."""

import subprocess
import sys


def test_torch_waits_until_a_model_is_needed():
    code = "import sys, sva_bluesky as s; s.Campaign([s.Axis('x', 0, 1)]).suggest(); print(*sys.modules)"
    assert "torch" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
