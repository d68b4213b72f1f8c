"""`load_project`: turn a project folder into an environment and the settings of its rollouts."""

import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tool_env.env import ToolUseEnv, by_name
from tool_env.episode import look_up
from tool_env.errors import InputError, located
from tool_env.project.code import definitions
from tool_env.project.config import Config
from tool_env.project.config_file import ConfigFile, read_config
from tool_env.project.splits import Split, SplitName, read_splits
from tool_env.rewards import BUILTIN, Reward, judge, reward
from tool_env.tasks import Task
from tool_env.tools import Tool, wikipedia_page, wikipedia_search

STARTER = Path(__file__).with_name("starter")


@dataclasses.dataclass(frozen=True)
class Project:
    file: ConfigFile
    splits: dict[SplitName, Split]
    tools: list[Tool]
    rewards: list[Reward]
    notes: list[str]
    """What the user should know, such as a built-in name that the project redefines."""

    @property
    def config(self) -> Config:
        return self.file.config

    @property
    def tasks(self) -> list[Task]:
        """The training tasks."""
        return self.split("train").tasks

    @property
    def model(self) -> str | None:
        """`model.path`: a folder, relative to the config, or else a Hugging Face name."""
        name = self.config.model.path
        return str(self.file.beside(name)) if name and self.file.beside(name).is_dir() else name

    def split(self, name: SplitName) -> Split:
        if name not in self.splits:
            raise InputError(
                f"{self.file.path}: set data.eval_file or data.val_split to have {name} tasks"
            )
        return self.splits[name]

    def env(self, split: SplitName = "train", **changes: Any) -> ToolUseEnv:
        """The project's environment. `changes` are arguments of `ToolUseEnv`."""
        own: dict[str, Any] = {"tools": self.tools, "rewards": self.rewards}
        own["tasks"] = self.split(split).tasks
        return ToolUseEnv(**own | self.config.limits | changes)


def load_project(path: str | os.PathLike[str], overrides: Iterable[str] = ()) -> Project:
    """Read and check a project, given its folder or config file. An override is `KEY=VALUE`."""
    file = read_config(_config_path(Path(path)), overrides)
    defined = definitions(file.path.parent)
    tools = by_name(Tool, [item for item in defined if isinstance(item, Tool)])
    rewards = by_name(Reward, [item for item in defined if isinstance(item, Reward)])
    builtin_tools, judges = _builtin_tools(file), _judges(file)
    notes = [
        f"{item.source}: this {item.name} is used in place of the built-in one"
        for own, builtin in ((tools, builtin_tools), (rewards, BUILTIN | judges))
        for item in own.values()
        if item.name in builtin
    ]
    rewards, splits = judges | rewards, read_splits(file)
    if names := list(file.config.rewards or ()):
        # The project's other rewards stay at hand, for the rows that name them.
        rewards |= _weighted(file, BUILTIN | rewards)
        splits = {name: _with_rewards(split, names) for name, split in splits.items()}
    all_tools = list((builtin_tools | tools).values())
    project = Project(file, splits, all_tools, list(rewards.values()), notes)
    for setup in (setup for split in splits for setup in project.env(split).setups):
        if not setup.rewards:
            raise InputError(
                f"{setup.task.source}: this task has no reward. Name one in the row or under "
                f"`rewards` in {file.path.name}, or define one in rewards.py."
            )
    return project


def make_env(config: str | os.PathLike[str] | None = None, **arguments: Any) -> ToolUseEnv:
    """What `gym.make` calls. It takes a project, or tasks, or else uses the starter project."""
    if config is None and "tasks" in arguments:
        return ToolUseEnv(**arguments)
    return load_project(STARTER if config is None else config).env(**arguments)


def _config_path(path: Path) -> Path:
    for candidate in (path, path / "config.yml", path / "config.yaml"):
        if candidate.is_file():
            return candidate
    raise InputError(f"{path}: found no config.yml. `tool-env init {path}` writes a project there.")


def _builtin_tools(file: ConfigFile) -> dict[str, Tool]:
    if (wikipedia := file.config.tools.wikipedia) is None:
        return {}
    settings = wikipedia.model_dump(exclude={"read_page"})
    settings |= {
        key: file.beside(path)
        for key in ("index", "cache")
        if isinstance(path := settings[key], str)
    }
    makers = [wikipedia_search, wikipedia_page] if wikipedia.read_page else [wikipedia_search]
    with located(file.where("tools.wikipedia")):
        return by_name(Tool, [make(**settings) for make in makers])


def _judges(file: ConfigFile) -> dict[str, Reward]:
    if (settings := file.config.judge) is None:
        return {}
    with located(file.where("judge")):
        return {"judge": judge(**settings.model_dump(), timeout=file.config.rollout.reward_timeout)}


def _weighted(file: ConfigFile, known: dict[str, Reward]) -> dict[str, Reward]:
    weighted = {}
    for name, weight in (file.config.rewards or {}).items():
        with located(file.where(f"rewards.{name}")):
            if name == "judge" and name not in known:
                raise InputError("this needs a `judge` section, with `url` and `model`")
            weighted[name] = reward(look_up("reward", name, known), weight=weight)
    return weighted


def _with_rewards(split: Split, names: list[str]) -> Split:
    tasks = [dataclasses.replace(task, rewards=task.rewards or names) for task in split.in_file]
    return Split(tasks, split.positions)
