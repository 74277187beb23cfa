"""`sva train`: a learned distance, from the expected phases or from earlier patterns."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter
from pydantic import Field

from ..config.axis import validated
from ..config.campaign import MODEL_SUFFIX
from ..errors import UserError
from .terminal import WholeFlag, say

if TYPE_CHECKING:
    from ..learning.training import Patterns

MAX_STEPS = 100_000
WITH_CIF = Parameter(group="With CIF files")


def train(
    inputs: Annotated[list[Path], Parameter(name="INPUT...")],
    /,
    *,
    out: Annotated[Path, Parameter(metavar="FILE.safetensors")],
    steps: WholeFlag | None = None,
    seed: WholeFlag = 0,
    like: Annotated[list[Path] | None, WITH_CIF, Parameter(consume_multiple=1)] = None,
    q: Annotated[tuple[float, float] | None, WITH_CIF, Parameter(metavar="LOW HIGH")] = None,
    width: Annotated[float | None, WITH_CIF] = None,
    networks: Annotated[WholeFlag | None, WITH_CIF] = None,
) -> None:
    """
    Args:
        inputs: A CIF file for each phase; or patterns, as for --like.
        out: The model, for --distance.
        steps: Of training. By default 1000 for each classifier, or 2000 for an autoencoder.
        seed: The same seed and inputs give the same model.
        like: Measured patterns (series.npz, a campaign's folder, .xy files), for Q and the peaks' width.
        q: In 1/Å. Without --like, 1 6.
        width: Of a peak at half height, in 1/Å. Without --like, 0.03.
        networks: In the ensemble. By default 3.
    """
    cifs = [path for path in inputs if path.suffix.lower() == ".cif"]
    if cifs and cifs != inputs:
        raise UserError("give either CIF files or patterns. With CIF files, patterns go after --like")
    if not cifs and any(option is not None for option in (like, q, width, networks)):
        raise UserError("--like, --q, --width and --networks need CIF files")
    validated("--seed", Annotated[int, Field(ge=0, lt=2**63)], seed)
    validated("--steps", Annotated[int | None, Field(ge=10, le=MAX_STEPS)], steps)
    _check_out(out)

    from ..learning import training

    given = {"steps": steps, "members": networks, "width": width, "q_range": q}
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    options |= {"seed": seed, "say": say}
    if cifs:
        model = training.from_phases(cifs, _patterns(like) if like else None, **options)
    else:
        model = training.from_patterns(_patterns(inputs), **options)
    model.save(out)
    say(f"Wrote {out}. Give that name as the distance.")


def _check_out(path: Path) -> None:
    if path.suffix != MODEL_SUFFIX:
        raise UserError(f"--out must end in {MODEL_SUFFIX}, which is how a distance is known to be a file")
    if path.exists():
        raise UserError(f"{path} exists, and a campaign may rest on it. Choose another name, or remove it")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise UserError(f"{path.parent} cannot be written to")


def _patterns(paths: list[Path]) -> "Patterns":
    import numpy as np

    from ..offline.inputs import read

    points = read(paths)
    q, bins = points[0]["abscissa"], len(points[0]["pattern"])
    y = np.array([point["pattern"] for point in points if len(point["pattern"]) == bins])  # modes may differ
    return y, np.arange(bins, dtype=float) if q is None else q
