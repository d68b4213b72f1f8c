"""What a rollout produces: trajectories, in groups and batches."""

import statistics
from dataclasses import dataclass, field
from typing import Any

from tool_env.chat import Message, ToolSchema
from tool_env.chat.messages import reply_places
from tool_env.episode import StopReason
from tool_env.errors import InputError
from tool_env.markup import episode_html
from tool_env.render import render_ending
from tool_env.rollouts.arrays import to_arrays
from tool_env.tasks import Task


@dataclass(frozen=True, slots=True)
class Turn:
    start: int | None
    """Where the reply starts in `completion_ids`."""
    context: int
    """How many tokens came before it, prompt included."""
    tokens: int
    calls: int
    errors: int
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
    ending: StopReason | None = None
    """How it ended, even if a reward then failed. None if it was cut off by an error."""
    reasons: dict[str, str] = field(default_factory=dict)
    turns: list[Turn] = field(default_factory=list)
    reward_seconds: float = 0.0
    model: str = ""
    tools: list[ToolSchema] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)

    @property
    def replies(self) -> list[int]:
        """Where the sampled replies are in `messages`."""
        return reply_places((one["role"] for one in self.messages), len(self.turns))

    @property
    def prompt_length(self) -> int:
        """How many of the messages are the task's."""
        return next(iter(self.replies), len(self.messages))

    @property
    def question(self) -> str:
        return question_of(self.messages[: self.prompt_length])

    @property
    def result(self) -> str:
        """The reward and its reasons, as text."""
        if self.reward is None:
            return f"[error] unscored: {self.error}"
        return render_ending(self.stop_reason, self.reward, self.rewards, self.reasons)

    def tokens(self) -> tuple[list[int], list[int], list[int], list[float]]:
        """`prompt_ids`, `completion_ids`, `loss_mask` and `logprobs`, where they are a must."""
        if self.prompt_ids is None:
            raise InputError("this episode came from a chat API, so it has no tokens")
        return self.prompt_ids, self.completion_ids or [], self.loss_mask or [], self.logprobs or []

    def _repr_html_(self) -> str:
        return episode_html(self.messages, self.result)


def question_of(prompt: list[Message]) -> str:
    """What a task asks: its last user message."""
    return next((str(one["content"]) for one in reversed(prompt) if one["role"] == "user"), "")


@dataclass(frozen=True, slots=True)
class Group:
    """The episodes of one task, in the order of `sample`."""

    task: Task
    trajectories: list[Trajectory]

    @property
    def has_signal(self) -> bool:
        """Whether its scored episodes differ in reward."""
        return any(trajectory.advantage for trajectory in self.trajectories)

    def to_arrays(self, pad_id: int = 0) -> dict[str, Any]:
        return to_arrays(self.trajectories, pad_id)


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

    def to_arrays(self, pad_id: int = 0) -> dict[str, Any]:
        return to_arrays((one for group in self.groups for one in group.trajectories), pad_id)
