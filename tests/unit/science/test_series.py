"""The model of a series: its numerics, and what it finds."""

import numpy as np
import pytest
from scipy.special import expit

import sva_bluesky as sva
from sva_bluesky import Axis, Campaign
from sva_bluesky.science.series import motion
from sva_bluesky.science.series.components import Curves, Reduced, bin_noise, row_variance, without_spikes
from sva_bluesky.science.series.evidence import COST, PROOF, Drift, Pace
from sva_bluesky.science.series.fitting import Series
from sva_bluesky.science.series.posterior import Cells, step_cells, summed
from sva_bluesky.science.series.shapes import Form, Shape

Q, X = np.linspace(1, 6, 600), np.linspace(0, 1, 50)
CENTRES, HEIGHTS = np.array([1.7, 2.4, 3.13, 3.9, 4.6, 5.3]), np.array([1, 0.5, 0.8, 0.3, 0.4, 0.2])
AT = 0.57


def peaks(centres, heights=HEIGHTS):
    return heights @ np.exp(-0.5 * ((Q - np.array(centres)[:, None]) / 0.02) ** 2)


def sample(kind, x):
    centres, done, order = CENTRES * (1 - 0.01 * x), expit((x - AT) / 0.004), max(1 - x / AT, 0) ** 0.35
    split = 0.03 * order * (CENTRES == 3.13)
    return (
        0.05
        + {
            "none": lambda: peaks(centres * (1 - 0.02 * x**2)),
            "step": lambda: (1 - done) * peaks(centres) + done * peaks(centres + 0.3),
            "collapse": lambda: (1 - done) * peaks(centres) + done * peaks(centres * 1.004),
            "splitting": lambda: (peaks(centres - split) + peaks(centres + split)) / 2,
            "order": lambda: peaks(centres) + order**2 * peaks([2.0], np.array([0.1])),
            "kink": lambda: peaks(centres * (1 - 0.02 * max(x - AT, 0))),
        }[kind]()
    )


def counts(kind, x=X, flux=1.0):
    return np.random.default_rng(0).poisson(2e4 * (np.array([sample(kind, at) for at in x]).T * flux).T)


def told(y, x=X, q=Q, **options):
    campaign = Campaign([Axis("x", x.min(), x.max())], **options)
    campaign.ingest([{"x": at, "pattern": row, "abscissa": q} for at, row in zip(x, y, strict=True)])
    return campaign


def plain(z):
    return Reduced(z, np.full(z.shape[1], 1e-6), np.ones(z.shape[1]), np.ones(len(z)), z, z.shape[1])


@pytest.mark.parametrize("form", [Form.SIGMOID, Form.RAMP])
@pytest.mark.parametrize("bend", [0, 0.5, 1])
def test_a_step_is_half_done_at_its_position_and_about_as_wide_as_it_says(form, bend):
    shape = Shape(form, 3.0, 2.0, bend)
    assert shape(3.0) == pytest.approx(0.5)
    assert np.ptp(shape.between(0.1, 0.9)) == pytest.approx(2, rel=0.06)


@pytest.mark.parametrize("form", [Form.ABOVE, Form.BELOW])
def test_an_onset_has_one_side(form):
    shape = Shape(form, 3.0, 2.0, 0.3)
    assert shape(shape.reaches(0.4)) == pytest.approx(0.4)
    assert shape(6 - shape.reaches(0.4)) == 0


def test_moving_a_peak_keeps_its_area_and_blurs_it_equally():
    bins = np.arange(41.0)
    moved = motion.moved(np.tile(bins == 20, (3, 1)) * 1.0, np.array([[0], [0.25], [3.5]]))
    centres = moved @ bins
    assert moved.sum(1) == pytest.approx(1)
    assert centres == pytest.approx([20, 19.75, 16.5])
    assert moved @ bins**2 - centres**2 == pytest.approx(0.25)


def test_a_stretch_is_measured_but_not_between_unlike_phases():
    y = [peaks(CENTRES), peaks(CENTRES * 1.001), peaks(CENTRES * 1.03), peaks(CENTRES[::-1] + 0.35)]
    assert np.diff(motion.stretches(np.array(y), Q)) == pytest.approx(
        np.log([1.001, 1.03 / 1.001, 1]), abs=1e-4
    )


def test_each_peak_has_its_own_velocity():
    x, speeds = X - 0.5, np.array([0.05, -0.05, 0.1, 0, 0.08, -0.03])
    found = motion.velocity(x, np.array([peaks(CENTRES + speeds * at) for at in x]))
    assert np.interp(CENTRES, Q, found) * (Q[1] - Q[0]) == pytest.approx(speeds, abs=0.005)


def test_noise_is_measured_past_a_slope_a_step_and_uneven_spacing():
    rng = np.random.default_rng(0)
    x = np.sort(rng.random(200))
    y = (50 * x + 30 * (x > 0.5))[:, None] + rng.normal(0, 2, (200, 100))
    assert np.median(bin_noise(x, y)) == pytest.approx(2, rel=0.05)
    y[60] += rng.normal(0, 20, 100)
    assert np.flatnonzero(row_variance(x, y) > 20).tolist() == [60]


def test_repeats_are_averaged_and_a_stray_is_left_out():
    y = np.random.default_rng(0).normal(0, 0.01, (21, 3))
    y[7] += 5
    series = Series.of(np.r_[np.arange(20.0), 3], [Curves(y, None)])
    assert series.x.tolist() == [x for x in range(20) if x != 7]
    assert series.detectors[0].y[3] == pytest.approx((y[3] + y[20]) / 2)


def test_a_flickering_bin_is_mended_but_a_peak_and_a_lasting_change_are_kept():
    clean = counts("none", 0 * X) * 1.0
    clean[30:, 100] += 3000
    clean[10:12, 200:203] += 3000
    y = clean.copy()
    y[20:23, 300] += 3000
    assert without_spikes(Curves(y, Q)).y == pytest.approx(clean, abs=300)


def test_the_posterior_of_a_known_likelihood_is_summed_rightly_and_leaves_out_a_second_transition():
    def evidence(shapes):
        here = 50 - ((shapes.at - 0.413) / 0.002) ** 2 / 2 - (np.log(shapes.width / 0.02) / 0.2) ** 2 / 2
        return np.maximum(here, 46 - ((shapes.at - 0.8) / 0.002) ** 2 / 2).clip(0)

    cells = Cells.refined(Form.SIGMOID, step_cells(X, 0.5), evidence)
    *_, posterior = summed([cells], X)
    assert posterior[:3] == pytest.approx([0.413, 0.413 - 0.0039, 0.413 + 0.0039], abs=0.001)
    assert posterior.width == pytest.approx(0.02, rel=0.1)


def test_on_white_noise_the_evidence_is_that_of_least_squares():
    step = (X > 0.5) * 1.0
    z = 0.8 * step + np.random.default_rng(3).normal(0, 0.01, len(X))
    drift = Drift(X, np.ones(len(X)), plain(z[:, None]), [])
    shapes = np.column_stack([step, X > 0.3])
    true, false = drift.evidence(shapes, 0 * shapes)
    line, both = (np.linalg.lstsq(np.column_stack([X**0, X, *more]), z)[1][0] for more in ([], [step]))
    # A rough drift explains some of a step, so a straight line's misfit gives an upper bound.
    assert 5 * PROOF < true < (len(X) - 2) / 2 * np.log(line / both) - COST
    assert false < COST
    assert drift.size(step) == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize("drifting", [lambda noise: np.sin(9 * X) + 0.01 * noise, np.cumsum, np.asarray])
def test_a_wave_a_walk_and_noise_are_no_evidence(drifting):
    z = drifting(np.random.default_rng(0).standard_normal(len(X)))
    shapes = Shape(Form.SIGMOID, X[2:-2], 0.03, 0.5)(X[:, None])
    assert Drift(X, np.ones(len(X)), plain(z[:, None]), []).evidence(shapes, 0 * shapes).max() < PROOF


def test_twice_the_pace_of_both_sides_is_proof():
    x = np.linspace(0, 1, 101)
    path = (x + np.clip(x - 0.4, 0, 0.2))[:, None]
    pace = Pace(x, np.ones(101), plain(path), np.array([True, True]), 0.001)
    assert pace.evidence(np.array([0.4, 0.1]), np.array([0.6, 0.2])) == pytest.approx([PROOF, 0], abs=1e-6)


@pytest.mark.parametrize(
    ("name", "kind", "how", "peak"),
    [
        ("step", "step", None, None),
        ("collapse", "step", "shifts", None),
        ("splitting", "continuous", "merges", 3.11),
        ("order", "continuous", "vanishes", 2.0),
        ("kink", "kink", "shifts", None),
    ],
)
def test_each_kind_is_found_and_named_through_a_top_up(name, kind, how, peak):
    [found] = told(counts(name, flux=1 - 0.3 * ((X + 0.7) % 1))).transitions()
    assert found.kind == kind
    assert abs(found.position - AT) <= found.uncertainty < 0.03
    assert found.changes[0].how in ([how] if how else ["appears", "vanishes"])
    assert peak is None or found.changes[0].low < peak < found.changes[0].high


@pytest.mark.parametrize("beside", [-0.006, 0.002, 0.008])
def test_one_point_on_a_slope_leaves_the_width_open(beside):
    x = np.sort(np.r_[np.linspace(0, 1, 13), AT + beside - 0.02, AT + beside])
    [found] = told(counts("step", x), x).transitions()
    assert abs(found.position - AT) <= found.uncertainty < 0.02
    assert 0.5 < found.width / (0.004 * np.log(81)) < 2


@pytest.mark.parametrize("light", [0.01, 100])
def test_a_step_between_sparse_points_is_found_beside_a_dense_cluster(light):
    x = np.sort(np.r_[np.linspace(0, 1, 11), np.linspace(0.21, 0.24, 150)])
    flux = light * np.random.default_rng(1).normal(1, 0.02, len(x))
    [found] = told(counts("step", x, flux), x).transitions()
    assert abs(found.position - AT) <= found.uncertainty < 0.051


def test_faint_patterns_that_stay_the_same_are_not_said_to_change():
    x = np.linspace(0, 1, 300)
    y = np.random.default_rng(0).poisson(100 + 60 * peaks([3.0], np.ones(1)), (len(x), len(Q)))
    assert told(y, x).findings().lines() == ["No transition found."]


def test_expansion_flux_background_and_a_stray_are_no_transition():
    y = counts("none", flux=1 - 0.3 * ((X + 0.7) % 1)) + 1000 * 1.005 ** np.arange(len(X))[:, None] / Q
    y[20] += 5000 * peaks(CENTRES + 0.2)
    assert told(y).transitions() == []


@pytest.mark.parametrize("seed", range(6))
def test_peaks_that_speed_up_and_cross_are_no_step(seed):
    """A hexagonal cell whose c axis expands six times as much as its a axis, and ever faster."""
    rng, q = np.random.default_rng(seed), np.linspace(1.2, 7, 1500)
    planes = np.array(
        [(h * h + h * k + k * k, m * m) for h in range(3) for k in range(h + 1) for m in range(6)]
    )
    heights, heat = rng.random(len(planes) - 1) ** 4, (X + 3 * X**2) / 4
    cells = np.array([2.308, 4.947]) * (1 + np.outer(heat, [0.006, 0.035]))
    centres = 2 * np.pi * np.sqrt(cells**-2 @ planes[1:].T)
    light = heights @ np.exp(-0.5 * ((q - centres[..., None]) / 0.007) ** 2) + 0.04
    assert "step" not in [found.kind for found in told(rng.poisson(1e5 * light), q=q).transitions()]


def test_units_offsets_and_the_distance_change_nothing():
    y = counts("collapse")
    [usual] = told(y).transitions()
    [other] = told(
        1e-9 * y[:, ::-1] - 3e-6, 273 + 100 * X, 10 * Q[::-1], distance="diffraction"
    ).transitions()
    assert (other.position - 273, other.uncertainty) == pytest.approx(
        (100 * usual.position, 100 * usual.uncertainty), abs=0.01
    )


def test_a_two_phase_range_has_a_start_and_a_finish():
    done = np.clip((X - 0.4) / 0.25, 0, 1)[:, None]
    y = np.random.default_rng(0).poisson(
        2e4 * (0.05 + (1 - done) * peaks(CENTRES) + done * peaks(CENTRES + 0.3))
    )
    campaign = told(y)
    [found] = campaign.transitions()
    assert (found.start, found.position, found.finish) == pytest.approx((0.4, 0.525, 0.65), abs=0.015)
    assert "a step from 0.4" in campaign.findings().lines()[1]


def test_the_summary_names_the_peak_and_says_when_change_cannot_be_placed():
    lines = told(counts("splitting")).findings(abscissa_label="Q (1/Å)").lines()
    assert "continuous; the peak at Q = 3.1" in lines[1] and "splits below it" in lines[1]
    mixing = told(np.outer(1 - X, peaks(CENTRES)) + np.outer(X, peaks(CENTRES + 0.3)))
    [line] = mixing.findings().lines()
    assert line.startswith("The patterns change much from 0.") and "no transition can be placed" in line
    assert told(counts("none", 0 * X)).findings().lines() == ["No transition found."]


def test_stated_errors_discount_what_they_cover():
    y, errors = counts("none", 0 * X) * 1.0, np.ones(len(Q))
    y[X > 0.5, 300:310] += 8000
    errors[295:315] = 1e5
    assert len(told(y).transitions()) == 1
    campaign = Campaign([Axis("x", 0, 1)])
    campaign.ingest([{"x": x, "pattern": row, "errors": errors} for x, row in zip(X, y, strict=True)])
    assert campaign.transitions() == []
    for bad, message in ((errors[1:], "599 errors"), (-errors, "negative")):
        with pytest.raises(ValueError, match=message):
            campaign.ingest([{"x": 0.5, "pattern": y[0], "errors": bad}])


@pytest.mark.parametrize("name", ["collapse", "kink"])
def test_a_campaign_goes_where_its_distance_sees_nothing(name):
    campaign, rng = Campaign([Axis("x", 0, 1)], distance="diffraction", num=30), np.random.default_rng(0)
    reasons = set()
    while points := campaign.suggest(1):
        reasons.add(points[0].reason)
        campaign.ingest(
            [{**points[0], "pattern": rng.poisson(2e4 * sample(name, points[0]["x"])), "abscissa": Q}]
        )
    [found] = campaign.transitions()
    assert abs(found.position - AT) <= found.uncertainty
    assert "a transition may lie between the two nearest points" in reasons
    assert np.sum(np.abs(campaign.x - AT) < 0.05) > 3  # even steps give 3


@pytest.mark.parametrize("seed", range(12))
def test_any_odd_series_has_a_finite_answer(seed):
    rng = np.random.default_rng(seed)
    count, bins = rng.choice([10, 11, 25, 90]), rng.choice([1, 2, 16, 17, 200])
    x = np.sort(rng.random(count) ** rng.choice([1, 6]))
    levels = rng.normal(rng.choice([0, 100]), 1, (4, bins)) * (rng.random(bins) < 0.8) + 1e-3
    y = levels[np.searchsorted(rng.random(3), x)] + rng.choice([0, 0.01, 3]) * rng.standard_cauchy(
        (count, bins)
    )
    q = np.linspace(*[(-5, -1), (-1, 1), (9000, 9100)][seed % 3], bins)
    for found in told(y * 10.0 ** rng.integers(-12, 12), x, q).findings().transitions:
        assert x[0] <= found.position <= x[-1] and 0 < found.uncertainty < 1 and np.isfinite(found.strength)


def test_a_large_series_gives_the_same_answer_without_copies(tmp_path, sample, monkeypatch):
    x = np.linspace(200, 400, 90)
    y = np.random.default_rng(0).normal([sample.pattern(at) for at in x], 0.5)
    np.savez(tmp_path / "s.npz", x=x, axis=sample.Q, y=y, errors=np.full_like(y, 0.5))
    usual = sva.analyse(tmp_path / "s.npz", suggest=0).findings
    for name in ("science.series.blocks.BLOCK", "science.signal.channel.LARGE", "offline.measurements.LARGE"):
        monkeypatch.setattr(f"sva_bluesky.{name}", 5000)
    result = sva.analyse(tmp_path / "s.npz", suggest=0)
    [one], [other] = usual.transitions, result.findings.transitions
    assert (one.position, one.uncertainty) == pytest.approx((other.position, other.uncertainty))
    assert [c.position for c in one.changes] == pytest.approx([c.position for c in other.changes])
    assert np.array_equal(result.findings.values, usual.values) and np.array_equal(result.findings.y, y)
    assert not result.findings.y.flags.writeable and result.campaign.y.flags.writeable
