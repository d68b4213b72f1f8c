"""Running totals over a run's groups."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

from tool_env.rollouts.run import Run, spans
from tool_env.rollouts.trajectory import Trajectory, Turn


class Outcome(msgspec.Struct, gc=False):
    """A trajectory without its messages and tokens, which are most of the work of reading it."""

    group: int
    sample: int
    reward: float | None
    advantage: float | None
    stop_reason: str
    error: str | None
    turns: list[Turn]


@dataclass
class Summary:
    groups: int = 0
    groups_with_signal: int = 0
    episodes: int = 0
    turns: int = 0
    tool_calls: int = 0
    sampled_tokens: int = 0
    reward_sum: float = 0.0
    stop_reasons: Counter[str] = field(default_factory=Counter)
    errors: Counter[str] = field(default_factory=Counter)

    def add(self, group: Sequence[Trajectory | Outcome]) -> None:
        self.groups += 1
        self.groups_with_signal += any(trajectory.advantage for trajectory in group)
        for trajectory in group:
            self.episodes += 1
            self.turns += len(trajectory.turns)
            self.tool_calls += sum(turn.calls for turn in trajectory.turns)
            self.sampled_tokens += sum(turn.tokens for turn in trajectory.turns)
            self.stop_reasons[trajectory.stop_reason] += 1
            if trajectory.reward is None:
                self.errors[str(trajectory.error)] += 1
            else:
                self.reward_sum += trajectory.reward

    @property
    def unscored(self) -> int:
        return self.errors.total()

    @property
    def mean_reward(self) -> float | None:
        scored = self.episodes - self.unscored
        return self.reward_sum / scored if scored else None


def summarise(run: Run) -> Summary:
    summary = Summary()
    for span in spans(run.path, run.group_size, Outcome):
        summary.add(span.episodes)
    return summary
