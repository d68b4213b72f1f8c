"""Answer scorers from other work, kept exactly so that results can be compared with theirs."""

import functools
import re
import string

import jellyfish

from tool_env.chat.messages import Message, last_reply
from tool_env.rewards.accuracy import accepted_answers, final_answers
from tool_env.rewards.reward import Builtin, Reward, RewardArgs, Score
from tool_env.rewards.tags import last_block

_FIRST_ANSWER = re.compile(r"Final Answer:\s*(.+)", re.IGNORECASE)
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


@functools.partial(Reward, builtin=Builtin(final_answers))
def accuracy_jaro_winkler(args: RewardArgs, messages: list[Message]) -> Score:
    """The original SimpleQA scorer. It pays for a date with the wrong year: do not train on it."""
    answers = accepted_answers(args)
    if (found := _FIRST_ANSWER.search(last_reply(messages))) is None:
        return Score(0, "the last reply has no `Final Answer:`")
    given = found[1].strip().lower()
    best = max(jellyfish.jaro_winkler_similarity(given, one.strip().lower()) for one in answers)
    return Score(best > 0.9, f"the similarity is {best:.3f}, and must be above 0.9")


def _answer_blocks(args: RewardArgs) -> list[str]:
    return [f"<answer>{answer}</answer>" for answer in accepted_answers(args)]


@functools.partial(Reward, builtin=Builtin(_answer_blocks))
def exact_match(args: RewardArgs, messages: list[Message]) -> Score:
    """Search-R1's reward: the last `<answer>` block is an accepted answer, by SQuAD's rules."""
    answers = [_normalised(answer) for answer in accepted_answers(args)]
    if (block := last_block(last_reply(messages), "answer")) is None:
        return Score(0, "the last reply has no <answer> block")
    if (given := _normalised(block)) in answers:
        return Score(1, f"it matches {given!r}")
    return Score(0, f"{given!r:.80} differs from {answers[0]!r}")


def _normalised(text: str) -> str:
    return " ".join(
        re.sub(r"\b(?:a|an|the)\b", " ", text.lower().translate(_NO_PUNCTUATION)).split()
    )
