"""Spread a collector's groups over Ray workers, and redo those of a worker that is lost."""

import asyncio
import contextlib
import itertools
import logging
import re
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tool_env.errors import InputError, JobStoppedError
from tool_env.project import Project
from tool_env.project.parcel import Parcel
from tool_env.project.splits import SplitName
from tool_env.rollouts.actors import Host, Worker
from tool_env.rollouts.engines.engine import Remote
from tool_env.rollouts.runner import Order, Spawn, Start
from tool_env.rollouts.trajectory import Trajectory
from tool_env.tools.tool import BuiltinTool

WAIT_SECONDS = 600  # with no worker at all. It is long enough for an autoscaler to add a node.
_CLOSE_SECONDS = 8
_LOSSES = 4  # over one piece of work, before it is taken to be what kills the workers


class _LostError(Exception):
    """A worker is gone, with whatever it was doing."""


def connect(address: str) -> None:
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, RuntimeError, ValueError) as error:
        cause = str(error.__cause__ or error).partition(" Last connection error")[0]
        raise InputError(f"cannot join a Ray cluster at {address}: {cause}") from None


class RayRunner:
    def __init__(
        self, project: Project, split: SplitName, engines: Any, workers: int | None
    ) -> None:
        """By default there is one worker for each node."""
        self.lanes = workers or sum(
            node["Alive"] and "CPU" in node["Resources"] for node in ray.nodes()
        )
        if not 0 < self.lanes <= (cores := ray.cluster_resources().get("CPU", 0)):
            raise InputError(f"each worker needs a CPU, and the Ray cluster has {cores:g}")
        self.on_episode: Callable[[Trajectory], None] = lambda _: None
        parcel, share = ray.put(Parcel.pack(project)), 1 / self.lanes
        self._settings = parcel, split, ray.put(engines), share, _hosts(project)
        self._engines, self._keys = engines, itertools.count()
        self._placed: set[Any] = set()
        self._free: asyncio.Queue[Any] = asyncio.Queue()

    def open(self, spawn: Spawn) -> tuple[Start, Sequence[asyncio.Task[Any]]]:
        keepers = [spawn(self._keep_a_worker()) for _ in range(self.lanes)]
        return self._start, [*keepers, spawn(self._watch())]

    async def _start(self, order: Order, losses: int = 0) -> Awaitable[list[Trajectory]]:
        worker, key = await self._free_worker(), next(self._keys)
        try:
            await _ask(worker, "start", key, order)
        except _LostError as loss:
            return await self._start(order, _one_more(losses, loss, f"ran group {order.position}"))
        self._free.put_nowait(worker)
        return self._finish(order, losses, worker, key)

    async def _finish(self, order: Order, losses: int, worker: Any, key: int) -> list[Trajectory]:
        try:
            trajectories: list[Trajectory] = await _ask(worker, "finish", key)
        except _LostError as loss:
            losses = _one_more(losses, loss, f"ran group {order.position}")
            return await (await self._start(order, losses))
        for trajectory in trajectories:
            self.on_episode(trajectory)
        return trajectories

    async def _free_worker(self) -> Any:
        """A worker that has started all it was given, and has not been lost since."""
        while True:
            with contextlib.suppress(_LostError):
                await _ask(worker := await self._free.get(), "__ray_ready__")
                return worker

    async def _keep_a_worker(self) -> None:
        """Make a worker, and another when it is lost. That one waits until a node has room."""
        kind: Any = ray.remote(Worker).options(
            num_cpus=1, max_concurrency=100_000, scheduling_strategy="SPREAD"
        )
        losses, is_first = 0, True
        while True:
            worker = kind.remote()
            try:
                await _ask(worker, "__ray_ready__")
                self._placed.add(worker)
                await _ask(worker, "prepare", *self._settings)
                if is_first:  # later on, a server out of reach is a fault to wait out
                    await self._check_servers(worker)
                self._free.put_nowait(worker)
                losses, is_first = 0, False
                while True:
                    await asyncio.sleep(1)
                    await _ask(worker, "__ray_ready__")
            except _LostError as loss:
                losses = _one_more(losses, loss, "started")
            finally:
                await self._dismiss(worker)

    async def _check_servers(self, worker: Any) -> None:
        for number, engine in enumerate(self._engines):
            if isinstance(engine, Remote) and await engine.is_up():
                await _ask(worker, "check", number)

    async def _dismiss(self, worker: Any) -> None:
        if worker in self._placed:
            self._placed.remove(worker)
            with contextlib.suppress(_LostError, TimeoutError):
                await asyncio.wait_for(_ask(worker, "close"), _CLOSE_SECONDS)
        ray.kill(worker)

    async def _watch(self) -> None:
        """Ray lets an actor wait for ever for a CPU."""
        seen = time.monotonic()
        while time.monotonic() - seen < WAIT_SECONDS:
            await asyncio.sleep(1)
            seen = time.monotonic() if self._placed else seen
        raise JobStoppedError(f"the Ray cluster has had no room for a worker for {WAIT_SECONDS} s")


def _hosts(project: Project) -> dict[str, Any]:
    """An actor on this node for each rate-limited tool. A call only reads, so it can be redone."""
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
    kind: Any = ray.remote(max_restarts=-1, max_task_retries=-1)(Host).options(
        num_cpus=0, max_concurrency=8, scheduling_strategy=here
    )
    builtin = (tool for tool in project.tools if isinstance(tool, BuiltinTool))
    return {tool.name: kind.remote(tool) for tool in builtin if tool.rate_limited}


async def _ask(worker: Any, method: str, *arguments: Any) -> Any:
    """A worker's result, or its own exception."""
    try:
        return await getattr(worker, method).remote(*arguments)
    except RayTaskError as error:
        if isinstance(error.cause, InputError | JobStoppedError):
            raise error.cause from None
        raise JobStoppedError(f"a worker failed: {_plain(error)}") from None
    except RayError as error:  # it died, ran out of memory, is out of reach or lost its result
        ray.kill(worker)  # if it lives, it would go on with groups that others are to redo
        raise _LostError(_plain(error)) from None


def _one_more(losses: int, loss: _LostError, doing: str) -> int:
    if losses + 1 == _LOSSES:
        raise JobStoppedError(f"{_LOSSES} workers were lost as they {doing}. The last: {loss}")
    return losses + 1


def _plain(error: RayError) -> str:
    return re.sub(r"\x1b\[\d+m", "", str(error))  # Ray colours its messages
