"""What runs on a Ray cluster's nodes. `cluster.py` starts these, and gives them their work."""

import asyncio
import contextlib
import functools
import os
import tempfile
from collections.abc import Awaitable, Coroutine
from importlib.metadata import version
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayTaskError

from tool_env.errors import InputError, public_url
from tool_env.project.parcel import Parcel
from tool_env.project.splits import SplitName
from tool_env.rollouts.collector import Collector
from tool_env.rollouts.runner import Order
from tool_env.rollouts.trajectory import Trajectory
from tool_env.tools.tool import BuiltinTool


class Worker:
    """A collector with a `share` of each engine's room."""

    def __init__(self) -> None:
        self._groups: dict[int, Awaitable[list[Trajectory]]] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._scratch = tempfile.TemporaryDirectory(prefix="tool-env-")

    async def prepare(
        self, parcel: Parcel, split: SplitName, engines: Any, share: float, hosts: dict[str, Any]
    ) -> None:
        if (own := version("tool-env")) != parcel.release:
            raise InputError(f"a Ray node has tool-env {own}, and this one has {parcel.release}")
        # Ray starts a worker wherever the node was started, where a relative path means nothing.
        os.chdir(self._scratch.name)
        with contextlib.suppress(OSError):
            os.chdir(parcel.working_folder)
        project = parcel.unpack(Path(self._scratch.name))
        for tool in project.tools:
            if isinstance(tool, BuiltinTool) and tool.name in hosts:
                tool.run = functools.partial(_run_on, hosts[tool.name])  # type: ignore[method-assign]
        self._engines = engines
        runner = Collector.from_project(project, engines, split, share=share).runner
        self._start, _ = runner.open(self._spawn)

    async def check(self, number: int) -> None:
        """Refuse a server that the job's own node has just reached, and this one cannot."""
        server = self._engines[number]
        if not await server.is_up() and not await server.is_up():  # a busy one may be slow once
            raise InputError(
                f"the Ray node {ray.util.get_node_ip_address()} does not find {server.model} at "
                f"{public_url(server.url)}. Give an address that every node can reach, and start "
                "Ray with the server's key, if it has one, in its environment."
            )

    async def start(self, key: int, order: Order) -> None:
        self._groups[key] = await self._spawn(self._start(order))

    async def finish(self, key: int) -> list[Trajectory]:
        return await self._groups.pop(key)

    async def close(self) -> None:
        """Stop the episodes, which closes their state. `ray.kill` runs no clean-up at all."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._scratch.cleanup()

    def _spawn(self, coroutine: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        self._tasks.add(task := asyncio.create_task(coroutine))
        task.add_done_callback(self._tasks.discard)
        return task


class Host:
    """Makes all the calls of a rate-limited tool, so that its limit holds for the whole job."""

    def __init__(self, tool: BuiltinTool) -> None:
        self._tool = tool

    def run(self, arguments: dict[str, Any], timeout: float | None) -> Any:
        return self._tool.run(arguments, timeout)


def _run_on(host: Any, arguments: dict[str, Any], timeout: float | None) -> Any:
    try:
        return ray.get(host.run.remote(arguments, timeout))
    except RayTaskError as error:
        raise error.cause from None
