"""The campaign's folder: exports, second sessions and refusals."""

import csv
import json
import shutil
from datetime import datetime
from pathlib import Path

import matplotlib.image
import numpy as np
import pytest
from bluesky.utils import RunEngineInterrupted

import sva_bluesky as sva
from sva_bluesky.agent.intake import Intake, Reduction
from sva_bluesky.agent.loop import Agent
from sva_bluesky.cli.main import main
from sva_bluesky.config.run import RunConfig
from sva_bluesky.storage.folder import Folder, read_settings


def table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_exports_on_one_axis(rig):
    plan = rig.run(num=20, sample=r"$\not mathtext$")
    rows, series = table(rig.folder / "measurements.csv"), np.load(rig.folder / "series.npz")
    assert list(rows[0]) == ["x", "value", "uid", "time_utc", "exposure_s", "x_approach"]
    assert [row["x_approach"] for row in rows[1:]] == [
        "up" if d > 0 else "down" for d in np.diff(rig.x.targets)
    ]
    times = [datetime.fromisoformat(row["time_utc"]).timestamp() for row in rows]
    assert times == pytest.approx([event["time"] for event in rig.emitted("event")], abs=1e-3, rel=0)
    assert [float(row["x"]) for row in rows] == series["x"][:, 0].tolist() == rig.x.targets
    assert {row["uid"] for row in rows} == {rig.emitted("start")[0]["uid"]}
    assert max(float(row["value"]) for row in rows) == 1
    assert (series["y"].shape, series["axis"].shape) == ((20, 40), (40,))
    [found] = table(rig.folder / "transitions.csv")
    assert list(found)[:5] == ["position", "uncertainty", "width", "strength", "branch"]
    assert list(found)[5:] == ["kind", "start", "finish", "changes", "reversible", "sample"]
    assert float(found["position"]) == pytest.approx(6, abs=0.2) and 0 < float(found["uncertainty"]) < 0.3
    assert plan.campaign.transitions() == plan.findings.transitions
    assert sva.load(rig.folder).transitions()[0].position == pytest.approx(float(found["position"]))
    assert matplotlib.image.imread(rig.folder / "summary.png").std() > 0.05


def test_a_campaign_with_a_function_of_its_own_is_exported(rig):
    rig.run(num=12, distance=lambda a, b: float(np.abs(a - b).sum()))
    assert main(["export", str(rig.folder)]) == 0
    assert [point["x"] for point in sva.read(rig.folder / "export" / "campaign.nxs")] == rig.x.targets


def test_exports_of_both_branches(rig):
    rig.run(num=24, approach="both")
    assert {row["branch"] for row in table(rig.folder / "measurements.csv")} == {"up", "down"}
    [gap] = table(rig.folder / "hysteresis.csv")
    assert list(gap) == ["up", "down", "gap", "uncertainty"] and abs(float(gap["gap"])) < 0.5


def test_exports_on_two_axes(rig):
    rig.y.readback.name = "=y"
    rig.run(rig.x, 0, 10, rig.y, 0, 10, num=40)
    regions, boundaries = table(rig.folder / "regions.csv"), table(rig.folder / "boundaries.csv")
    assert list(regions[0]) == ["x", "'=y", "region"]
    assert len({(float(row["x"]) < 6, row["region"]) for row in regions}) == 2
    assert np.median([float(row["x"]) for row in boundaries]) == pytest.approx(6, abs=0.5)
    assert (rig.folder / "summary.png").exists()


def test_one_point_has_a_picture_too(rig):
    rig.run(num=1)
    assert (rig.folder / "summary.png").exists()


@pytest.mark.usefixtures("no_picture")
class TestSecondSession:
    @pytest.mark.parametrize("strategy", ["default", "random"])
    def test_it_carries_on_to_the_total(self, rig, strategy):
        first = rig.run(num=4, strategy=strategy).campaign
        second = rig.run(num=7, strategy=strategy).campaign
        np.testing.assert_array_equal(second.x[:4], first.x)
        assert len(np.unique(second.x)) == rig.exposures == 7 and second.spent_s > first.spent_s
        rig.run(num=7, strategy=strategy)
        assert [start["num_points"] for start in rig.emitted("start")] == [4, 3]

    @pytest.mark.parametrize(
        ("high", "options", "message"),
        [(12, {}, "x's high was 10.0, not 12.0"), (10, {"seed": 1}, "seed"), (10, {"sample": "b"}, "sample")],
    )
    def test_other_settings_are_refused(self, rig, high, options, message):
        rig.run(num=2)
        before = (rig.folder / "settings.json").read_text()
        with pytest.raises(ValueError, match=message):
            rig.run(rig.x, 0, high, num=4, **options)
        assert rig.exposures == 2 and (rig.folder / "settings.json").read_text() == before

    def test_a_folder_in_use_is_refused_but_can_be_loaded(self, rig, pause_at):
        with pytest.raises(RunEngineInterrupted):
            rig.RE(pause_at(rig.plan(num=4), "set", 3))
        with pytest.raises(ValueError, match="in use"):
            Folder(rig.folder)
        assert len(sva.load(rig.folder)) == 2

    def test_options_without_effect_that_were_stored_may_be_left_out(self, rig):
        path = rig.run(num=2).folder / "settings.json"
        stored = json.loads(path.read_text())
        stored["campaign"]["own_units"], stored["axes"][0]["backoff"] = True, 1.0
        path.write_text(json.dumps(stored))
        assert len(sva.load(rig.folder)) == 2 and len(rig.run(num=3).campaign) == 3

    def test_an_objective_that_was_stored_as_its_user_spelt_it_is_the_same_one(self, rig):
        goal = {"goal": "maximise", "name": "peak_height"}
        path = rig.run(num=2, objectives=[goal]).folder / "settings.json"
        stored = json.loads(path.read_text())
        stored["campaign"]["objectives"] = [goal]
        path.write_text(json.dumps(stored))
        assert len(rig.run(num=3, objectives=[sva.Maximise("peak_height")]).campaign) == 3

    def test_a_newer_format_is_refused(self, rig):
        rig.run(num=1)
        path = rig.folder / "settings.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
        with pytest.raises(ValueError, match="format 99"):
            rig.run(num=2)

    def test_a_folder_of_format_2_opens_whole_and_carries_on(self, rig):
        """It holds an option without effect, a rejected point at 0, a person's point and a beam check."""
        shutil.copytree(Path(__file__).with_name("format-2"), rig.folder)
        stored, series = (
            (rig.folder / "journal.sqlite").read_bytes(),
            dict(np.load(rig.folder / "series.npz")),
        )
        before = sva.load(rig.folder)
        np.testing.assert_array_equal(before.x, series["x"])
        np.testing.assert_array_equal(before.y, series["y"])
        assert main(["report", str(rig.folder)]) == 0
        assert (rig.folder / "journal.sqlite").read_bytes() == stored
        after = rig.run(num=20, sample="old").campaign
        np.testing.assert_array_equal(after.y[:5], before.y)
        assert rig.exposures == 15 and 0 not in rig.x.targets
        assert rig.query("PRAGMA user_version") == [(4,)] and len(rig.query("SELECT 1 FROM orders")) == 3
        with sva.open_tiled(rig.folder) as client:
            assert [len(run["primary"]["x"].read()) for run in client.values()] == [8, 15]

    def test_a_folder_of_format_3_opens_whole_and_carries_on(self, rig):
        shutil.copytree(Path(__file__).with_name("format-3"), rig.folder)
        before = sva.load(rig.folder)
        np.testing.assert_array_equal(before.y, dict(np.load(rig.folder / "series.npz"))["y"])
        assert rig.query("PRAGMA user_version") == [(3,)]
        np.testing.assert_array_equal(rig.run(num=6, strategy="grid").campaign.x[:4], before.x)
        assert rig.query("SELECT sweep, time_s = 'null' FROM measurements") == [
            ("null", n < 4) for n in range(6)
        ]

    @pytest.mark.parametrize("journal", ["missing", "empty", "older"])
    def test_exports_that_have_lost_their_journal_are_not_overwritten(self, rig, journal):
        path = rig.run(num=2).folder / "journal.sqlite"
        older = path.read_bytes()
        rig.run(num=4)
        path.unlink() if journal == "missing" else path.write_bytes(older if journal == "older" else b"")
        before = {file: file.read_bytes() for file in rig.folder.iterdir()}
        with pytest.raises(ValueError, match="would overwrite them"):
            rig.run(num=3)
        assert {file: file.read_bytes() for file in rig.folder.iterdir()} == before and rig.exposures == 4

    def test_the_users_files_are_not_overwritten(self, rig):
        rig.folder.mkdir()
        (rig.folder / "series.npz").write_text("mine")
        with pytest.raises(ValueError, match=r"series\.npz"):
            rig.run(num=2)

    def listen(self, rig, folder):
        settings = read_settings(rig.folder)
        held = Folder(folder, settings)
        return held, Agent(settings, held.journal, Intake(Reduction(), ["x"]), RunConfig())

    def test_an_event_heard_just_before_death_is_not_lost(self, rig, tmp_path):
        rig.run(num=3)
        held, agent = self.listen(rig, tmp_path / "died")
        for name, doc in rig.documents[:-1]:
            agent.on_document(name, doc)
        held.close()
        assert len(rig.run(num=4, folder=tmp_path / "died").campaign) == rig.exposures == 4

    def test_a_late_repeat_replaces_what_was_learned(self, rig, tmp_path):
        rig.run(num=3)
        held, agent = self.listen(rig, tmp_path / "other")
        start, descriptor, one, two, three, _ = rig.documents
        data = two[1]["data"] | {"spectrum": np.full(40, 9.0)}
        dim = two[1] | {"uid": "first try", "time": one[1]["time"], "data": data}
        for name, doc in [start, descriptor, one, ("event", dim), two, three, three]:
            agent.on_document(name, doc)
            agent.ingest()
        held.close()
        np.testing.assert_array_equal(agent.campaign.y, sva.load(rig.folder).y)
