"""A run's statistics. Episodes of one task are not independent, so intervals are over tasks."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Any

from tool_env.errors import InputError
from tool_env.rollouts.run import Run
from tool_env.rollouts.summary import Summary, summarise

# Student's t at 97.5%, for 1 to 10 degrees of freedom.
_T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)


def report_on(run: Run, other: Run | None = None, threshold: float = 1.0) -> dict[str, Any]:
    """The figures of `run`. With `other`, also its figures, and how far it is ahead."""
    summary = summarise(run)
    result = figures(summary, threshold)
    if other is not None:
        second = summarise(other)
        result |= {
            "other": figures(second, threshold),
            "comparison": _paired(run, summary, other, second),
        }
    return result


def figures(summary: Summary, threshold: float = 1.0) -> dict[str, Any]:
    groups = [rewards for rewards in summary.rewards.values() if rewards]
    episodes = summary.episodes or 1
    return {
        "episodes": summary.episodes,
        "groups": summary.groups,
        "unscored": summary.unscored,
        "mean_reward": summary.mean_reward,
        "interval": interval(groups),
        "rewards": {
            name: total / summary.part_counts[name] for name, total in summary.part_sums.items()
        },
        "pass_threshold": threshold,
        "pass_at": pass_at(groups, threshold),
        "no_signal_share": 1 - summary.groups_with_signal / summary.groups
        if summary.groups
        else None,
        "stop_reasons": dict(summary.stop_reasons.most_common()),
        "reasons": summary.reasons,
        "unscored_causes": summary.causes,
        "mean_turns": summary.turns / episodes,
        "mean_sampled_tokens": summary.sampled_tokens / episodes,
        "mean_tokens": summary.tokens / episodes,
        "max_tokens": summary.max_tokens,
        "tool_calls": summary.tool_calls,
        "tool_errors": summary.tool_errors,
        "slowest_tool_seconds": summary.slowest_tool_seconds,
        "seconds": dict(summary.seconds),
    }


def interval(groups: Sequence[Sequence[float]]) -> tuple[float, float] | None:
    """A 95% interval for the mean of all the values, with each group as one draw."""
    if len(groups) < 2:
        return None
    count, freedom = sum(map(len, groups)), len(groups) - 1
    mean = math.fsum(map(math.fsum, groups)) / count
    spread = math.hypot(*(math.fsum(group) - mean * len(group) for group in groups))
    t = _T[freedom - 1] if freedom <= len(_T) else 1.96 + 2.372 / freedom + 3.07 / freedom**2
    half = t * math.sqrt(len(groups) / freedom) * spread / count
    return mean - half, mean + half


def pass_at(groups: Sequence[Sequence[float]], threshold: float) -> dict[int, float]:
    """For each k, the chance that one of k episodes of a task reaches the threshold."""
    tallies = Counter((len(group), sum(reward < threshold for reward in group)) for group in groups)
    largest = max(map(len, groups), default=0)
    chances = {}
    for k in sorted({2**power for power in range(largest.bit_length())} | {largest} - {0}):
        enough = {tally: count for tally, count in tallies.items() if tally[0] >= k}
        values = [1 - math.comb(failed, k) / math.comb(size, k) for size, failed in enough]
        chances[k] = statistics.fmean(values, list(enough.values()))
    return chances


def _paired(run: Run, first: Summary, other: Run, second: Summary) -> dict[str, Any]:
    common = [n for n, rewards in first.rewards.items() if rewards and second.rewards.get(n)]
    if run.record["identity"].get("the task file") != other.record["identity"].get("the task file"):
        # The prompt or the answers may differ on purpose, but not what is asked.
        asked, again = (
            {group[0].group: group[0].question for group in one.groups()} for one in (run, other)
        )
        common = [n for n in common if asked[n] == again[n]]
    if not common:
        raise InputError(f"{run.folder} and {other.folder} have no scored task in common")
    gains = [
        statistics.fmean(second.rewards[n]) - statistics.fmean(first.rewards[n]) for n in common
    ]
    return {
        "tasks": len(gains),
        "difference": statistics.fmean(gains),
        "interval": interval([[gain] for gain in gains]),
        "better": sum(gain > 1e-9 for gain in gains),
        "worse": sum(gain < -1e-9 for gain in gains),
    }
