"""A task: one problem for the model."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from tool_env.chat.messages import Message, ToolSchema, as_json, as_message, fresh
from tool_env.errors import InputError

_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})", re.ASCII)


@dataclass(frozen=True)
class Task:
    messages: list[Message]
    metadata: dict[str, Any] = field(default_factory=dict)
    """What the rewards need, such as `expected_answer`. The model never sees it."""
    id: str | None = None
    rewards: Sequence[str] | None = None
    """The names of this task's own rewards."""
    tools: Sequence[str] | None = None
    """The names of the tools on offer; by default, all of them."""
    variables: dict[str, Any] = field(default_factory=dict)
    """Values for `$name` in the messages."""
    _: KW_ONLY
    declared_tools: Sequence[ToolSchema] | None = None
    """Schemas that the model calls once, with nothing run. Empty if the messages list them."""
    default_reward: str | None = None
    """The reward of the task's format, for when no other is given."""
    source: str | None = field(default=None, compare=False)
    """The `file:line` that the task came from."""

    def __post_init__(self) -> None:
        if not isinstance(self.messages, list | tuple) or not self.messages:
            raise InputError("`messages` must be a list of one or more messages")
        object.__setattr__(self, "messages", [as_message(message) for message in self.messages])
        if self.id is not None:
            object.__setattr__(self, "id", str(self.id))
        for key in ("metadata", "variables"):
            if not isinstance(value := getattr(self, key), Mapping):
                raise InputError(f"`{key}` must be an object, not {value!r:.80}")
            object.__setattr__(self, key, fresh(dict(value)))
        for key in ("rewards", "tools"):
            names = getattr(self, key)
            if names is not None and not (
                isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
            ):
                raise InputError(f"`{key}` must be a list of names, not {names!r:.80}")

    def prompt(self) -> list[Message]:
        """A copy of the messages, with the variables filled in."""
        messages = fresh(self.messages)
        if self.variables:
            for message in messages:
                message["content"] = _VARIABLE.sub(self._value, message["content"])
        return messages

    def _value(self, match: re.Match[str]) -> str:
        value = self.variables.get(match[1] or match[2], match[0])
        return as_json(value) if isinstance(value, dict | list) else str(value)
