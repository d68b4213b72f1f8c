"""Spaces for conversations, replies, text and ids. `spaces.Text` rejects most real text."""

import string
from numbers import Integral
from typing import Any

import gymnasium as gym

from tool_env.chat.messages import ROLES, as_message
from tool_env.errors import InputError

Observation = dict[str, Any]

_ALPHABET = list(string.ascii_lowercase + " ")


class _OpenSpace(gym.Space[Any]):
    """A space with no bounds or parameters, so any two of one kind are equal."""

    @property
    def is_np_flattenable(self) -> bool:
        return False

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self)

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        return "".join(self.np_random.choice(_ALPHABET, size=24))


class ReplySpace(_OpenSpace):
    """One assistant turn: any text, or an OpenAI assistant message."""

    def contains(self, x: Any) -> bool:
        try:
            return isinstance(x, str) or as_message(x)["role"] == "assistant"
        except InputError:
            return False


class TextSpace(_OpenSpace):
    def contains(self, x: Any) -> bool:
        return isinstance(x, str)


class IdsSpace(_OpenSpace):
    """One or more whole numbers from 0, as a list or an array. Samples are under `size`.

    There is no upper bound, since a model can have more outputs than its tokenizer has tokens.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def sample(self, mask: Any = None, probability: Any = None) -> list[int]:
        return [int(self.np_random.integers(self.size))]

    def contains(self, x: Any) -> bool:
        ids = x.tolist() if hasattr(x, "tolist") else x
        whole = isinstance(ids, list | tuple) and all(isinstance(n, Integral) for n in ids)
        return whole and 0 <= min(ids, default=-1) <= max(ids) < 2**31


class ConversationSpace(_OpenSpace):
    """`{"messages": [...]}`, with `"tools": [...]` where there are any."""

    def sample(self, mask: Any = None, probability: Any = None) -> Observation:
        return {"messages": [{"role": "user", "content": super().sample()}]}

    def contains(self, x: Any) -> bool:
        return (
            isinstance(x, dict)
            and x.keys() <= {"messages", "tools"}
            and isinstance(x.get("tools", []), list)
            and isinstance(x.get("messages"), list)
            and all(
                isinstance(message, dict)
                and message.get("role") in ROLES
                and isinstance(message.get("content"), str)
                for message in x["messages"]
            )
        )
