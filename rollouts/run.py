"""Read a run folder: run.json, trajectories.jsonl and a dataset card."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from tool_env.errors import InputError
from tool_env.rollouts.trajectory import Trajectory

FORMAT_VERSION = 1
RECORD, TRAJECTORIES = "run.json", "trajectories.jsonl"


class Line(msgspec.Struct, gc=False):
    """The little of a trajectory that shows whether its group is whole and scored."""

    group: int
    sample: int
    reward: float | None


@dataclass(frozen=True, slots=True)
class Span:
    """A whole group, and where it lies in its file."""

    start: int
    end: int
    episodes: list[Any]


def spans(path: Path, group_size: int, kind: type = Line, start: int = 0) -> Iterator[Span]:
    """Each whole group from byte `start` on, with its lines read as `kind`.

    A torn last group is left out: a job is writing it, or was killed as it did.
    """
    decoder: msgspec.json.Decoder[Any] = msgspec.json.Decoder(kind)
    position = start
    episodes: list[Any] = []
    with path.open("rb", buffering=1 << 20) as file:
        file.seek(start)
        for data in file:
            if not data.endswith(b"\n"):
                return
            try:
                episode = decoder.decode(data)
                if (
                    episode.sample != len(episodes)
                    or episode.group != (episodes or [episode])[0].group
                ):
                    raise ValueError("this episode is out of place in its group")
            except ValueError as error:
                # A power cut can leave zeros where the last writes were.
                if b"\0" in data and sum(1 for _ in file) < group_size:
                    return
                raise InputError(f"{path}:{_line_at(path, position)}: {error}") from None
            position += len(data)
            episodes.append(episode)
            if len(episodes) == group_size:
                yield Span(start, position, episodes)
                start, episodes = position, []


def _line_at(path: Path, position: int) -> int:
    with path.open("rb") as file:
        return next(
            line for line, data in enumerate(file, 1) if (position := position - len(data)) < 0
        )


class Run:
    """A run folder. Trajectories are read as they are needed, and only from whole groups."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / TRAJECTORIES
        try:
            self.record: dict[str, Any] = json.loads((folder / RECORD).read_bytes())
            if (version := self.record["format_version"]) == FORMAT_VERSION:
                self.group_size: int = self.record["config"]["data"]["group_size"]
                return
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(
                f"{folder}: this is not a run folder: it has no readable {RECORD}"
            ) from None
        raise InputError(f"{folder}: the run has format {version}, from a newer tool-env. Upgrade.")

    @property
    def is_training(self) -> bool:
        return bool(self.record["identity"].get("made by train"))

    def position(self, group: int) -> int:
        """A group's task. In training, the groups' numbers go on rising through the epochs."""
        return int(group % self.record["identity"].get("the number of tasks", group + 1))

    def __iter__(self) -> Iterator[Trajectory]:
        for group in self.groups():
            yield from group

    def groups(self) -> Iterator[list[Trajectory]]:
        return (span.episodes for span in spans(self.path, self.group_size, Trajectory))

    def group_at(self, start: int) -> list[Trajectory]:
        """The group that starts at this byte of the file."""
        return next(spans(self.path, self.group_size, Trajectory, start)).episodes


def load_run(path: str | os.PathLike[str]) -> Run:
    return Run(Path(path))
