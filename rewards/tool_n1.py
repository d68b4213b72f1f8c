"""The rule-based reward of Nemotron-Research-Tool-N1 (arXiv 2505.00024).

Published figures depend on the reference's quirks, so this reads a reply its own way, with
Python's `json`, and not with the environment's parser.
"""

import functools
import json
from collections import Counter
from typing import Any

from tool_env.chat.messages import Message, last_reply
from tool_env.errors import InputError, unknown
from tool_env.rewards.reward import Reward, RewardArgs, Score

VARIANTS = ("strict",)

_OPEN, _CLOSE = "<tool_call>", "</tool_call>"


def tool_n1_score(reply: str, ground_truth: Any, variant: str = "strict") -> Score:
    """Score a reply against the calls it should make: a list, or JSON text of one.

    >>> tool_n1_score("<think>None fits.</think><tool_call>[]</tool_call>", [])
    1.0
    """
    if variant not in VARIANTS:
        raise InputError(unknown("Tool-N1 variant", variant, VARIANTS))
    expected = expected_calls(ground_truth)
    calls = _as_list(_last_block(reply))
    if calls is None or not _are_calls(calls) or _counted(calls) != _counted(expected):
        return Score(0, "the calls differ")
    if not _reasons_once_first(reply):
        return Score(0, "the reply needs one <think> block before its calls")
    return Score(1, "the calls match")


def expected_calls(ground_truth: Any) -> list[Any]:
    calls = _as_list(ground_truth)
    if calls is None or not _are_calls(calls):
        raise InputError(
            "the ground truth must be a list of calls, each with `name` and `arguments`, "
            f"not {ground_truth!r:.80}"
        )
    return calls


def _last_block(reply: str) -> str | None:
    block, position = None, 0
    while (start := reply.find(_OPEN, position)) >= 0 and (end := reply.find(_CLOSE, start)) >= 0:
        block, position = reply[start + len(_OPEN) : end], end + len(_CLOSE)
    return block


def _as_list(value: Any) -> list[Any] | None:
    try:
        for _ in range(2):
            if isinstance(value, str):
                value = json.loads(value)
    except (ValueError, RecursionError):
        return None
    if isinstance(value, dict):
        return [value]
    return value if isinstance(value, list) else None


def _are_calls(items: list[Any]) -> bool:
    return all(isinstance(item, dict) and {"name", "arguments"} <= item.keys() for item in items)


def _counted(calls: list[Any]) -> Counter[str]:
    try:
        return Counter(json.dumps([one["name"], one["arguments"]], sort_keys=True) for one in calls)
    except RecursionError:  # just shallow enough to read, and too deep to write
        return Counter(["too deep"])


def _reasons_once_first(reply: str) -> bool:
    once = reply.count("<think>") == reply.count("</think>") == 1
    return once and reply.find("</think>") < reply.find(_OPEN)


def _ground_truth(args: RewardArgs) -> list[Any]:
    if "ground_truth" not in args.metadata:
        raise InputError("the task's metadata has no `ground_truth`")
    return expected_calls(args.metadata["ground_truth"])


@functools.partial(Reward, check_task=_ground_truth, inline=True)
def tool_n1(args: RewardArgs, messages: list[Message]) -> Score:
    """1 if the last reply reasons and then makes exactly the calls in `ground_truth`."""
    return tool_n1_score(last_reply(messages), _ground_truth(args))
