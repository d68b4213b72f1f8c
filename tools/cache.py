"""The results of a `@tool(cache=True)`. They are kept as text, which no caller can change."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future

CacheSetting = bool | str | os.PathLike[str]
"""True keeps results in memory. A file's path also keeps them there, for later runs."""

MAX_CHARACTERS = 32_000_000
_ENTRY_OVERHEAD = 200


class CallCache:
    """Forgets the least recently used result first. Identical calls in flight are made once."""

    def __init__(self, max_characters: int = MAX_CHARACTERS) -> None:
        self._room = max_characters
        self._results: OrderedDict[str, str] = OrderedDict()
        self._running: dict[str, Future[str]] = {}
        self._lock = threading.Lock()

    def get(self, key: str, start: Callable[[], Future[str]]) -> str | Future[str]:
        """The result for `key`, or the job that will give it, which is started if need be."""
        with self._lock:
            if key in self._results:
                self._results.move_to_end(key)
                return self._results[key]
            if key in self._running:
                return self._running[key]
            job = self._running[key] = start()
        job.add_done_callback(lambda done: self._keep(key, done))
        return job

    def abandon(self, job: Future[str]) -> None:
        """Let later calls start afresh instead of joining a job that has timed out."""
        with self._lock:
            self._running = {key: other for key, other in self._running.items() if other is not job}

    def _keep(self, key: str, job: Future[str]) -> None:
        with self._lock:
            if self._running.get(key) is not job:
                return
            del self._running[key]
            if job.cancelled() or job.exception() is not None:
                return
            self._results[key] = job.result()
            self._room -= _size(key, job.result())
            while self._room < 0:
                self._room += _size(*self._results.popitem(last=False))


def _size(key: str, result: str) -> int:
    return len(key) + len(result) + _ENTRY_OVERHEAD
