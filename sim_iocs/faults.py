"""Faults on demand. A write to one of these PVs causes it, or arms it."""

from functools import partial

from sim_iocs.pvs import Ioc, OnWrite, audit

ARMED = {
    "StuckMotor": 0,  # so many of the stage's next moves never get under way, or end
    "StoppedMotor": 0,  # so many stop half way, and report that they are done
    "Overshoot": 0.0,  # K, at the end of the cryostream's next ramp
    "LateFile": 0.0,  # real seconds for which the next frame stays out of its file, unless that is closed
    "MissingFile": 0,  # so many of the next frames are never written
}


class FaultsIoc(Ioc):
    def __init__(self) -> None:
        super().__init__()
        for suffix, value in ARMED.items():
            self.setting(suffix, value)

    def offer(self, suffix: str, cause: OnWrite) -> None:
        """A fault that happens at once."""
        self.setting(suffix, 0.0, partial(self._cause, suffix, cause))

    async def strikes(self, suffix: str) -> float:
        """The size of an armed fault, or 0. Asking uses it up, or one of its count."""
        if not (size := self[suffix]) > 0:
            return 0
        await self.post(suffix, size - 1 if isinstance(ARMED[suffix], int) else 0.0)
        audit("fault", kind=suffix, size=float(size))
        return size

    async def _cause(self, suffix: str, cause: OnWrite, size: float) -> None:
        if size >= 0:
            audit("fault", kind=suffix, size=float(size))
            await cause(float(size))
