"""`load_tasks`: recognise each row's format from its fields, and read it."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tool_env.errors import InputError, located
from tool_env.memory import building_up
from tool_env.rows import Row, given_rows, read_rows
from tool_env.tasks import bfcl, messages, questions, tool_n1, verl
from tool_env.tasks.format import Context, Format
from tool_env.tasks.task import Task

# In order: a verl row also keeps its raw fields, and a BFCL row has a `question`.
_FORMATS: tuple[Format, ...] = (messages, verl, tool_n1, bfcl, questions)
_FIELDS = ("messages", "question", "problem", "conversations", "prompt")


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
        path, rows = Path(source), read_rows(Path(source), _FIELDS)
    else:
        path, rows = None, given_rows(source)
    context = Context(path, system_prompt, prompt_template)
    with building_up():
        tasks = [_read(row, context, where) for where, row in rows]
    if not tasks:
        raise InputError(f"{path or 'the rows'}: there are no tasks")
    return tasks


def _read(row: Row, context: Context, where: str) -> Task:
    with located(where):
        for task_format in _FORMATS:
            if task_format.recognises(row):
                return task_format.read(row, context, where)
        raise InputError(
            "a task needs one of the fields messages, question, problem or conversations, or a "
            f"prompt with `data_source: toolcall`. This row has: {', '.join(row) or 'none'}."
        )
