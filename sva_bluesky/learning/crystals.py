"""A phase's X-ray reflections, from its CIF file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import UserError
from ..extras import require

MAX_BYTES = 20_000_000
MAX_REFLECTIONS = 200_000  # in the whole sphere
MAX_ATOMS = 5_000  # in the cell


@dataclass(frozen=True)
class Phase:
    name: str
    vectors: np.ndarray  # (n, 3) Q of one reflection of each family, in 1/Å
    intensities: np.ndarray  # (n,) |F|² times the multiplicity
    rotations: np.ndarray  # (m, 3, 3) the point group, in the same Cartesian frame

    def strained(self, strain: np.ndarray) -> np.ndarray:
        """|Q| of each reflection, under as much of a (3, 3) strain as keeps the symmetry."""
        allowed = np.mean(self.rotations @ (strain + strain.T) @ self.rotations.mT, axis=0) / 2
        return np.linalg.norm(self.vectors - self.vectors @ allowed, axis=1)


def read_phase(path: Path, q_max: float) -> Phase:
    gemmi = require("gemmi", "cif")
    try:
        structure = _structure(gemmi, path)
        cell, operations = structure.cell, structure.spacegroup.operations()
        if q_max**3 * cell.volume / (6 * np.pi**2) > MAX_REFLECTIONS:
            raise UserError(
                f"it has over {MAX_REFLECTIONS:,} reflections up to Q = {q_max:.3g} 1/Å; lower that"
            )
        hkl = gemmi.make_miller_array(cell, structure.spacegroup, 2 * np.pi / q_max)
        if not len(hkl):
            raise UserError(f"it has no reflection up to Q = {q_max:.3g} 1/Å")
        structure.change_occupancies_to_crystallographic()  # or atoms on symmetry elements count many times
        calculator = gemmi.StructureFactorCalculatorX(cell)
        factors = np.array([calculator.calculate_sf_from_small_structure(structure, h) for h in hkl.tolist()])
        if not 0 < np.abs(factors).max() < np.inf:
            raise UserError("an atom's position, occupancy or displacement is not a number, or all are empty")
    except (ValueError, RuntimeError) as error:
        raise UserError(f"{path}: {error}") from None
    turns = np.array([operation.rot for operation in operations.sym_ops]) // gemmi.Op.DEN
    images = hkl @ np.vstack([turns, -turns])  # with Friedel's twins
    multiplicity = len(images) / (images == hkl).all(2).sum(0)
    to_cell, from_cell = np.array(cell.frac.mat), np.array(cell.orth.mat)
    return Phase(
        path.stem, 2 * np.pi * hkl @ to_cell, np.abs(factors) ** 2 * multiplicity, from_cell @ turns @ to_cell
    )


def _structure(gemmi: Any, path: Path) -> Any:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"a CIF file may have {MAX_BYTES / 1e6:g} MB at most")
    document = gemmi.cif.read_string(path.read_text(encoding="utf-8-sig", errors="replace"))
    structures = [s for s in map(gemmi.make_small_structure_from_block, document) if len(s.sites)]
    if len(structures) != 1:
        raise UserError(f"it must hold one structure with _atom_site_fract_x, y and z, not {len(structures)}")
    [structure] = structures
    if not structure.cell.is_crystal() or not structure.cell.volume > 0:
        raise UserError("it lacks a cell: three _cell_length and three _cell_angle numbers")
    if structure.spacegroup is None:
        raise UserError("it gives no known space group, by its Hermann-Mauguin name or its operations")
    stated = structure.symops or structure.spacegroup_hall or ":" in structure.spacegroup_hm
    if structure.spacegroup.ext in ("1", "2") and not stated:
        raise UserError(f"{structure.spacegroup.hm} has two origins: add :1 or :2, or list its operations")
    if not structure.cell.is_compatible_with_spacegroup(structure.spacegroup, 1e-2):
        raise UserError(f"its cell does not have the symmetry of {structure.spacegroup.xhm()}")
    if unknown := [site.label for site in structure.sites if not site.element.atomic_number]:
        raise UserError(f"the element of atom {unknown[0]!r} is not known")
    if len(structure.sites) > MAX_ATOMS:
        raise UserError(f"it may list {MAX_ATOMS:,} atoms at most")
    return structure
