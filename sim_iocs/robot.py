"""A robot that makes CdSe quantum dots: it prepares a batch, lets it react, and measures its emission."""

import numpy as np

from sim_iocs.pvs import Clock, Ioc, audit
from sim_iocs.sample import Span, peaks

RECIPE = (
    Span("Ratio", 0.5, 2.0, "Cd/Se"),
    Span("Temperature", 150.0, 300.0, "C"),
    Span("Duration", 5.0, 60.0, "min"),
)
WAVELENGTHS = np.linspace(380, 700, 321)
PREPARE_S, MEASURE_S = 120.0, 30.0
EMISSION_NOISE, YIELD_NOISE = 3.0, 2.0
PEAK_SIGMA_NM = 13.0


def emission(ratio: float, celsius: float, minutes: float) -> float:
    return 480 + 100 * (ratio - 0.5) / 1.5 + 0.2 * (celsius - 225) + 0.3 * (minutes - 32.5)


def quantum_yield(celsius: float, minutes: float) -> float:
    return 80 - 0.2 * (celsius - 200) - 0.5 * (minutes - 15)


class RobotIoc(Ioc):
    """A write to Prepare, React or Measure completes when that step is done. One out of turn sets Fault."""

    def __init__(self, clock: Clock, rng: np.random.Generator) -> None:
        super().__init__()
        self._clock, self._rng = clock, rng
        self._recipe = [span.low for span in RECIPE]
        self._batch = (0.0, 0.0)  # its emission and yield
        for name, low, high, units in RECIPE:
            self.pair(name, low, units=units, lower_ctrl_limit=low, upper_ctrl_limit=high)
        for name, step in (("Prepare", self._prepare), ("React", self._react), ("Measure", self._measure)):
            self.setting(name, 0, step)
        self.readback("State", "Empty", enum_strings=("Empty", "Prepared", "Reacted", "Measured", "Fault"))
        self.readback("Wavelength", WAVELENGTHS, units="nm")
        self.readback("Spectrum", np.zeros(len(WAVELENGTHS)))
        self.readback("Yield", 0.0, units="%")

    async def _prepare(self, _: int) -> None:
        self._recipe = [self[span.name] for span in RECIPE]
        await self.post("State", "Empty")
        await self._clock.sleep(PREPARE_S)
        possible = all(
            span.low <= value <= span.high for span, value in zip(RECIPE, self._recipe, strict=True)
        )
        await self.post("State", "Prepared" if possible else "Fault")

    async def _react(self, _: int) -> None:
        if self["State"] != "Prepared":
            return await self.post("State", "Fault")
        ratio, celsius, minutes = self._recipe
        audit("synthesis", position=self._recipe)
        await self._clock.sleep(60 * minutes)
        self._batch = (
            self._rng.normal(emission(ratio, celsius, minutes), EMISSION_NOISE),
            float(np.clip(self._rng.normal(quantum_yield(celsius, minutes), YIELD_NOISE), 0, 100)),
        )
        await self.post("State", "Reacted")

    async def _measure(self, _: int) -> None:
        if self["State"] not in ("Reacted", "Measured"):
            return await self.post("State", "Fault")
        await self._clock.sleep(MEASURE_S)
        centre, share = self._batch
        counts = 20 + peaks(WAVELENGTHS, np.array([centre]), np.array([50 * share]), PEAK_SIGMA_NM)
        await self.pvs["Spectrum"].write(self._rng.poisson(counts).astype(float))
        await self.post("Yield", share)
        await self.post("State", "Measured")
