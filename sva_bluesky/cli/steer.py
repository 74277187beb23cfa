"""`sva status`, `sva pause` and `sva resume`, through the dashboard's API."""

import argparse
import json
import time
from pathlib import Path
from typing import Any

COMMANDS = {
    "status": "say what a campaign is doing",
    "pause": "let a running campaign finish its point, and then wait",
    "resume": "end a campaign's pause",
}


def add_parser(subparsers: Any) -> None:
    for name, about in COMMANDS.items():
        parser = subparsers.add_parser(name, help=about, description=about.capitalize())
        parser.add_argument(
            "where", metavar="DIR", help="its folder, or its dashboard's address with the token"
        )
        parser.set_defaults(run=_status if name == "status" else _order, order=name)
        if name == "status":
            parser.add_argument("--json", action="store_true", help="print it for a program")


def _order(args: argparse.Namespace) -> int:
    from ..dashboard.client import connect

    verdict = getattr(connect(args.where), args.order)()
    print(f"{'Done' if verdict.accepted else 'Refused'}: {verdict.reason}.")
    return int(not verdict.accepted)


def _status(args: argparse.Namespace) -> None:
    from ..dashboard.client import connect

    try:
        client = connect(args.where)
        status, units = client.status(), {axis["name"]: axis["units"] for axis in client.about()["axes"]}
        footer = f"Dashboard: {client.url}"
    except ConnectionError:
        if "://" in args.where:
            raise
        from ..dashboard.watch import Watch

        status, units = vars(Watch(Path(args.where).expanduser()).status()), {}
        footer = "No agent answers for this folder."
    print(json.dumps(status) if args.json else "\n".join([*_lines(status, units), footer]))


def _lines(status: dict[str, Any], units: dict[str, str]) -> list[str]:
    from ..science.results.findings import duration

    left_s = (status["until"] or 0) - status.get("time", time.time())
    doing = ": ".join(filter(None, (status["state"].capitalize(), status["detail"])))
    lines = [doing + (f" ({duration(left_s)} left)" if left_s > 0 else "")]
    lines += [f"Mode: {status['mode']}"] if status["mode"] else []
    for name, value in status["positions"].items():
        lines.append(
            f"{name}: {f'{value:.6g}' if isinstance(value, float) else value} {units.get(name, '')}".strip()
        )
    lines += [f"Narrowed: {name} from {low:g} to {high:g}" for name, (low, high) in status["ranges"].items()]
    num, budget_s = status["num"], status["budget_s"]
    lines.append(f"Points: {status['points']}" + (f" of {num}" if num else ""))
    lines.append(
        f"Beam time: {duration(status['spent_s'])}" + (f" of {duration(budget_s)}" if budget_s else "")
    )
    return lines
