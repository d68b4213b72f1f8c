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
import queue
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from typing import Any, Protocol, TypeVar

import uvloop

T = TypeVar("T")

_CANCEL_SECONDS = 10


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


def deadline_after(seconds: float | None) -> float | None:
    return None if seconds is None else time.monotonic() + seconds


def start(function: Callable[[], Any], is_async: bool, waiter: Waiter) -> Future[Any]:
    """Start `function` now: on the waiter's loop if it is async, else on a thread."""
    if is_async:
        return asyncio.run_coroutine_threadsafe(_contained(function), waiter.loop())
    job: Future[Any] = Future()
    job.set_running_or_notify_cancel()
    _threads().run(function, job)
    return job


def finished(job: Future[Any]) -> bool:
    """Whether a job that was waited for has an outcome. One that has none is cancelled."""
    return not job.cancel() and job.done()


async def _contained(function: Callable[[], Any]) -> Any:
    try:
        return await function()
    except SystemExit as stop:  # it would stop the loop, and every episode with it
        raise RuntimeError(f"exit({stop.code!r}) was called") from stop


class _Threads:
    """Daemon threads, one more whenever none is idle.

    `ThreadPoolExecutor` will not do: a call would queue behind hung ones, and the interpreter
    waits for its threads at exit.
    """

    def __init__(self) -> None:
        self._idle: list[queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]]] = []

    def run(self, function: Callable[[], Any], job: Future[Any]) -> None:
        try:
            inbox = self._idle.pop()
        except IndexError:
            inbox = queue.SimpleQueue()
            threading.Thread(target=self._work, args=(inbox,), name="tool-env", daemon=True).start()
        inbox.put((function, job))

    def _work(self, inbox: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]]) -> None:
        while True:
            function, job = inbox.get()
            settle = _attempt(function, job)
            self._idle.append(inbox)  # before the waiter wakes, so that its next call finds us
            settle()


class Lane:
    """A daemon thread of one's own. Its jobs run in order, and a waiting one can be cancelled."""

    def __init__(self) -> None:
        self._inbox: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = (
            queue.SimpleQueue()
        )
        self.last: Future[Any] = Future()
        """The job that it last began."""
        self.last.set_result(None)
        threading.Thread(target=self._work, name="tool-env-lane", daemon=True).start()

    def start(self, function: Callable[[], Any]) -> Future[Any]:
        self._inbox.put((function, job := Future[Any]()))
        return job

    def stop(self) -> None:
        self._inbox.put(None)

    def _work(self) -> None:
        for function, job in iter(self._inbox.get, None):
            if job.set_running_or_notify_cancel():
                self.last = job
                _attempt(function, job)()


def _attempt(function: Callable[[], Any], job: Future[Any]) -> Callable[[], None]:
    """Call the function. What is returned gives the job its outcome."""
    try:
        return functools.partial(job.set_result, function())
    except BaseException as error:
        return functools.partial(job.set_exception, error)


@functools.cache
def _threads() -> _Threads:
    return _Threads()


@functools.cache
def background_loop() -> asyncio.AbstractEventLoop:
    """The loop behind the sync interfaces. It lasts, so async tools can keep connections open."""
    loop = uvloop.new_event_loop()
    threading.Thread(target=loop.run_forever, name="tool-env-loop", daemon=True).start()
    return loop


if hasattr(os, "register_at_fork"):  # a forked child has none of its parent's threads
    os.register_at_fork(after_in_child=_threads.cache_clear)
    os.register_at_fork(after_in_child=background_loop.cache_clear)
