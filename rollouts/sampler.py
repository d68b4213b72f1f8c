"""Play one episode with a policy, and record it as a trajectory."""

import time

from tool_env.chat.messages import Message, fresh, well_formed
from tool_env.episode import Episode
from tool_env.errors import InputError, JobStoppedError, describe
from tool_env.rewards.total import Total
from tool_env.rollouts.policies import Policy
from tool_env.rollouts.trajectory import Trajectory, Turn
from tool_env.setups import Setup
from tool_env.workers import ON_LOOP


async def sample(setup: Setup, policy: Policy, number: int, model: str) -> Trajectory:
    """A failure of ours makes the episode unscored."""
    episode = Episode(setup, ON_LOOP)
    turns: list[Turn] = []
    total, failure = Total(0.0, {}, {}), None
    try:
        await episode.open()
        await _play(episode, policy, turns)
        total = await episode.score()
    except Exception as error:
        if type(error) in (InputError, JobStoppedError):  # no other episode would escape these
            raise
        failure = well_formed(describe(error))
    finally:
        await episode.close()
    tokens = policy.tokens
    return Trajectory(
        task_id=setup.task_id,
        group=setup.position,
        sample=number,
        messages=episode.messages,
        prompt_ids=None if tokens is None else tokens.prompt_ids,
        completion_ids=None if tokens is None else tokens.completion_ids,
        loss_mask=None if tokens is None else tokens.loss_mask,
        logprobs=None if tokens is None else tokens.logprobs,
        reward=None if failure else total.value,
        rewards=total.parts,
        advantage=None,
        stop_reason="error" if failure or not episode.stop_reason else episode.stop_reason,
        error=failure,
        reasons=total.reasons,
        turns=turns,
        model=model,
        metadata=fresh(setup.task.metadata),
    )


async def _play(episode: Episode, policy: Policy, turns: list[Turn]) -> None:
    new: list[Message] = []
    while episode.stop_reason is None:
        asked = time.perf_counter()
        if (reply := await policy.reply(episode, new)) is None:
            episode.stop_reason = "max_context_window"
            return
        answered, new = time.perf_counter(), []
        try:
            if reply.cut_by is None:
                new = await episode.step(reply.action)
            else:
                episode.add_reply(reply.action)
                episode.stop_reason = reply.cut_by
        finally:
            tokens = policy.tokens
            turns.append(
                Turn(
                    start=None if tokens is None else len(tokens.completion_ids) - reply.tokens,
                    tokens=reply.tokens,
                    calls=sum(message["role"] == "tool" for message in new),
                    engine_seconds=round(answered - asked, 4),
                    tool_seconds=round(time.perf_counter() - answered, 4),
                )
            )
