"""The ophyd device of the simulated synthesis robot."""

from threading import Thread
from typing import Any

import numpy as np
from ophyd import Component, Device, EpicsSignal, EpicsSignalRO
from ophyd.status import Status

LONGEST_STEP_S = 3600.0
NETWORK_S = 20.0


def _setting(suffix: str) -> Component:
    return Component(EpicsSignal, f"{suffix}_RBV", write_pv=suffix, put_complete=True, limits=True)


class Robot(Device):
    """Its three settings are a campaign's motors, and it is the detector: a trigger makes one batch."""

    ratio = _setting("Ratio")
    temperature = _setting("Temperature")
    duration = _setting("Duration")
    spectrum = Component(EpicsSignalRO, "Spectrum", kind="normal")
    wavelength = Component(EpicsSignalRO, "Wavelength", kind="config")
    quantum_yield = Component(EpicsSignalRO, "Yield", kind="normal")
    state = Component(EpicsSignalRO, "State", string=True, kind="omitted")
    prepare_batch = Component(EpicsSignal, "Prepare", kind="omitted")
    react = Component(EpicsSignal, "React", kind="omitted")
    measure = Component(EpicsSignal, "Measure", kind="omitted")

    def __init__(self, prefix: str, *, speedup: float = 1.0, **options: Any) -> None:
        super().__init__(prefix, **options)
        self.speedup = speedup
        self._timeout = LONGEST_STEP_S / speedup + NETWORK_S
        for setting in (self.ratio, self.temperature, self.duration):
            setting.name = setting.attr_name
        self.quantum_yield.name = "yield"

    @property
    def exposure_s(self) -> float:
        """About how long a batch takes, for planning."""
        return 60 * float(np.mean(self.duration.limits))

    def trigger(self) -> Status:
        status = Status(self)
        Thread(target=self._synthesise, args=[status], daemon=True).start()
        return status

    def _synthesise(self, status: Status) -> None:
        steps = ((self.prepare_batch, "Prepared"), (self.react, "Reacted"), (self.measure, "Measured"))
        try:
            for command, expected in steps:
                done = Status(command, timeout=self._timeout)
                command.put(1, timeout=self._timeout, callback=lambda done=done, **_: done.set_finished())
                done.wait()
                if (state := self.state.get(use_monitor=False)) != expected:
                    raise RuntimeError(f"{self.name} should be {expected}, but is in the state {state}")
        except Exception as error:  # the RunEngine raises it in the plan
            status.set_exception(error)
        else:
            status.set_finished()
