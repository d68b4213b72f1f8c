"""A project's training tasks and its held-out ones."""

import hashlib
from dataclasses import dataclass
from typing import Literal

from tool_env.chat.messages import as_json
from tool_env.errors import InputError
from tool_env.files import open_text
from tool_env.project.config_file import ConfigFile
from tool_env.tasks import Task, load_tasks

SplitName = Literal["train", "eval"]


@dataclass(frozen=True, slots=True)
class Split:
    in_file: list[Task]
    positions: list[int]
    """Which of the file's tasks are in the split."""

    @property
    def tasks(self) -> list[Task]:
        return [self.in_file[position] for position in self.positions]


def read_splits(file: ConfigFile) -> dict[SplitName, Split]:
    data = file.config.data
    if data.eval_file and data.val_split:
        raise InputError(f"{file.where('data.val_split')}: give eval_file or val_split, not both")
    tasks = _read(file, "data.train_file", data.train_file)
    if data.val_split:
        held = _held_out(tasks, data.val_split)
        if len(held) == len(tasks):
            raise InputError(f"{file.where('data.val_split')}: this leaves no task to train on")
        rest = [position for position in range(len(tasks)) if position not in held]
        return {"train": Split(tasks, rest), "eval": Split(tasks, sorted(held))}
    files: dict[SplitName, list[Task]] = {"train": tasks}
    if data.eval_file:
        files["eval"] = _read(file, "data.eval_file", data.eval_file)
    return {name: Split(own, list(range(len(own)))) for name, own in files.items()}


def _held_out(tasks: list[Task], share: float) -> set[int]:
    """Chosen by the hash of what is asked: the same in any order, with repeats on one side."""
    asked = ([one for one in task.prompt() if one["role"] != "system"] for task in tasks)
    hashes = [hashlib.sha256(as_json(messages).encode()).digest() for messages in asked]
    last = sorted(hashes)[max(1, round(share * len(tasks))) - 1]
    return {position for position, value in enumerate(hashes) if value <= last}


def _read(file: ConfigFile, key: str, name: str) -> list[Task]:
    data, template = file.config.data, None
    if data.prompt_template is not None:
        with open_text(file.existing("data.prompt_template", data.prompt_template)) as text:
            template = text.read()
        if "{tools}" not in template:
            raise InputError(f"{text.name}: the template needs {{tools}}, where the tools go")
    path = file.existing(key, name)
    return load_tasks(path, system_prompt=data.system_prompt, prompt_template=template)
