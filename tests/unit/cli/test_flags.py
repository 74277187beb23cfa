"""How words become options, and what reaches the terminal."""

import shlex
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sva_bluesky.cli.main import app, main
from sva_bluesky.config.analysis import AnalysisConfig
from sva_bluesky.text import printable


def parsed(line):
    bound = app.parse_args(shlex.split(line))[1]
    return bound.args, bound.kwargs


def test_analyse_passes_on_only_what_was_given():
    (inputs,), options = parsed(
        "analyze a.xy [1] --out o --suggest 0 --suggest 3 --range -1,5 --no-flip --own-units "
        "--uid a --uid b --query n=3 --query name=x=y --path-map /a=/b --monitor none --polarization -0.5 "
        "--distance m.safetensors --dark false --idle 2 --mask m --normalise none"
    )
    assert inputs == ["a.xy", "[1]"]
    assert options == {
        "out": "o",
        "suggest": 3,
        "abscissa_range": [-1, 5],
        "flip": False,
        "own_units": True,
        "idle_s": 2,
        "pixel_mask": "m",
        "uids": ["a", "b"],
        "query": [("n", 3), ("name", "x=y")],
        "path_map": [("/a", "/b")],
        "monitor": "none",
        "polarization": -0.5,
        "distance": "m.safetensors",
        "dark": False,
        "normalise": "none",
    }


def test_analyse_has_a_flag_for_each_option_that_words_can_give():
    flags = {each.field_info.name for each in app["analyse"].assemble_argument_collection()}
    assert set(AnalysisConfig.model_fields) - flags == {"reducer", "readers", "report", "progress", "mask"}


@pytest.mark.parametrize(("time", "seconds"), [("3h", 10800), ("90min", 5400), ("1.5 m", 90), ("600", 600)])
def test_a_budget_has_units(time, seconds):
    assert parsed(f"demo --out o --budget '{time}'")[1]["budget_s"] == seconds


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "name a command"),
        ("anlayse x", "anlayse"),
        ("demo", "--out"),
        ("demo --out o --pionts 3", "--pionts"),
        ("demo --out o --points 2.7", "not a whole number"),
        ("demo --out o --budget soon", "such as 3h"),
        ("demo --out o --via mail", "queueserver"),
        ("demo --out o --second-agent", "needs --via"),
        ("demo batio3 --replay s.npz --out o", "not both"),
        ("sim --speedup 0", "speed-up"),
        ("analyse x", "--out"),
        ("analyse --out o", "INPUT"),
        ("analyse x --out o --range 1", "two numbers"),
        ("analyse x --out o --query name", "KEY=VALUE"),
        ("bench --seeds 1.5", "not a whole number"),
        ("train a.cif --out m.safetensors --q 1", "--q"),
        ("status http://[", "not a dashboard's address"),
    ],
)
def test_a_mistake_in_usage_exits_with_2(line, cause, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(shlex.split(line)) == 2
    assert cause in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_control_characters_do_not_reach_the_terminal(rig, no_picture, tmp_path, capsys):
    odd = "a\x1b]0;title\x07\x9b2J\rz"
    rig.run(num=2, strategy="grid", units=odd, dashboard=False)
    capsys.readouterr()
    assert [main([command, str(tmp_path / odd)]) for command in ("init", "init", "report")] == [0, 2, 2]
    assert main(["status", str(rig.folder)]) == 0
    said = "".join(capsys.readouterr())
    assert said.replace("\n", "").isprintable() and r"a\x1b]0;title\x07\x9b2J\rz" in said


@settings(derandomize=True, database=None, deadline=None)
@given(st.text(st.characters(codec=None, max_codepoint=0xFFFF)))
def test_any_text_becomes_one_line_that_xml_can_hold(text):
    shown = printable(text)
    assert (ElementTree.fromstring(f"<t>{escape(shown)}</t>".encode()).text or "") == shown
    assert len(shown.splitlines()) <= 1 and (shown == text or not text.isprintable())
    assert printable(f"{text}\nz", multiline=True).endswith("\nz")
