"""Whether a campaign's options fit its axes, and what its measurements must then hold."""

from collections.abc import Sequence
from typing import NamedTuple

from ..config.axis import Axis
from ..config.campaign import CampaignConfig
from ..errors import UserError
from .models.outcomes import outcome_names
from .space.search_space import Space


class Needs(NamedTuple):
    outcome_names: tuple[str, ...]  # the scalar readings
    pattern: bool


def validate(axes: Sequence[Axis], config: CampaignConfig) -> Needs:
    """Raises what `Campaign.from_config` would, but needs no trained model or function to be loaded."""
    names, readings = outcome_names(checked_space(axes, config), config.objectives)
    return Needs(readings, not config.objectives or len(readings) < len(names))


def checked_space(axes: Sequence[Axis], config: CampaignConfig) -> Space:
    space = Space(axes, config.candidates, config.mask if callable(config.mask) else None, config.constraints)
    both, one_way = any(a.approach == "both" for a in axes), sum(a.one_way is not None for a in axes)
    if (space.dim > 1 or config.objectives) and (both or config.precision):
        option = 'approach="both"' if both else "precision"
        raise UserError(f"{option} needs a campaign of one axis, without objectives")
    if one_way > 1:
        raise UserError("only one axis can be one_way")
    if config.modes and (config.strategy not in ("default", "no-gp") or config.objectives or one_way):
        raise UserError("modes need the default strategy, no objectives and no one_way axis")
    space.partly(config.start or {}, space.low)
    return space
