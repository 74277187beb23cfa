"""summary.png."""

import pytest
from matplotlib.figure import Figure


def test_both_maps_have_the_shape_of_the_sample(rig, monkeypatch):
    figures, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda f, *a, **k: figures.append(f) or save(f, *a, **k))
    rig.run(rig.x, 0, 10, rig.y, 0, 5, num=12)
    boxes = [panel.get_window_extent() for panel in figures[0].axes if panel.get_ylabel() == "y"]
    assert [box.height / box.width for box in boxes] == pytest.approx([0.5, 0.5], abs=0.01)
