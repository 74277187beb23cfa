"""The README's call, with a camera whose dark differs from strip to strip, and no shutter or monitor."""

import pytest

TRUTH = [183, 278, 393]


def run(this, **options):
    return this.run(this.beamline.cryostream, 150, 445, strategy="default", pixel_mask=None, **options)


def dump(this, first, last):
    """A `progress` that takes the beam away for these exposures."""
    count = iter(range(1, 10_000))
    return lambda *_: this.cause("beam_dump", 1e6 * (first <= next(count) <= last))


@pytest.mark.parametrize(("dark", "first", "last"), [(0.1, 1, 4), (12, 7, 10)])
def test_02_a_dump_at_the_start_or_under_a_high_dark_level_is_no_transition(night, dark, first, last):
    this = night(dark=dark, speedup=3000)
    campaign = run(this, num=40, distance="diffraction", progress=dump(this, first, last)).campaign
    assert [t.position for t in campaign.transitions()] == pytest.approx(TRUTH, abs=3)
    assert len(this.ask("measurements", every=True)) >= 44


def test_02_a_night_without_beam_halts(night):
    this = night(speedup=3000)
    this.cause("beam_dump", 1e6)
    plan = run(this, num=30, beam_timeout_s=0)
    assert plan.gave_up and "no beam" in plan.ending and not len(plan.campaign)
