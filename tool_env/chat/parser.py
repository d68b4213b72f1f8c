"""Read a reply: its reasoning, its `<tool_call>` blocks and its prose. Time is linear."""

import re
from collections.abc import Sequence
from typing import Any, Literal, Protocol

import msgspec

from tool_env.chat.function_form import FUNCTIONS, read_functions
from tool_env.chat.messages import BadCall, Message, ToolCall, ToolSchema, as_json

CALL_FORMAT = '<tool_call>{"name": "<tool name>", "arguments": {...}}</tool_call>'

_OPENING = re.compile(r"<think>|</think>|<tool_call>")
_CALL_TAG = re.compile(r"</?tool_call>")
# JSON up to the closing tag, stepping over strings, which may hold tags. Outside a string the scan
# ends at any `<` or `\`, so at most two failed scans cover the same text.
_JSON_BLOCK = re.compile(r'((?:[^"<\\]++|"(?:[^"\\\n]++|\\.)*+")*+)</tool_call>')


class Parser(Protocol):
    def __call__(self, reply: str, tools: Sequence[ToolSchema], /) -> list[ToolCall | BadCall]:
        """The calls in a reply, in order. `tools` is for formats whose values have no types."""


def parse_calls(reply: str, tools: Sequence[ToolSchema] = ()) -> list[ToolCall | BadCall]:
    """The calls in every `<tool_call>` block outside `<think>`.

    >>> parse_calls('<tool_call>{"name": "add", "arguments": {"a": 1}}</tool_call>')
    [ToolCall(name='add', arguments={'a': 1})]
    """
    if "</tool_call>" not in reply:
        return []
    calls: list[ToolCall | BadCall] = []
    for kind, text in _parts(reply):
        if kind == "block":
            calls += _read_block(text, tools)
    return calls


def prose(reply: str) -> str:
    """What the reply says to the user: the text outside its reasoning and its calls."""
    if not _OPENING.search(reply):
        return reply
    return "\n".join(text for kind, text in _parts(reply) if kind == "prose")


def is_unfinished(reply: str) -> bool:
    """Whether the reply opens its reasoning, or a call with JSON in it, and never closes it."""
    thinking = reply.rfind("<think>") > reply.rfind("</think>")
    return thinking or re.search(r"<tool_call>\s*+(?:[{\[<]|\Z)", prose(reply)) is not None


def calls_of(
    message: Message, parser: Parser = parse_calls, tools: Sequence[ToolSchema] = ()
) -> list[ToolCall | BadCall]:
    """An assistant message's calls: its `tool_calls` if it has them, else those in its text."""
    if message.get("tool_calls"):
        return [read_call(call["function"]) for call in message["tool_calls"]]
    return parser(message["content"], tools)


def with_calls_as_text(message: Message) -> Message:
    """Only the role and the content, which ends with any `tool_calls` as `<tool_call>` blocks."""
    parts = [message["content"]]
    for entry in message.get("tool_calls", ()):
        call = read_call(function := entry["function"])
        arguments = call.arguments if isinstance(call, ToolCall) else function.get("arguments")
        parts.append(
            f"<tool_call>\n{as_json({'name': call.name, 'arguments': arguments})}\n</tool_call>"
        )
    return {"role": message["role"], "content": "\n".join(filter(None, parts))}


def read_call(value: Any) -> ToolCall | BadCall:
    """One `{"name", "arguments"}` object. The arguments may be JSON text, or left out."""
    if not isinstance(value, dict) or not isinstance(name := value.get("name"), str):
        return BadCall(f"a call is a JSON object with a name. Write {CALL_FORMAT}")
    arguments = value.get("arguments")
    if arguments is None and value.keys() - {"name", "arguments", "id", "type"}:
        # Running it on its defaults would drop what the model meant to pass.
        return BadCall(f'put the arguments under "arguments". Write {CALL_FORMAT}', name)
    if isinstance(arguments, str):
        arguments = _decode(arguments.strip() or "{}")
    if isinstance(arguments, BadCall):
        return BadCall(arguments.problem, name)
    if arguments is not None and not isinstance(arguments, dict):
        return BadCall(f'"arguments" must be a JSON object. Write {CALL_FORMAT}', name)
    return ToolCall(name, arguments or {})


def _read_block(text: str, tools: Sequence[ToolSchema]) -> list[ToolCall | BadCall]:
    if text.lstrip().startswith("<function="):
        return read_functions(text, tools)
    value = _decode(text)
    if isinstance(value, BadCall):
        return [value]
    return [read_call(item) for item in (value if isinstance(value, list) else [value])]


def _decode(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except RecursionError:
        return BadCall(f"the JSON is nested too deeply. Write {CALL_FORMAT}")
    except (msgspec.DecodeError, ValueError) as error:
        return BadCall(f"the call is not valid JSON ({error!s:.100}). Write {CALL_FORMAT}")


def _parts(reply: str) -> list[tuple[Literal["prose", "block"], str]]:
    """The reply without its reasoning, as prose and the contents of call blocks."""
    parts: list[tuple[Literal["prose", "block"], str]] = []
    start = position = 0
    reasoned = False
    while tag := _OPENING.search(reply, position):
        position = tag.end()
        if tag[0] == "<think>":
            parts.append(("prose", reply[start : tag.start()]))
            if (end := reply.find("</think>", position)) < 0:
                return parts
            start = position = end + len("</think>")
            reasoned = True
        elif tag[0] == "</think>":
            if not reasoned:  # the template opened the block, so all of this was reasoning
                parts, start, reasoned = [], position, True
        elif (end := _block_end(reply, position)) >= 0:
            parts += [("prose", reply[start : tag.start()]), ("block", reply[position:end])]
            start = position = end + len("</tool_call>")
    return [*parts, ("prose", reply[start:])]


def _block_end(reply: str, start: int) -> int:
    """Where the block that opens at `start` closes, or -1 if it never does."""
    tag = _CALL_TAG.search(reply, start)
    if tag is None:
        return -1
    functions = FUNCTIONS.match(reply, start) if reply[start] != "{" else None
    if functions and reply.startswith("</tool_call>", functions.end()):
        return functions.end()
    whole = _JSON_BLOCK.match(reply, start)
    # A stray quote can carry the scan into the next block, so a longer reading must be JSON.
    if whole and (whole.end() == tag.end() or not isinstance(_decode(whole[1]), BadCall)):
        return whole.end(1)
    return tag.start() if tag[0] == "</tool_call>" else -1
