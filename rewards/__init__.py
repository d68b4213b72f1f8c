"""Rewards: the `@reward` decorator and the built-in scorers."""

from tool_env.rewards.accuracy import accuracy
from tool_env.rewards.judge import judge
from tool_env.rewards.published import accuracy_jaro_winkler, exact_match
from tool_env.rewards.reward import Reward, RewardArgs, Score, reward
from tool_env.rewards.tool_calls import tool_calls
from tool_env.rewards.tool_n1 import TOOL_N1_VARIANTS, tool_n1, tool_n1_score

BUILTIN = {
    one.name: one
    for one in (
        accuracy,
        accuracy_jaro_winkler,
        exact_match,
        tool_calls,
        tool_n1,
        *TOOL_N1_VARIANTS,
    )
}

__all__ = [
    "BUILTIN",
    "Reward",
    "RewardArgs",
    "Score",
    "accuracy",
    "accuracy_jaro_winkler",
    "exact_match",
    "judge",
    "reward",
    "tool_calls",
    "tool_n1",
    "tool_n1_score",
]
