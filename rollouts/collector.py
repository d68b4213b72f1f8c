"""The collector: many episodes in flight, each advancing on its own, handed back in groups."""

import asyncio
import contextlib
import typing
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import gymnasium as gym

from tool_env import workers
from tool_env.env import ToolUseEnv
from tool_env.episode import Setup
from tool_env.errors import InputError, located, unknown
from tool_env.project import Project
from tool_env.project.config import AdvantageEstimator, Sampling
from tool_env.project.splits import SplitName
from tool_env.rollouts.advantages import with_advantages
from tool_env.rollouts.engines.engine import Engine
from tool_env.rollouts.sampler import Sampler
from tool_env.rollouts.trajectory import Group, Trajectory


class Collector:
    def __init__(
        self,
        env: gym.Env[Any, Any],
        engine: Engine,
        *,
        group_size: int = 4,
        sampling: Sampling | None = None,
        max_context_window: int | None = None,
        concurrency: int | None = None,
        adv_estimator: AdvantageEstimator = "grpo",
        chat_template_kwargs: Mapping[str, Any] | None = None,
    ) -> None:
        """Refuses, before any sampling, a model whose template cannot carry these tasks."""
        self.env, self.engine = _bare(env), engine
        self.group_size, self.adv_estimator = group_size, adv_estimator
        self.concurrency = engine.concurrency if concurrency is None else concurrency
        if min(group_size, self.concurrency) < 1:
            raise InputError("group_size and concurrency must be at least 1")
        if adv_estimator not in (known := typing.get_args(AdvantageEstimator)):
            raise InputError(unknown("adv_estimator", adv_estimator, known))
        with located(engine.model):
            self._sampler = Sampler(
                engine, sampling or Sampling(), max_context_window, chat_template_kwargs
            )
            self._sampler.check(self.env.setups)
        self.positions: Sequence[int] = range(len(self.env.tasks))
        """The tasks to collect, unless a call names others."""
        self._streams: list[AsyncGenerator[Group]] = []

    @classmethod
    def from_project(cls, project: Project, engine: Engine, split: SplitName = "train") -> Self:
        config, chosen = project.config, project.split(split)
        collector = cls(
            project.env(tasks=chosen.in_file),  # so that a group's number is its place in the file
            engine,
            group_size=config.data.group_size,
            sampling=config.sampling,
            max_context_window=config.rollout.max_context_window,
            concurrency=config.rollout.concurrency,
            adv_estimator=config.algorithm.adv_estimator,
            chat_template_kwargs=config.chat_template_kwargs,
        )
        collector.positions = chosen.positions
        return collector

    def collect(self, tasks: Iterable[int] | None = None) -> Iterator[Group]:
        """One group for each task, as they finish. `tasks` are positions; by default, all."""
        stream = self.acollect(tasks)
        self._streams.append(stream)
        try:
            while (group := workers.in_background(anext(stream, None))) is not None:
                yield group
        finally:
            self._close_stream(stream)

    async def acollect(self, tasks: Iterable[int] | None = None) -> AsyncGenerator[Group]:
        """`collect` for async code."""
        finished: asyncio.Queue[Group | BaseException | None] = asyncio.Queue()
        setups = map(self.env.setup, self.positions if tasks is None else tasks)
        feeder = asyncio.create_task(self._feed(setups, finished))
        try:
            while (item := await finished.get()) is not None:
                if isinstance(item, BaseException):
                    raise item
                finished.task_done()
                yield item
        finally:
            feeder.cancel()
            await asyncio.wait([feeder])

    async def _feed(
        self, setups: Iterable[Setup], finished: asyncio.Queue[Group | BaseException | None]
    ) -> None:
        slots = asyncio.Semaphore(self.concurrency)

        async def finish(setup: Setup, episodes: list[asyncio.Task[Trajectory]]) -> None:
            trajectories = [await episode for episode in episodes]
            finished.put_nowait(
                Group(setup.task, with_advantages(trajectories, self.adv_estimator))
            )

        try:
            async with asyncio.TaskGroup() as running:
                for setup in setups:
                    await finished.join()  # a caller that stops reading stops new groups
                    prompt, episodes = self._sampler.first_prompt(setup), []
                    for sample in range(self.group_size):
                        await slots.acquire()
                        episode = running.create_task(self._sampler.sample(setup, prompt, sample))
                        episode.add_done_callback(lambda _: slots.release())
                        episodes.append(episode)
                    running.create_task(finish(setup, episodes))
            finished.put_nowait(None)
        except BaseExceptionGroup as failures:
            finished.put_nowait(failures.exceptions[0])

    def close(self) -> None:
        """Stop the episodes in flight, and close the engine's connections."""
        for stream in list(self._streams):
            self._close_stream(stream)
        workers.in_background(self.engine.close())

    def _close_stream(self, stream: AsyncGenerator[Group]) -> None:
        with contextlib.suppress(ValueError):
            self._streams.remove(stream)
            workers.in_background(stream.aclose())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.engine.close()


def _bare(env: gym.Env[Any, Any]) -> ToolUseEnv:
    """The environment under the wrappers that `gym.make` adds, which change nothing."""
    while isinstance(env, gym.wrappers.OrderEnforcing | gym.wrappers.PassiveEnvChecker):
        env = env.env
    if not isinstance(env, ToolUseEnv):
        raise InputError(
            f"the collector plays episodes itself, so {type(env).__name__} would have no effect. "
            "Give it the ToolUseEnv."
        )
    return env
