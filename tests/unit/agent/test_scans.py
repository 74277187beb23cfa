"""Runs of single numbers as patterns, from documents shaped like those of an XAS beamline."""

import json

import numpy as np
import pytest
from event_model import compose_run, pack_event_page
from scipy.special import expit

import sva_bluesky as sva
from sva_bluesky.agent.formulas import Formula
from sva_bluesky.agent.intake import Intake, Reduction
from sva_bluesky.beamline.documents import Listener
from sva_bluesky.errors import SetupError

ENERGIES = np.r_[np.arange(7080, 7105, 5), np.arange(7105, 7140, 0.7), np.arange(7140, 7200, 4)]
XANES = {"axes": "T", "abscissa": "dcm_energy", "pattern": "ln(I0/It)"}


def absorption(energy, kelvin=300):
    edge = 7120 - 4 * expit((kelvin - 520) / 4)
    return 0.4 + expit((energy - edge) / 2) + 0.5 * np.exp(-(((energy - edge - 8) / 5) ** 2))


def run(columns, kelvin=300, status="success", count=None, paged=False, baseline=True, **md):
    """The temperature is in the baseline, or else in each event."""
    length = len(next(iter(columns.values())))
    hints = {"dimensions": [[["dwell"], "primary"], [["dcm_energy"], "primary"]]}
    made = compose_run(
        metadata={"num_points": length, "motors": ["dwell", "dcm_energy"], "hints": hints} | md
    )
    pairs = [("start", made.start_doc)]

    def stream(name, rows):
        keys = {key: {"source": "", "dtype": "number", "shape": [], "units": "eV"} for key in rows[0]}
        about = made.compose_descriptor(name, keys)
        events = [about.compose_event(row, dict.fromkeys(row, 0.0)) for row in rows]
        pairs.append(("descriptor", about.descriptor_doc))
        pairs.extend([("event_page", pack_event_page(*events))] if paged else [("event", e) for e in events])

    if baseline:
        stream("baseline", [{"T": kelvin}])
    columns = columns if baseline else columns | {"T": kelvin + 0.01 * np.cos(np.arange(length))}
    stream("primary", [{key: float(columns[key][n]) for key in columns} for n in range(count or length)])
    return [*pairs, ("stop", made.compose_stop(status))] if status else pairs


def scan(kelvin=300, energies=ENERGIES, beam=1.0, **options):
    flux = beam * np.linspace(100, 90, len(energies))
    mu = absorption(energies, kelvin)
    columns = {"dcm_energy": energies, "I0": flux, "It": flux * np.exp(-mu), "Fe-1": flux * mu}
    return run(columns, kelvin, **options)


@pytest.fixture
def saved(tmp_path):
    def save(*runs):
        (path := tmp_path / "runs.jsonl").write_text("\n".join(json.dumps(p) for each in runs for p in each))
        return path

    return save


def test_each_scan_is_one_pattern_on_the_first_ones_energies(saved, caplog):
    picture = run({"webcam": [3.0]}, num_points=1)
    alignment = run({"pitch": [1, 2, 3], "I0": [1, 9, 1], "It": [1, 2, 1]})
    scans = [
        scan(300),
        scan(400, ENERGIES[::-1] + 0.05, paged=True),
        scan(500, np.arange(7080, 7197, 0.3), baseline=False),
        scan(600, np.repeat(ENERGIES, 2), beam=0.6),
    ]
    points = sva.read(saved(picture, alignment, *scans), **XANES)
    assert [point["T"] for point in points] == pytest.approx([300, 400, 500, 600], abs=0.01)
    for point in points:
        np.testing.assert_allclose(point["abscissa"], ENERGIES)
        np.testing.assert_allclose(point["pattern"], absorption(ENERGIES, point["T"]), atol=0.004)
    assert picture[0][1]["uid"][:8] in caplog.text


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"count": 30, "status": "abort"}, "ended with the status 'abort' after 30 points"),
        ({"count": 66}, "only 66 of its 70 points"),
        ({"count": 30, "status": None}, "has not ended"),
        ({"energies": ENERGIES[:40]}, "runs from 7080 to 7128.8, but the earlier ones from 7080 to 7196"),
        ({"beam": np.where(np.arange(70) < 50, 1, 0.01)}, "no beam during the measurement"),
        ({"beam": 0.0}, "no beam during the measurement"),
    ],
)
def test_a_scan_that_is_not_whole_is_left_out_with_its_reason(saved, caplog, options, reason):
    points = sva.read(saved(scan(300), scan(400, **options), scan(500)), **XANES)
    assert [point["T"] for point in points] == [300, 500] and reason in caplog.text


def test_a_scan_that_lost_an_event_on_the_way_is_left_out(saved, caplog):
    gappy = scan(400, num_points=None)
    assert len(sva.read(saved(scan(), gappy[:-2] + gappy[-1:]), **XANES)) == 1
    assert "only 69 of its 70 points" in caplog.text


@pytest.mark.parametrize(
    ("options", "scale"),
    [({"pattern": "Fe-1/I0", "monitor": "I0"}, 1), ({"pattern": "Fe-1", "monitor": "I0"}, 95)],
)
def test_the_monitor_is_divided_out_once_at_each_energy(saved, options, scale):
    for point in sva.read(saved(scan(300), scan(301, beam=0.6)), **XANES | options):
        np.testing.assert_allclose(point["pattern"], scale * absorption(ENERGIES))


@pytest.mark.parametrize("baseline", [True, False])
def test_the_points_of_a_scan_never_pass_for_patterns(saved, baseline):
    path = saved(*(scan(kelvin, baseline=baseline) for kelvin in (300, 400, 500)))
    with pytest.raises(sva.UserError, match="set abscissa to 'dcm_energy' or 'dwell'"):
        sva.read(path, axes="T", pattern="It")


def test_a_live_campaign_takes_a_hand_scan_of_its_axis_but_not_one_that_only_reads_it():
    def first_point(documents):
        listener, intake = Listener(), Intake(Reduction(pattern="It"), {"T": lambda at, target: None})
        for pair in documents:
            listener(*pair)
        return intake.extract(intake.select(listener.take())[0], last_try=True)

    heated = scan(baseline=False, motors=["T"], hints={"dimensions": [[["T"], "primary"]]})
    assert first_point(heated).pattern
    with pytest.raises(SetupError, match="set abscissa to"):
        first_point(scan(baseline=False))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pattern": "ln(I0/Itt)"}, "uses 'Itt', which is not among the detectors' readings: Fe-1, I0, It"),
        ({"pattern": "__import__('os').getcwd()"}, "A formula may hold names"),
        ({"abscissa": "energy"}, "abscissa='energy' is not among"),
        ({"pattern": None}, "unclear which reading is the pattern"),
        ({"axes": ()}, "--axes"),
    ],
)
def test_a_mistake_in_the_keys_is_named(saved, options, message):
    with pytest.raises(sva.UserError, match=message):
        sva.read(saved(scan(300), scan(400)), **XANES | options)


@pytest.mark.parametrize(
    "text", ["I0.real", "I0[0]", "1e999*I0", "2", "(" * 400, "I0 if It else 1", "I0\0", ""]
)
def test_what_is_no_arithmetic_is_only_a_name(text):
    assert Formula.of(text, ["I0", "It"]).inputs == (text,)


def test_the_edge_is_found_from_scans(saved):
    rng = np.random.default_rng(0)
    runs = [scan(kelvin, ENERGIES + rng.normal(0, 0.02, 70)) for kelvin in range(400, 640, 8)]
    analysis = sva.analyse(saved(*runs), **XANES, suggest=0)
    [found] = analysis.campaign.transitions()
    assert (
        found.position == pytest.approx(520, abs=2) and analysis.findings.abscissa_label == "dcm_energy (eV)"
    )


def test_real_spectra_come_back_from_their_scans(saved, shared_data):
    real = np.load(shared_data("cr2o3-xas-repeats") / "series.npz")
    energies, flux = real["axis"], np.linspace(2e5, 1e5, len(real["axis"]))
    runs = [run({"dcm_energy": energies, "I0": flux, "If": flux * y}, n) for n, y in enumerate(real["y"][:3])]
    points = sva.read(saved(*runs), **XANES | {"pattern": "If/I0"})
    np.testing.assert_allclose([point["pattern"] for point in points], real["y"][:3], rtol=1e-6)


def test_a_recorded_tuning_scan_is_one_pattern(shared_data):
    path = shared_data("docs-aps/usaxs_9idc_10runs.json.gz")
    [point] = sva.read(path, axes="scan_id", pattern="I0_USAXS", abscissa="m_stage_r")
    assert len(point["pattern"]) > 20 and (np.diff(point["abscissa"]) > 0).all()
