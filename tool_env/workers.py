"""Run users' functions, sync or async, concurrently and against a deadline.

The rules of an episode are one coroutine that waits through a `Waiter`. The collector gives it
`ON_LOOP`. `ToolUseEnv` gives it `BLOCKING`, which never suspends, so `run_blocking` can finish the
coroutine without an event loop, even on a thread that is already running one.
"""

import asyncio
import concurrent.futures
import contextlib
import functools
import os
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from typing import Any, Protocol, TypeVar

import uvloop

from tool_env.threads import Job, on_a_free_thread

T = TypeVar("T")

_CANCEL_SECONDS = 10
_MOST_EXTENSIONS = 100


class Waiter(Protocol):
    def loop(self) -> asyncio.AbstractEventLoop:
        """The loop that async functions run on."""

    async def wait(self, job: Future[Any], deadline: float | None) -> None:
        """Return when the job is done, or at the deadline on `time.monotonic`'s clock."""


class _Blocking:
    def loop(self) -> asyncio.AbstractEventLoop:
        return background_loop()

    async def wait(self, job: Future[Any], deadline: float | None) -> None:
        with contextlib.suppress(TimeoutError, concurrent.futures.CancelledError):
            job.exception(None if deadline is None else max(0.0, deadline - time.monotonic()))


class _OnLoop:
    def loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.get_running_loop()

    async def wait(self, job: Future[Any], deadline: float | None) -> None:
        if job.done():
            return
        loop, done = asyncio.get_running_loop(), asyncio.Event()

        def wake(_: Future[Any]) -> None:
            with contextlib.suppress(RuntimeError):  # a hung call can outlive the loop
                loop.call_soon_threadsafe(done.set)

        job.add_done_callback(wake)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None if deadline is None else deadline - time.monotonic()):
                await done.wait()


BLOCKING: Waiter = _Blocking()
ON_LOOP: Waiter = _OnLoop()


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """Finish a coroutine that waits only through `BLOCKING`."""
    try:
        coroutine.send(None)
    except StopIteration as finished:
        return finished.value  # type: ignore[no-any-return]
    raise RuntimeError("a blocking episode tried to suspend")


def in_background(awaitable: Awaitable[T]) -> T:
    """Wait for `awaitable` on the background loop. An interrupt cancels it, and waits for that."""
    over = threading.Event()

    async def run() -> T:
        try:
            return await awaitable
        finally:
            over.set()

    job = asyncio.run_coroutine_threadsafe(run(), background_loop())
    try:
        return job.result()
    finally:
        if job.cancel():
            over.wait(_CANCEL_SECONDS)


def start(function: Callable[[], Any], is_async: bool, waiter: Waiter) -> Future[Any]:
    """Start `function` now: on the waiter's loop if it is async, else on a thread."""
    if is_async:
        return asyncio.run_coroutine_threadsafe(_contained(function), waiter.loop())
    return on_a_free_thread(function)


async def finish(
    job: Future[Any], waiter: Waiter, timeout: float | None, since: float | None = None
) -> bool:
    """Wait for a job for `timeout`, from `since` or from now. If it has no outcome, cancel it."""
    deadline = None if timeout is None else (since or time.monotonic()) + timeout
    await waiter.wait(job, deadline)
    for _ in range(_MOST_EXTENSIONS):
        if timeout is None or not isinstance(job, Job) or not (owed := job.time_owed(timeout)):
            break
        await waiter.wait(job, time.monotonic() + max(owed, timeout / 10))
    return not job.cancel() and job.done()


async def _contained(function: Callable[[], Any]) -> Any:
    try:
        return await function()
    except SystemExit as stop:  # it would stop the loop, and every episode with it
        raise RuntimeError(f"exit({stop.code!r}) was called") from stop


@functools.cache
def background_loop() -> asyncio.AbstractEventLoop:
    """The loop behind the sync interfaces. It lasts, so async tools can keep connections open."""
    loop = uvloop.new_event_loop()
    threading.Thread(target=loop.run_forever, name="tool-env-loop", daemon=True).start()
    return loop


os.register_at_fork(after_in_child=background_loop.cache_clear)
