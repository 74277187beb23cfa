"""`sva bench heaters`: how well each plan places the transitions of a sample that lags and remembers."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from sim_iocs.sample import Sample
from sim_iocs.samples import BUILDERS
from sim_iocs.specimen import Specimen

from ..campaign import Campaign
from ..parallel import ParallelMap
from ..science import Axis
from ..science.results.findings import count, duration
from ..storage.exports import write_table
from .text import table

NAME = "heaters"
INSTANTS = 6  # of an exposure, whose patterns are averaged
LONGER = 4  # the plain plans also run with so many times the budget


@dataclass(frozen=True)
class Heater:
    speed: float = 0.1
    speed_down: float = 0.1
    settle_s: float = 20
    dwell_s: int = 30
    budget_s: float = 6000
    lag_s: float = 6  # the usual one. Each seed has its own, within a factor of 2, and the agent is not told.


FURNACE = Heater(0.5, 0.15, 90, 60, 7200, 30)
SAMPLES = ("batio3", "hydrate", "spin-crossover", "antiferromagnet", "ceramic")
PLANS: dict[str, tuple[bool, str, int]] = {  # whether it flies, its strategy, and its multiple of the budget
    "agent, on the fly": (True, "default", 1),
    "no-gp, on the fly": (True, "no-gp", 1),
    "agent, stepping": (False, "default", 1),
    "even ramp": (True, "grid", 1),
    "stepped sweep": (False, "grid", 1),
    f"even ramp, {LONGER}x as long": (True, "grid", LONGER),
    f"stepped sweep, {LONGER}x as long": (False, "grid", LONGER),
}


class HeatedSample:
    """It obeys a campaign second by second, from the low end of its range."""

    def __init__(self, sample: Sample, heater: Heater, seed: int) -> None:
        self.sample, self.heater, self._rng = sample, heater, np.random.default_rng(seed)
        self.readback, self.lag_s = sample.axes[0].low, heater.lag_s * 2 ** self._rng.uniform(-1, 1)
        self._specimen = Specimen(self.readback, self.lag_s, gaps=sample.gaps)

    def campaign(self, axis: dict[str, Any], **options: Any) -> Campaign:
        (_, low, high, units), h = self.sample.axes[0], self.heater
        pace: dict[str, Any] = {
            "speed": h.speed,
            "speed_down": h.speed_down,
            "settle_s": h.settle_s,
            "units": units,
        }
        return Campaign([Axis("T", low, high, **pace | axis)], dwell_s=h.dwell_s, **options)

    def _ramp(self, target: float, seconds: float) -> list[list[float]]:
        """What the sample feels at the end of each second."""
        felt, steps = [], round(seconds)
        for share in (np.arange(steps) + 0.5) / max(steps, 1):
            self._specimen.follow(self.readback + share * (target - self.readback))
            felt.append(self._specimen.felt)
        self.readback = target
        return felt

    def measure(self, point: Any) -> dict[str, Any]:
        first, last = point.sweep["T"] if point.sweep else (point["T"], point["T"])
        move = first - self.readback
        self._ramp(first, max(move / self.heater.speed, -move / self.heater.speed_down))
        self._ramp(first, self.heater.settle_s * bool(move and not point.sweep))
        felt = np.array(self._ramp(last, self.heater.dwell_s))
        instants = felt[((np.arange(INSTANTS) + 0.5) / INSTANTS * len(felt) - 0.5).astype(int)]
        pattern = self.sample.noise(self.sample.patterns(instants).mean(0), self._rng)
        return {**point, "pattern": pattern, "abscissa": self.sample.abscissa}

    def run(self, campaign: Campaign, ahead: int = 1) -> Campaign:
        while points := campaign.suggest(ahead):
            campaign.ingest([self.measure(point) for point in points])
        return campaign


class Outcome(NamedTuple):
    misses: list[float]  # of each true transition on heating; infinite if it was not found
    covered: list[bool]
    invented: int
    beam_s: float


def _trial(name: str, job: tuple[str, int]) -> Outcome:
    (fly, strategy, times), seed, sample = PLANS[job[0]], job[1], BUILDERS[name]()
    heated = HeatedSample(sample, heater := FURNACE if sample.furnace else Heater(), seed)
    span, budget_s = float(np.ptp(sample.bounds)), times * heater.budget_s
    num = int((budget_s - span / heater.speed) / (heater.dwell_s + heater.settle_s))
    ends = {"num": num} if strategy == "grid" and not fly else {"budget_s": budget_s}
    with threadpool_limits(1):
        campaign = heated.run(heated.campaign({"fly": fly}, strategy=strategy, seed=seed, **ends))
        found = [t for t in campaign.transitions() if t.branch != "down"]
    apart = np.abs(np.subtract.outer(sample.transitions, [t.position for t in found]))
    misses = np.where(apart < span / 20, apart, np.inf).min(1, initial=np.inf)
    covered = np.count_nonzero(apart <= [t.uncertainty for t in found], axis=1) > 0
    return Outcome(
        misses.tolist(), covered.tolist(), len(found) - int(np.isfinite(misses).sum()), campaign.spent_s
    )


def compare_plans(parallel: ParallelMap, seeds: int, out: Path) -> Iterator[str]:
    """A table for each sample. It also writes heaters.csv."""
    jobs, records = list(product(PLANS, range(seeds))), []
    for name in SAMPLES:
        outcomes = dict(zip(jobs, parallel.map(partial(_trial, name), jobs, name, quick=False), strict=True))
        records += [[name, *job, o.beam_s, miss] for job, o in outcomes.items() for miss in o.misses]
        rows = [["plan", "beam time", "median miss (K)", "within interval", "invented"]]
        for plan in PLANS:
            misses, covered, invented, beam_s = zip(
                *(outcomes[plan, seed] for seed in range(seeds)), strict=True
            )
            within = f"{np.sum(covered)} of {np.size(covered)}"
            rows.append(
                [plan, duration(np.mean(beam_s)), f"{np.median(misses):.3f}", within, str(sum(invented))]
            )
        write_table(out / f"{NAME}.csv", ["sample", "plan", "seed", "beam_s", "miss"], records)
        yield "\n".join([f"{name}: {count(seeds, 'seed')}", *table(rows), ""])
