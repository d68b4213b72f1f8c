"""Rewards: the `@reward` decorator and the built-in scorers."""

from tool_env.rewards.accuracy import accuracy
from tool_env.rewards.reward import Reward, RewardArgs, Score, reward
from tool_env.rewards.tool_n1 import tool_n1, tool_n1_score

BUILTIN = {one.name: one for one in (accuracy, tool_n1)}

__all__ = [
    "BUILTIN",
    "Reward",
    "RewardArgs",
    "Score",
    "accuracy",
    "reward",
    "tool_n1",
    "tool_n1_score",
]
