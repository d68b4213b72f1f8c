"""The objects that hold an episode's state, made from classes whose methods are tools."""

import functools
import inspect
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from tool_env import workers
from tool_env.errors import LOG, InputError, ToolUnavailableError, describe
from tool_env.threads import Lane
from tool_env.tools.tool import Tool

CLOSE_SECONDS = 30
_BUSY_SECONDS = 1


def methods(owner: type) -> list[Tool]:
    """A class's `@tool` methods, inherited ones too, as tools of that class."""
    members = {name: one for base in reversed(owner.__mro__) for name, one in vars(base).items()}
    tools = [one for one in members.values() if isinstance(one, Tool) and one.is_method]
    return [Tool(one.function, name=one.name, final=one.final, owner=owner) for one in tools]


def check_class(owner: type) -> None:
    where = next((tool.source for tool in methods(owner)), None)
    if where is None:
        raise InputError(f"the class {owner.__name__} has no @tool method")
    try:
        inspect.signature(owner).bind(*_arguments(owner, None))
    except TypeError:
        raise InputError(f"{where}: {owner.__name__}(task) must take the task alone") from None


class State:
    """One object of each class. Their sync code runs on one thread, as SQLite and others need."""

    def __init__(self, waiter: workers.Waiter) -> None:
        self.objects: dict[type, Any] = {}
        self._lane, self._waiter = Lane(), waiter
        self._closed = False

    @property
    def value(self) -> Any:
        """What rewards see as `args.state`: the object, or several by their classes' names."""
        if len(self.objects) == 1:
            return next(iter(self.objects.values()))
        return {owner.__name__: one for owner, one in self.objects.items()}

    async def open(self, owners: Sequence[type], task: object, timeout: float | None) -> None:
        for owner in owners:
            job = self._lane.start(functools.partial(self._make, owner, task))
            if not await workers.finish(job, self._waiter, timeout):
                raise ToolUnavailableError(f"{owner.__name__}(task) timed out after {timeout} s")
            if (error := job.exception()) is not None:
                raise ToolUnavailableError(
                    f"{owner.__name__}(task) raised {describe(error)}"
                ) from error

    def start_call(self, function: Callable[[], Any], is_async: bool) -> Future[Any]:
        """Start a tool's call. A sync one queues behind any earlier call that timed out."""
        return (
            workers.start(function, True, self._waiter) if is_async else self._lane.start(function)
        )

    async def start_reader(self, function: Callable[[], Any], is_async: bool) -> Future[Any]:
        """Start code that reads the state: on its thread, unless a hung call has kept that."""
        if not is_async:
            await self._waiter.wait(self._lane.last, time.monotonic() + _BUSY_SECONDS)
            if self._lane.last.done():
                return self._lane.start(function)
        return workers.start(function, is_async, self._waiter)

    async def close(self) -> None:
        """Call each object's `close()`. A failure is logged: the episode itself is sound."""
        self._closed = True
        try:
            while self.objects:
                owner, one = self.objects.popitem()
                if (close := getattr(one, "close", None)) is None:
                    continue
                job = await self.start_reader(close, inspect.iscoroutinefunction(close))
                closed = await workers.finish(job, self._waiter, CLOSE_SECONDS)
                if (error := job.exception() if closed else TimeoutError()) is not None:
                    LOG.warning("%s.close(): %r", owner.__name__, error)
        finally:
            self._lane.stop()

    def _make(self, owner: type, task: object) -> None:
        self.objects[owner] = owner(*_arguments(owner, task))
        # The episode may have been stopped while this was being made.
        if self._closed and (close := getattr(self.objects.pop(owner, None), "close", None)):
            workers.in_background(close()) if inspect.iscoroutinefunction(close) else close()


def _arguments(owner: type, task: object) -> list[object]:
    return [task] if inspect.signature(owner).parameters else []
