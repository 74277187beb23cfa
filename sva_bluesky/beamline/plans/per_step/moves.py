"""What `per_step` asks of the campaign's axes. The mover carries it out, when the step says."""

from collections.abc import Callable, Sequence
from typing import Any

from bluesky import Msg
from bluesky.utils import MsgGenerator

from ....errors import UserError
from ...devices import AxisDevice
from ...proposal import Proposal
from ..clock import BeamClock
from ..faults import Paused
from ..mover import Mover
from ..waiting import awaited

SETPOINTS = ("setpoint", "user_setpoint")


class NotMoved(Paused):
    """The step was about to measure, and has not moved the axes."""


class StepMoves:
    """For one try at one point. `keep_s` of the budget must be left on arrival."""

    def __init__(
        self,
        proposal: Proposal,
        motors: Sequence[AxisDevice],
        mover: Mover,
        clock: BeamClock,
        close_shutter: Callable[[], MsgGenerator[None]],
        keep_s: float,
    ) -> None:
        self._proposal, self._motors, self._mover, self._clock = proposal, motors, mover, clock
        self._close_shutter, self._keep_s = close_shutter, keep_s
        self.targets = {motor.device: proposal.position[motor.axis.name] for motor in motors}
        self.waiting: dict[str, Any] = {}  # moves that the step has sent, by axis
        self.arrived = self._was_asked = False
        self.took_s = self.modelled_s = 0.0  # the way to the point

    def axis_of(self, msg: Msg) -> AxisDevice | None:
        """The one that this message would move."""
        for motor in self._motors if msg.command == "set" else ():
            setpoints = (getattr(motor.device, name, None) for name in SETPOINTS)
            if any(msg.obj is part for part in (motor.device, *setpoints)):
                return motor
        return None

    def add(self, motor: AxisDevice, target: Any) -> None:
        """All that the step sends in a row will move together."""
        axis = motor.axis
        if not (target in axis.choices if axis.choices else axis.low <= target <= axis.high):
            allowed = f"choices {axis.choices}" if axis.choices else f"range of {axis.low:g} to {axis.high:g}"
            raise UserError(f"per_step sends {motor.device.name} to {target}, outside its {allowed}")
        self.waiting[axis.name], self._was_asked = target, True

    def carry_out(self) -> MsgGenerator[None]:
        """A move that ends at the point takes the campaign's own way there."""
        moves, self.waiting, point = self.waiting, {}, self._proposal.position.items()
        on_the_way = moves.items() <= point
        if not moves or (self.arrived and on_the_way):
            return
        if point <= (self._mover.left_at | moves).items() or (on_the_way and self._proposal.via):
            yield from self.go_to_point()
        else:
            self.arrived = False
            yield from self._close_shutter()
            yield from self._mover.move(moves, 0.0)

    def go_to_point(self) -> MsgGenerator[None]:
        began = self._clock.now()
        yield from self._close_shutter()
        yield from self._mover.go_to(self._proposal, self._keep_s)
        self.arrived, self.took_s, self.modelled_s = True, self._clock.now() - began, self._mover.modelled_s

    def readbacks(self) -> MsgGenerator[dict[str, Any]]:
        found = {}
        for motor in self._motors:
            found[motor.axis.name] = yield from awaited(motor.position)
        return found

    def require_arrival(self) -> MsgGenerator[None]:
        """Before a measurement. The step may have moved the axes by other means than a message."""
        readbacks = {} if self.arrived else (yield from self.readbacks())
        for motor in self._motors if readbacks else ():
            if miss := motor.miss(readbacks[motor.axis.name], self.targets[motor.device]):
                if self._was_asked:
                    raise UserError(f"per_step measures before it has moved to the point: {miss}")
                raise NotMoved("the axes had not been moved")
        self.arrived = True
