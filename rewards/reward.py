"""`@reward`: a function that scores a finished episode."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, overload

from tool_env.chat import Message, Parser, ToolSchema, parse_calls
from tool_env.chat.messages import fresh
from tool_env.decorated import Decorated
from tool_env.errors import InputError


@dataclass(frozen=True, slots=True)
class RewardArgs:
    """What a reward knows of the task."""

    metadata: dict[str, Any] = field(default_factory=dict)
    variables: dict[str, Any] = field(default_factory=dict)
    state: Any = None
    """The episode's object, where a tool is a class."""
    tools: Sequence[ToolSchema] = ()
    parser: Parser = parse_calls

    def copy(self) -> "RewardArgs":
        """A copy whose changes reach no other episode."""
        tools = fresh(list(self.tools))
        return RewardArgs(
            fresh(self.metadata), fresh(self.variables), self.state, tools, self.parser
        )


class Score(float):
    """A reward's value that says why.

    >>> Score(0, "the year differs") + 1
    1.0
    """

    reason: str

    def __new__(cls, value: float, reason: str = "") -> Self:
        score = super().__new__(cls, value)
        score.reason = reason
        return score


@dataclass(frozen=True, slots=True)
class Builtin:
    """Marks a reward of ours. It changes nothing and never hangs: it needs no copy or timeout."""

    right_replies: Callable[[RewardArgs], Sequence[str | Message]]
    """Replies that ought to win a task. It raises `InputError` for a task that cannot be scored."""


class Reward(Decorated):
    """A function of `(args, messages)` with its weight. Make one with `@reward`."""

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        weight: float = 1.0,
        precondition: bool = False,
        builtin: Builtin | None = None,
    ) -> None:
        super().__init__(function, name)
        self.weight, self.precondition, self.builtin = weight, precondition, builtin
        self.is_inline = builtin is not None and not self.is_async
        self.require_args_and_messages()
        if not isinstance(weight, int | float) or not math.isfinite(weight):
            raise InputError(f"{self.source}: a weight is a finite number, not {weight!r}")

    def settings(self) -> dict[str, Any]:
        keys = ("name", "weight", "precondition", "builtin")
        return {key: getattr(self, key) for key in keys}


@overload
def reward(
    function: Callable[..., Any],
    /,
    *,
    name: str | None = ...,
    weight: float | None = ...,
    precondition: bool | None = ...,
) -> Reward: ...
@overload
def reward(
    *, name: str | None = ..., weight: float | None = ..., precondition: bool | None = ...
) -> Callable[[Callable[..., Any]], Reward]: ...
def reward(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    weight: float | None = None,
    precondition: bool | None = None,
) -> Reward | Callable[[Callable[..., Any]], Reward]:
    """Make a sync or async function of `(args, messages)` a reward, of weight 1 by default.

    A `precondition` that scores 0 makes the episode's total 0. Given a reward, this returns a copy
    with the new settings: `reward(accuracy, weight=2)`.
    """
    if function is None:
        return functools.partial(reward, name=name, weight=weight, precondition=precondition)
    given = {"name": name, "weight": weight, "precondition": precondition}
    settings: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    if isinstance(function, Reward):
        return Reward(function.function, **function.settings() | settings)
    return Reward(function, **settings)
