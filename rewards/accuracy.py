"""`accuracy`: whether the reply's `Final Answer:` states the task's expected answer."""

import functools
import re

from tool_env.chat.messages import Message, last_reply
from tool_env.chat.parser import prose
from tool_env.errors import InputError
from tool_env.rewards.answers.match import MAX_CHARACTERS, difference
from tool_env.rewards.reward import Builtin, Reward, RewardArgs, Score

_MARKER = re.compile(r"final[ \t]+answer[*_` \t]*+[:：](?:[*_`]*+\s)*+", re.IGNORECASE)
# The answer's line, with the lines that carry it on: more items of a list, or "or ...".
_ANSWER = re.compile(r".*(?:\n[ \t\n*_(]*+(?:or|and)\b.*)*", re.IGNORECASE)
_DECORATION = re.compile(r"~~[^~]*~~|</?(?:answer|b|strong)>|^[#>]+ ")
_BULLET = r"[ \t]*+(?:[-*•+]|\d{1,2}[.)])[ \t]+"
_LIST = re.compile(rf"(?:{_BULLET}\S.*(?:\n++|$))+")


def accepted_answers(args: RewardArgs) -> list[str]:
    """`metadata["expected_answer"]` as a list. A missing or empty one is the task's fault."""
    expected = args.metadata.get("expected_answer")
    if isinstance(expected, str) and 0 < len(expected.strip()) <= MAX_CHARACTERS:
        return [expected]
    answers = expected if isinstance(expected, list | tuple) else [expected]
    if not answers or not all(isinstance(a, str | int | float) and str(a).strip() for a in answers):
        raise InputError(
            f"`expected_answer` in the metadata must be text or a list of it, not {expected!r:.80}"
        )
    if any(len(str(answer)) > MAX_CHARACTERS for answer in answers):
        raise InputError(f"`expected_answer` is over {MAX_CHARACTERS:,} characters long")
    return [str(answer) for answer in answers]


def final_answer(reply: str) -> str | None:
    """What follows the last `Final Answer:` outside the reply's reasoning and calls."""
    *before, rest = _MARKER.split(prose(reply))
    if not before:
        return None
    if (items := _LIST.match(rest)) and ("\n" in items[0].strip() or not rest[0].isdigit()):
        return ", ".join(re.findall(rf"(?m)^{_BULLET}(.*)", items[0]))
    answer = _ANSWER.match(rest)
    assert answer is not None
    # Struck-out text is withdrawn, and tags around the answer are not part of it.
    return _DECORATION.sub("", answer[0]).strip()


def final_answers(args: RewardArgs) -> list[str]:
    """A reply for each accepted answer."""
    return [f"Final Answer: {' '.join(answer.split())}" for answer in accepted_answers(args)]


@functools.partial(Reward, builtin=Builtin(final_answers))
def accuracy(args: RewardArgs, messages: list[Message]) -> Score:
    """1 if the last reply's final answer is one of the accepted answers, else 0."""
    answers = accepted_answers(args)
    given = final_answer(last_reply(messages))
    if given is None:
        return Score(0, "the last reply has no `Final Answer:`")
    reasons = []
    for answer in answers:
        if (reason := difference(given, answer)) is None:
            return Score(1, f"it matches {answer.strip()!r}")
        reasons.append(reason)
    return Score(0, reasons[0])
