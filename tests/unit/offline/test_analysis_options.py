import inspect
import json

import numpy as np
import pytest

import sva_bluesky as sva
from sva_bluesky.config.analysis import AnalysisConfig, ReadConfig
from sva_bluesky.config.reduction import Reduction


@pytest.mark.parametrize(("name", "model"), [("read", ReadConfig), ("analyse", AnalysisConfig)])
def test_the_signature_has_every_option_of_the_model(name, model):
    _, *options = inspect.signature(getattr(sva, name)).parameters.values()
    assert all(option.annotation is not option.empty for option in options)
    # A reduction's default is None, so that one which is given can override a recorded campaign's.
    defaults = {name: field.default for name, field in model.model_fields.items()}
    assert {o.name: o.default for o in options} == defaults | dict.fromkeys(Reduction.model_fields)
    assert all(f"{option}: " in getattr(sva, name).__doc__ for option in defaults)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"distance": "far"}, "distance must be"),
        ({"distance": "lost.safetensors"}, "no model file"),
        ({"sugest": 1}, "Did you mean suggest"),
        ({"suggest": 101}, "suggest must be"),
        ({"axes": "x,x"}, "axes: give distinct names"),
        ({"mask": 3}, "an array or the name of a file"),
        ({"mask": "a.npy", "pixel_mask": "b.npy"}, "only one"),
        ({"readers": {"raw": list}}, 'as in ".raw"'),
        ({"pattern": ["a", "b"]}, "one name"),
        ({"query": {"a": 1}}, "query would have no effect"),
        ({"stream": "other"}, "stream would have no effect"),
    ],
)
def test_a_mistake_is_named_before_any_file_is_read(options, message):
    with pytest.raises(sva.UserError, match=message):
        sva.analyse("absent.xy", **options)


def test_an_option_for_files_is_refused_for_runs():
    with pytest.raises(sva.UserError, match="names would have no effect"):
        sva.read("absent.jsonl", names="{T}K")


def test_the_manuals_file_reader(tmp_path, sample, examples, monkeypatch):
    sample.write(tmp_path / "scans/calibrant.xy", 0)
    for i, part in enumerate(np.split(sample.TEMPERATURES, 2)):
        steps = [{"T": t, "q": sample.Q.tolist(), "I": sample.pattern(t).tolist()} for t in part]
        (tmp_path / f"scans/{i}.scan").write_text(json.dumps(steps))
    monkeypatch.chdir(tmp_path)
    exec(examples("analyse.md")[1], names := {})
    result = names["result"]
    assert [t.position for t in result.findings.transitions] == pytest.approx([315], abs=5)
    assert result.sources[11] == "1.scan:1" and result.findings.abscissa_label == "Q (1/Å)"
    assert "calibrant.xy" in str(result)


def test_a_reader_may_replace_a_usual_one_and_give_a_monitor(tmp_path):
    (path := tmp_path / "a.json").touch()
    points = [{"x": x, "i0": -x, "pattern": [x, 2 * x]} for x in (1, 2)]
    found = sva.read(path, readers={".json": lambda _: points}, monitor="i0")
    assert [(p["x"], *p["pattern"]) for p in found] == [(1, 1, 2), (2, 1, 2)] and "i0" not in found[0]


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ({"pattern": [1, 2]}, "a list of dictionaries"),
        ([{"pattern": ["a", "b"]}], "of numbers"),
        ([{"pattern": [1, 2], "abscissa": [1, 2, 3]}], "as long as its abscissa"),
        ([{"pattern": [1, 2], "abscissa": [1, 1]}], "rise or fall"),
        ([{"pattern": [1, 2], "x": "left"}], "'left' for x"),
    ],
)
def test_what_a_reader_gives_is_checked(tmp_path, points, message):
    (tmp_path / "a.raw").touch()
    with pytest.raises(sva.UserError, match=f"a.raw: .*{message}"):
        sva.read(tmp_path, readers={".raw": lambda _: points})
