import csv

import numpy as np
import pytest

from sva_bluesky.cli.main import main


class Sample:
    """Two phases with a step at 312."""

    Q = np.linspace(1, 6, 300)
    TEMPERATURES = np.arange(200, 400, 10.0)

    def pattern(self, temperature, q=Q):
        centres = (2, 3.3, 5) if temperature < 312 else (2.4, 3.9, 4.5)
        return 1 + 100 * sum(np.exp(-0.5 * ((q - centre) / 0.08) ** 2) for centre in centres)

    def write(self, path, temperature, header="q_A^-1 I"):
        path.parent.mkdir(exist_ok=True)
        np.savetxt(path, np.c_[self.Q, self.pattern(temperature)], header=header)

    def ramp(self, folder, temperatures=TEMPERATURES):
        for temperature in temperatures:
            self.write(folder / f"ramp_T{temperature:g}K_001.xy", temperature)
        return folder


@pytest.fixture(scope="session")
def sample():
    return Sample()


@pytest.fixture
def command(tmp_path, capsys):
    """command(*arguments) -> (status, all that it printed). The answers go to tmp_path / "out"."""

    def run(*arguments):
        status = main(["analyse", "--out", str(tmp_path / "out"), "--suggest", "0", *map(str, arguments)])
        return status, "".join(capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def columns():
    def read(path):
        with path.open(encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        texts = {name: [row[name] for row in rows] for name in (rows[0] if rows else ())}
        return {k: v if k in ("uid", "reason", "branch") else np.array(v, float) for k, v in texts.items()}

    return read
