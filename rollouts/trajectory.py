"""What a rollout produces: trajectories, in groups and batches."""

import statistics
from dataclasses import dataclass, field
from typing import Any

from tool_env.chat import Message
from tool_env.episode import StopReason
from tool_env.tasks import Task


@dataclass(frozen=True, slots=True)
class Turn:
    start: int | None
    """Where the reply starts in `completion_ids`."""
    tokens: int
    calls: int
    engine_seconds: float
    tool_seconds: float


@dataclass(frozen=True, slots=True)
class Trajectory:
    """One episode. This is also a line of trajectories.jsonl."""

    task_id: str
    group: int
    """The task's position in its file, from 0."""
    sample: int
    messages: list[Message]
    prompt_ids: list[int] | None
    """This and the next three are None for an episode from a chat API."""
    completion_ids: list[int] | None
    """Every token after the first prompt, through the last sampled one."""
    loss_mask: list[int] | None
    logprobs: list[float] | None
    reward: float | None
    """None if the episode is unscored."""
    rewards: dict[str, float]
    advantage: float | None
    stop_reason: StopReason
    error: str | None
    reasons: dict[str, str] = field(default_factory=dict)
    turns: list[Turn] = field(default_factory=list)
    model: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Group:
    """The episodes of one task, in the order of `sample`."""

    task: Task
    trajectories: list[Trajectory]

    @property
    def has_signal(self) -> bool:
        """Whether its scored episodes differ in reward."""
        return any(trajectory.advantage for trajectory in self.trajectories)


@dataclass(frozen=True, slots=True)
class Batch:
    groups: list[Group]
    dropped: list[Group]
    """The groups that were sampled too, and left out for having no signal."""

    @property
    def mean_reward(self) -> float | None:
        """Over all the scored episodes that were sampled, so that dropping does not bias it."""
        sampled = (one for group in self.groups + self.dropped for one in group.trajectories)
        rewards = [one.reward for one in sampled if one.reward is not None]
        return statistics.fmean(rewards) if rewards else None
