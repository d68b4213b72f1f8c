"""One rate limit for each host, shared by every thread and process of this user."""

import contextlib
import os
import threading
import time
import urllib.parse
from collections.abc import Iterator
from pathlib import Path

import filelock

MAX_PAUSE = 600.0

_QUEUES: dict[str, threading.Lock] = {}


class Gate:
    """Lets one request through at a time, evenly spaced. A file holds the time of the next."""

    def __init__(self, host: str, requests_per_minute: float) -> None:
        self._name = urllib.parse.quote(host, safe="")
        self._spacing = 60 / requests_per_minute

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        self._file.parent.mkdir(parents=True, exist_ok=True)
        # Threads queue on a plain lock, so that only one of them polls for the file's.
        with (
            _QUEUES.setdefault(self._name, threading.Lock()),
            filelock.FileLock(f"{self._file}.lock"),
        ):
            time.sleep(min(max(0.0, self._opens() - time.time()), MAX_PAUSE))
            self._file.write_text(repr(time.time() + self._spacing))
            yield

    def hold(self, seconds: float) -> None:
        """During a turn, make everyone wait."""
        self._file.write_text(repr(max(self._opens(), time.time() + seconds)))

    @property
    def _file(self) -> Path:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        return cache / "tool-env" / f"rate-{self._name}"

    def _opens(self) -> float:
        try:
            return float(self._file.read_text())
        except (FileNotFoundError, ValueError):
            return 0.0


os.register_at_fork(after_in_child=_QUEUES.clear)
