"""`sva init`, `sva check` and `sva run`: the agent as a service beside the queueserver."""

import logging
import sys
from importlib.resources import files
from pathlib import Path

from ..errors import UserError
from .terminal import interrupts, say


def init(file: Path = Path("campaign.toml"), /) -> None:
    """
    Args:
        file: The file to write.
    """
    if file.exists():
        raise UserError(f"{file} exists already. Name another file")
    file.write_bytes(files("sva_bluesky.queueserver").joinpath("template.toml").read_bytes())
    say(f"Wrote {file}. Edit it, and then run: sva check {file}")


def check(file: Path, /) -> None:
    """
    Args:
        file: From sva init.
    """
    from ..api import read_prior
    from ..queueserver.campaign_file import CampaignFile
    from ..queueserver.check import CheckResult, check

    config, failed = CampaignFile.read(file), []
    read_prior(config.prior, [axis.name for axis in config.axes])
    for name, verdict, found in check(config):
        say(f"{name:12} {verdict:11} {found}")
        failed += [f"{name}: {found}"] * (verdict is CheckResult.FAILED)
    if failed:
        raise UserError(f"{len(failed)} of the tests failed. The first was {failed[0]}")
    say(f"Nothing failed. Start it with: sva run {file}")


def run(file: Path, /, *, watch_only: bool = False) -> int:
    """The log goes to stderr, and the summary and the dashboard's secret address to stdout.

    Args:
        file: From sva init. Run it again to carry on.
        watch_only: Give advice, and queue nothing.
    """
    with interrupts() as stop:
        from .. import api
        from ..queueserver.campaign_file import CampaignFile
        from ..queueserver.logs import logging_to
        from ..queueserver.serve import Outcome, serve

        config = CampaignFile.read(file, **({"watch_only": True} if watch_only else {}))
        prior = api.read_prior(config.prior, [axis.name for axis in config.axes])
        with logging_to(logging.StreamHandler(sys.stderr)):
            return int(serve(config, stop, api.serve, prior=prior, report=say) is Outcome.HALTED)
