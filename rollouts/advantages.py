"""How much better each episode did than the others of its group."""

import dataclasses
import math
from collections.abc import Sequence

from tool_env.project.config import AdvantageEstimator
from tool_env.rollouts.trajectory import Trajectory


def advantages(
    rewards: Sequence[float | None], estimator: AdvantageEstimator = "grpo"
) -> list[float | None]:
    """One for each reward. An unscored episode gets None, and is left out of the baseline.

    >>> advantages([1.0, None, 0.0], "rloo")
    [1.0, None, -1.0]
    """
    scored = [reward for reward in rewards if reward is not None]
    if len(set(scored)) < 2:  # the mean of equal floats can differ from them by a rounding error
        return [None if reward is None else 0.0 for reward in rewards]
    count = len(scored)
    mean = math.fsum(scored) / count
    deviation = math.hypot(*(reward - mean for reward in scored)) / math.sqrt(count - 1)
    # A reward less the mean of the others is its distance from the whole mean, scaled.
    divisor = {"grpo": deviation + 1e-6, "dr_grpo": 1.0, "rloo": (count - 1) / count}[estimator]
    return [None if reward is None else (reward - mean) / divisor for reward in rewards]


def with_advantages(group: Sequence[Trajectory], estimator: AdvantageEstimator) -> list[Trajectory]:
    values = advantages([trajectory.reward for trajectory in group], estimator)
    pairs = zip(group, values, strict=True)
    return [dataclasses.replace(trajectory, advantage=value) for trajectory, value in pairs]
