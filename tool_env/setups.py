"""What applies to each task: its tools, its rewards and the limits. Mistakes are refused here."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

import pydantic

from tool_env.chat import Parser, ToolSchema
from tool_env.chat.messages import fresh
from tool_env.decorated import Decorated
from tool_env.errors import InputError, located, unknown
from tool_env.rewards import BUILTIN, Reward, RewardArgs
from tool_env.tasks import Task
from tool_env.tools import Tool
from tool_env.tools.state import check_class, methods
from tool_env.users import User

D = TypeVar("D", bound=Decorated)
Seconds = Annotated[float, pydantic.Field(gt=0, le=1e6)]


class Limits(pydantic.BaseModel, frozen=True, extra="forbid"):
    """When an episode ends, and what its tools and rewards may take. None is no limit."""

    max_turns: pydantic.PositiveInt = 3
    termination_policy: Literal["last_tool", "max_turns"] = "last_tool"
    tool_timeout: Seconds | None = 60
    reward_timeout: Seconds | None = 60
    max_tool_response_chars: pydantic.PositiveInt | None = 4000

    @pydantic.field_validator("*", mode="before")
    @classmethod
    def _not_yes_or_no(cls, value: object) -> object:
        if isinstance(value, bool):  # YAML's `off` would otherwise be 0, and `on` 1
            raise ValueError("it is not a yes-or-no setting")
        return value


@dataclass(frozen=True, slots=True)
class Rules:
    """What all of an environment's tasks share."""

    tools: Mapping[str, Tool]
    rewards: Mapping[str, Reward]
    limits: Limits
    parser: Parser
    user: User | None

    @property
    def state_classes(self) -> list[type]:
        return list(dict.fromkeys(tool.owner for tool in self.tools.values() if tool.owner))


@dataclass(frozen=True, slots=True)
class Setup:
    """A task with the tools and rewards that apply to it."""

    task: Task
    position: int
    tools: Mapping[str, Tool]
    schemas: Sequence[ToolSchema]
    rewards: Sequence[Reward]
    rules: Rules

    @property
    def task_id(self) -> str:
        return str(self.position) if self.task.id is None else self.task.id

    @property
    def name(self) -> str:
        """The task as an error message names it."""
        return ": ".join(filter(None, [self.task.source, f"task {self.task_id}"]))

    def copy_schemas(self) -> list[ToolSchema]:
        if self.task.declared_tools:
            return fresh(list(self.schemas))
        return [tool.copy_schema() for tool in self.tools.values()]

    def args(self, state: Any = None) -> RewardArgs:
        task = self.task
        return RewardArgs(task.metadata, task.variables, state, self.schemas, self.rules.parser)


def set_up(task: Task, position: int, rules: Rules) -> Setup:
    """Look up a task's tools and rewards, and refuse a task that they cannot serve."""
    with located(task.source or f"task {position}"):
        tools = rules.tools
        if task.declared_tools is not None:
            tools = {}
        elif task.tools is not None:
            tools = {name: look_up("tool", name, tools) for name in task.tools}
        schemas = task.declared_tools or [tool.schema for tool in tools.values()]
        names = task.rewards or rules.rewards or filter(None, [task.default_reward])
        known = {**BUILTIN, **rules.rewards}
        chosen = [look_up("reward", name, known) for name in dict.fromkeys(names)]
        setup = Setup(task, position, tools, schemas, chosen, rules)
        for reward in chosen:
            if reward.builtin is not None:
                reward.builtin.right_replies(setup.args())
    return setup


def look_up(kind: str, name: str, known: Mapping[str, Any]) -> Any:
    if name not in known:
        raise InputError(unknown(kind, name, known))
    return known[name]


def tools_by_name(given: Iterable[Any]) -> dict[str, Tool]:
    """The tools among functions, classes and lists of them, such as an MCP server's."""
    tools: list[Any] = []
    for item in given:
        if isinstance(item, type):
            check_class(item)
            item = methods(item)
        tools += item if isinstance(item, list | tuple) else [item]
    named = by_name(Tool, tools)
    for tool in named.values():
        if tool.is_method and tool.owner is None:
            raise InputError(f"{tool.source}: {tool.name} is a method. Give its class as the tool.")
    return named


def by_name(kind: type[D], given: Iterable[Any]) -> dict[str, D]:
    """Tools or rewards by name. A plain function is taken as if it had the decorator."""
    noun = kind.__name__.lower()
    named: dict[str, D] = {}
    for item in given:
        if not isinstance(item, kind):
            if not callable(item) or isinstance(item, type | Decorated):
                raise InputError(f"a {noun} is a function with @{noun}, not {item!r:.80}")
            item = kind(item, name=None)
        if named.setdefault(item.name, item) is not item:
            first = named[item.name].source
            raise InputError(f"{item.source}: another {noun} is named {item.name!r}, at {first}")
    return named


def checked_limits(given: dict[str, Any]) -> Limits:
    for key in given.keys() - Limits.model_fields.keys():
        raise InputError(unknown("argument", key, Limits.model_fields))
    try:
        return Limits(**given)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{first['loc'][0]}={first['input']!r}: {first['msg']}") from None
