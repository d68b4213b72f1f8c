"""Tool-N1 rows as prepared for verl: a ready prompt, and the calls to make."""

from tool_env.chat.messages import as_json
from tool_env.errors import InputError
from tool_env.rewards.exact_calls import expected_calls
from tool_env.rewards.tool_n1 import variant_of
from tool_env.rows import Row
from tool_env.tasks.format import Context, objects, structured
from tool_env.tasks.task import Task


def recognises(row: Row) -> bool:
    return "prompt" in row and row.get("data_source") == "toolcall"


def read(row: Row, context: Context, source: str) -> Task:
    reward_model, extra = structured(row, "reward_model"), structured(row, "extra_info", {})
    if not isinstance(reward_model, dict) or not isinstance(extra, dict):
        raise InputError("`reward_model` and `extra_info` must be objects")
    calls = expected_calls(reward_model.get("ground_truth"))
    return Task(
        messages=objects(row, "prompt"),
        metadata={"ground_truth": as_json(calls), "variant": variant_of(extra)},
        id=row.get("id"),
        declared_tools=[],
        default_reward="tool_n1",
        source=source,
    )
