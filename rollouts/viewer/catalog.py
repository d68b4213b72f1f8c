"""What the viewer keeps in memory of each group: enough to plot, sort, filter and search."""

import statistics
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import msgspec

from tool_env.chat.messages import reply_places
from tool_env.rollouts.run import Run, Span, spans
from tool_env.rollouts.summary import Outcome, Summary
from tool_env.rollouts.trajectory import Trajectory, question_of

_REPLY_CHARACTERS, _EPISODE_CHARACTERS, _QUESTION_CHARACTERS = 200, 1000, 2000


class _Message(msgspec.Struct, gc=False):
    role: str
    content: str


class _Episode(Outcome, gc=False):
    task_id: str
    model: str
    messages: list[_Message]

    @property
    def replies(self) -> list[int]:
        return reply_places([one.role for one in self.messages], len(self.turns))


@dataclass(frozen=True, slots=True)
class Entry:
    number: int
    start: int
    task_id: str
    model: str
    question: str
    rewards: list[float | None]
    mean: float | None
    spread: float
    tokens: float
    stop_reasons: Counter[str]
    tool_errors: int
    text: bytes
    """What a search looks through, in lower case."""


SORTS: dict[str, Callable[[Entry], float]] = {
    "group": lambda entry: entry.number,
    "step": lambda entry: entry.start,
    "reward": lambda entry: float("-inf") if entry.mean is None else entry.mean,
    "spread": lambda entry: entry.spread,
    "tokens": lambda entry: entry.tokens,
}
FILTERS: dict[str, Callable[[Entry], object]] = {
    "all": lambda entry: True,
    "with signal": lambda entry: entry.spread,
    "no signal": lambda entry: not entry.spread,
    "unscored": lambda entry: None in entry.rewards,
    "tool errors": lambda entry: entry.tool_errors,
    "max_turns": lambda entry: entry.stop_reasons["max_turns"],
    "max_tokens": lambda entry: entry.stop_reasons["max_tokens"],
    "max_context_window": lambda entry: entry.stop_reasons["max_context_window"],
}


class Catalog:
    def __init__(self, run: Run) -> None:
        self.run, self._file, self._end = run, -1, 0
        self._clear()

    def refresh(self) -> bool:
        """Read the groups that a running job has added. Returns whether anything changed."""
        status, before = self.run.path.stat(), (self._file, self._end)
        if status.st_ino != self._file or status.st_size < self._end:  # a resume replaced the file
            self._file, self._end = status.st_ino, 0
            self._clear()
        if status.st_size > self._end:
            for span in spans(self.run.path, self.run.group_size, _Episode, self._end):
                self.summary.add(span.episodes)
                self.entries[span.episodes[0].group] = _entry(span)
                self.lengths += [one.tokens for one in span.episodes if one.turns]
                self._end = span.end
        return before != (self._file, self._end)

    @property
    def version(self) -> str:
        return f"{self._file}-{self._end}"

    def find(self, words: str, show: str, sort: str) -> list[Entry]:
        """`sort` has a minus sign before it for falling order."""
        wanted = words.strip().lower().encode()
        found = [
            entry
            for entry in self.entries.values()
            if FILTERS[show](entry) and wanted in entry.text
        ]
        return sorted(found, key=SORTS[sort.removeprefix("-")], reverse=sort.startswith("-"))

    def group(self, number: int) -> list[Trajectory]:
        return self.run.group_at(self.entries[number].start)

    def _clear(self) -> None:
        self.entries: dict[int, Entry] = {}
        self.lengths: list[int] = []
        self.summary = Summary()


def _entry(span: Span) -> Entry:
    episodes: list[_Episode] = span.episodes
    first, texts = episodes[0], []
    for one in episodes:
        # A reply's calls and its answer are at its end.
        endings = [one.messages[place].content[-_REPLY_CHARACTERS:] for place in one.replies]
        texts += ["\n".join(endings)[-_EPISODE_CHARACTERS:], *one.reasons.values(), one.error or ""]
    prompt = first.messages[: first.replies[0]] if first.turns else first.messages
    question = question_of(msgspec.to_builtins(prompt))[:_QUESTION_CHARACTERS]
    scored = [one.reward for one in episodes if one.reward is not None]
    return Entry(
        number=first.group,
        start=span.start,
        task_id=first.task_id,
        model=first.model,
        question=question,
        rewards=[one.reward for one in episodes],
        mean=statistics.fmean(scored) if scored else None,
        spread=max(scored) - min(scored) if scored else 0.0,
        tokens=statistics.fmean([one.tokens for one in episodes]),
        stop_reasons=Counter(one.stop_reason for one in episodes),
        tool_errors=sum(turn.errors for one in episodes for turn in one.turns),
        text="\n".join([first.task_id, question, *dict.fromkeys(texts)]).lower().encode(),
    )
