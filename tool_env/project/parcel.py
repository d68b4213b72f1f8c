"""A project packed to run on another machine."""

import dataclasses
import os
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Self

from tool_env.errors import InputError
from tool_env.project.config_file import ConfigFile
from tool_env.project.load import Project, assemble
from tool_env.project.splits import Split, SplitName

MAX_BYTES = 200_000_000
# A folder with one of these is a run, an index or a virtual environment.
_NOT_SENT = {"run.json", "index.json", "pyvenv.cfg"}


@dataclasses.dataclass(frozen=True)
class Parcel:
    file: ConfigFile
    splits: dict[SplitName, Split]
    files: dict[str, bytes]
    working_folder: Path = dataclasses.field(default_factory=Path.cwd)
    release: str = dataclasses.field(default_factory=lambda: version("tool-env"))

    @classmethod
    def pack(cls, project: Project) -> Self:
        folder, data = project.file.path.parent.resolve(), project.config.data
        read_already = {
            project.file.beside(name).resolve()
            for name in (data.train_file, data.eval_file)
            if name
        }
        files, size = {}, 0
        model = Path(project.model).resolve() if project.model else None  # the servers have it
        for path in _files_in(folder, [folder], model):
            if path.resolve() not in read_already:
                if (size := size + path.stat().st_size) > MAX_BYTES:
                    raise InputError(
                        f"{folder} is sent to each worker, so it must hold under "
                        f"{MAX_BYTES // 10**6} MB besides its tasks, runs and indexes. "
                        f"{path} takes it over that."
                    )
                files[str(path.relative_to(folder))] = path.read_bytes()
        return cls(_with_shared_paths(project.file, files), project.splits, files)

    def unpack(self, folder: Path) -> Project:
        for name, data in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        return assemble(
            dataclasses.replace(self.file, path=folder / self.file.path.name), self.splits
        )


def _files_in(folder: Path, entered: list[Path], unwanted: Path | None) -> Iterator[Path]:
    """Links are followed, unless they lead back to a folder that is `entered`, or above one."""
    for path in folder.iterdir():
        if path.name[0] == "." or path.name == "__pycache__":
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not any((path / name).exists() for name in _NOT_SENT):
            real = path.resolve()
            if real != unwanted and not any(one.is_relative_to(real) for one in entered):
                yield from _files_in(path, [*entered, real], unwanted)


def _with_shared_paths(file: ConfigFile, sent: dict[str, bytes]) -> ConfigFile:
    """An index that is not sent is opened by its full path. Only the driver caches on disk."""
    if (wikipedia := file.config.tools.wikipedia) is None:
        return file
    changes: dict[str, object] = {"cache": bool(wikipedia.cache)}
    if wikipedia.index and os.path.normpath(wikipedia.index) not in sent:
        changes["index"] = str(file.beside(wikipedia.index).resolve())
    tools = file.config.tools.model_copy(update={"wikipedia": wikipedia.model_copy(update=changes)})
    return dataclasses.replace(file, config=file.config.model_copy(update={"tools": tools}))
