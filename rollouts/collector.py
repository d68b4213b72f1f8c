"""The collector: scored groups from an environment and an engine, one by one or in batches."""

import asyncio
import atexit
import contextlib
import functools
import itertools
import typing
from collections import Counter, defaultdict
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeVar

import gymnasium as gym

from tool_env import workers
from tool_env.env import bare
from tool_env.errors import InputError, JobStoppedError, unknown
from tool_env.project import Project
from tool_env.project.config import AdvantageEstimator, Sampling
from tool_env.project.splits import SplitName
from tool_env.rollouts.advantages import with_advantages
from tool_env.rollouts.engines import ChatAPI, Engine
from tool_env.rollouts.engines.engine import Switchable
from tool_env.rollouts.feed import feed
from tool_env.rollouts.fleet import Pace
from tool_env.rollouts.runner import LocalRunner, Order, Runner
from tool_env.rollouts.streak import FailureStreak
from tool_env.rollouts.trajectory import Batch, Group, Trajectory

T = TypeVar("T")
Engines = Engine | ChatAPI | Sequence[Engine]

_MANY_TASKS = 16  # with fewer, a faster tokenizer would not repay its loading


class Collector:
    def __init__(
        self,
        env: gym.Env[Any, Any],
        engine: Engines,
        *,
        group_size: int = 4,
        batch_size: int = 32,
        drop_uniform_groups: bool = False,
        sampling: Sampling | None = None,
        max_context_window: int | None = None,
        adv_estimator: AdvantageEstimator = "grpo",
        chat_template_kwargs: Mapping[str, Any] | None = None,
        positions: Sequence[int] | None = None,
        **pace: Any,
    ) -> None:
        """`engine` may be a list of servers. `pace` is any of the fields of `Pace`.

        A model whose template cannot carry the tasks is refused here, before any sampling.
        """
        self.env = bare(env, "the collector")
        self.engines = list(engine) if isinstance(engine, Sequence) else [engine]
        self.group_size, self.batch_size = group_size, batch_size
        self.drop_uniform_groups, self.adv_estimator = drop_uniform_groups, adv_estimator
        if any(n is not None and n < 1 for n in (group_size, batch_size, pace.get("concurrency"))):
            raise InputError("group_size, batch_size and concurrency must be at least 1")
        if adv_estimator not in (known := typing.get_args(AdvantageEstimator)):
            raise InputError(unknown("adv_estimator", adv_estimator, known))
        self.positions = range(len(self.env.tasks)) if positions is None else positions
        """The tasks to collect, unless a call names others."""
        runner = LocalRunner(
            self.env.setups,
            self.engines,
            sampling or Sampling(),
            Pace(**pace),
            max_context_window,
            chat_template_kwargs,
        )
        if len(self.positions) >= _MANY_TASKS:
            runner.speed_up()
        self.runner: Runner = runner
        self._repeats = Counter[int]()
        self._streams: list[AsyncGenerator[Any]] = []
        self._feeds = 0
        self._streak = FailureStreak()

    @classmethod
    def from_project(
        cls, project: Project, engine: Engines, split: SplitName = "train", **changes: Any
    ) -> Self:
        settings = project.config.collector_settings
        settings["positions"] = project.split(split).positions
        return cls(project.file_env(split), engine, **settings | changes)

    def collect(
        self, tasks: Iterable[int] | None = None, redo: Iterable[Sequence[Trajectory]] = ()
    ) -> Iterator[Group]:
        """One group for each task, as they finish. `tasks` are positions; by default, all.

        After them, each group in `redo` has its unscored episodes sampled again.
        """
        return self._in_background(self.acollect(tasks, redo))

    def batches(self, tasks: Iterable[int] | None = None) -> Iterator[Batch]:
        """Batches of `batch_size` groups. Nothing is sampled between them: they are on-policy."""
        return self._in_background(self.abatches(tasks))

    def episodes(self, tasks: Sequence[int], repeat: int = 0) -> list[Trajectory]:
        """One episode for each of `tasks`, in their order, for a trainer that makes its own groups.

        `sample` is the place in that list. With a seed, another `repeat` gives other episodes.
        """
        places = defaultdict(list)
        for place, task in enumerate(tasks):
            places[self.env.setup(task).position].append(place)
        orders = (Order(position, own, repeat) for position, own in places.items())
        groups = self._in_background(self._groups(orders, ()))
        sampled = (one for group in groups for one in group.trajectories)
        return sorted(sampled, key=lambda one: one.sample)

    def acollect(
        self, tasks: Iterable[int] | None = None, redo: Iterable[Sequence[Trajectory]] = ()
    ) -> AsyncGenerator[Group]:
        """`collect` for async code."""
        return self._groups(self._orders(tasks), redo)

    async def abatches(self, tasks: Iterable[int] | None = None) -> AsyncGenerator[Batch]:
        """`batches` for async code."""
        orders = self._orders(tasks)
        while True:
            # A group starts only to fill a gap. Starting spares would favour those that end first.
            batch, gaps = Batch([], []), asyncio.Semaphore(self.batch_size)
            async with contextlib.aclosing(self._groups(orders, (), gaps)) as groups:
                async for group in groups:
                    if self.drop_uniform_groups and not group.has_signal:
                        batch.dropped.append(group)
                        gaps.release()
                    else:
                        batch.groups.append(group)
                    if len(batch.groups) == self.batch_size:
                        break
            if not batch.groups and not batch.dropped:
                return
            yield batch

    def use_model(self, model: str) -> None:
        """Between batches, switch every engine to another model or LoRA adapter."""
        if self._feeds:
            raise InputError("the model can change between batches, and not while episodes run")
        for engine in self.engines:
            if not isinstance(engine, Switchable):
                raise InputError(f"{type(engine).__name__} cannot change its model")
            engine.use_model(model)

    def close(self) -> None:
        """Stop the episodes in flight, and close the engines' connections."""
        for stream in list(self._streams):
            self._close_stream(stream)
        workers.in_background(self.__aexit__())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        for engine in self.engines:
            await engine.close()

    def _orders(self, tasks: Iterable[int] | None) -> Iterator[Order]:
        for task in self.positions if tasks is None else tasks:
            position = self.env.setup(task).position
            self._repeats[position] += 1
            yield Order(position, range(self.group_size), self._repeats[position] - 1)

    async def _groups(
        self,
        orders: Iterator[Order],
        redo: Iterable[Sequence[Trajectory]],
        quota: asyncio.Semaphore | None = None,
    ) -> AsyncGenerator[Group]:
        kept: dict[int, list[Trajectory]] = {}

        def redone() -> Iterator[Order]:
            for group in redo:
                kept[group[0].group] = [one for one in group if one.reward is not None]
                yield Order(group[0].group, [one.sample for one in group if one.reward is None])

        # Not `yield from orders`: freeing that generator would close what the next batch needs.
        every_order = itertools.chain(orders, redone())
        self._feeds += 1
        try:
            async with contextlib.aclosing(feed(self.runner, every_order, quota)) as finished:
                async for sampled in finished:
                    position = sampled[0].group
                    whole = sorted(kept.pop(position, []) + sampled, key=lambda one: one.sample)
                    yield Group(
                        self.env.tasks[position], with_advantages(whole, self.adv_estimator)
                    )
                    if (cause := self._streak.add(sampled)) is not None:
                        self._streak = FailureStreak()
                        raise JobStoppedError(cause)
        finally:
            self._feeds -= 1

    def _in_background(self, stream: AsyncGenerator[T]) -> Iterator[T]:
        # Episodes that ran on as Python shut down would skip `close()`, and could abort it.
        atexit.register(close := functools.partial(self._close_stream, stream))
        self._streams.append(stream)
        try:
            while (item := workers.in_background(anext(stream, None))) is not None:
                yield item
        finally:
            atexit.unregister(close)
            close()

    def _close_stream(self, stream: AsyncGenerator[Any]) -> None:
        if stream in self._streams:
            self._streams.remove(stream)
            # An interrupt may have left it winding down.
            if not stream.ag_running:  # type: ignore[attr-defined]
                workers.in_background(stream.aclose())
