import numpy as np
import pytest
from scipy.spatial import Delaunay

import sva_bluesky as sva


def test_the_papers_figure_4(shared_data, tmp_path, command, columns):
    assert command(shared_data("uvvis-gold/uv_data.csv"), "--axes", "NCit,pH,HA", "--suggest", 5)[0] == 0
    table, suggested = columns(tmp_path / "out/measurements.csv"), columns(tmp_path / "out/next.csv")
    x, first = np.unique(np.c_[table["NCit"], table["pH"], table["HA"]], axis=0, return_index=True)
    value = table["value"][first]
    gradual = [
        np.linalg.norm(x - at, axis=1).argmin() for at in ([6, -16, 16], [7, -16, 14], [5.25, -16, 14])
    ]
    dramatic = np.linalg.norm(x - x[value.argmax()], axis=1).argsort(kind="stable")[:10]
    for cluster, published in ((gradual, (0.23, 0.35)), (dramatic, (0.49, 0.89))):
        mean, spread = value[cluster].mean(), value[cluster].std()
        assert (mean - spread, mean + spread) == pytest.approx(published, abs=0.01)
    points = np.c_[suggested["NCit"], suggested["pH"], suggested["HA"]]
    assert len(table["uid"]) == 384 and len(points) == 5
    assert (Delaunay(x).find_simplex(points, tol=1e-5) >= 0).all()


def test_barium_titanates_three_transitions(shared_data):
    found = sva.analyse(shared_data("batio3/bto_data.nc"), suggest=0).findings
    assert [transition.position for transition in found.transitions] == pytest.approx([200, 286, 410], abs=6)


@pytest.mark.parametrize(("name", "published"), [("batio3", 200), ("p123-saxs", 53.5)])
def test_a_slow_axis_keeps_a_step_that_is_no_plain_mixture(shared_data, name, published):
    """BaTiO3's whole pattern jumps along Q near its step, and the peaks of P123 slide across theirs."""
    data = np.load(shared_data(f"{name}/series.npz"))
    x, q = data["x"][:, 0], data["axis"]
    campaign = sva.Campaign([sva.Axis("T", x.min(), x.max(), speed=0.1)])
    campaign.ingest([{"T": t, "pattern": y, "abscissa": q} for t, y in zip(x, data["y"], strict=True)])
    assert any(abs(t.position - published) < t.uncertainty < 12 for t in campaign.transitions())
