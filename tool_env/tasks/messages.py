"""Rows that hold ready `messages`, as in an rnow project."""

import difflib

from tool_env.errors import InputError, unknown
from tool_env.rows import Row
from tool_env.tasks.format import Wording, structured
from tool_env.tasks.task import Task

FIELDS: tuple[str, ...] = ("messages",)
_ALL_FIELDS = ("messages", "rewards", "metadata", "id", "tools", "variables")


def read(row: Row, wording: Wording, source: str) -> Task:
    for key in row.keys() - _ALL_FIELDS:
        # Other columns are common and harmless, but a misspelt `rewards` would change the score.
        if difflib.get_close_matches(key, _ALL_FIELDS, cutoff=0.85):
            raise InputError(unknown("field", key, _ALL_FIELDS))
    return Task(
        messages=structured(row, "messages"),
        metadata=structured(row, "metadata", {}),
        id=row.get("id"),
        rewards=structured(row, "rewards", None),
        tools=structured(row, "tools", None),
        variables=structured(row, "variables", {}),
        source=source,
    )
