"""Score a run's episodes again with a project's rewards, into a new run. Nothing is sampled."""

import asyncio
import dataclasses
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

import msgspec

from tool_env import workers
from tool_env.drafts import check_unused, drafted
from tool_env.episode import Episode
from tool_env.errors import InputError
from tool_env.project import Project
from tool_env.rollouts.advantages import with_advantages
from tool_env.rollouts.run import Run
from tool_env.rollouts.sampler import scored
from tool_env.rollouts.trajectory import Trajectory, question_of
from tool_env.rollouts.writer import RunWriter
from tool_env.setups import Setup

CHANGES = "changes.jsonl"
_EPISODES_AT_ONCE = 64


class _StateNeededError(BaseException):
    """Not an `Exception`, so that a reward cannot catch it and go on to a wrong score."""


class _NoState:
    """Stands for the episode's object, which is gone."""

    def _refuse(self, *_: object) -> NoReturn:
        raise _StateNeededError

    __getattribute__ = __getitem__ = __bool__ = __len__ = __iter__ = __eq__ = __str__ = _refuse


def rescore_run(
    run: Run, project: Project, out: Path, on_group: Callable[[], None] = lambda: None
) -> Run:
    """The new run appears only when it is complete. Its changes.jsonl lists what changed."""
    check_unused(out)
    split = run.record["identity"]["--split"]
    setups = project.file_env(split).setups
    record, config = run.record, project.config.record()
    renewed = record["config"] | {key: config[key] for key in ("rewards", "judge", "algorithm")}
    identity = record["identity"] | {"made by rescore": True}
    with drafted(out) as draft, RunWriter(draft) as writer, (draft / CHANGES).open("wb") as changes:
        writer.begin({"engine": record["engine"], "config": renewed, "identity": identity})
        for old, new in _rescored(run, setups):
            new = with_advantages(new, project.config.algorithm.adv_estimator)
            writer.append(new)
            changes.write(msgspec.json.Encoder().encode_lines(list(_changes(old, new))))
            on_group()
        writer.finish()
    return Run(out)


def _rescored(run: Run, setups: list[Setup]) -> Iterator[tuple[list[Trajectory], list[Trajectory]]]:
    async def score_all(episodes: list[Trajectory]) -> list[Trajectory]:
        return await asyncio.gather(*(_score(one, _setup_of(one, run, setups)) for one in episodes))

    groups, size = run.groups(), run.group_size
    while some := list(itertools.islice(groups, max(1, _EPISODES_AT_ONCE // size))):
        new = workers.in_background(score_all(list(itertools.chain(*some))))
        yield from ((old, new[n * size : (n + 1) * size]) for n, old in enumerate(some))


def _setup_of(trajectory: Trajectory, run: Run, setups: list[Setup]) -> Setup:
    position = run.position(trajectory.group)
    setup = setups[position] if position < len(setups) else None
    if setup is None or question_of(setup.task.prompt()) != trajectory.question:
        raise InputError(
            f"the project's task number {position} is not the run's, which asks "
            f"{trajectory.question!r:.100}. The tasks must be the same, and in the same order."
        )
    return setup


async def _score(old: Trajectory, setup: Setup) -> Trajectory:
    if old.ending is None:  # it never reached an end, so there is nothing to score
        return old
    episode = Episode(setup, workers.ON_LOOP)
    await episode.restore(old.messages, len(old.turns))
    episode.stop_reason = old.ending
    if setup.rules.state_classes:
        episode.shown_state = _NoState()
    try:
        return await scored(dataclasses.replace(old, metadata=setup.task.metadata), episode)
    except _StateNeededError:
        assert episode.scoring is not None
        raise InputError(
            f"{episode.scoring.label} reads `args.state`, which a stored episode no longer has. "
            "Leave that reward out, or run the rollout again."
        ) from None


def _changes(old: list[Trajectory], new: list[Trajectory]) -> Iterator[dict[str, Any]]:
    for before, after in zip(old, new, strict=True):
        if before.reward != after.reward:
            place = {"task_id": after.task_id, "group": after.group, "sample": after.sample}
            yield place | {
                "old": before.reward,
                "new": after.reward,
                "reasons": after.reasons,
                "error": after.error,
            }
