"""Run an episode's rewards and add them up. A reward that fails raises, and is never a 0."""

import functools
import math
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from tool_env import workers
from tool_env.chat.messages import Message, fresh, well_formed
from tool_env.errors import RewardError, describe
from tool_env.rewards.reward import Reward, RewardArgs, Score


@dataclass(frozen=True, slots=True)
class Total:
    value: float
    parts: dict[str, float]
    """Each reward's own value, before its weight."""
    reasons: dict[str, str]


async def total(
    rewards: Sequence[Reward],
    args: RewardArgs,
    messages: list[Message],
    timeout: float | None,
    waiter: workers.Waiter,
) -> Total:
    jobs = [
        None if one.builtin and not one.is_async else _start(one, args, messages, waiter)
        for one in rewards
    ]
    deadline = workers.deadline_after(timeout)
    parts, reasons = {}, {}
    for reward, job in zip(rewards, jobs, strict=True):
        if job is not None:
            await waiter.wait(job, None if reward.builtin else deadline)
            if not workers.finished(job):
                raise _failed(reward, f"timed out after {timeout} s")
        try:
            value = reward.function(args, messages) if job is None else job.result()
        except (Exception, SystemExit) as error:
            raise _failed(reward, f"raised {describe(error)}") from error
        parts[reward.name] = _finite(reward, value)
        if isinstance(value, Score) and value.reason:
            reasons[reward.name] = well_formed(str(value.reason))
    if any(reward.precondition and parts[reward.name] == 0 for reward in rewards):
        return Total(0.0, parts, reasons)
    value = sum((reward.weight * parts[reward.name] for reward in rewards), 0.0)
    if not math.isfinite(value):
        raise RewardError(f"the weighted sum of {parts} is not finite")
    return Total(value, parts, reasons)


def _start(
    reward: Reward, args: RewardArgs, messages: list[Message], waiter: workers.Waiter
) -> Future[Any]:
    own = RewardArgs(
        fresh(args.metadata), fresh(args.variables), fresh(list(args.tools)), args.parser
    )
    call = functools.partial(reward.function, own, fresh(messages))
    return workers.start(call, reward.is_async, waiter)


def _finite(reward: Reward, value: Any) -> float:
    try:
        if math.isfinite(value):
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise _failed(reward, f"returned {value!r:.80}, not a finite number")


def _failed(reward: Reward, what: str) -> RewardError:
    return RewardError(f"{reward.source}: reward {reward.name!r} {what}")
