"""Raw Tool-N1 rows: a conversation, tools that are only declared, and the calls to make."""

from typing import Any

from tool_env.chat.messages import Message, as_json
from tool_env.errors import InputError, unknown
from tool_env.rewards.exact_calls import expected_calls
from tool_env.rows import Row
from tool_env.tasks.format import Context, objects
from tool_env.tasks.task import Task

PROMPT_TEMPLATE = """\
These are the functions that you can call:
<tools>
{tools}
</tools>

First reason about the request between <think> and </think>. Then, in the same reply, write one \
<tool_call></tool_call> block that holds a JSON list of all your calls. Give each argument the \
type that its function declares. For example:
<think>The user wants tomorrow's tides at Brest, and get_tides gives them.</think>
<tool_call>[{"name": "get_tides", "arguments": {"port": "Brest", "days_ahead": 1}}]</tool_call>"""

_ROLES = {
    "human": "user",
    "user": "user",
    "gpt": "assistant",
    "assistant": "assistant",
    "function_call": "assistant",
    "observation": "tool",
    "tool": "tool",
}


def recognises(row: Row) -> bool:
    return "conversations" in row


def read(row: Row, context: Context, source: str) -> Task:
    if "answer" not in row:
        raise InputError("the field `answer` is missing")
    tools = "\n".join(as_json(_schema(tool)) for tool in objects(row, "tools"))
    instructions = (context.prompt_template or PROMPT_TEMPLATE).replace("{tools}", tools)
    opening = str(row.get("raw_system", ""))
    system = opening + ("\n" if opening and not opening.endswith("\n") else "") + instructions
    turns = [_message(turn) for turn in objects(row, "conversations")]
    if not turns:
        raise InputError("`conversations` is empty")
    return Task(
        messages=[{"role": "system", "content": system}, *turns],
        metadata={"ground_truth": as_json(expected_calls(row["answer"]))},
        id=row.get("id"),
        declared_tools=[],
        default_reward="tool_n1",
        source=source,
    )


def _schema(tool: dict[str, Any]) -> dict[str, Any]:
    return tool if "function" in tool else {"type": "function", "function": tool}


def _message(turn: dict[str, Any]) -> Message:
    speaker, value = str(turn.get("from")).lower(), turn.get("value")
    if speaker not in _ROLES:
        raise InputError(unknown("speaker", turn.get("from"), _ROLES))
    if value is None:
        raise InputError(f"a turn from {speaker!r} has no `value`")
    dumped = speaker == "function_call" or not isinstance(value, str)
    return {"role": _ROLES[speaker], "content": as_json(value) if dumped else value}
