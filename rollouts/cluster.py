"""Spread a collector's groups over Ray workers. Each is a collector with a share of the room."""

import asyncio
import itertools
import logging
import os
import tempfile
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayActorError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tool_env.errors import InputError, JobStoppedError
from tool_env.project import Project
from tool_env.project.parcel import Parcel
from tool_env.project.splits import SplitName
from tool_env.rollouts.collector import Collector
from tool_env.rollouts.runner import Order, Spawn
from tool_env.rollouts.trajectory import Trajectory
from tool_env.tools.tool import BuiltinTool

_LOSSES = 4  # of one group, before it is taken to be what kills the workers


def connect(address: str) -> None:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise InputError(f"no Ray cluster answers at {address}: {error}") from None


class _Worker:
    def __init__(self) -> None:
        self._groups: dict[int, Awaitable[list[Trajectory]]] = {}

    async def prepare(
        self, parcel: Parcel, split: SplitName, engines: Any, share: float, hosts: Any
    ) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="tool-env-")
        project = parcel.unpack(Path(self._scratch.name))
        for tool in project.tools:
            if isinstance(tool, BuiltinTool) and (host := hosts.get(tool.name)):
                tool.run = lambda *given, host=host: _result(host.run.remote(*given))  # type: ignore[method-assign]
        self._runner = Collector.from_project(project, engines, split, share=share).runner
        self._watchers = self._runner.open(asyncio.create_task)

    async def start(self, key: int, order: Order) -> None:
        self._groups[key] = await self._runner.start(order, asyncio.create_task)

    async def finish(self, key: int) -> list[Trajectory]:
        return await self._groups.pop(key)


class _Host:
    """Makes all the calls of a rate-limited tool, so that its limit holds for the whole job."""

    def __init__(self, tool: BuiltinTool) -> None:
        self._tool = tool

    def run(self, arguments: dict[str, Any], timeout: float | None) -> Any:
        return self._tool.run(arguments, timeout)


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
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
        host: Any = ray.remote(_Host).options(
            num_cpus=0, max_concurrency=8, scheduling_strategy=here
        )
        hosts = {
            tool.name: host.remote(tool)
            for tool in project.tools
            if isinstance(tool, BuiltinTool) and tool.rate_limited
        }
        self._settings = (
            ray.put(Parcel.pack(project)),
            split,
            ray.put(engines),
            1 / self.lanes,
            hosts,
        )
        self._keys = itertools.count()

    def open(self, spawn: Spawn) -> Sequence[asyncio.Task[Any]]:
        self._free: asyncio.Queue[Any] = asyncio.Queue()
        return [spawn(self._keep_a_worker()) for _ in range(self.lanes)]

    async def start(self, order: Order, spawn: Spawn) -> Awaitable[list[Trajectory]]:
        return self._finish(order, *await self._assign(order))

    async def _keep_a_worker(self) -> None:
        """Make a worker, and another when it is lost. That one waits until a node has room."""
        kind: Any = ray.remote(_Worker).options(
            num_cpus=1, max_concurrency=100_000, scheduling_strategy="SPREAD"
        )
        while True:
            worker = kind.remote()
            try:
                await _answer(worker.prepare.remote(*self._settings))
                self._free.put_nowait(worker)
                while True:
                    await asyncio.sleep(1)
                    await worker.__ray_ready__.remote()
            except RayActorError:
                await asyncio.sleep(1)
            finally:
                ray.kill(worker)

    async def _assign(self, order: Order) -> tuple[Any, int]:
        """Give an order to a worker that has started all it was given before."""
        while True:
            worker, key = await self._free.get(), next(self._keys)
            try:
                await _answer(worker.start.remote(key, order))
            except RayActorError:
                continue
            self._free.put_nowait(worker)
            return worker, key

    async def _finish(self, order: Order, worker: Any, key: int) -> list[Trajectory]:
        for _ in range(_LOSSES):
            try:
                trajectories: list[Trajectory] = await _answer(worker.finish.remote(key))
            except RayActorError:
                worker, key = await self._assign(order)
            else:
                for trajectory in trajectories:
                    self.on_episode(trajectory)
                return trajectories
        raise JobStoppedError(f"{_LOSSES} workers were lost while they ran group {order.position}")


async def _answer(reference: Any) -> Any:
    """A worker's result, or its own exception."""
    try:
        return await reference
    except RayTaskError as error:
        raise error.cause from None


def _result(reference: Any) -> Any:
    try:
        return ray.get(reference)
    except RayTaskError as error:
        raise error.cause from None
