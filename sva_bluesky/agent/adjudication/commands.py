"""What people and other programs may ask of a running agent. None can pass a hard limit."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from ...states import QueueMode

MAX_POINTS = 1000  # in one command
Name = Annotated[str, Field(min_length=1, max_length=200)]
Whole = Annotated[int, Field(gt=-(2**63), lt=2**63)]  # what SQLite holds


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)


class Signed(Strict):
    author: Name = "person"
    request_id: Name | None = Field(
        default=None,
        description="Any unique text. A command that comes again with it only gets its first verdict.",
    )


class PlanCall(Strict):
    name: Name
    args: list[JsonValue] = []
    kwargs: dict[str, JsonValue] = {}


class Point(Strict):
    position: dict[Name, float | Name] = Field(max_length=100)
    reason: str = Field("", max_length=2000)
    priority: int = Field(0, ge=-100, le=100, description="Higher goes first. Campaigns have 0.")
    repeat: bool = Field(False, description="Measure it even if that position has been measured.")
    insist: bool = Field(False, description="On a one-way axis: go now, and give up the range before it.")
    expires_in_s: float | None = Field(None, gt=0)
    mode: Name | None = Field(None, description="The fidelity, if the campaign has several.")
    plan: PlanCall | None = Field(None, description="An allow-listed plan, instead of the campaign's own.")
    key: str | None = Field(None, max_length=500, description="A later point with this key is dropped.")


class Suggest(Signed):
    kind: Literal["suggest"] = "suggest"
    points: list[Point] = Field(max_length=MAX_POINTS)
    replace: bool = Field(False, description="Drop this author's suggestions that are still waiting.")


class SetMode(Signed):
    kind: Literal["mode"] = "mode"
    mode: QueueMode
    keep_pause: bool = Field(
        default=False, description="A paused campaign stays so, and will resume in this mode."
    )


class Resume(Signed):
    """Back to the mode from before the pause."""

    kind: Literal["resume"] = "resume"


class Review(Signed):
    kind: Literal["review"] = "review"
    id: Whole
    approve: bool


class Narrow(Signed):
    kind: Literal["narrow"] = "narrow"
    ranges: dict[Name, tuple[float, float]] = Field(description="Empty for the whole range again.")


class Exclude(Signed):
    kind: Literal["exclude"] = "exclude"
    row: Whole = Field(description="The measurement's row in the journal.")
    excluded: bool = True


class Extend(Signed):
    """New totals."""

    kind: Literal["extend"] = "extend"
    num: int | None = Field(None, gt=0)
    budget_s: float | None = Field(None, gt=0)


Command = Annotated[
    Suggest | SetMode | Resume | Review | Narrow | Exclude | Extend, Field(discriminator="kind")
]
