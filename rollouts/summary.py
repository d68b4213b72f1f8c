"""Running totals over a run's groups."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

from tool_env.rollouts.run import Run, spans
from tool_env.rollouts.streak import cause_of
from tool_env.rollouts.trajectory import Turn

_VALUES = re.compile(r"""(?<!\w)'[^']*'|"[^"]*"|\d+(?:[.,]\d+)*""")
_REASONS_KEPT = 6


class Outcome(msgspec.Struct, gc=False):
    """A trajectory without its messages and tokens, which are most of the work of reading it."""

    group: int
    sample: int
    reward: float | None
    rewards: dict[str, float]
    reasons: dict[str, str]
    advantage: float | None
    stop_reason: str
    error: str | None
    turns: list[Turn]
    reward_seconds: float

    @property
    def tokens(self) -> int:
        """The episode's whole length, prompt included."""
        return self.turns[-1].context + self.turns[-1].tokens if self.turns else 0


@dataclass
class Summary:
    groups_with_signal: int = 0
    episodes: int = 0
    turns: int = 0
    tool_calls: int = 0
    tool_errors: int = 0
    slowest_tool_seconds: float = 0.0
    sampled_tokens: int = 0
    tokens: int = 0
    max_tokens: int = 0
    rewards: dict[int, list[float]] = field(default_factory=dict)
    """Each group's scored rewards."""
    part_sums: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    part_counts: Counter[str] = field(default_factory=Counter)
    seconds: dict[str, float] = field(
        default_factory=lambda: dict.fromkeys(("engine", "tools", "rewards"), 0.0)
    )
    stop_reasons: Counter[str] = field(default_factory=Counter)
    _reasons: Counter[tuple[str, str]] = field(default_factory=Counter)
    _causes: Counter[str] = field(default_factory=Counter)
    _examples: dict[str, str] = field(default_factory=dict)

    def add(self, group: Sequence[Outcome]) -> None:
        self.rewards[group[0].group] = [one.reward for one in group if one.reward is not None]
        self.groups_with_signal += any(one.advantage for one in group)
        self.episodes += len(group)
        for one in group:
            self.stop_reasons[one.stop_reason] += 1
            self.tokens += (tokens := one.tokens)
            self.max_tokens = max(self.max_tokens, tokens)
            self.seconds["rewards"] += one.reward_seconds
            for name, value in one.rewards.items():
                self.part_sums[name] += value
                self.part_counts[name] += 1
            for reason in one.reasons.items():
                self._reasons[reason] += 1
            for turn in one.turns:
                self._add_turn(turn)
            if one.reward is None:
                self._causes[cause := cause_of(str(one.error))] += 1
                self._examples.setdefault(cause, str(one.error))

    def _add_turn(self, turn: Turn) -> None:
        self.turns += 1
        self.tool_calls += turn.calls
        self.tool_errors += turn.errors
        self.sampled_tokens += turn.tokens
        self.seconds["engine"] += turn.engine_seconds
        self.seconds["tools"] += turn.tool_seconds
        self.slowest_tool_seconds = max(self.slowest_tool_seconds, turn.tool_seconds)

    @property
    def groups(self) -> int:
        return len(self.rewards)

    @property
    def unscored(self) -> int:
        return self._causes.total()

    @property
    def causes(self) -> dict[str, int]:
        """How many episodes are unscored for each cause, which is shown by one of its messages."""
        return {self._examples[cause]: count for cause, count in self._causes.most_common()}

    @property
    def reasons(self) -> dict[str, int]:
        """The commonest reasons that rewards gave, without the values that they quote."""
        kinds = Counter[str]()
        for (name, reason), count in self._reasons.items():
            kinds[f"{name}: {_VALUES.sub('…', reason[:200])}"] += count
        return dict(kinds.most_common(_REASONS_KEPT))

    @property
    def mean_reward(self) -> float | None:
        scored = self.episodes - self.unscored
        return sum(map(sum, self.rewards.values())) / scored if scored else None


def summarise(run: Run) -> Summary:
    summary = Summary()
    for span in spans(run.path, run.group_size, Outcome):
        summary.add(span.episodes)
    return summary
