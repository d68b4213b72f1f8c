"""Play one episode with a policy, and record it as a trajectory."""

import dataclasses
import time

from tool_env.chat.messages import Message, fresh, well_formed
from tool_env.episode import Episode
from tool_env.errors import LOG, InputError, JobStoppedError, RewardError, describe
from tool_env.rollouts.policies import Policy
from tool_env.rollouts.trajectory import Trajectory, Turn
from tool_env.setups import Setup
from tool_env.workers import ON_LOOP


@dataclasses.dataclass(frozen=True, slots=True)
class Opening:
    """The first turns of a stored episode, to go on from."""

    messages: list[Message]
    turns: int
    question: str


async def sample(
    setup: Setup, policy: Policy, number: int, model: str, opening: Opening | None = None
) -> Trajectory:
    """A failure of ours makes the episode unscored."""
    episode = Episode(setup, ON_LOOP)
    turns: list[Turn] = []
    failure = None
    try:
        try:
            await episode.open()
            if opening is not None:
                await episode.restore(opening.messages, opening.turns)
            await _play(episode, policy, turns)
        except Exception as error:
            if type(error) in (InputError, JobStoppedError):  # no other episode would escape these
                raise
            failure = _recorded(error)
        tokens = policy.tokens
        trajectory = Trajectory(
            task_id=setup.task_id,
            group=setup.position,
            sample=number,
            messages=episode.messages,
            prompt_ids=None if tokens is None else tokens.prompt_ids,
            completion_ids=None if tokens is None else tokens.completion_ids,
            loss_mask=None if tokens is None else tokens.loss_mask,
            logprobs=None if tokens is None else tokens.logprobs,
            reward=None,
            rewards={},
            advantage=None,
            stop_reason="error",
            error=failure,
            ending=None if failure else episode.stop_reason,
            turns=turns,
            model=model,
            tools=setup.copy_schemas(),
            metadata=fresh(setup.task.metadata),
        )
        return trajectory if failure else await scored(trajectory, episode)
    finally:
        await episode.close()


async def scored(trajectory: Trajectory, episode: Episode) -> Trajectory:
    """The trajectory of an episode that has ended, with its reward or why it has none."""
    started = time.perf_counter()
    try:
        total = await episode.score()
    except RewardError as error:
        problem = _recorded(error)
        return dataclasses.replace(
            trajectory, reward=None, rewards={}, reasons={}, stop_reason="error", error=problem
        )
    return dataclasses.replace(
        trajectory,
        reward=total.value,
        rewards=total.parts,
        reasons=total.reasons,
        stop_reason=episode.stop_reason or "error",
        error=None,
        reward_seconds=round(time.perf_counter() - started, 4),
    )


def _recorded(error: Exception) -> str:
    LOG.debug("an episode is unscored", exc_info=error)
    return well_formed(describe(error))


async def _play(episode: Episode, policy: Policy, turns: list[Turn]) -> None:
    new: list[Message] = []
    while episode.stop_reason is None:
        asked = time.perf_counter()
        if (reply := await policy.reply(episode, new)) is None:
            episode.cut("max_context_window")
            return
        answered, failed_before, new = time.perf_counter(), episode.failed_calls, []
        try:
            if reply.cut_by is None:
                new = await episode.step(reply.action)
            else:
                episode.cut(reply.cut_by, reply.action)
        finally:
            tokens = policy.tokens
            turns.append(
                Turn(
                    start=None if tokens is None else len(tokens.completion_ids) - reply.tokens,
                    context=reply.context,
                    tokens=reply.tokens,
                    calls=sum(message["role"] == "tool" for message in new),
                    errors=episode.failed_calls - failed_before,
                    engine_seconds=round(answered - asked, 4),
                    tool_seconds=round(time.perf_counter() - answered, 4),
                )
            )
