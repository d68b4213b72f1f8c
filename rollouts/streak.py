"""Notice when every episode fails in the same way, so that a job need not run to its end."""

import re
from collections.abc import Sequence

from tool_env.errors import PromptError
from tool_env.rollouts.trajectory import Trajectory

EPISODES, GROUPS = 32, 3  # one bad task fails a whole group, so a streak must span several


def cause_of(error: str) -> str:
    """An error without the numbers that differ from one episode to the next."""
    return re.sub(r"\b[0-9a-f]*\d[\w-]*", "#", error)


class FailureStreak:
    def __init__(self) -> None:
        self._cause: str | None = None
        self._episodes = self._groups = 0

    def add(self, group: Sequence[Trajectory]) -> str | None:
        """Count a finished group. Returns why the job should stop, if it should."""
        causes = {one.error and cause_of(one.error) for one in group}
        cause = causes.pop() if len(causes) == 1 else None
        if cause is not None and cause.startswith(PromptError.__name__):
            return None  # a run of overlong tasks costs nothing, and the rest may be sound
        if cause is None or cause != self._cause:
            self._cause, self._episodes, self._groups = cause, 0, 0
        self._episodes, self._groups = self._episodes + len(group), self._groups + 1
        if cause is None or self._episodes < EPISODES or self._groups < GROUPS:
            return None
        return f"the last {self._episodes} episodes all failed in the same way: {group[0].error}"
