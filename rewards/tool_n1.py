"""The rule-based rewards of Nemotron-Research-Tool-N1 (arXiv 2505.00024).

Published figures depend on the reference's quirks, so this reads a reply its own way, with
Python's `json`, and not with the environment's parser.
"""

import functools
import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

from tool_env.chat.messages import Message, last_reply
from tool_env.errors import InputError, unknown
from tool_env.rewards.exact_calls import (
    are_calls,
    as_list,
    difference,
    expected_calls,
    ground_truth,
)
from tool_env.rewards.reward import Builtin, Reward, RewardArgs, Score
from tool_env.rewards.tags import last_block

VARIANTS = ("strict", "v0", "v1", "v2", "v3", "v4")
PROMPT_TYPES = {
    "qwen": "v0",
    "qwen_lexico": "v1",
    "qwen_wo_reason": "v2",
    "qwen_partial_reason": "v3",
    "qwen_partial_reason_funcname": "v4",
}


def tool_n1_score(reply: str, ground_truth: Any, variant: str = "strict") -> Score:
    """Score a reply against the calls it should make: a list, or JSON text of one.

    >>> tool_n1_score("<think>None fits.</think><tool_call>[]</tool_call>", [])
    1.0
    """
    _check_variant(variant)
    expected = expected_calls(ground_truth)
    if variant == "strict":
        once = reply.count("<think>") == reply.count("</think>") == 1
        tagged = once and reply.find("</think>") < reply.find("<tool_call>")
    else:
        reply = reply.rpartition("<|im_start|>assistant")[2]
        tagged = "<think>" in reply and "</think>" in reply
    calls = as_list(last_block(reply, "tool_call"))
    if calls is None:
        problem: str | None = "there is no last <tool_call> block that holds a JSON list or object"
    else:
        problem = difference(calls, expected)
    exact = problem is None
    match variant:
        case "strict" | "v0":
            value = float(exact and tagged)
        case "v1" if exact:
            value = 1.2 if tagged else 1.0
        case "v1":
            value = -0.2 if tagged and calls is not None else 0.0
        case "v2":
            value = float(exact)
        case _:
            named = variant == "v4" and calls is not None and _same_names(calls, expected)
            value = 0.2 * tagged + (0.8 if exact else 0.2 * named)
    untagged = "" if tagged or variant == "v2" else "; one <think> block must come before the calls"
    return Score(value, (problem or "the calls match") + untagged)


def variant_of(extra_info: Mapping[str, Any]) -> str:
    """The variant that a verl row asks for. Only `variant` can name `strict`."""
    if variant := extra_info.get("variant"):
        _check_variant(variant)
        return str(variant)
    if (prompt_type := str(extra_info.get("prompt_type") or "qwen")) not in PROMPT_TYPES:
        raise InputError(unknown("prompt_type", prompt_type, PROMPT_TYPES))
    return PROMPT_TYPES[prompt_type]


def _same_names(calls: list[Any], expected: list[Any]) -> bool:
    if not are_calls(calls) or not all(isinstance(call["name"], str) for call in calls):
        return False
    return Counter(call["name"] for call in calls) == Counter(str(one["name"]) for one in expected)


def _check_variant(variant: object) -> None:
    if variant not in VARIANTS:
        raise InputError(unknown("Tool-N1 variant", variant, VARIANTS))


def _right_replies(args: RewardArgs) -> list[str]:
    _check_variant(args.metadata.get("variant", "strict"))
    # With `<` escaped, a tag inside an argument cannot end the block.
    calls = json.dumps(ground_truth(args)).replace("<", "\\u003c")
    return [f"<think></think><tool_call>{calls}</tool_call>"]


def _score(variant: str | None, args: RewardArgs, messages: list[Message]) -> Score:
    variant = variant or args.metadata.get("variant", "strict")
    return tool_n1_score(last_reply(messages), ground_truth(args), variant)


def _reward(name: str, variant: str | None) -> Reward:
    return Reward(functools.partial(_score, variant), name=name, builtin=Builtin(_right_replies))


tool_n1 = _reward("tool_n1", None)
"""The variant that the task's metadata names, or else `strict`."""
TOOL_N1_VARIANTS = [_reward(f"tool_n1_{variant}", variant) for variant in VARIANTS]
