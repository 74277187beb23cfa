"""`sva bench`: strategies side by side, on simulated samples or a recorded series."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from .terminal import WholeFlag, say


def bench(
    *samples: Annotated[str, Parameter(name="SAMPLE")],
    listing: Annotated[bool, Parameter(name="--list")] = False,
    strategies: Annotated[str | None, Parameter(metavar="A,B")] = None,
    seeds: WholeFlag = 4,
    points: WholeFlag | None = None,
    distance: str | None = None,
    speed: float | None = None,
    dwell_s: Annotated[float | None, Parameter(name="--dwell")] = None,
    out: Path = Path("bench-out"),
    workers: WholeFlag | None = None,
    scheduler: str | None = None,
) -> None:
    """
    Args:
        samples: A series.npz, a name such as rings or steps+poisson, or all. By default the paper's three.
            With heaters, the agent against an even ramp, on samples that lag and remember.
        listing: Name the samples, noises and strategies.
        strategies: By default all.
        seeds: Repeats of each.
        points: By default 40 on one axis, 120 on two, and 250 on more.
        distance: euclidean, cosine, wasserstein or diffraction. By default what suits the sample.
        speed: For a series: axis units in a second. By default 0.1 on one axis, and free travel on more.
        dwell_s: For a series: seconds at each point. By default 60.
        out: The folder for the table and the pictures.
        workers: Local processes. By default one to a core, up to 8.
        scheduler: The address of a Dask cluster to run on.
    """
    options = dict(locals())
    from ..bench.run import catalogue, compare

    if options.pop("listing"):
        return say(catalogue())
    options["strategies"] = strategies and [name.strip() for name in strategies.split(",")]
    compare(**options, report=say)
