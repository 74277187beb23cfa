"""The area detector with its HDF5 plugin, and the spectrometer."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from typing import Any

import h5py
import numpy as np

from sim_iocs.faults import FaultsIoc
from sim_iocs.frames import SHAPE
from sim_iocs.pvs import Ioc

EXPOSURE_S = 30.0
NO_YES: dict[str, Any] = {"enum_strings": ("No", "Yes")}
DISABLE_ENABLE: dict[str, Any] = {"enum_strings": ("Disable", "Enable")}
PATH: dict[str, Any] = {"max_length": 4096}
Expose = Callable[[float], Awaitable[np.ndarray]]  # for so many seconds


class SpectrometerIoc(Ioc):
    """A write to Acquire completes when the spectrum is ready."""

    def __init__(self, abscissa: np.ndarray, expose: Expose) -> None:
        super().__init__()
        self._expose = expose
        self.readback("Abscissa", abscissa)
        self.readback("Intensity", np.zeros(len(abscissa)))
        self.setting("AcquireTime", EXPOSURE_S, units="s")
        self.setting("Acquire", 0, self._acquire)

    async def _acquire(self, acquire: int) -> None:
        if acquire:
            await self.pvs["Intensity"].write(await self._expose(self["AcquireTime"]))
            await self.post("Acquire", 0)


class Hdf5Ioc(Ioc):
    """Streams frames to one file per capture, which others can read meanwhile (SWMR)."""

    def __init__(self, faults: FaultsIoc) -> None:
        super().__init__()
        self._faults = faults
        self._file: h5py.File | None = None
        self._unwritten: list[np.ndarray] = []
        self.readback("PluginType_RBV", "NDFileHDF5")
        self.readback("PortName_RBV", "HDF1")
        self.pair("NDArrayPort", "CAM")
        self.pair("EnableCallbacks", "Disable", **DISABLE_ENABLE)
        for suffix in ("BlockingCallbacks", "AutoIncrement", "AutoSave"):
            self.pair(suffix, "No", **NO_YES)
        for suffix in ("ArrayCounter", "FileNumber", "NumCapture"):
            self.pair(suffix, 0)
        for index, size in enumerate((SHAPE[1], SHAPE[0], 0)):
            self.readback(f"ArraySize{index}_RBV", size)
        self.pair("FilePath", "", self._check_path, **PATH)
        self.pair("FileName", "", **PATH)
        self.pair("FileTemplate", "%s%s_%6.6d.h5", **PATH)
        self.pair("FileWriteMode", "Stream", enum_strings=("Single", "Capture", "Stream"))
        self.pair("Capture", "Done", self._capture, enum_strings=("Done", "Capture"))
        self.readback("FilePathExists_RBV", "No", **NO_YES)
        self.readback("FullFileName_RBV", "", **PATH)
        self.readback("WriteMessage", "", **PATH)
        self.readback("NumCaptured_RBV", 0)

    async def receive(self, frame: np.ndarray) -> None:
        if self._file is None or self["EnableCallbacks"] == "Disable":
            return
        if await self._faults.strikes("MissingFile"):
            return
        self._unwritten.append(frame)
        if late_s := await self._faults.strikes("LateFile"):
            asyncio.get_running_loop().call_later(late_s, self._write)
        elif len(self._unwritten) == 1:  # or it waits behind a late one
            self._write()
        await self.post("ArrayCounter", self["ArrayCounter"] + 1)
        await self.post("NumCaptured_RBV", self["NumCaptured_RBV"] + 1)
        if self["NumCaptured_RBV"] == self["NumCapture"]:
            await self.end_capture()

    def _write(self) -> None:
        while self._file is not None and self._unwritten:
            data = self._file["entry/data/data"]
            data.resize(len(data) + 1, axis=0)
            data[-1] = self._unwritten.pop(0)
            data.flush()

    async def end_capture(self) -> None:
        self.close()
        await self.post("Capture", "Done")

    def close(self) -> None:
        self._write()
        if self._file is not None:
            self._file.close()
            self._file = None

    async def _check_path(self, path: str) -> None:
        await self.post("FilePathExists_RBV", "Yes" if os.path.isdir(path) else "No")

    async def _capture(self, capture: str) -> None:
        if capture == "Done":
            self.close()
        elif self._file is None:
            try:
                await self._open()
            except (OSError, TypeError, ValueError) as error:
                await self.post("WriteMessage", str(error))
                await self.post("Capture", "Done")

    async def _open(self) -> None:
        folder = os.path.join(self["FilePath"], "")
        name = self["FileTemplate"] % (folder, self["FileName"], self["FileNumber"])
        self._file = h5py.File(name, "x", libver=("v110", "v110"))
        self._file.create_dataset(
            "entry/data/data",
            (0, *SHAPE),
            np.int32,
            maxshape=(None, *SHAPE),
            chunks=(1, *SHAPE),
            shuffle=True,
            compression=1,
        )
        self._file.swmr_mode = True
        await self.post("FullFileName_RBV", name)
        await self.post("NumCaptured_RBV", 0)
        await self.post("FileNumber", self["FileNumber"] + (self["AutoIncrement"] == "Yes"))


class CameraIoc(Ioc):
    def __init__(self, expose: Expose, writer: Hdf5Ioc) -> None:
        super().__init__()
        self._expose, self._writer = expose, writer
        self._owed = 0
        self._task: asyncio.Task[None] | None = None
        self.readback("PortName_RBV", "CAM")
        self.readback("Manufacturer_RBV", "sva_bluesky")
        self.readback("Model_RBV", "Simulated powder detector")
        self.readback("ArraySizeX_RBV", SHAPE[1])
        self.readback("ArraySizeY_RBV", SHAPE[0])
        self.readback("DetectorState_RBV", "Idle", enum_strings=("Idle", "Acquire"))
        self.readback("DataType_RBV.DISA", 0)
        self.pair("DataType", "Int32", enum_strings=("Int32",))
        self.pair("Acquire", 0, self._acquire)
        self.pair("AcquireTime", EXPOSURE_S, units="s")
        self.pair("AcquirePeriod", 0.0, units="s")
        self.pair("ImageMode", "Multiple", enum_strings=("Single", "Multiple"))
        self.pair("TriggerMode", "Internal", enum_strings=("Internal",))
        self.pair("ArrayCallbacks", "Enable", **DISABLE_ENABLE)
        self.pair("NumImages", 1)
        self.pair("NumExposures", 1)
        self.pair("ArrayCounter", 0)

    async def _acquire(self, acquire: int) -> None:
        if acquire:
            # ophyd numbers frames by its triggers, so one that arrives mid-exposure is owed a frame too.
            self._owed += self["NumImages"] if self["ImageMode"] == "Multiple" else 1
            self._task = self._task or asyncio.create_task(self._take_frames())
        else:
            self.abort()

    def abort(self) -> None:
        if self._task:
            self._task.cancel()

    async def _take_frames(self) -> None:
        await self.post("DetectorState_RBV", "Acquire")
        try:
            while self._owed > 0:
                frame = await self._expose(self["AcquireTime"])
                self._owed -= 1
                await self.post("ArrayCounter", self["ArrayCounter"] + 1)
                if self["ArrayCallbacks"] == "Enable":
                    await self._writer.receive(frame)
        finally:
            self._owed, self._task = 0, None
            await self.post("DetectorState_RBV", "Idle")
            await self.post("Acquire", 0)
