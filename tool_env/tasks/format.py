"""What a task format's module provides, and the options that it is given."""

from dataclasses import dataclass
from typing import Any, Protocol

import msgspec

from tool_env.errors import InputError
from tool_env.rows import Row
from tool_env.tasks.task import Task


@dataclass(frozen=True, slots=True)
class Wording:
    """A project's own words for the prompts that formats build."""

    system_prompt: str | None = None
    prompt_template: str | None = None


class Format(Protocol):
    FIELDS: tuple[str, ...]
    """A row with any of these fields is in this format."""

    def read(self, row: Row, wording: Wording, source: str) -> Task: ...


def structured(row: Row, key: str, default: Any = ...) -> Any:
    """A field that holds a list or an object. Tables keep those as JSON text."""
    if key not in row:
        if default is ...:
            raise InputError(f"the field `{key}` is missing")
        return default
    if not isinstance(row[key], str):
        return row[key]
    try:
        return msgspec.json.decode(row[key])
    except (msgspec.DecodeError, RecursionError):
        raise InputError(f"`{key}` must be a JSON list or object, not {row[key]!r:.80}") from None
