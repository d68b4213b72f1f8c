"""What a task format's module provides, and what it is given."""

import ast
import contextlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import msgspec

from tool_env.errors import InputError
from tool_env.rows import Row
from tool_env.tasks.task import Task


@dataclass(frozen=True, slots=True)
class Context:
    """What a format may need besides the row."""

    path: Path | None
    system_prompt: str | None
    prompt_template: str | None
    kept: dict[str, Any] = field(default_factory=dict)
    """For what a format works out once for the whole file."""


class Format(Protocol):
    def recognises(self, row: Row) -> bool: ...

    def read(self, row: Row, context: Context, source: str) -> Task: ...


def structured(row: Row, key: str, default: Any = ...) -> Any:
    """A field that holds a list or an object. A table has it as JSON, or as pandas prints it."""
    if key not in row:
        if default is ...:
            raise InputError(f"the field `{key}` is missing")
        return default
    if not isinstance(text := row[key], str):
        return text
    with contextlib.suppress(ValueError, RecursionError):
        return msgspec.json.decode(text)
    # NumPy prints ['a' 'b'], which Python would read as ['ab']. That does not print the same again.
    with contextlib.suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        if repr(value := ast.literal_eval(text.strip())) == text.strip():
            return value
    raise InputError(f"`{key}` must be a JSON list or object, not {text!r:.80}")


def objects(row: Row, key: str) -> list[dict[str, Any]]:
    items = structured(row, key)
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise InputError(f"`{key}` must be a list of objects, not {items!r:.80}")
    return items
