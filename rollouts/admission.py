"""When another episode may start: when it is expected to fit in the engine's KV cache.

If the live episodes do not fit, each turn evicts another's prefix, which is then computed again.
"""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass

_FIRST_GUESS_TURNS = 8
_BRIEF_SECONDS = 0.1
_STARVED = 0.25  # the share of the cache at work, under which idling costs more than evicting


@dataclass
class Growth:
    """Learns how many tokens an episode adds to its first prompt."""

    max_turns: int
    tokens: float
    """It starts as a guess for one turn."""
    turns: int = 1
    ended: int = 0

    @property
    def expected(self) -> float:
        # Short episodes end first. Counting the running ones' turns too keeps them from misleading.
        turns = min(self.max_turns, (self.turns + _FIRST_GUESS_TURNS) / (self.ended + 1))
        return self.tokens / self.turns * turns


class Ledger:
    """What is live on one engine."""

    def __init__(
        self, kv_tokens: float | None, block_tokens: int, window: int, growth: Growth
    ) -> None:
        self._kv_tokens, self._block, self._window, self._growth = (
            kv_tokens,
            block_tokens,
            window,
            growth,
        )
        self._groups = Counter[Hashable]()
        self._prompt_tokens = self._grown_tokens = 0
        self._grown: dict[Hashable, int] = {}
        self._away: dict[Hashable, float] = {}  # when each episode left the engine, oldest first
        self._turn_seconds = 0.0

    def __len__(self) -> int:
        return len(self._grown)

    @property
    def load(self) -> float:
        """The share of the cache that is spoken for. With no cache to read, a count of episodes."""
        return self._tokens(len(self), 0) / self._kv_tokens if self._kv_tokens else len(self)

    def fits(self, group: Hashable, prompt_tokens: int, now: float) -> bool:
        """Whether one more episode of this group may start."""
        if self._kv_tokens is None or not self._grown:
            return True
        new = (0 if group in self._groups else prompt_tokens) + self._each(prompt_tokens)
        # An episode that is long with its tools gives up its room, so the engine has other work.
        held = len(self) - self._away_since(now - max(_BRIEF_SECONDS, 2 * self._turn_seconds))
        if self._tokens(held, new) <= self._kv_tokens:
            return True
        working = len(self) - self._away_since(now - _BRIEF_SECONDS)
        return not working or self._tokens(working, new) <= _STARVED * self._kv_tokens

    def enter(self, episode: Hashable, group: Hashable, prompt_tokens: int) -> None:
        self._prompt_tokens += 0 if group in self._groups else prompt_tokens
        self._groups[group] += 1
        self._grown[episode] = 0

    def at_engine(self, episode: Hashable, grown_tokens: int) -> None:
        self._away.pop(episode, None)
        self._grown_tokens += grown_tokens - self._grown[episode]
        self._grown[episode] = grown_tokens

    def at_tools(self, episode: Hashable, now: float, turn_seconds: float) -> None:
        self._away[episode] = now
        self._turn_seconds += (turn_seconds - self._turn_seconds) * (
            0.05 if self._turn_seconds else 1
        )

    def leave(self, episode: Hashable, group: Hashable, prompt_tokens: int) -> None:
        self._away.pop(episode, None)
        self._grown_tokens -= self._grown.pop(episode)
        self._groups[group] -= 1
        if not self._groups[group]:
            del self._groups[group]
            self._prompt_tokens -= prompt_tokens

    def _each(self, prompt_tokens: float) -> float:
        return min(self._growth.expected, self._window - prompt_tokens) + self._block

    def _tokens(self, episodes: int, new: float) -> float:
        """What this many of the live episodes will need, with their groups' prompts, and `new`."""
        if not episodes:
            return new
        expected = len(self) * self._each(self._prompt_tokens / len(self._groups))
        return new + (self._prompt_tokens + max(expected, self._grown_tokens)) * episodes / len(
            self
        )

    def _away_since(self, time: float) -> int:
        return next(
            (n for n, left in enumerate(self._away.values()) if left > time), len(self._away)
        )
