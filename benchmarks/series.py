"""Made-up powder series of real structures, each with a known transition and a few nuisances."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.special import erf, expit

FCC = [(0, 0, 0), (0.5, 0.5, 0), (0.5, 0, 0.5), (0, 0.5, 0.5)]


def _fcc(electrons, *sites):
    return [(electrons, np.add(site, shift)) for site in sites for shift in FCC]


# The edges of an orthogonal cell in Å, and each atom's electrons and place.
STRUCTURES = {
    "bcc iron": ((2.87,) * 3, [(26, (0, 0, 0)), (26, (0.5, 0.5, 0.5))]),
    "fcc iron": ((3.59,) * 3, _fcc(26, (0, 0, 0))),
    "hcp titanium": (
        (2.95, 5.11, 4.68),
        [(22, p) for p in [(0, 0, 0), (0.5, 0.5, 0), (0, 1 / 3, 0.5), (0.5, 5 / 6, 0.5)]],
    ),
    "rock salt": ((5.64,) * 3, _fcc(11, (0, 0, 0)) + _fcc(17, (0.5, 0, 0))),
    "ceria": ((5.41,) * 3, _fcc(58, (0, 0, 0)) + _fcc(8, (0.25,) * 3, (0.75,) * 3)),
    "SrTiO3": ((3.905,) * 3, [(38, (0, 0, 0)), (22, (0.5,) * 3), *((8, p) for p in FCC[1:])]),
    "rutile": (
        (4.594, 4.594, 2.959),
        [(22, (0, 0, 0)), (22, (0.5,) * 3)]
        + [(8, p) for p in [(0.305, 0.305, 0), (0.695, 0.695, 0), (0.805, 0.195, 0.5), (0.195, 0.805, 0.5)]],
    ),
}
KINDS = ("step", "two-phase", "distortion", "melting", "splitting", "order", "collapse", "kink", "none")
NUISANCES = ("expansion", "spotty", "flux", "background", "jitter", "stray")
PROGRESS = (  # each is a half at 0, and goes from 10% to 90% in about 1
    lambda u: expit(4.39 * u),
    lambda u: (1 + erf(1.81 * u)) / 2,
    lambda u: np.clip(0.5 + 0.8 * u, 0, 1),  # the lever rule
    lambda u: 1 - 0.5 ** (np.maximum(1 + u / 1.04, 0) ** 3),  # Avrami's law
)


class Crystal:
    def __init__(self, name, rng, strain):
        self.cell, atoms = STRUCTURES[name]
        hkl = np.array(list(product(range(8), repeat=3))[1:])
        q = 2 * np.pi * np.linalg.norm(hkl / self.cell, axis=1)
        factor = sum(z * np.exp(2j * np.pi * hkl @ np.array(at)) for z, at in atoms)
        heights = np.abs(factor) ** 2 * 2.0 ** np.count_nonzero(hkl, axis=1) * np.exp(-0.06 * q**2) / q**2
        keep = (q < 7.5) & (heights > 1e-3 * heights.max())
        self.hkl, self.heights = hkl[keep], heights[keep]
        self.family = np.unique(q[keep].round(4), return_inverse=True)[1]
        self.heights /= np.bincount(self.family, self.heights).max()
        self.expansion = strain * rng.uniform(0.4, 1.6, 3)[np.unique(self.cell, return_inverse=True)[1]]

    def peaks(self, heat, strain=0.0):
        q = 2 * np.pi * np.linalg.norm(self.hkl / self.cell / (1 + self.expansion * heat + strain), axis=1)
        return q, self.heights * np.exp(-0.004 * heat * q**2)


@dataclass
class Series:
    kind: str
    nuisances: list[str]
    at: float
    width: float
    x: np.ndarray
    y: np.ndarray
    abscissa: np.ndarray


def draw(seed, kind=None, count=None, bins=1200):
    """Peaks are 2 to 30 bins wide, against Q, 2θ or d. x runs from 0 to 1: evenly, unevenly or crowded."""
    rng = np.random.default_rng(seed)
    kind, count = kind or KINDS[seed % len(KINDS)], count or int(rng.integers(30, 120))
    nuisances = [name for name in NUISANCES if rng.random() < 0.25]
    at, bend = rng.uniform(0.2, 0.8), rng.uniform(0, 0.5)
    width = rng.uniform(0.06, 0.2) if kind == "two-phase" else 10 ** rng.uniform(-3, -1.4)
    x = np.linspace(0, 1, count)
    if (spacing := rng.integers(3)) == 1:
        x[1:-1] += rng.uniform(-0.5, 0.5, count - 2) / count
    elif spacing == 2:
        crowd = at + max(width, 0.01) * rng.standard_t(3, count // 2)
        x = np.unique(np.r_[np.linspace(0, 1, count - len(crowd)), crowd.clip(0.001, 0.999)])
    angle = np.linspace(12, 62, bins)
    abscissa, q = [
        (np.linspace(1.2, 7, bins),) * 2,
        (angle, 4 * np.pi / 0.92 * np.sin(np.radians(angle / 2))),
        (np.linspace(0.9, 4, bins), 2 * np.pi / np.linspace(0.9, 4, bins)),
    ][rng.integers(3)]
    fwhm, tails, order = 2 * 15 ** rng.random(), rng.uniform(0, 0.6), np.argsort(q)
    to_bin = make_interp_spline(q[order], order, k=1)
    expansion = 0.015 if "expansion" in nuisances else 0.003
    a, b = (Crystal(name, rng, expansion) for name in rng.choice(list(STRUCTURES), 2, replace=False))
    progress, beta, side = (
        PROGRESS[rng.integers(4)],
        rng.uniform(0.25, 0.5),
        rng.choice([-1, 1], p=[0.8, 0.2]),
    )
    shear = np.array([-0.5, -0.5, 1]) * max(0.004, fwhm / 1500) * rng.uniform(0.7, 2)
    extra, shrink = (rng.uniform(1.7, 4, 3), rng.uniform(0.02, 0.1, 3)), rng.uniform(0.003, 0.015)
    spots, top_up, steeper = np.zeros(200), rng.random(), rng.choice([-0.7, 1, 2])

    def profile(centres, heights):
        t = ((np.arange(bins) - to_bin(centres)[:, None]) * 2 / fwhm) ** 2
        return heights @ ((1 - tails) * np.exp2(-np.minimum(t, 60)) + tails / (1 + t))

    def pattern(crystal, heat, strain=0.0):
        centres, heights = crystal.peaks(heat, strain + wobble)
        return profile(centres, heights * np.exp(spots[crystal.family + 100 * (crystal is b)]))

    light = []
    for t in x:
        spots = (0.7 * spots + rng.normal(0, 0.03, 200)) * ("spotty" in nuisances)
        wobble = rng.normal(0, 5e-5) * ("jitter" in nuisances)
        heat, p = (1 - bend) * t + bend * t**2, progress((t - at) / width)
        ordered = np.tanh(1.5 * max(side * (t - at), 0) / (at if side < 0 else 1 - at)) ** beta
        y = pattern(
            a, heat + steeper * max(t - at, 0) * (kind == "kink"), shear * ordered * (kind == "splitting")
        )
        if kind == "order":
            y += ordered**2 * profile(extra[0] * (1 - expansion * heat), extra[1])
        elif kind == "melting":
            y += p * (0.06 * np.exp(-0.5 * ((q - 2.8) / 0.4) ** 2) - y)
        elif kind in ("step", "two-phase"):
            y += p * (pattern(b, heat) - y)
        elif kind in ("distortion", "collapse"):
            y += p * (pattern(a, heat, shear if kind == "distortion" else -shrink) - y)
        y += (0.02 + 0.08 * np.exp(-q / 2.5)) * (1 + 0.4 * t * ("background" in nuisances))
        if "flux" in nuisances:
            y *= (1 - 0.25 * ((t + top_up) % 1)) * rng.normal(1, 0.02)
        light.append(y)
    if "stray" in nuisances:
        light[rng.integers(len(x))] += 0.3 * profile(rng.uniform(2, 6, 4), np.ones(4))
    y = rng.poisson(10 ** rng.uniform(3.3, 5) * np.array(light)).astype(float)
    return Series(kind, nuisances, at, width, x, y, abscissa)
