"""Single-turn rows of the Berkeley Function Calling Leaderboard."""

from typing import Any

from tool_env.errors import InputError
from tool_env.rewards.bfcl import right_calls
from tool_env.rows import Row, read_rows
from tool_env.tasks.format import Context, objects, structured
from tool_env.tasks.task import Task

_JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}


def recognises(row: Row) -> bool:
    return "question" in row and "function" in row and "answer" not in row


def read(row: Row, context: Context, source: str) -> Task:
    turns, functions = structured(row, "question"), objects(row, "function")
    if not isinstance(turns, list) or len(turns) != 1:
        raise InputError("`question` must hold one turn: BFCL's multi-turn sets are not supported")
    answers = _possible_answers(row, context)
    right_calls(answers, functions)  # so that `load_tasks` alone refuses answers that do not fit
    return Task(
        messages=turns[0],
        metadata={"possible_answers": answers, "functions": functions},
        id=row.get("id"),
        declared_tools=[
            {"type": "function", "function": _as_json_schema(one)} for one in functions
        ],
        default_reward="tool_calls",
        source=source,
    )


def _possible_answers(row: Row, context: Context) -> Any:
    if "ground_truth" in row:
        return objects(row, "ground_truth")
    if "irrelevance" in str(row.get("id")):
        return []
    if context.path is None:
        raise InputError("a BFCL row that is not read from its file needs `ground_truth`")
    path = context.path.parent / "possible_answer" / context.path.name
    if "answers" not in context.kept:
        context.kept["answers"] = {one.get("id"): one for _, one in read_rows(path, ["id"])}
    if row.get("id") not in context.kept["answers"]:
        raise InputError(f"{path} has no answer with the id {row.get('id')!r}")
    return objects(context.kept["answers"][row.get("id")], "ground_truth")


def _as_json_schema(value: Any) -> Any:
    """BFCL names its types as Python does."""
    if not isinstance(value, dict):
        return value
    return {
        key: _JSON_TYPES.get(item, item)
        if key == "type" and isinstance(item, str)
        else (item if key == "default" and "type" in value else _as_json_schema(item))
        for key, item in value.items()
    }
