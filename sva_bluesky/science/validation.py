"""Whether a campaign's options fit its axes, and what its measurements must then hold."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..config.axis import Axis
from ..config.campaign import CampaignConfig, is_model_file
from ..config.functions import is_stored_name
from ..errors import UserError
from .models.outcomes import outcome_names
from .space.search_space import Space


class Needs(NamedTuple):
    outcome_names: tuple[str, ...]  # the scalar readings
    pattern: bool


def validate(axes: Sequence[Axis], config: CampaignConfig) -> Needs:
    """Raises what `Campaign.from_config` would, but needs no trained model or function to be loaded."""
    return needs(checked_space(axes, config), config)


def needs(space: Space, config: CampaignConfig) -> Needs:
    names, readings = outcome_names(space, config.objectives)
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
    if config.strategy == "grid" and not (config.num or (axes[0].fly and config.budget_s)):
        raise UserError('strategy="grid" needs num, the number of points')
    if any(axis.fly for axis in axes):
        _check_flying(space, config)
    space.partly(config.start or {}, space.low)
    return space


def _check_flying(space: Space, config: CampaignConfig) -> None:
    if space.dim > 1:
        raise UserError("fly needs a campaign of one axis")
    if config.strategy not in ("default", "no-gp", "grid"):
        raise UserError('fly needs the strategy "default", "no-gp", or "grid" for an even ramp')
    others = {"candidates": space.pool is not None, "mask": config.mask, "modes": config.modes}
    if given := [name for name, value in (others | {"objectives": config.objectives}).items() if value]:
        raise UserError(f"fly does not go with {given[0]}")


def require_loaded(config: CampaignConfig) -> None:
    """A folder's settings hold only the names of functions and the paths of trained distances."""
    for option, value in [*config, *(("objectives", objective.feature) for objective in config.objectives)]:
        for each in value.values() if option == "distance" and isinstance(value, Mapping) else [value]:
            if is_stored_name(each):
                raise UserError(f"this campaign's {option} is the {each}: pass it again, as {option}=")
            if option == "distance" and is_model_file(each):
                raise UserError(f"a Campaign reads no files: give distance=sva.load_distance({str(each)!r})")
