"""A tool's results in an SQLite file, which several tools, processes and runs can share."""

import hashlib
import os
import sqlite3
import threading
from pathlib import Path

from tool_env.errors import InputError, ToolUnavailableError


class DiskCache:
    def __init__(self, path: Path, identity: str) -> None:
        self.path, self._identity = path.resolve(), identity
        self._lock = threading.Lock()
        self._connections: dict[int, sqlite3.Connection] = {}  # one must not cross a fork
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._execute("CREATE TABLE IF NOT EXISTS results (key BLOB PRIMARY KEY, result TEXT)")
        except (OSError, ToolUnavailableError) as error:
            raise InputError(str(error)) from None

    def get(self, key: str) -> str | None:
        rows = self._execute("SELECT result FROM results WHERE key = ?", self._hash(key))
        return rows[0][0] if rows else None

    def put(self, key: str, result: str) -> None:
        self._execute("INSERT OR REPLACE INTO results VALUES (?, ?)", self._hash(key), result)

    def _hash(self, key: str) -> bytes:
        return hashlib.sha256(repr((self._identity, key)).encode()).digest()

    def _execute(self, statement: str, *values: object) -> list[tuple[str]]:
        try:
            with self._lock:
                if (connection := self._connections.get(os.getpid())) is None:
                    connection = sqlite3.connect(
                        self.path, timeout=30, isolation_level=None, check_same_thread=False
                    )
                    connection.executescript(
                        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL"
                    )
                    self._connections[os.getpid()] = connection
                return connection.execute(statement, values).fetchall()
        except sqlite3.Error as error:  # ours, so the model must not be told that its call failed
            raise ToolUnavailableError(f"the cache {self.path} cannot be used: {error}") from error
