"""What the charts, the tables and the report say of ramps, modes, phases, regions and samples."""

import numpy as np
import pytest
from folders import KINDS, write
from ophyd import Signal

import sva_bluesky as sva
from sva_bluesky.dashboard import report
from sva_bluesky.dashboard.methods import methods
from sva_bluesky.dashboard.scene import SceneCache
from sva_bluesky.plotting import summary
from sva_bluesky.plotting.tables import facts, tables
from sva_bluesky.storage.exports import export
from sva_bluesky.storage.records import Measurement
from sva_bluesky.storage.settings import Settings


def answer(found):
    """By the first word of each table's title: its columns."""
    made = tables(found, range(1, len(found.x) + 1))
    return {
        t.title.split()[0].strip(","): dict(zip(t.heads, np.transpose(t.rows).tolist(), strict=True))
        for t in made
    }


def numbers(cells):
    return [float(cell.split()[0]) for cell in cells]


def named(found, key):
    [chart] = [c for c in summary.charts(found) + summary.further(found) if c.key == key]
    return {mark.name: mark for mark in chart.legend}


def test_a_ramp_with_hysteresis(findings_of):
    said = answer(found := findings_of("loop"))
    transitions = said["Transitions"]
    assert numbers(transitions["Position"]) == pytest.approx([344, 356], abs=1)
    assert transitions["Direction"] == ["cooling", "heating"] and transitions["Kind"] == ["step", "step"]
    assert transitions["Median rate"] == ["10 K/min", "6 K/min"]
    assert "appears: " in transitions["Peaks, at Q (1/Å)"][1]
    assert numbers(said["Hysteresis"]["Gap"]) == pytest.approx([12], abs=1.5)
    assert said["Phases"]["Phase"] == ["α", "β"]
    rates = named(found, "rate")
    assert np.median(rates["heating"].y) == pytest.approx(6) and np.allclose(rates["cooling"].y, -10)
    assert named(found, "route")["cooling"].y[-1] == pytest.approx(len(found.x) / 2)  # minutes
    assert named(found, "fractions")["cooling"].dashed
    assert facts(found)[-1][:3] == ["cooling", "-10 K/min", "100% α"]


def test_modes_are_told_apart(findings_of):
    dots = named(findings_of("modes"), "route")
    assert (len(dots["quick"].x), len(dots["careful"].x)) == (10, 20)
    assert dots["quick"].symbol != dots["careful"].symbol


def test_a_diagram_gives_its_regions_and_bands(findings_of):
    said = answer(found := findings_of("diagram"))
    assert said["Regions"]["Region"] == ["β", "α"] and sum(numbers(said["Regions"]["Points"])) == 50
    assert said["Boundaries"]["Between"] == ["β | α"] and "x ± " in said["Boundaries"]["95% band (median)"][0]
    assert {"boundary", "95% band"} <= named(found, "regions").keys()


def test_each_sample_has_its_transitions_and_phases(findings_of):
    said = answer(found := findings_of("samples"))
    assert said["Transitions"]["Sample"] == ["A", "=B"] and said["Phases"]["Sample"] == ["A", "A", "=B", "=B"]
    assert numbers(said["Transitions"]["Position"]) == pytest.approx([332, 372], abs=2)
    assert (found.x[named(found, "fractions-2")["α"].which, 0] == 1).all()
    assert [facts(found)[row][0] for row in (20, 21)] == ["100% β", "100% α"]  # both at 350 K


@pytest.mark.parametrize("kind", ["samples", "diagram"])
def test_a_mask_that_was_a_function_costs_nothing_of_the_answer(findings_of, tmp_path, kind):
    axes, options, points = KINDS[kind]()
    write(tmp_path, axes, options | {"mask": lambda x: np.ones(len(x), bool)}, points)
    export(
        tmp_path, found := findings_of(kind), [Measurement("", 0, "", 0.0, None, {}, {}, None)] * len(points)
    )
    assert SceneCache(tmp_path).latest().view.tables == tables(found, range(1, len(points) + 1))


def test_the_report_states_the_methods_and_takes_a_label(folder_of, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "_save", lambda *_: None)
    html = report.write_report(folder_of("loop"), tmp_path, "Energy (eV)").read_text(encoding="utf-8")
    for words in (
        "54 measurements at T = ",
        "An exposure took 30 s",
        "at 2 to 10 K/min",
        "Peaks, at Energy (eV)",
    ):
        assert words in html


def test_the_methods_name_the_mask_and_the_monitor(findings_of):
    found = findings_of("loop")
    settings = Settings(tuple(found.axes), {}, {"masked_pixels": 12, "monitor": "i0"})
    assert "A mask left out 12 pixels. The beam monitor was i0." in methods(found, settings, [], {})[0]


def test_readings_give_their_names_and_units_to_the_axes(rig, no_picture):
    class Stated(Signal):
        def describe(self):
            return {self.name: super().describe()[self.name] | {"units": "nm"}}

    detectors = [
        rig.detector,
        Stated(name="wavelength", value=np.arange(40.0)),
        Stated(name="size", value=3.0),
    ]
    options = {"pattern": "spectrum", "abscissa": "wavelength", "strategy": "sobol", "dashboard": False}
    objectives = [sva.Maximise("size"), sva.Maximise("peak_position")]
    found = rig.run(detectors=detectors, num=3, objectives=objectives, **options).findings
    assert found.abscissa_label == "wavelength (nm)"
    assert [chart.y.label for chart in summary.charts(found)[1:3]] == ["size (nm)", "peak_position (nm)"]


def test_a_new_answer_removes_only_what_the_old_one_left(findings_of, tmp_path):
    def files():
        return {path.name for path in tmp_path.rglob("*.*")}

    def export_of(kind):
        found = findings_of(kind)
        export(tmp_path, found, [Measurement("", 0, "", 0.0, None, {}, {}, None)] * len(found.x))

    (tmp_path / "figures").mkdir()
    for name in ("report.html", "figures/value.png", "figures/mine.png"):
        (tmp_path / name).write_text("someone else's")
    export_of("loop")
    assert {"report.html", "value.png", "lag.csv", "hysteresis.csv"} <= files()
    (tmp_path / "report.html").write_text("<span>This report is from sva-bluesky 0.2.0.</span>")
    export_of("modes")
    assert files() == {"mine.png", "measurements.csv", "series.npz", "transitions.csv", "unplaced.csv"}
