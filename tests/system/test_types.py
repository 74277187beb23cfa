"""A user's type checker sees the public names and their options."""

import re
from pathlib import Path

from mypy import api

PROGRAM = """\
import sva_bluesky as sva
campaign = sva.Campaign([sva.Axis("T", 150, 445, speed=0.1)], num=3)
position: float = campaign.transitions()[0].position
sva.explore([], None, 0, 1, num=3, speed={"x": 0.1}, one_way="up").campaign.plot()
sva.explor([], None, 0, 1)
sva.explore([], None, 0, 1, nmu=3)
sva.explore([], None, 0, 1, num="3")
sva.Campaign([], strategy="best")
sva.analyse("ramp", nmes="*")
campaign.transition()
"""


def test_mypy_finds_each_mistake_and_nothing_else(monkeypatch, tmp_path):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    monkeypatch.chdir(Path(__file__).parents[2])
    said = api.run(["--follow-imports", "silent", str(program)])[0]
    assert re.findall(r"program.py:(\d+): error", said) == ["5", "6", "7", "8", "9", "10"], said
