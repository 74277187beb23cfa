"""Wall time and peak memory of the commands, at the usual size and at ten times that."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

SVA = Path(sys.executable).with_name("sva")


def timed(label: str, *command: object) -> None:
    began, peak = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children(recursive=True))))
        with suppress(psutil.TimeoutExpired):
            process.wait(min(0.25, 0.02 + (time.perf_counter() - began) / 10))
    failure = f"  FAILED with {process.returncode}" if process.returncode else ""
    print(f"{label:46}{time.perf_counter() - began:7.2f} s{peak / 1e9:7.2f} GB{failure}", flush=True)


def write_series(name: str, count: int) -> None:
    """Peaks that jump twice along a ramp."""
    rng, q, x = np.random.default_rng(count), np.linspace(1, 8, 3000), np.linspace(100, 500, count)
    shifts = 0.03 * (x > 217) + 0.05 * (x > 388)
    y = sum(200 * np.exp(-(((q - at - shifts[:, None]) / 0.02) ** 2)) for at in rng.uniform(1.5, 7.5, 12))
    np.savez(name, x=x[:, None], axis=q, y=rng.poisson(y + 20).astype(float))


def main() -> None:
    timed("import sva_bluesky (target 0.5 s)", sys.executable, "-c", "import sva_bluesky")
    timed("sva --help (target 0.5 s)", SVA, "--help")
    timed("sva init", SVA, "init")
    timed("sva demo", SVA, "demo", "--out", "demo")
    timed("sva demo --via queueserver", SVA, "demo", "--via", "queueserver", "--out", "queued")
    timed("sva demo quantum-dots", SVA, "demo", "quantum-dots", "--out", "dots")
    for count in (40, 400):
        wafer = "sine-wafer", "--speedup", 3000, "--out", f"wafer-{count}"
        timed(f"sva demo sine-wafer, {count} points", SVA, "demo", *wafer, "--points", count)
    for count in (200, 2000):
        write_series(series := f"{count}.npz", count)
        timed(f"sva analyse, {count} patterns of 3,000 bins", SVA, "analyse", series, "--out", count)
        timed("  sva status", SVA, "status", count)
        timed("  sva report", SVA, "report", count)
        timed("  sva.load", sys.executable, "-c", f"import sva_bluesky; sva_bluesky.load('{count}')")
        timed("  sva train", SVA, "train", series, "--out", f"{count}.safetensors")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main()
