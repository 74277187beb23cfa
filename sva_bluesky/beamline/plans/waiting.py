"""Ways for a plan to wait that survive a pause and leave the RunEngine's loop free."""

import asyncio
from collections.abc import Awaitable, Callable, Container, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from bluesky import Msg
from bluesky.utils import FailedStatus, MsgGenerator

T = TypeVar("T")


class TaskStatus:
    """A Bluesky status for a coroutine, which starts at once. One that is cancelled has ended well."""

    def __init__(self, work: Coroutine[Any, Any, None]) -> None:
        self._task = asyncio.create_task(work)
        self.cancel = self._task.cancel
        self.add_callback(TaskStatus.exception)  # or asyncio logs a failure that came too late to matter

    def add_callback(self, callback: Callable[["TaskStatus"], object]) -> None:
        self._task.add_done_callback(lambda _: callback(self))

    def exception(self, timeout: float | None = 0.0) -> BaseException | None:
        return self._task.exception() if self.done and not self._task.cancelled() else None

    @property
    def done(self) -> bool:
        return self._task.done()

    @property
    def success(self) -> bool:
        return self.done and self.exception() is None


def result_of(future: Future[T]) -> MsgGenerator[T]:
    """The result of work on another thread. A pause cancels the wait, never the work."""

    async def finished() -> None:
        loop, done = asyncio.get_running_loop(), asyncio.Event()
        future.add_done_callback(lambda _: loop.call_soon_threadsafe(done.set))
        await done.wait()

    while not future.done():
        yield Msg("wait_for", None, [finished])
    return future.result()


def awaited(question: Callable[[], Awaitable[T]]) -> MsgGenerator[T]:
    """The answer of a coroutine on the RunEngine's loop. It is asked again if a pause cuts it short."""
    answer: Future[T] = Future()

    async def ask() -> None:
        if not answer.done():  # a rewind replays this
            try:
                answer.set_result(await question())
            except Exception as error:  # raised below, in the plan
                answer.set_exception(error)

    while not answer.done():
        yield Msg("wait_for", None, [ask])
    return answer.result()


def relayed(plan: MsgGenerator[T], relay: Callable[[Msg], MsgGenerator[Any]]) -> MsgGenerator[T]:
    """Run `relay` in place of each message. The plan gets what that returns or raises.

    Unlike bluesky's `plan_mutator`, it keeps no messages, and does not relay those that `relay` adds.
    """
    advance: Callable[[Any], Msg] = plan.send
    reply: Any = None
    while True:
        try:
            msg = advance(reply)
        except StopIteration as stop:
            return stop.value
        try:
            advance, reply = plan.send, (yield from relay(msg))
        except GeneratorExit:
            plan.close()
            raise
        except Exception as error:
            advance, reply = plan.throw, error


def ignoring_failures_of(abandoned: Container[Any], plan: MsgGenerator[T]) -> MsgGenerator[T]:
    """Shield a plan from the late failure of moves and exposures that it has given up on.

    The RunEngine throws such a failure into whatever the plan is doing by then.
    """

    def relay(msg: Msg) -> MsgGenerator[Any]:
        try:
            return (yield msg)
        except FailedStatus as error:
            if not (error.args and error.args[0] in abandoned):
                raise

    return relayed(plan, relay)
