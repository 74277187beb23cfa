"""X-ray absorption: a sample with an edge, and a monochromator with two ion chambers to scan it."""

from collections.abc import Awaitable, Callable

import numpy as np

from sim_iocs.pvs import Ioc
from sim_iocs.sample import Sample, Span, in_sequence, step, white

ENERGY_EV = np.linspace(8950.0, 9080.0, 521)
# Of each phase: the edge, and the height of the white line above it. The values are made up.
PHASES = ((8990.0, 0.45), (8983.0, 0.25), (8979.0, 0.05))
REDUCTIONS_K, WIDTHS_K = (520.0, 660.0), (6.0, 4.0)
PHOTONS_PER_S = 1e7
ENCODER_EV = 0.01  # by which the monochromator misses
# The sample's mean pattern, the exposure's length, and the share of it that had beam.
Expose = Callable[[float], Awaitable[tuple[np.ndarray, float, float]]]


def copper_oxide() -> Sample:
    """CuO that hydrogen reduces to Cu2O, and then to the metal."""
    edges, lines = np.transpose(PHASES)[..., None]
    spectra = 0.3 + step((ENERGY_EV - edges) / 2) + lines * np.exp(-(((ENERGY_EV - edges - 9) / 6) ** 2))

    def fractions(x: np.ndarray) -> np.ndarray:
        return in_sequence(step(((x[:, 1:] if x.shape[1] > 1 else x) - REDUCTIONS_K) / WIDTHS_K))

    return Sample(
        "Copper oxide in hydrogen",
        (Span("temperature", 300.0, 800.0, "K"),),
        ENERGY_EV,
        lambda x: fractions(x) @ spectra,
        fractions,
        white(0.002),
        abscissa_label="Energy (eV)",
        gaps=(np.inf, np.inf),
        transitions=REDUCTIONS_K,
        furnace=True,
    )


class AbsorptionIoc(Ioc):
    """It takes the sample's pattern for its absorption. A write to Acquire completes with the counts."""

    def __init__(self, abscissa: np.ndarray, expose: Expose, rng: np.random.Generator) -> None:
        super().__init__()
        self._abscissa, self._expose, self._rng = abscissa, expose, rng
        self.setting("Energy", float(abscissa[0]), self._move, units="eV")
        self.readback("Energy_RBV", float(abscissa[0]), units="eV", precision=2)
        self.setting("IntegrationTime", 0.5, units="s")
        self.setting("Acquire", 0, self._acquire)
        for chamber in ("I0", "It"):
            self.readback(chamber, 0.0, units="counts")

    async def _move(self, energy: float) -> None:
        await self.post("Energy_RBV", float(self._rng.normal(energy, ENCODER_EV)))

    async def _acquire(self, acquire: int) -> None:
        if acquire:
            pattern, seconds, share = await self._expose(self["IntegrationTime"])
            photons = PHOTONS_PER_S * seconds * share
            passed = np.exp(-np.interp(self["Energy_RBV"], self._abscissa, pattern))
            await self.post("I0", float(self._rng.poisson(photons)))
            await self.post("It", float(self._rng.poisson(photons * passed)))
            await self.post("Acquire", 0)
