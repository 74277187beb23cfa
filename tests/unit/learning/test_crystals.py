import random
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from sva_bluesky.learning.crystals import read_phase

EXAMPLES = Path(__file__).parents[3] / "examples" / "batio3"
CUBIC = (EXAMPLES / "cubic.cif").read_text()


def written(tmp_path, text, **how):
    (path := tmp_path / "phase.cif").write_text(text, **how)
    return path


def profile(phase):
    q = np.linalg.norm(phase.vectors, axis=1)
    return np.exp(-(((np.linspace(1, 5, 2000)[:, None] - q) / 0.005) ** 2)) @ phase.intensities


@pytest.mark.parametrize("name", ["rhombohedral", "orthorhombic", "tetragonal", "cubic"])
def test_reflections_agree_with_a_plain_sum_over_the_cell(name):
    import gemmi

    structure = gemmi.read_small_structure(str(EXAMPLES / f"{name}.cif"))
    sites, hkl = structure.get_all_unit_cell_sites(), np.array(list(product(range(-5, 6), repeat=3)))
    assert [sum(s.element.name == e for s in sites) * 5 / len(sites) for e in ("Ba", "Ti", "O")] == [1, 1, 3]
    q = 2 * np.pi * np.sqrt(structure.cell.calculate_1_d2_array(hkl.astype(np.int32)))
    forms = np.array([[s.element.it92.calculate_sf((v / 4 / np.pi) ** 2) for s in sites] for v in q])
    factors = np.sum(forms * np.exp(2j * np.pi * hkl @ np.array([s.fract.tolist() for s in sites]).T), axis=1)
    expected = np.exp(-(((np.linspace(1, 5, 2000)[:, None] - q) / 0.005) ** 2)) @ np.abs(factors) ** 2
    assert profile(read_phase(EXAMPLES / f"{name}.cif", 5.2)) == pytest.approx(expected, rel=1e-3, abs=1)


def test_strain_keeps_the_symmetry():
    strain = 0.01 * np.random.default_rng(0).standard_normal((3, 3))
    cubic, tetragonal = (read_phase(EXAMPLES / f"{name}.cif", 5) for name in ("cubic", "tetragonal"))
    spread = [np.ptp(p.strained(strain) / p.strained(0 * strain)) for p in (cubic, tetragonal)]
    assert spread[0] < 1e-12 and spread[1] > 1e-3


@pytest.mark.parametrize(
    ("text", "how"),
    [
        (CUBIC, {"encoding": "utf-8-sig", "newline": "\r\n"}),
        ("# Å\n" + CUBIC, {"encoding": "cp1252"}),
        ("data_global\n_journal_year 1993\n" + CUBIC.replace("4.006", "4.006(2)"), {}),
        (CUBIC.replace("_space_group_name_H-M_alt 'P m -3 m'", "_symmetry_space_group_name_H-M Pm-3m"), {}),
        (CUBIC.replace("Ba Ba", "Ba1 Ba2+").replace("O O", "O1 O2-"), {}),
    ],
    ids=["windows", "ansi", "journal", "old names", "ions"],
)
def test_a_file_as_others_write_it_gives_the_same_pattern(tmp_path, text, how):
    clean = profile(read_phase(EXAMPLES / "cubic.cif", 5))
    assert profile(read_phase(written(tmp_path, text, **how), 5)) == pytest.approx(clean, rel=0.1, abs=1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "one structure"),
        ("q,y\n1,2\n", "data_"),
        (CUBIC + CUBIC.replace("data_", "data_2"), "not 2"),
        (CUBIC.replace("4.006", "4,006"), "cell"),
        (CUBIC.replace("_cell_length_c 4.006", "_cell_length_c 5"), "symmetry"),
        (CUBIC.replace("P m -3 m", "Q"), "space group"),
        (CUBIC.replace("P m -3 m", "F d -3 m"), "two origins"),
        (CUBIC.replace("Ti Ti", "Qq Qq"), "'Qq'"),
        (CUBIC.replace("Ti 0.5", "Ti 0,5"), "not a number"),
        (CUBIC.replace("Ti 0.5", "Ti ?"), "not a number"),
        (CUBIC.replace("4.006", "400.6"), "reflections"),
    ],
    ids=range(11),
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, text, message):
    with pytest.raises(ValueError, match=f"phase.cif: .*{message}"):
        read_phase(written(tmp_path, text), 5)


def test_a_damaged_file_gives_a_phase_or_a_message(tmp_path):
    rng, words = random.Random(0), CUBIC.replace("\n", " \n ").split(" ")
    for _ in range(300):
        damaged = words[:]
        damaged[rng.randrange(len(words))] = rng.choice(
            ["", "?", "-1", "0", "1e9", "nan", "'", "loop_", "\0", "180"]
        )
        try:
            phase = read_phase(written(tmp_path, " ".join(damaged)), 5)
        except ValueError as error:
            assert "phase.cif" in str(error)
        else:
            assert np.isfinite(profile(phase)).all()
