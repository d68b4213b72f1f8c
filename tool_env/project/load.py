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
from tool_env.rewards import BUILTIN, Reward, reward
from tool_env.rows import open_text
from tool_env.tasks import Task, load_tasks
from tool_env.tools import Tool, wikipedia_search

STARTER = Path(__file__).with_name("starter")


@dataclasses.dataclass(frozen=True)
class Project:
    folder: Path
    config: Config
    tasks: list[Task]
    tools: list[Tool]
    rewards: list[Reward]
    notes: list[str]
    """What the user should know, such as a built-in name that the project redefines."""

    def env(self, **changes: Any) -> ToolUseEnv:
        """The project's environment. `changes` are arguments of `ToolUseEnv`."""
        own: dict[str, Any] = {"tasks": self.tasks, "tools": self.tools, "rewards": self.rewards}
        return ToolUseEnv(**own | self.config.limits | changes)

    @property
    def model(self) -> str | None:
        """`model.path`: a folder, relative to the config, or else a Hugging Face name."""
        path = self.config.model.path
        return path and (
            str(_beside(self.folder, path)) if _beside(self.folder, path).is_dir() else path
        )


def load_project(path: str | os.PathLike[str], overrides: Iterable[str] = ()) -> Project:
    """Read and check a project, given its folder or config file. An override is `KEY=VALUE`."""
    file = read_config(_config_path(Path(path)), overrides)
    folder, config = file.path.parent, file.config
    defined = definitions(folder)
    tools = by_name(Tool, [item for item in defined if isinstance(item, Tool)])
    rewards = by_name(Reward, [item for item in defined if isinstance(item, Reward)])
    builtin_tools = _builtin_tools(file)
    notes = [
        f"{item.source}: this {item.name} is used in place of the built-in one"
        for own, builtin in ((tools, builtin_tools), (rewards, BUILTIN))
        for item in own.values()
        if item.name in builtin
    ]
    tasks = _tasks(file)
    if config.rewards:
        rewards |= _weighted(file, {**BUILTIN, **rewards})
        # The project's other rewards stay at hand, for the rows that name them.
        names = list(config.rewards)
        tasks = [dataclasses.replace(task, rewards=task.rewards or names) for task in tasks]
    all_tools = list((builtin_tools | tools).values())
    project = Project(folder, config, tasks, all_tools, list(rewards.values()), notes)
    for setup in project.env().setups:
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


def _beside(folder: Path, path: str) -> Path:
    return folder / Path(path).expanduser()


def _file(file: ConfigFile, key: str, name: str) -> Path:
    if not (path := _beside(file.path.parent, name)).is_file():
        raise InputError(f"{file.where(key)}: `{key}` is {path}, and there is no such file")
    return path


def _tasks(file: ConfigFile) -> list[Task]:
    data, template = file.config.data, None
    if data.prompt_template is not None:
        with open_text(_file(file, "data.prompt_template", data.prompt_template)) as text:
            template = text.read()
        if "{tools}" not in template:
            raise InputError(f"{text.name}: the template needs {{tools}}, where the tools go")
    path = _file(file, "data.train_file", data.train_file)
    return load_tasks(path, system_prompt=data.system_prompt, prompt_template=template)


def _builtin_tools(file: ConfigFile) -> dict[str, Tool]:
    if (wikipedia := file.config.tools.wikipedia) is None:
        return {}
    index = _beside(file.path.parent, wikipedia.index) if wikipedia.index else None
    with located(file.where("tools.wikipedia")):
        search = wikipedia_search(index=index, api=wikipedia.api, contact=wikipedia.contact)
    return {search.name: search}


def _weighted(file: ConfigFile, known: dict[str, Reward]) -> dict[str, Reward]:
    weighted = {}
    for name, weight in (file.config.rewards or {}).items():
        with located(file.where(f"rewards.{name}")):
            weighted[name] = reward(look_up("reward", name, known), weight=weight)
    return weighted
