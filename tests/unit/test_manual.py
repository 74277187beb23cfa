"""The manual's links lead somewhere, its commands exist, and its examples run."""

import re
import shlex
from types import SimpleNamespace

import pytest
from manual import PAGES

import sva_bluesky as sva
from sva_bluesky.cli.main import app


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {"", *(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_commands(page):
    text = page.read_text(encoding="utf-8")
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (name, anchor)
    for block in re.findall(r"^```.*?^```", text.replace("\\\n", ""), re.DOTALL | re.MULTILINE):
        if block.startswith("```console"):  # a generated line of usage
            continue
        for command in re.findall(r"^(?:\.venv/bin/)?sva (.*)", block, re.MULTILINE):
            assert app.parse_args(shlex.split(command, comments=True))[0].__module__.startswith("sva_bluesky")


@pytest.mark.parametrize("page", ["README.md", "explore.md"])
def test_the_examples_of_explore_run(page, examples, rig, no_picture, tmp_path, monkeypatch):
    """On soft devices, whose spectra need no geometry, and with fewer points than a night has."""
    monkeypatch.chdir(tmp_path)
    explore, plans = sva.explore, []

    def briefly(*args, **options):
        plans.append(explore(*args, **options | {"poni": None, "num": 3, "tiled": False}))
        return plans[-1]

    monkeypatch.setattr(sva, "explore", briefly)
    rig.x.limits = (-10, 500)
    detectors = dict.fromkeys(("det", "pilatus", "spectrometer"), rig.detector)
    exec(
        examples(page)[0],
        {"RE": rig.RE, "cryostream": rig.x, "stage": SimpleNamespace(x=rig.x, y=rig.y), **detectors},
    )
    assert [len(plan.campaign) for plan in plans] == [3, 3]
