"""`sva status`, `pause`, `resume`, `dashboard`, `report` and `export`: follow or look back at a campaign."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from ..text import printable
from .terminal import WholeFlag, say

Where = Annotated[str, Parameter(name="DIR", help="Its folder, or its dashboard's address with the token.")]
Finished = Annotated[Path, Parameter(name="DIR", help="The folder of a campaign or an analysis.")]


def pause(where: Where, /) -> int:
    from ..dashboard.client import connect

    return _answered(connect(where).pause())


def resume(where: Where, /) -> int:
    from ..dashboard.client import connect

    return _answered(connect(where).resume())


def _answered(verdict: Any) -> int:
    say(printable(f"{'Done' if verdict.accepted else 'Refused'}: {verdict.reason}."))
    return int(not verdict.accepted)


def status(where: Where, /, *, as_json: Annotated[bool, Parameter(name="--json")] = False) -> None:
    """
    Args:
        as_json: Print it for a program.
    """
    from ..dashboard.client import connect

    try:
        client = connect(where)
        now, axes, footer = client.status(), client.about()["axes"], f"Dashboard: {client.url}"
    except ConnectionError:
        if "://" in where:
            raise
        from ..dashboard.reader import CampaignReader

        reader = CampaignReader(Path(where).expanduser())
        now, axes = vars(reader.status()), map(vars, reader.settings.axes)
        footer = "No agent answers for this folder."
    lines = [*_lines(now, {axis["name"]: axis["units"] for axis in axes}), footer]
    say(json.dumps(now) if as_json else "\n".join(map(printable, lines)))


def _lines(now: dict[str, Any], units: dict[str, str]) -> Iterator[str]:
    from ..science.results.findings import duration, per_minute

    left_s = (now["until"] or 0) - now.get("time", time.time())
    doing = ": ".join(filter(None, (now["state"].capitalize(), now["detail"])))
    yield doing + (f" ({duration(left_s)} left)" if left_s > 0 else "")
    if now["mode"]:
        yield f"Mode: {now['mode']}"
    if now["mode"] != now["unpaused"]:
        yield f"Mode after the pause: {now['unpaused']}"
    for name, value in now["positions"].items():
        yield f"{name}: {value:{'.6g' if isinstance(value, float) else ''}} {units.get(name, '')}".strip()
    if now["rate"] is not None:
        yield f"Ramp: {per_minute(now['rate'], *units.values())}"
    for name, (low, high) in now["ranges"].items():
        yield f"Narrowed: {name} from {low:g} to {high:g}"
    num, budget_s = now["num"], now["budget_s"]
    yield f"Points: {now['points']}" + (f" of {num}" if num else "")
    yield f"Beam time: {duration(now['spent_s'])}" + (f" of {duration(budget_s)}" if budget_s else "")


def dashboard(folder: Finished, /, *, host: str = "127.0.0.1", port: WholeFlag = 0) -> None:
    """
    Args:
        host: The interface to listen on.
        port: 0 picks a free one.
    """
    from ..dashboard.client import connect

    folder = folder.expanduser().resolve()
    with suppress(ConnectionError):
        return say(f"An agent is running there. Its dashboard: {connect(folder).url}")

    from ..dashboard.server import showing

    with showing(folder, host, port) as url, suppress(KeyboardInterrupt):
        say(f"Dashboard: {url}\nIt is read-only. Ctrl-C ends it.")
        threading.Event().wait()


def report(
    folder: Finished, /, *, out: Annotated[Path | None, Parameter(metavar="FOLDER")] = None, label: str = ""
) -> None:
    """
    Args:
        out: Where to write them, if not in DIR.
        label: The name and the unit of the patterns' axis, such as "Wavelength (nm)".
    """
    from ..dashboard.report import FIGURES, write_report

    folder = folder.expanduser().resolve()
    written = write_report(folder, (out or folder).expanduser(), label)
    say(f"Wrote {written}, and the figures in {written.parent / FIGURES}")


def export(folder: Finished, /, *, out: Annotated[Path | None, Parameter(metavar="FOLDER")] = None) -> None:
    """
    Args:
        out: A new or empty folder for the files, if not DIR/export.
    """
    from ..offline.export import export

    folder = folder.expanduser().resolve()
    out = (out or folder / "export").expanduser().resolve()
    say("\n  ".join(map(printable, [f"Wrote {out}", *export(folder, out)])))
