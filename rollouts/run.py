"""A run folder: run.json, trajectories.jsonl and a dataset card."""

import datetime
import json
import os
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, Self

import msgspec

from tool_env.errors import InputError
from tool_env.rollouts.card import dataset_card
from tool_env.rollouts.trajectory import Trajectory

FORMAT_VERSION = 1
RECORD, TRAJECTORIES = "run.json", "trajectories.jsonl"

_ENCODER = msgspec.json.Encoder()
_DECODER = msgspec.json.Decoder(Trajectory)


def check_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder}: this already exists. Give another --out.")


class RunWriter:
    """Starts a run folder, and appends one whole group at a time."""

    def __init__(self, folder: Path, config: dict[str, Any], engine: dict[str, Any]) -> None:
        check_unused(folder)
        record = {
            "format_version": FORMAT_VERSION,
            "created": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            "config": config,
            "engine": engine,
            "versions": {
                name: metadata.version(name) for name in ("tool-env", "transformers", "tokenizers")
            },
        }
        folder.mkdir(parents=True, exist_ok=True)
        self._file = (folder / TRAJECTORIES).open("xb")
        (folder / RECORD).write_text(json.dumps(record, indent=2) + "\n")
        (folder / "README.md").write_text(dataset_card(TRAJECTORIES))

    def append(self, group: Sequence[Trajectory]) -> None:
        self._file.write(_ENCODER.encode_lines(group))
        self._file.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()


class Run:
    """A run folder. Trajectories are read as they are needed, and only from whole groups."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            self.record: dict[str, Any] = json.loads((folder / RECORD).read_bytes())
            version = self.record["format_version"]
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(
                f"{folder}: this is not a run folder: it has no readable {RECORD}"
            ) from None
        if version != FORMAT_VERSION:
            raise InputError(
                f"{folder}: the run has format {version}, from a newer tool-env. Upgrade."
            )

    def __iter__(self) -> Iterator[Trajectory]:
        for group in self.groups():
            yield from group

    def groups(self) -> Iterator[list[Trajectory]]:
        path, size = self.folder / TRAJECTORIES, self.record["config"]["data"]["group_size"]
        group: list[Trajectory] = []
        with path.open("rb") as file:
            for line, data in enumerate(file, 1):
                if not data.endswith(b"\n"):  # the job is writing it, or was killed as it did
                    return
                try:
                    group.append(_DECODER.decode(data))
                except msgspec.DecodeError as error:
                    raise InputError(f"{path}:{line}: {error}") from None
                if len(group) == size:
                    yield group
                    group = []


def load_run(path: str | os.PathLike[str]) -> Run:
    return Run(Path(path))
