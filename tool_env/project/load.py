"""`load_project`: turn a project folder into an environment and the settings of its rollouts."""

import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tool_env.env import ToolUseEnv
from tool_env.errors import InputError, located
from tool_env.project.code import Code, load_code
from tool_env.project.config import Config
from tool_env.project.config_file import ConfigFile, read_config
from tool_env.project.splits import Split, SplitName, read_splits
from tool_env.rewards import BUILTIN, Reward, judge, reward
from tool_env.setups import by_name, look_up, tools_by_name
from tool_env.tasks import Task
from tool_env.tools import Tool, mcp_tools, wikipedia_page, wikipedia_search
from tool_env.users import User, persona
from tool_env.vector import ToolUseVectorEnv

STARTER = Path(__file__).with_name("starter")


@dataclasses.dataclass(frozen=True)
class Project:
    file: ConfigFile
    splits: dict[SplitName, Split]
    tools: list[Any]
    rewards: list[Reward]
    user: User | None
    code_files: list[Path]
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
        own: dict[str, Any] = {"tools": self.tools, "rewards": self.rewards, "user": self.user}
        own["tasks"] = self.split(split).tasks
        return ToolUseEnv(**own | self.config.limits | changes)

    def file_env(self, split: SplitName) -> ToolUseEnv:
        """With every task in the split's file, so that a group's number is its place there."""
        return self.env(split, tasks=self.split(split).in_file)


def load_project(path: str | os.PathLike[str], overrides: Iterable[str] = ()) -> Project:
    """Read and check a project, given its folder or config file. An override is `KEY=VALUE`."""
    file = read_config(_config_path(Path(path)), overrides)
    return assemble(file, read_splits(file))


def assemble(file: ConfigFile, splits: dict[SplitName, Split]) -> Project:
    """Join a config and its tasks with the code beside the config."""
    code = load_code(file.path.parent)
    own_tools, rewards = tools_by_name(code.tools), by_name(Reward, code.rewards)
    builtin_tools, judges = _builtin_tools(file), _judges(file)
    notes = [
        f"{item.source}: this {item.name} is used in place of the built-in one"
        for own, builtin in ((own_tools, builtin_tools), (rewards, BUILTIN | judges))
        for item in own.values()
        if item.name in builtin
    ]
    rewards = judges | rewards
    if names := list(file.config.rewards or ()):
        # The project's other rewards stay at hand, for the rows that name them.
        rewards |= _weighted(file, BUILTIN | rewards)
        splits = {name: _with_rewards(split, names) for name, split in splits.items()}
    tools = [tool for tool in builtin_tools.values() if tool.name not in own_tools]
    tools += code.tools + _mcp_tools(file)
    project = Project(
        file, splits, tools, [*rewards.values()], _user(file, code), code.files, notes
    )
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


def make_vector_env(
    num_envs: int, autoreset_mode: str = "NextStep", **arguments: Any
) -> ToolUseVectorEnv:
    """What `gym.make_vec` calls."""
    return ToolUseVectorEnv(make_env(**arguments), num_envs, autoreset_mode=autoreset_mode)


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


def _mcp_tools(file: ConfigFile) -> list[Tool]:
    with located(file.where("tools.mcp" if file.config.tools.mcp else "rollout.mcp_url")):
        servers = [server.model_dump() for server in file.config.mcp_servers]
        return [tool for server in servers for tool in mcp_tools(**server, cwd=file.path.parent)]


def _user(file: ConfigFile, code: Code) -> User | None:
    config = file.config
    users = {name: one for name, one in code.names.items() if callable(one) and name[0] != "_"}
    if config.persona is not None:
        with located(file.where("persona")):
            played = persona(**config.persona.model_dump(), timeout=config.rollout.tool_timeout)
        users.setdefault("persona", played)
    if (name := config.rollout.user or ("persona" if config.persona else None)) is None:
        return None
    with located(file.where("rollout.user")):
        user = look_up("simulated user", name, users)
    return user if isinstance(user, User) else User(user)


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
