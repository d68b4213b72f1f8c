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


def _render_message(message: Message) -> str:
    speaker = " ".join([message["role"], *str(message.get("name", "")).split()])
    calls = [call["function"] for call in message.get("tool_calls", ())]
    lines = [message["content"], *(f"{one['name']}({one.get('arguments', '')})" for one in calls)]
    # The indent keeps a message's own text from passing for a header.
    body = textwrap.indent(printable("\n".join(filter(None, lines))), "  ")
    return f"[{printable(speaker)}]\n{body}"
