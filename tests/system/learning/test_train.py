import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import sva_bluesky as sva
from sim_iocs.batio3 import TRANSITIONS_K, barium_titanate
from sva_bluesky.cli.main import main

ROOT = Path(__file__).parents[3]
CIFS = sorted(map(str, (ROOT / "examples" / "batio3").glob("*.cif")))
SAMPLE, X = barium_titanate(), np.linspace(150, 445, 60)[:, None]
Y, Q = np.array([SAMPLE.measure(x, np.random.default_rng(i)) for i, x in enumerate(X)]), SAMPLE.abscissa


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    np.savez(series := folder / "series.npz", x=X, axis=Q, y=Y)
    brief = ["--steps", "250", "--networks", "2"]
    assert (
        main(["train", *CIFS, "--like", str(series), *brief, "--out", str(folder / "cnn.safetensors")]) == 0
    )
    assert main(["train", str(series), "--steps", "400", "--out", str(folder / "vae.safetensors")]) == 0
    return folder


@pytest.mark.parametrize("name", ["cnn", "vae"])
def test_a_trained_model_leads_a_campaign_to_the_transitions(folder, name):
    distance, rng = sva.load_distance(str(folder / f"{name}.safetensors")), np.random.default_rng(1)
    campaign = sva.Campaign([sva.Axis("T", 150, 445)], distance=distance, num=45)
    while points := campaign.suggest(1):
        campaign.ingest([{**points[0], "pattern": SAMPLE.measure(np.array([points[0]["T"]]), rng)}])
    found = campaign.transitions()
    assert [t.position for t in found] == pytest.approx(TRANSITIONS_K, abs=3)


@pytest.mark.parametrize("name", ["cnn", "vae"])
def test_a_model_ignores_brightness_and_binning_but_not_the_phase(folder, name):
    model, finer = sva.load_distance(folder / f"{name}.safetensors"), np.linspace(6, 0.2, 3597)
    moved = np.linalg.norm(model(1e3 * np.interp(finer, Q, Y[35]), finer) - model(Y[35], Q))
    assert moved < 0.1 * np.linalg.norm(model(Y[59], Q) - model(Y[35], Q))


def test_the_name_of_a_model_serves_as_the_distance_of_a_command(folder, tmp_path, capsys):
    distance = ["--distance", str(folder / "cnn.safetensors")]
    assert main(["analyse", str(folder / "series.npz"), *distance, "--out", str(tmp_path / "out")]) == 0
    expected = sva.scientific_value(X, Y, "neighbour", sva.load_distance(distance[1]), abscissa=Q)
    assert sva.load(tmp_path / "out").values() == pytest.approx(
        (expected - expected.min()) / np.ptp(expected)
    )
    # A campaign's folder is training data in turn, and the same seed gives the same model.
    for name in "ab":
        out = str(tmp_path / f"{name}.safetensors")
        assert main(["train", str(tmp_path / "out"), "--steps", "20", "--out", out]) == 0
    assert (tmp_path / "a.safetensors").read_bytes() == (tmp_path / "b.safetensors").read_bytes()


def test_a_wrong_scale_of_q_is_refused_by_a_model_and_allowed_for_by_training(folder, tmp_path, capsys):
    model = sva.load_distance(folder / "cnn.safetensors")
    with pytest.raises(ValueError, match=r"peaks lie at 1\.(19|20)\d times"):
        sva.scientific_value(X, Y, g=model, abscissa=1.2 * Q)
    with pytest.raises(ValueError, match=r"runs from 10\.2 to 16"):
        sva.scientific_value(X, Y, g=model, abscissa=Q + 10)
    with pytest.raises(ValueError, match="needs their abscissa"):
        sva.scientific_value(X, Y[:, :500], g=model)
    np.savetxt(like := tmp_path / "one.xy", np.column_stack([1.2 * Q, Y[0]]))
    out = tmp_path / "wide.safetensors"
    assert main(["train", *CIFS, "--like", str(like), "--steps", "10", "--out", str(out)]) == 0
    assert re.search(r"1\.(19|20)\d times", capsys.readouterr().out)
    assert sva.scientific_value(X, Y, g=sva.load_distance(out), abscissa=1.2 * Q).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([CIFS[0]], "2 to 50 CIF files"),
        ([CIFS[0], CIFS[0]], "the same pattern"),
        ([CIFS[0], "none.cif"], "none.cif"),
        ([*CIFS, "series.npz"], "either"),
        (["series.npz", "--q", "1", "2"], "need CIF files"),
        ([*CIFS, "--q", "5", "1"], "must rise"),
        ([*CIFS, "--q", "0.2", "1.2"], "no reflection"),
        ([*CIFS, "--width", "0"], "widths of a peak"),
        ([*CIFS, "--steps", "0"], "--steps"),
        ([*CIFS, "--out", "model.pt"], "must end in"),
        ([*CIFS, "--out", "cnn.safetensors"], "exists"),
    ],
)
def test_a_mistake_exits_2_and_writes_nothing(folder, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(folder)
    assert main(["train", "--out", "new.safetensors", *arguments]) == 2
    assert message in capsys.readouterr().err and not (folder / "new.safetensors").exists()


def test_without_gemmi_the_extra_is_named(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "gemmi", None)
    assert main(["train", *CIFS, "--out", str(tmp_path / "m.safetensors")]) == 2
    assert '"cif"' in capsys.readouterr().err


def test_a_file_that_is_no_model_is_refused(folder, tmp_path):
    good, path = (folder / "cnn.safetensors").read_bytes(), tmp_path / "m.safetensors"
    tensors = safetensors.torch.load(good)

    def stamped(**change):
        about = {"format": 1, "phases": list("abcd"), "members": 2} | change
        return safetensors.torch.save(tensors, {"sva": json.dumps(about)})

    torch.save(tensors, path)
    others = [path.read_bytes(), b"", good[:-9], safetensors.torch.save(tensors)]
    for content in [
        *others,
        stamped(members=10**9),
        stamped(members=1),
        stamped(phases=[]),
        stamped(format=2),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"m\.safetensors (is not a model|has format 2)"):
            sva.load_distance(path)
    with pytest.raises(ValueError, match="no model file"):
        sva.load_distance({"xrd": "none.safetensors"})


def test_a_plain_function_loads_no_torch():
    code = "import sva_bluesky as sva, sys; sva.scientific_value([0, 1], [1, 2], g=sva.load_distance(abs))"
    subprocess.run([sys.executable, "-c", code + "; assert 'torch' not in sys.modules"], check=True)


def test_the_examples_in_the_manual_run(folder, tmp_path, monkeypatch, examples):
    monkeypatch.chdir(tmp_path)
    Path("batio3.safetensors").write_bytes((folder / "cnn.safetensors").read_bytes())
    names = {}
    for example in examples("distances.md"):
        exec(example, names)
    assert names["value"].argmax() in (24, 25) and names["campaign"].suggest(1)
