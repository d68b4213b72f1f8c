"""The collector's loop: start groups as there is room, and hand each back when it is finished."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Iterator

from tool_env.rollouts.runner import Order, Runner, Start
from tool_env.rollouts.trajectory import Trajectory


async def feed(
    runner: Runner, orders: Iterator[Order], quota: asyncio.Semaphore | None = None
) -> AsyncGenerator[list[Trajectory]]:
    """Each order's trajectories, as they finish. With a `quota`, each order uses up one of it."""
    finished: asyncio.Queue[list[Trajectory] | BaseException | None] = asyncio.Queue()
    running = asyncio.TaskGroup()

    async def lane(start: Start) -> None:
        while True:
            if quota is not None:
                await quota.acquire()
            await finished.join()  # a caller that stops reading stops new groups
            if (order := next(orders, None)) is None:
                return None if quota is None else quota.release()
            groups.add(group := running.create_task(finish(await start(order))))
            group.add_done_callback(groups.discard)

    async def finish(episodes: Awaitable[list[Trajectory]]) -> None:
        finished.put_nowait(await episodes)

    async def run() -> None:
        try:
            async with running:
                start, watchers = runner.open(running.create_task)
                await asyncio.wait([running.create_task(lane(start)) for _ in range(runner.lanes)])
                if groups:
                    await asyncio.wait(groups)
                for watcher in watchers:
                    watcher.cancel()
            finished.put_nowait(None)
        except BaseExceptionGroup as failures:
            finished.put_nowait(failures.exceptions[0])

    groups: set[asyncio.Task[None]] = set()
    feeder = asyncio.create_task(run())
    try:
        while (item := await finished.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            finished.task_done()
            yield item
    finally:
        feeder.cancel()
        await asyncio.wait([feeder])
