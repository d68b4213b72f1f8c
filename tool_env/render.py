"""An episode as text that is safe to print: nothing in a message can drive the terminal."""

import re
import textwrap
from collections.abc import Iterable, Mapping

from tool_env.chat import Message

# Control characters other than tab and newline, and the marks that reorder text.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def render_messages(messages: Iterable[Message]) -> str:
    return "\n".join(map(_render_message, messages))


def render_ending(
    stop_reason: str, reward: float, parts: Mapping[str, float], reasons: Mapping[str, str]
) -> str:
    lines = [f"[{stop_reason}] reward {reward:g}"]
    for name, value in parts.items():
        reason = f" ({' '.join(reasons[name].split())})" if name in reasons else ""
        lines.append(f"  {name}: {value:g}{reason}")
    return printable("\n".join(lines))


def speaker_of(message: Message) -> str:
    return printable(" ".join([message["role"], *str(message.get("name", "")).split()]))


def body_of(message: Message) -> str:
    """A message's content, with any reasoning or calls that it keeps apart from that."""
    calls = [call["function"] for call in message.get("tool_calls", ())]
    thought = message.get("reasoning_content") or message.get("reasoning")
    lines = [thought and f"<think>{thought}</think>", message["content"]]
    lines += [f"{one['name']}({one.get('arguments', '')})" for one in calls]
    return "\n".join(filter(None, lines))


def _render_message(message: Message) -> str:
    # The indent keeps a message's own text from passing for a header.
    return f"[{speaker_of(message)}]\n{textwrap.indent(printable(body_of(message)), '  ')}"
