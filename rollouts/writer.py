"""Write a run folder, or go on with one. Its files are the only state, so a kill loses nothing."""

import datetime
import itertools
import json
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, Self

import filelock
import msgspec

from tool_env.drafts import drafted
from tool_env.errors import InputError
from tool_env.rollouts.card import dataset_card
from tool_env.rollouts.run import FORMAT_VERSION, RECORD, TRAJECTORIES, Run, Span, spans
from tool_env.rollouts.trajectory import Trajectory

_REDONE = ".redone.jsonl"
_SYNC_SECONDS = 5
_ENCODER = msgspec.json.Encoder()


class RunWriter:
    """Holds the folder's lock from when it is made until it is closed."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.run = folder, None
        self._path, self._redone = folder / TRAJECTORIES, folder / _REDONE
        if not (folder / RECORD).exists() and _has_files(folder):
            raise InputError(
                f"{folder}: this already exists, and is not a run. Give another --out."
            )
        folder.mkdir(parents=True, exist_ok=True)
        self._lock = filelock.FileLock(folder / ".lock", blocking=False)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise InputError(f"{folder}: another job is writing to this run") from None
        if (folder / RECORD).exists():
            self.run = Run(folder)
        self.done: set[int] = set()
        """The groups in the file."""
        self.unscored = Counter[int]()
        """How many episodes each group had to redo, when the job began."""
        self._starts: dict[int, int] = {}  # where each of those groups is
        self._synced = time.monotonic()

    def check(self, identity: dict[str, Any]) -> None:
        """Refuse to add data that is unlike the run's. `identity` may be only a part of it."""
        stored = self.run.record.get("identity", {}) if self.run else identity
        changes = [
            f"{name} changed"
            if str(value).startswith("sha256:")
            else f"{name} was {stored[name]!r}, and is now {value!r}"
            for name, value in json.loads(json.dumps(identity)).items()
            if name in stored and stored[name] != value
        ]
        if changes and self.run:
            raise InputError(
                f"{self.folder}: this run cannot be resumed, since {'; '.join(changes)}. "
                "Undo that, or give another --out."
            )

    def begin(self, record: dict[str, Any], keep: int | None = None) -> Run:
        """Start the run, or else mend its file. With `keep`, drop all but that many groups."""
        self.check(record["identity"])
        if self.run is None:
            _replace(
                self.folder / RECORD, [json.dumps(_stamp() | record, indent=2).encode(), b"\n"]
            )
            self.run = Run(self.folder)
        if not (card := self.folder / "README.md").exists():
            _replace(card, [dataset_card(TRAJECTORIES).encode()])
        self._path.touch()
        self._merge()
        end = 0
        for span in itertools.islice(spans(self._path, self.run.group_size), keep):
            self.done.add(_number(span))
            if count := sum(line.reward is None for line in span.episodes):
                self.unscored[_number(span)], self._starts[_number(span)] = count, span.start
            end = span.end
        if end < self._path.stat().st_size:
            os.truncate(self._path, end)
        return self.run

    def lacking(self, tasks: Sequence[int]) -> tuple[list[int], Iterator[list[Trajectory]]]:
        """Of these tasks, those with no group, and the groups that have an episode to redo."""
        starts = [self._starts[number] for number in tasks if number in self._starts]
        redo = (self.run.group_at(start) for start in starts if self.run)
        return [number for number in tasks if number not in self.done], redo

    def append(self, group: Sequence[Trajectory]) -> None:
        """Add a whole group. A redone one waits in a side file, and goes in at the end."""
        with (self._redone if group[0].group in self.done else self._path).open("ab") as file:
            file.write(_ENCODER.encode_lines(group))
            if time.monotonic() - self._synced > _SYNC_SECONDS:
                file.flush()
                os.fsync(file.fileno())
                self._synced = time.monotonic()
        self.done.add(group[0].group)

    def finish(self) -> None:
        self._merge()
        with self._path.open("ab") as file:
            os.fsync(file.fileno())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._lock.release()

    def _merge(self) -> None:
        """Put the redone groups in place of their old selves. Doing it twice does no harm."""
        if self.run is None or not self._redone.exists():
            return
        size = self.run.group_size
        redone = {_number(span): span for span in spans(self._redone, size)}
        with self._path.open("rb") as old, self._redone.open("rb") as new:
            chosen = (
                (new, redone[_number(span)]) if _number(span) in redone else (old, span)
                for span in spans(self._path, size)
            )
            _replace(
                self._path,
                (os.pread(file.fileno(), one.end - one.start, one.start) for file, one in chosen),
            )
        self._redone.unlink()


def _number(span: Span) -> int:
    return int(span.episodes[0].group)


def _has_files(folder: Path) -> bool:
    return folder.is_file() or any(not path.name.startswith(".") for path in folder.glob("*"))


def _stamp() -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "created": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "versions": {
            name: metadata.version(name) for name in ("tool-env", "transformers", "tokenizers")
        },
    }


def _replace(path: Path, chunks: Iterable[bytes]) -> None:
    with drafted(path) as draft, draft.open("wb") as file:
        file.writelines(chunks)
        file.flush()
        os.fsync(file.fileno())
