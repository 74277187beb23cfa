"""`sva analyse` on 10,000 patterns of 3,000 bins, and its memory against the number of frames.

python benchmarks/analyse.py [files] [map] [table] [frames] [formats]
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import psutil

COUNT, BINS = 10_000, 3_000
Q = np.linspace(1, 10, BINS)
RNG = np.random.default_rng(0)
PONI = """poni_version: 2
Detector: Detector
Detector_config: {"pixel1": 2e-4, "pixel2": 2e-4, "max_shape": [1024, 1024]}
Distance: 0.2
Poni1: 0.1024
Poni2: 0.1024
Rot1: 0
Rot2: 0
Rot3: 0
Wavelength: 2e-11
"""
XRDML = """<xrdMeasurements xmlns="http://www.xrdml.com/XRDMeasurement/1.5"><xrdMeasurement>
<scan scanAxis="Gonio"><dataPoints>
<positions axis="2Theta" unit="deg"><startPosition>10</startPosition><endPosition>60</endPosition></positions>
<intensities unit="counts">{}</intensities>
</dataPoints></scan></xrdMeasurement></xrdMeasurements>
"""


def patterns(along: np.ndarray) -> np.ndarray:
    """Counts of two phases that meet at 0.4."""
    a, b = (np.exp(-0.5 * ((Q - RNG.uniform(1, 10, (15, 1))) / 0.03) ** 2).sum(0) for _ in range(2))
    share = 1 / (1 + np.exp((0.4 - along[:, None]) / 0.01))
    return (1000 + 2000 * (share * a + (1 - share) * b) + RNG.normal(0, 20, (len(along), BINS))).astype(int)


def timed(title: str, folder: Path, *arguments: object, target: str = "60 s, 2 GB") -> None:
    """Memory is the peak of the sum over the command and its workers."""
    command = [sys.executable, "-m", "sva_bluesky.cli.main", "analyse", *map(str, arguments)]
    start, peak = time.monotonic(), 0
    process = psutil.Popen([*command, "--out", folder / "out"], stdout=subprocess.PIPE, text=True)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(recursive=True)]))
            cpu = sum(process.cpu_times()[:4])
        time.sleep(0.05)
    answer = " ".join(process.communicate()[0].splitlines()[:2])
    assert process.returncode == 0
    wall = time.monotonic() - start
    print(f"{title}: {wall:.0f} s ({cpu:.0f} s of CPU), {peak / 1e9:.2f} GB. Target: {target}")
    print(f"  {answer}", flush=True)


def files(folder: Path) -> None:
    """The slowest case: text to parse, and a model of the whole series."""
    form = "# q_A^-1 I\n" + "".join(f"  {q:.6e}    %d.000e+00\n" for q in Q)
    for i, y in enumerate(patterns(np.linspace(0, 1, COUNT))):
        (folder / f"ramp_T{100 + i / 25:.2f}K.xy").write_text(form % tuple(y.tolist()))
    timed(".xy files on one axis", folder, folder, "--names", "*_T{temperature}K", target="30 s, 1 GB")


def formats(folder: Path) -> None:
    """Many scans in one file, and many files that a library reads."""
    for count in (200, 2000):
        rows = patterns(np.linspace(0, 1, count)).tolist()
        form = "#S %d ascan tth\n#O0 tth  temp\n#P0 1 %d\n#L tth  det\n" + "".join(f"{q:.4f} %d\n" for q in Q)
        (folder / "ramp.spec").write_text("\n".join(form % (i, i, *y) for i, y in enumerate(rows, 1)))
        timed(f"{count} SPEC scans", folder, folder / "ramp.spec", "--axes", "temp")
        for i, y in enumerate(rows):
            (folder / f"T{i}.xrdml").write_text(XRDML.format(" ".join(map(str, y))))
        timed(f"{count} .xrdml files", folder, folder / "*.xrdml", "--names", "T{temperature}")


def wafer(folder: Path) -> None:
    x = RNG.random((COUNT, 2))
    np.savez(folder / "series.npz", x=x, axis=Q, y=patterns(x[:, 0]))
    timed("series.npz on two axes", folder, folder / "series.npz")


def table(folder: Path) -> None:
    x = RNG.integers(0, 1000, (COUNT, 3))
    header = ",".join(["a", "b", "c", *map(str, Q)])
    np.savetxt(folder / "t.csv", np.c_[x, patterns(x[:, 0] / 1000)], "%d.5", ",", header=header, comments="")
    timed("a table on three axes", folder, folder / "t.csv", "--axes", "a,b,c")


def frames(folder: Path) -> None:
    (folder / "geometry.poni").write_text(PONI)
    radius = np.hypot(*(np.indices((1024, 1024)) - 511.5))
    frame, other = (RNG.poisson(100 + 80 * np.sin(radius / k)).astype(np.uint16) for k in (5, 7))
    for count in (100, 1000):
        with h5py.File(folder / "stack.h5", "w") as file:
            file["T"], stack = (
                np.arange(count),
                file.create_dataset("data", (count, *frame.shape), frame.dtype),
            )
            for i in range(count):
                stack[i] = frame if i < 0.4 * count else other
        options = "--axes", "T", "--poni", folder / "geometry.poni"
        timed(f"{count} frames of 1024 x 1024", folder, folder / "stack.h5", *options, target="flat memory")


if __name__ == "__main__":
    cases = {"files": files, "map": wafer, "table": table, "frames": frames, "formats": formats}
    for name in sys.argv[1:] or ("files", "frames", "formats"):
        with tempfile.TemporaryDirectory() as scratch:
            cases[name](Path(scratch))
