"""What the demos print while they run."""

import time
from typing import Any


class Progress:
    """Prints a line before each point."""

    def __init__(self, title: str, num: int | None) -> None:
        self._title, self._num = title, num
        self._first: tuple[float, float] | None = None  # the wall clock and the beam clock

    def __call__(self, campaign: Any, proposal: Any) -> None:
        from ..beamline.proposal import OWN
        from ..science.results.findings import duration

        if self._first is None:
            self._first = time.monotonic(), campaign.spent_s
            print(
                self._title,
                *([f"Carrying on from {len(campaign)} points."] if len(campaign) else []),
                sep="\n",
            )
        wall_s, beam_s = time.monotonic() - self._first[0], campaign.spent_s - self._first[1]
        left_s = campaign.time_left_s()
        left = f"about {duration(left_s * wall_s / beam_s)} left" if beam_s > 0 and left_s is not None else ""
        where = ", ".join(
            f"{a.name} {proposal.position[a.name]:6.4g} {a.units}".strip() for a in campaign.axes
        )
        why = proposal.reason if proposal.author == OWN else f"{proposal.author}: {proposal.reason}"
        number = f"{len(campaign) + 1:3}" + (f"/{self._num}" if self._num else "")
        print(
            f"{number}  {where}  beam {duration(campaign.spent_s):>10}  {left:17}  {why}",
            flush=True,
        )
