"""`sva analyse`: the value and the transitions of data already taken."""

import json
import signal
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

from cyclopts import Parameter, Token

from ..config.analysis import AnalysisConfig
from .terminal import converted, flags, say, taking


def _range(text: str) -> list[float]:
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        raise ValueError("it is not two numbers, as in 1.2,20") from None
    return [low, high]


def _pairs(_: Any, tokens: Sequence[Token]) -> list[tuple[str, Any]]:
    """A value is read as JSON if it can be."""
    pairs = {}
    for token in tokens:
        key, equals, value = token.value.partition("=")
        if not (key and equals):
            raise ValueError("it is not of the form KEY=VALUE")
        try:
            pairs[key] = json.loads(value)
        except ValueError:
            pairs[key] = value
    return list(pairs.items())


Out = Annotated[str, Parameter(metavar="DIR", required=True)]
Idle = Annotated[float, Parameter(name="--idle", metavar="S")]
Range = Annotated[
    Any, converted(_range), Parameter(name="--range", metavar="LOW,HIGH", allow_leading_hyphen=True)
]
OwnUnits = Annotated[bool, Parameter(negative="--no-own-units")]
Flip = Annotated[bool, Parameter(negative="--no-flip")]
Mask = Annotated[str, Parameter(name="--mask", metavar="FILE")]
Dark = Annotated[Any, converted(lambda word: word != "false" and word), Parameter(metavar="FILE")]
Uids = Annotated[list[str], Parameter(name="--uid", metavar="UID")]
Query = Annotated[list[Any], Parameter(converter=_pairs, metavar="KEY=VALUE")]
Paths = Annotated[Query, Parameter(metavar="THERE=HERE")]
Inputs = Annotated[
    list[str],
    Parameter(
        name="INPUT...",
        help="Tables, 1D patterns, frames, stacks or folders of them; series.npz or NetCDF; a campaign's "
        "folder; a Tiled address or folder, or databroker:NAME; tcp://HOST:PORT or kafka://HOST:PORT/TOPIC.",
    ),
]
group = partial(flags, AnalysisConfig)


@taking(
    group("General", out=Out, skip_bad="", watch="", idle_s=Idle, scheduler="ADDRESS"),
    group("The data", axes="A,B", names="PATTERN", positions="TABLE", pattern="NAME", wavelength="Å"),
    group("What the data do not say", label="NAME", units="A=UNIT,B=UNIT"),
    group("The answer", distance="NAME", scale="", abscissa_range=Range, own_units=OwnUnits, suggest="N"),
    group("Pixels", pixel_mask=Mask, dark=Dark, flat="FILE", saturation="COUNTS"),
    group("Integration", poni="FILE", flip=Flip, bins="N", polarization="P"),
    group("The beam", monitor="NAME", exposure="NAME", normalise="", min_flux="SHARE"),
    group("Runs", uids=Uids, query=Query, stream="NAME", abscissa="KEY", path_map=Paths),
    group("Live streams", trust_pickle="", server_key="FILE", secret_key="FILE", kafka_file="FILE"),
)
def analyse(inputs: Inputs, /, **options: Any) -> None:
    from ..offline.analysis import analyse

    options |= {name: dict(options[name]) for name in ("query", "path_map") if name in options}
    if "uids" in options:
        options["uids"] = ",".join(options["uids"])  # each may hold commas too
    if options.get("watch") or options.get("idle_s") or any("://" in given for given in inputs):
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the last answer is written
    say(analyse(*inputs, **options, progress=True, report=say))
    say(f"The answers are in {options['out']}")
