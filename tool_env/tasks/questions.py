"""Rows of a question and its answer, as in SimpleQA and Search-R1."""

from typing import Any

from tool_env.errors import InputError
from tool_env.rows import Row
from tool_env.tasks.format import Context, structured
from tool_env.tasks.task import Task

_QUESTIONS = ("problem", "question")
_ANSWERS = ("answer", "answers", "golden_answers")

SYSTEM_PROMPT = (
    "Answer the question. Use the tools, if there are any, to find and check facts. "
    "End your last reply with one line that gives a single short answer:\n"
    "Final Answer: <answer>"
)


def recognises(row: Row) -> bool:
    return any(field in row for field in _QUESTIONS)


def read(row: Row, context: Context, source: str) -> Task:
    question = row[_field(row, _QUESTIONS)]
    if not isinstance(question, str) or not question.strip():
        raise InputError(f"the question must be text, not {question!r:.80}")
    key = _field(row, _ANSWERS)
    answer = row[key]
    if key != "answer" and isinstance(answer, str) and answer.lstrip().startswith("["):
        answer = structured(row, key)
    expected = [_text(one) for one in answer] if isinstance(answer, list) else _text(answer)
    if not expected:
        raise InputError(f"`{key}` is empty")
    system = SYSTEM_PROMPT if context.system_prompt is None else context.system_prompt
    messages = [{"role": "system", "content": system}] if system else []
    others = {name: value for name, value in row.items() if name not in (*_QUESTIONS, key, "id")}
    if isinstance(others.get("metadata"), dict):
        others = others.pop("metadata") | others
    return Task(
        messages=[*messages, {"role": "user", "content": question.strip()}],
        metadata={**others, "expected_answer": expected},
        id=row.get("id"),
        rewards=structured(row, "rewards", None),
        tools=structured(row, "tools", None),
        default_reward="accuracy",
        source=source,
    )


def _field(row: Row, names: tuple[str, ...]) -> str:
    for name in names:
        if name in row:
            return name
    raise InputError(f"the row has no `{'` or `'.join(names)}`")


def _text(answer: Any) -> str:
    if isinstance(answer, dict | list) or not str(answer).strip():
        raise InputError(f"an answer must be text, not {answer!r:.80}")
    return str(answer).strip()
