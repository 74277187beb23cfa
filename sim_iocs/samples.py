"""The samples that the simulated beamline can mount. Two follow Carbone et al., arXiv 2307.13871."""

from collections.abc import Callable

import numpy as np

from sim_iocs.absorption import copper_oxide
from sim_iocs.batio3 import barium_titanate
from sim_iocs.heated import antiferromagnet, ceramic, hydrate, spin_crossover
from sim_iocs.sample import Sample, Span, in_sequence, peaks, random_phases, step, white
from sim_iocs.spread import phase_diagram


def four_phase(seed: int = 0, shift: float = 0.0) -> Sample:
    """A strip with a sharp, a linear and a quadratic change of phase, all moved along by `shift`."""
    q = np.linspace(1, 6, 600)
    phases = random_phases(q, 4, np.random.default_rng(seed))

    def fractions(x: np.ndarray) -> np.ndarray:
        x = x - shift
        linear, quadratic = np.clip((x - 10) / 35, 0, 1), np.clip((x - 58) / 17, 0, 1) ** 2
        return in_sequence(np.hstack([linear, quadratic, step((x - 88) / 0.2)]))

    axes = (Span("x", 0.0, 100.0, "mm"),)
    return Sample("Four-phase library", axes, q, lambda x: fractions(x) @ phases, fractions, white(0.01))


def sine_wafer(shift: float = 0.0) -> Sample:
    """Two phases that meet along the paper's Eq. 2, moved along x by `shift`."""
    wavelength = np.linspace(400, 800, 200)
    phases = peaks(wavelength, np.array([[530.0], [670.0]]), np.ones((2, 1)), 25)

    def fractions(x: np.ndarray) -> np.ndarray:
        boundary = 0.5 + 0.25 * np.sin(2 * np.pi * (x[:, :1] - shift))
        return in_sequence(step(50 * (x[:, 1:] - boundary)))

    return Sample(
        "Wafer with a sine boundary",
        (Span("x", 0.0, 1.0, "in"), Span("y", 0.0, 1.0, "in")),
        wavelength,
        lambda x: fractions(x) @ phases,
        fractions,
        white(0.01),
        "Wavelength (nm)",
    )


BUILDERS: dict[str, Callable[[], Sample]] = {
    "batio3": barium_titanate,
    "four-phase": four_phase,
    "sine-wafer": sine_wafer,
    "hydrate": hydrate,
    "spin-crossover": spin_crossover,
    "antiferromagnet": antiferromagnet,
    "ceramic": ceramic,
    "copper-oxide": copper_oxide,
    "phase-diagram": phase_diagram,
}
SAMPLES = tuple(BUILDERS)
