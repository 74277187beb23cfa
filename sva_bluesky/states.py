"""The kinds of point, failure, state and ending. Code decides by these, and messages are only for people.

The values are stored in journals and sent over HTTP, so none may change.
"""

from enum import StrEnum


class PointKind(StrEnum):
    SAMPLE = "sample"
    BEAM_CHECK = "beam check"  # repeats a good position, to see whether the beam is there

    @classmethod
    def of_id(cls, id: int | None) -> "PointKind":
        """Documents mark a check of the beam by the sign of its id."""
        return cls.BEAM_CHECK if id is not None and id < 0 else cls.SAMPLE


class Failure(StrEnum):
    """Why a try gave no measurement."""

    NO_BEAM = "no beam"
    # Without a monitor, only a check can tell these two from a lost beam.
    BLANK = "blank"  # the frame holds nothing of the sample
    FAINT = "faint"  # it holds far less than its neighbours
    UNREACHABLE = "unreachable"  # a connection is lost
    DEVICE = "device"  # it failed, timed out or did not arrive
    FRAME = "frame"  # the reading is useless or cannot be read
    PLAN = "plan"  # it was refused or removed, or it gave no reading
    REJECTED = "rejected"  # by a person, in review

    @property
    def is_outage(self) -> bool:
        """Whether it is no point's fault, and may mend by itself."""
        return self in (Failure.NO_BEAM, Failure.BLANK, Failure.FAINT, Failure.UNREACHABLE)


class State(StrEnum):
    """What a campaign is doing."""

    STARTING = "starting"
    DECIDING = "deciding"
    MOVING = "moving"
    MEASURING = "measuring"
    WAITING_FOR_BEAM = "waiting for beam"
    REVIEW = "review"
    WAITING = "waiting"
    PAUSED = "paused"
    HALTED = "halted"
    ENDED = "ended"

    @property
    def is_busy(self) -> bool:
        return self in (State.DECIDING, State.MOVING, State.MEASURING)

    @property
    def is_over(self) -> bool:
        return self in (State.HALTED, State.ENDED)


class Ending(StrEnum):
    """Why a campaign stops."""

    POINTS = "points"  # all are measured
    BUDGET = "budget"
    PRECISION = "precision"  # it is reached, or more points would not help
    NO_POSITION = "no position"
    GAVE_UP = "gave up"  # too many tries in a row failed
    ERROR = "error"

    @property
    def as_planned(self) -> bool:
        return self not in (Ending.GAVE_UP, Ending.ERROR)


OUT_OF_TIME = Ending.BUDGET, "the time budget is spent"


class QueueMode(StrEnum):
    """Which suggestions the adjudicator lets run."""

    AUTO = "auto"
    REVIEW = "review"
    PAUSED = "paused"


class ProposalState(StrEnum):
    """Where a suggestion is in its life."""

    WAITING = "waiting"
    APPROVED = "approved"
    PENDING = "pending"  # queued or running
    MEASURED = "measured"
    FAILED = "failed"
    RELEASED = "released"  # withdrawn, through no fault of its own
    DROPPED = "dropped"


# The states that may follow each. The journal makes no other change.
LIFE = {
    ProposalState.WAITING: {ProposalState.APPROVED, ProposalState.PENDING, ProposalState.DROPPED},
    ProposalState.APPROVED: {ProposalState.PENDING, ProposalState.DROPPED},
    ProposalState.PENDING: {ProposalState.MEASURED, ProposalState.FAILED, ProposalState.RELEASED},
    ProposalState.FAILED: {ProposalState.RELEASED},  # the sample proved to be faint there
    ProposalState.MEASURED: {ProposalState.FAILED},  # the frame proved to be dark
    ProposalState.RELEASED: set(),
    ProposalState.DROPPED: set(),
}
