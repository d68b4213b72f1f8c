"""Rows that hold ready `messages`, as in an rnow project."""

import difflib

from tool_env.errors import InputError, unknown
from tool_env.rows import Row
from tool_env.tasks.format import Context, structured
from tool_env.tasks.task import Task

_FIELDS = ("messages", "rewards", "metadata", "id", "tools", "variables")


def recognises(row: Row) -> bool:
    return "messages" in row


def read(row: Row, context: Context, source: str) -> Task:
    for key in row.keys() - _FIELDS:
        # Other columns are common and harmless, but a misspelt `rewards` would change the score.
        if difflib.get_close_matches(key, _FIELDS, cutoff=0.85):
            raise InputError(unknown("field", key, _FIELDS))
    return Task(
        messages=structured(row, "messages"),
        metadata=structured(row, "metadata", {}),
        id=row.get("id"),
        rewards=structured(row, "rewards", None),
        tools=structured(row, "tools", None),
        variables=structured(row, "variables", {}),
        source=source,
    )
