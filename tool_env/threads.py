"""Daemon threads for users' sync functions.

`ThreadPoolExecutor` will not do: a call would queue behind hung ones, and the interpreter waits for
its threads at exit.
"""

import functools
import os
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any


class Job(Future[Any]):
    """A call on a thread, which knows whether other threads are keeping it from running."""

    def __init__(self, function: Callable[[], Any]) -> None:
        super().__init__()
        self._function = function
        self._clock: int | None = None
        self._starved = False

    def attempt(self) -> Callable[[], None]:
        """Make the call on this thread. What is returned gives the job its outcome."""
        self._first = self._last = time.monotonic(), time.thread_time(), time.process_time()
        if hasattr(time, "pthread_getcpuclockid"):
            self._clock = time.pthread_getcpuclockid(threading.get_ident())
        try:
            return functools.partial(self.set_result, self._function())
        except BaseException as error:
            return functools.partial(self.set_exception, error)

    def time_owed(self, timeout: float) -> float:
        """How much of its timeout is left, if it has been busy but short of the interpreter lock.

        With many episodes computing at once, each runs many times slower than it would alone.
        """
        if self._clock is None or self.done():
            return 0.0
        now = time.monotonic(), time.clock_gettime(self._clock), time.process_time()
        elapsed, own, everyones = (new - old for new, old in zip(now, self._last, strict=True))
        if elapsed > timeout / 20:  # episodes that share a cached call ask at nearly the same time
            busy = own > elapsed * max(0.002, 0.25 / threading.active_count())
            self._last, self._starved = now, busy and everyones - own > elapsed / 4
        return max(0.0, timeout - (now[1] - self._first[1])) if self._starved else 0.0


class Lane:
    """A thread of one's own. Its jobs run in order, and a waiting one can be cancelled."""

    def __init__(self, on_idle: Callable[["Lane"], None] = lambda _: None) -> None:
        self._inbox, self._on_idle = queue.SimpleQueue[Job | None](), on_idle
        self.last: Future[Any] = Future()
        """The job that it last began."""
        self.last.set_result(None)
        threading.Thread(target=self._work, name="tool-env", daemon=True).start()

    def start(self, function: Callable[[], Any]) -> Job:
        self._inbox.put(job := Job(function))
        return job

    def stop(self) -> None:
        self._inbox.put(None)

    def _work(self) -> None:
        for job in iter(self._inbox.get, None):
            if job.set_running_or_notify_cancel():
                self.last = job
                settle = job.attempt()
                self._on_idle(self)  # before the waiter wakes, so that its next call finds us
                settle()
            else:
                self._on_idle(self)


_IDLE: list[Lane] = []


def on_a_free_thread(function: Callable[[], Any]) -> Job:
    """Start the call now, on a new thread if none is idle."""
    try:
        lane = _IDLE.pop()
    except IndexError:
        lane = Lane(on_idle=_IDLE.append)
    return lane.start(function)


os.register_at_fork(after_in_child=_IDLE.clear)  # a forked child has none of its parent's threads
