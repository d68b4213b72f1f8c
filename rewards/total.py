"""Add up an episode's rewards. A value that is not a finite number raises, and is never a 0."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tool_env.chat.messages import well_formed
from tool_env.errors import RewardError
from tool_env.rewards.reward import Reward, Score


@dataclass(frozen=True, slots=True)
class Total:
    value: float
    parts: dict[str, float]
    """Each reward's own value, before its weight."""
    reasons: dict[str, str]


def total(rewards: Sequence[Reward], values: Sequence[Any]) -> Total:
    parts, reasons = {}, {}
    for reward, value in zip(rewards, values, strict=True):
        parts[reward.name] = _finite(reward, value)
        if isinstance(value, Score) and value.reason:
            reasons[reward.name] = well_formed(str(value.reason))
    if any(reward.precondition and parts[reward.name] == 0 for reward in rewards):
        return Total(0.0, parts, reasons)
    weighted = sum((reward.weight * parts[reward.name] for reward in rewards), 0.0)
    if not math.isfinite(weighted):
        raise RewardError(f"the weighted sum of {parts} is not finite")
    return Total(weighted, parts, reasons)


def _finite(reward: Reward, value: Any) -> float:
    try:
        if math.isfinite(value):
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise RewardError(f"{reward.label} returned {value!r:.80}, not a finite number")
