import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.signal import find_peaks

from sim_iocs.batio3 import TRANSITIONS_K, Q, barium_titanate
from sim_iocs.frames import FrameMaker
from sim_iocs.samples import sine_wafer


def test_tetragonal_barium_titanate_splits_200_as_its_lattice_says_and_cubic_does_not():
    near = (Q > 3.0) & (Q < 3.25)
    tetragonal, cubic = barium_titanate().patterns(np.array([[300.0], [400.0]]))[:, near]
    assert Q[near][find_peaks(cubic)[0]] == pytest.approx([4 * np.pi / 4.008], abs=0.004)
    assert Q[near][tetragonal.argmax()] == pytest.approx(4 * np.pi / 3.993, abs=0.004)
    assert np.interp(4 * np.pi / 4.035, Q[near], tetragonal) / tetragonal.max() == pytest.approx(
        0.55, abs=0.1
    )


def test_the_three_transitions_stand_out_in_frames_once_a_stretch_is_fitted_out(tmp_path):
    import pyFAI

    maker, rng, kelvin = FrameMaker(), np.random.default_rng(0), np.arange(150.5, 445, 5)
    maker.save(tmp_path / "a.poni", tmp_path / "mask.npy")
    integrator, patterns = pyFAI.load(str(tmp_path / "a.poni")), []
    for pattern in barium_titanate().patterns(kelvin[:, None]):
        frame = maker.frame(Q, pattern, 30, rng)
        q, y = integrator.integrate1d(frame, 500, unit="q_A^-1", mask=maker.mask)
        patterns.append(y / np.linalg.norm(y))

    def apart(a, b):
        misfit = lambda stretch: np.linalg.norm(np.interp(q * (1 + stretch), q, a) - b)  # noqa: E731
        return minimize_scalar(misfit, bounds=(-0.005, 0.005), options={"xatol": 1e-7}).fun

    steps = np.array(list(map(apart, patterns[:-1], patterns[1:])))
    assert kelvin[:-1][steps > steps.max() / 5] + 2.5 == pytest.approx(TRANSITIONS_K)


def test_the_wafer_follows_the_papers_equation_2():
    x = np.random.default_rng(0).random((50, 2))
    expected = 1 / (1 + np.exp(-50 * (x[:, 1] - 0.5 - np.sin(2 * np.pi * x[:, 0]) / 4)))
    assert sine_wafer().truth(x) == pytest.approx(np.column_stack([1 - expected, expected]))
