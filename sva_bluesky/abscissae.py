"""The abscissae that are known by name, and how a strain of the lattice moves a peak along each."""

import numpy as np

Q, Q_NM, TWO_THETA, RADIANS, R = "Q (1/Å)", "Q (1/nm)", "2θ (°)", "2θ (rad)", "r (Å)"
D, D_NM = "d (Å)", "d (nm)"


def shift_per_strain(abscissa: np.ndarray, label: str) -> np.ndarray | None:
    """By Bragg's law, in the abscissa's units. None where its kind is not known."""
    if label in (TWO_THETA, RADIANS):
        radian = np.degrees(1) if label == TWO_THETA else 1
        return -2 * radian * np.tan(np.clip(abscissa / radian / 2, -1.5, 1.5))
    return -abscissa if label in (Q, Q_NM) else abscissa if label in (D, D_NM, R) else None
