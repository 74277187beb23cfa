"""The options of `sva demo`."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, model_validator

from ..errors import UserError
from .axis import validated
from .base import Config, Flag
from .campaign import ENDS, CampaignConfig, Count

DOTS = "quantum-dots"
POINTS, DOTS_POINTS = 40, 20  # unless another end is given
FLYING_S = 5940.0
DIAGRAM, DIAGRAM_S = "phase-diagram", 14400.0
STEPPED = ("four-phase", "sine-wafer", DIAGRAM, DOTS)
STEPPING = ("num", "precision", "strategy", "replay", "hysteresis", "approach", "via")


class DemoConfig(Config):
    sample: str | None = None
    out: Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
    """The campaign's folder. Run it again to carry on."""
    replay: Path | None = None
    """Measure a recorded series, in place of a sample."""
    hysteresis: float = 0.0
    """Give the sample this gap between heating and cooling, and map both ways."""
    approach: Literal["up", "down", "both"] | None = None
    """Reach each point from one side, or map both."""
    fly: Flag = False
    """Expose while the axis moves. A heated sample does so unless --points, --precision, --strategy,
    --replay, --hysteresis, --approach or --via is given."""
    speedup: float | None = None
    """Beamline seconds in a real one: 300, or 100 on the fly, or 3000 for quantum-dots."""
    tiled: str | None = None
    """A Tiled server to write to, instead of one in the folder."""
    dashboard: str | None = None
    """Where the dashboard listens, if not on a free port of loopback."""
    via: Literal["queueserver"] | None = None
    """Run as a service, beside a local queueserver and Tiled."""
    second_agent: Flag = False
    """With --via: another agent suggests points too, over Kafka."""
    campaign: dict[str, Any]
    """The options of `Campaign` that were given."""

    @classmethod
    def of(cls, **given: Any) -> Self:
        """From its own options and a campaign's, side by side."""
        campaign = {name: given.pop(name) for name in CampaignConfig.model_fields if name in given}
        steps = given.get("sample") in STEPPED or any((given | campaign).get(name) for name in STEPPING)
        given["fly"] = given.get("fly") or not steps
        if (given["fly"] or given.get("sample") == DIAGRAM) and not campaign.keys() & set(ENDS):
            campaign["budget_s"] = FLYING_S if given["fly"] else DIAGRAM_S
        if not campaign.keys() & set(ENDS):
            campaign["num"] = DOTS_POINTS if given.get("sample") == DOTS else POINTS
        validated("--points", Count | None, campaign.get("num"))
        CampaignConfig.parse(campaign)
        return cls.parse(given | {"campaign": campaign})

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.sample == DOTS:
            for name in ("replay", "precision", "distance", "hysteresis", "approach", "fly", "second_agent"):
                if (dict(self) | self.campaign).get(name):
                    raise UserError(f"--{name.replace('_', '-')} does not apply to this demo")
        if self.second_agent and not self.via:
            raise UserError("--second-agent needs --via queueserver")
        if self.tiled and self.via:
            raise UserError("--via queueserver has a Tiled server of its own, so leave out --tiled")
        return self
