"""An episode as HTML, for notebooks and the viewer. All of its text is escaped."""

import html
import re
from collections.abc import Iterable

from tool_env.chat import Message
from tool_env.render import body_of, printable, speaker_of

# The colours are translucent, so that they suit a light page and a dark one.
STYLE = """
.turn{margin:.5em 0;padding:.4em .7em;border-left:3px solid #8886;background:#8881;}
.turn.assistant{border-color:#3b82f6;background:#3b82f614}
.turn.user{border-color:#10a37f}
.turn.tool{border-color:#d97706}
.turn>b{display:block;font:600 .75rem system-ui,sans-serif;opacity:.7;overflow-wrap:anywhere}
.turn>div{white-space:pre-wrap;overflow-wrap:anywhere;text-align:left}
.turn.tool>div,.turn .call{font:.85em ui-monospace,monospace}
.turn .think{opacity:.6;font-style:italic}
"""

_BLOCK = re.compile(r"&lt;(think|tool_call)&gt;(?:(?!&lt;\1&gt;).)*?&lt;/\1&gt;", re.DOTALL)


def messages_html(messages: Iterable[Message]) -> str:
    return "".join(_turn(one["role"], speaker_of(one), body_of(one)) for one in messages)


def episode_html(messages: Iterable[Message], ending: str | None) -> str:
    last = "" if ending is None else _turn("end", "result", ending)
    return f"<style>{STYLE}</style>{messages_html(messages)}{last}"


def _turn(role: str, speaker: str, text: str) -> str:
    body = html.escape(printable(text))
    if role == "assistant":
        body = _BLOCK.sub(
            lambda m: f'<span class="{m[1].removeprefix("tool_")}">{m[0]}</span>', body
        )
    role, speaker = html.escape(role), html.escape(speaker)
    return f'<div class="turn {role}"><b>{speaker}</b><div>{body}</div></div>'
