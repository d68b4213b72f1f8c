"""Messages and tool calls. A message is a plain dict in OpenAI's chat format."""

import copy
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from tool_env.errors import InputError, unknown

T = TypeVar("T")
Message = dict[str, Any]
ToolSchema = dict[str, Any]
TokenLimit = Literal["max_tokens", "max_context_window"]

ROLES = ("system", "user", "assistant", "tool")
_ATOMS = frozenset({str, int, float, bool, type(None)})


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True, slots=True)
class BadCall:
    """An attempt at a call that cannot be read. The model is told the `problem`."""

    problem: str
    name: str = "unknown"


def as_message(value: object) -> Message:
    """A checked copy of a message, given as a dict or as the OpenAI SDK's object."""
    if hasattr(value, "model_dump"):
        value = value.model_dump(exclude_none=True)
    if not isinstance(value, Mapping):
        raise InputError(f"a message is a dict with `role` and `content`, not {value!r:.80}")
    # Servers write null or [] for what is absent, and reject the same when it is sent back.
    message = {key: fresh(item) for key, item in value.items() if item is not None and item != []}
    message["role"] = str(message.get("role", "")).strip().lower()
    if message["role"] not in ROLES:
        raise InputError(unknown("role", value.get("role"), ROLES))
    if "content" not in message and message["role"] != "assistant":
        raise InputError(f"a {message['role']} message needs `content`")
    message["content"] = _text_of(message.get("content", ""))
    if "tool_calls" in message:
        message["tool_calls"] = [_as_tool_call(call) for call in message["tool_calls"]]
    return message


def _text_of(content: object) -> str:
    if isinstance(content, str):
        return well_formed(content)
    if isinstance(content, list) and all(
        isinstance(part, Mapping) and isinstance(part.get("text"), str) for part in content
    ):
        return well_formed("".join(part["text"] for part in content))
    raise InputError(f"`content` must be text, not {content!r:.80}")


def _as_tool_call(call: Any) -> dict[str, Any]:
    if hasattr(call, "model_dump"):
        call = call.model_dump(exclude_none=True)
    function = call.get("function") if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise InputError(f"each of `tool_calls` needs `function.name`; got {call!r:.80}")
    return {"type": "function", **call}


def last_message(messages: list[Message]) -> Message:
    """The model's last message."""
    for message in reversed(messages):
        if message.get("role") == "assistant":
            return message if message.get("content") else {**message, "content": ""}
    return {"content": ""}


def last_reply(messages: list[Message]) -> str:
    """The text of the model's last message."""
    return str(last_message(messages)["content"])


def reply_places(roles: Iterable[str], turns: int) -> list[int]:
    """Where an episode's own replies are. Its prompt may hold examples before them."""
    places = [place for place, role in enumerate(roles) if role == "assistant"]
    return places[len(places) - turns :]


def well_formed(text: str) -> str:
    """Replace lone surrogates, which no tokenizer or UTF-8 file can hold."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def as_json(value: object) -> str:
    """JSON as chat templates write it, which is how models saw it in training."""
    return json.dumps(value, ensure_ascii=False)


def fresh(value: T) -> T:
    """A deep copy, several times faster than `copy.deepcopy` on JSON data."""
    data: Any = value
    if type(data) is dict:
        data = data.copy()
        for key, item in data.items():
            if type(item) not in _ATOMS:
                data[key] = fresh(item)
    elif type(data) is list:
        data = [item if type(item) in _ATOMS else fresh(item) for item in data]
    elif type(data) not in _ATOMS:
        data = copy.deepcopy(data)
    return data  # type: ignore[no-any-return]
