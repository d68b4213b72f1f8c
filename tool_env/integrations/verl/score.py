"""`compute_score`: the built-in scorers as verl's `custom_reward_function`."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from tool_env.errors import InputError
from tool_env.integrations import NAME
from tool_env.rewards import RewardArgs, accuracy, tool_n1_score
from tool_env.rewards.tool_n1 import variant_of

# verl decodes the whole response and drops its control tokens, which leaves each role's bare name.
_HEADER = re.compile(r"\n(?:<\|im_start\|>)?(assistant|user|tool)(?=\n)")
_RESULT = re.compile(r"<(/?)(?:tool_response|information)>")


def compute_score(
    data_source: str,
    solution_str: str,
    ground_truth: Any,
    extra_info: Mapping[str, Any] | None = None,
    **_: Any,
) -> float:
    """Tool-N1's score for the data source `toolcall`, and `accuracy` for any other.

    >>> compute_score("nq", "Final Answer: Jane Austen", {"target": ["Austen", "J. Austen"]})
    1.0
    """
    if data_source == "toolcall":
        return float(tool_n1_score(solution_str, ground_truth, variant_of(extra_info or {})))
    if data_source == NAME:
        raise InputError("this row has its project's own rewards, so it needs the agent loop")
    args = RewardArgs({"expected_answer": _answers(ground_truth)})
    return float(accuracy(args, [{"role": "assistant", "content": _last_reply(solution_str)}]))


def _answers(truth: Any) -> Any:
    """Text, a list, or Search-R1's `{"target": [...]}`, which may be JSON text."""
    if isinstance(truth, str) and truth.startswith('{"target":'):
        truth = msgspec.json.decode(truth)
    if isinstance(truth, Mapping):
        truth = truth.get("target")
    return truth.tolist() if hasattr(truth, "tolist") else truth


def _last_reply(response: str) -> str:
    """What the model wrote last. An answer that only a tool gave must not be paid for."""
    parts = ["assistant", *_HEADER.split(response)]
    turns = zip(parts[::2], parts[1::2], strict=True)
    reply = [text for role, text in turns if role == "assistant"][-1].removesuffix("<|im_end|>")
    # Search-R1 puts results inside the reply. One that is left open was cut off.
    *earlier, rest = _RESULT.split(reply)
    return rest if not earlier or earlier[-1] == "/" else ""
