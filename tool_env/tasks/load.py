"""`load_tasks`: recognise each row's format from its fields, and read it."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tool_env.errors import InputError, located
from tool_env.rows import Row, as_row, read_rows
from tool_env.tasks import messages, questions, tool_n1
from tool_env.tasks.format import Format, Wording
from tool_env.tasks.task import Task

_FORMATS: tuple[Format, ...] = (messages, tool_n1, questions)
_FIELDS = [field for task_format in _FORMATS for field in task_format.FIELDS]


def load_tasks(
    source: str | os.PathLike[str] | Iterable[Mapping[str, Any]],
    *,
    system_prompt: str | None = None,
    prompt_template: str | None = None,
) -> list[Task]:
    """Read tasks from a file, or from any iterable of rows.

    `system_prompt` is the system message of question-and-answer rows. `prompt_template` is the
    text of the Tool-N1 instructions, with `{tools}` where the tools go.

    >>> load_tasks([{"question": "Who wrote Emma?", "answer": "Jane Austen"}])[0].metadata
    {'expected_answer': 'Jane Austen'}
    """
    if prompt_template is not None and "{tools}" not in prompt_template:
        raise InputError("the prompt template needs {tools}, to mark where the tools go")
    if isinstance(source, str | os.PathLike):
        name, rows = str(source), read_rows(Path(source), _FIELDS)
    else:
        name = "the rows"
        rows = ((f"row {n}", as_row(row, f"row {n}")) for n, row in enumerate(source))
    wording = Wording(system_prompt, prompt_template)
    tasks = [_read(row, wording, where) for where, row in rows]
    if not tasks:
        raise InputError(f"{name}: there are no tasks")
    return tasks


def _read(row: Row, wording: Wording, where: str) -> Task:
    with located(where):
        for task_format in _FORMATS:
            if any(field in row for field in task_format.FIELDS):
                return task_format.read(row, wording, where)
        raise InputError(
            f"a task needs one of the fields {', '.join(_FIELDS)}. "
            f"This row has: {', '.join(row) or 'none'}."
        )
