import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sim_iocs import series
from sim_iocs.series import read_series, replay

GOOD = {"x": np.arange(4.0)[:, None], "axis": np.arange(3.0), "y": np.arange(12.0).reshape(4, 3) ** 2}


def saved(folder, **changes):
    arrays = {key: value for key, value in {**GOOD, **changes}.items() if value is not None}
    np.savez_compressed(folder / "series.npz", **arrays)
    return folder / "series.npz"


@pytest.mark.parametrize(
    "changes",
    [
        {"x": np.arange(4)},
        {"x": GOOD["x"][[2, 0, 3, 1]], "y": GOOD["y"][[2, 0, 3, 1]]},
        {"axis": GOOD["axis"][::-1], "y": GOOD["y"][:, ::-1]},
        {"x": [0, 1, 2, 3, 3], "y": np.vstack([GOOD["y"][:3], GOOD["y"][3] - 1, GOOD["y"][3] + 1])},
        {"axis": np.arange(4), "y": np.column_stack([GOOD["y"], np.full(4, np.nan)])},
        {"y": np.asfortranarray(GOOD["y"].astype(">u2")), "notes": np.array([{}])},
    ],
)
def test_files_as_people_save_them_read_like_the_clean_one(tmp_path, changes):
    found = read_series(saved(tmp_path, **changes))
    for key, expected in GOOD.items():
        assert np.array_equal(getattr(found, key), expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"axis": None, "q": GOOD["axis"]}, "no array named 'axis'.*holds x, y, q"),
        ({"y": GOOD["y"].T}, r"shapes must be .* y \(3, 4\)"),
        ({"x": 1.0}, "shapes must be"),
        ({"x": [1.0], "y": GOOD["y"][:1]}, "2 to 100,000 patterns"),
        ({"x": np.ones(4)}, "is 1 throughout"),
        ({"x": [0, 1, np.inf, 3]}, r"x holds NaN or infinity, first at x\[2, 0\]"),
        ({"y": np.where(GOOD["y"] == 25, np.nan, 1)}, r"y holds NaN or infinity, first at y\[1, 2\]"),
        ({"y": np.full((4, 3), np.nan)}, "NaN in all its bins"),
        ({"x": list("abcd")}, "x must hold real numbers"),
        ({"y": GOOD["y"].astype(object)}, "y is not a plain array"),
        ({"x": np.column_stack([np.arange(4), np.arange(4)])}, "lie on a line"),
    ],
)
def test_a_bad_series_is_refused_with_its_cause(tmp_path, changes, message):
    with pytest.raises(ValueError, match=f"series.npz: .*{message}"):
        replay(read_series(saved(tmp_path, **changes)))


def test_other_files_damaged_files_and_huge_files_are_refused(tmp_path, monkeypatch):
    path = saved(tmp_path)
    whole = path.read_bytes()
    for content, message in [
        (b"", "not an .npz"),
        (b"T,I\n1,2\n", "not an .npz"),
        (whole[:-40], "cut short"),
        (whole[:70] + bytes(20) + whole[90:], "damaged"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            read_series(path)
    monkeypatch.setattr(series, "MAX_BYTES", 200)
    with pytest.raises(ValueError, match="y unpacks to"):
        read_series(saved(tmp_path))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(1, 3), st.sampled_from([1e-6, 1.0, 1e4]))
def test_a_replay_is_exact_for_a_linear_series_and_bounded_outside_it(seed, d, extent):
    rng = np.random.default_rng(seed)
    x, slopes = rng.dirichlet(np.ones(d + 1), 12)[:, :d], rng.normal(size=(d, 3))
    x = np.unique(x, axis=0)
    sample = replay(series.Series("s", x * extent, np.arange(3.0), x @ slopes))
    inside = np.vstack([x, rng.dirichlet(np.ones(12), 20) @ x])
    assert sample.patterns(inside * extent) == pytest.approx(inside @ slopes, abs=1e-6)
    assert abs(sample.patterns(rng.uniform(-2, 2, (50, d)) * extent)).max() <= abs(x @ slopes).max() + 1e-9


def test_a_bin_that_one_frame_left_empty_is_dropped(tmp_path):
    y = np.arange(30.0).reshape(3, 10)
    np.savez(tmp_path / "series.npz", x=[0, 1, 2], axis=np.arange(10), y=np.where(y == 14, np.nan, y))
    assert np.array_equal(read_series(tmp_path / "series.npz").y, np.delete(y, 4, axis=1))
