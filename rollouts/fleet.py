"""Place groups on engines, admit their episodes, and see each turn through faults."""

import asyncio
import contextlib
import random
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import Any

from tool_env.errors import EngineError, JobStoppedError, TransientEngineError
from tool_env.rollouts.admission import Growth, Ledger
from tool_env.rollouts.engines.engine import Completion, Request
from tool_env.rollouts.station import Station

PAUSES = (0.1, 0.3, 1.0, 1.0, 2.0, 4.0, 8.0)  # before each retry of a turn
_TRIES_BEFORE_MOVING = 3
_TICK_SECONDS = 0.05


@dataclass(frozen=True)
class Pace:
    concurrency: int | None = None
    """A fixed number of episodes in flight, in place of admission by the KV cache."""
    server_wait: float = 300
    request_timeout: float | None = None
    share: float = 1.0
    """This process's part of each engine, where a job has several."""


@dataclass(eq=False)
class Placement:
    """Where a group runs. Its episodes stay together, to share their prompt's cached prefix."""

    station: Station
    prompt_tokens: int


class Fleet:
    def __init__(self, engines: Sequence[Any], pace: Pace, window: int, growth: Growth) -> None:
        self.growth, self._pace = growth, pace
        self.stations = []
        for engine in engines:
            size, block = engine.capacity.kv_tokens, engine.capacity.block_tokens
            room = size * pace.share if size and pace.concurrency is None else None
            self.stations.append(
                Station(engine, Ledger(room, block, window, growth), pace.request_timeout)
            )
        self._changed = asyncio.Event()

    @contextlib.asynccontextmanager
    async def place(self, prompt_tokens: int) -> AsyncIterator[Placement]:
        """Wait for room, and keep the least loaded engine for one group while it starts."""
        while not (
            free := [
                one
                for one in self._up()
                if not one.admitting and self._fits(one, None, prompt_tokens)
            ]
        ):
            await self._change()
        station = min(free, key=lambda one: one.ledger.load)
        station.admitting = True
        try:
            yield Placement(station, prompt_tokens)
        finally:
            station.admitting = False

    async def admit(self, group: Placement) -> "Seat":
        """Wait until one more of a group's episodes fits. Running episodes never wait for this."""
        while not (self.reroute(group) and self._fits(group.station, group, group.prompt_tokens)):
            await self._change()
        return Seat(self, group)

    def reroute(self, group: Placement, avoid: Station | None = None) -> bool:
        """Move a group off an engine that is down or to be avoided. False if all are down."""
        if group.station.down_since is None and group.station is not avoid:
            return True
        if up := self._up():
            group.station = min(up, key=lambda one: (one is avoid, one.ledger.load))
        return bool(up)

    def freed(self) -> None:
        self._changed.set()

    def _up(self) -> list[Station]:
        up = [one for one in self.stations if one.down_since is None]
        wait = self._pace.server_wait
        if not up and time.monotonic() - max(one.down_since or 0 for one in self.stations) > wait:
            raise JobStoppedError(f"no server has answered for {wait:g} s")
        return up

    def _fits(self, station: Station, group: Placement | None, prompt_tokens: int) -> bool:
        if self._pace.concurrency is None:
            live, most = len(station.ledger), station.engine.capacity.episodes
        else:
            live, most = sum(len(one.ledger) for one in self.stations), self._pace.concurrency
        under = live < max(1, int(most * self._pace.share))
        return under and station.ledger.fits(group, prompt_tokens, time.monotonic())

    async def _change(self) -> None:
        self._changed.clear()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_TICK_SECONDS):
                await self._changed.wait()


class Seat:
    """One episode's place on an engine."""

    def __init__(self, fleet: Fleet, group: Placement) -> None:
        self._fleet, self._group, self.station = fleet, group, group.station
        self._counted = self._size = group.prompt_tokens
        self.station.ledger.enter(self, group, group.prompt_tokens)

    async def generate(self, request: Request) -> Completion:
        """Sample a reply, trying again after a failure that may pass."""
        self._size = len(request.prompt_ids)
        self._count_turn()
        tries = 0
        while True:
            await self._follow_group(self.station if tries >= _TRIES_BEFORE_MOVING else None)
            ledger, started = self.station.ledger, time.monotonic()
            ledger.at_engine(self, self._size - self._group.prompt_tokens)
            try:
                completion = await self.station.generate(request)
            except TransientEngineError as error:
                if tries == len(PAUSES):
                    raise EngineError(str(error)) from error
                await asyncio.sleep(PAUSES[tries] * random.uniform(0.5, 1.5))
                tries += 1
            else:
                ledger.at_tools(self, now := time.monotonic(), now - started)
                self._size += len(completion.ids)
                return completion

    def leave(self) -> None:
        self._fleet.growth.ended += self._size > self._group.prompt_tokens
        self._count_turn()
        self.station.ledger.leave(self, self._group, self._group.prompt_tokens)
        self._fleet.freed()

    def _count_turn(self) -> None:
        if self._size > self._counted:
            self._fleet.growth.tokens += self._size - self._counted
            self._fleet.growth.turns += 1
            self._counted = self._size

    async def _follow_group(self, avoid: Station | None) -> None:
        group = self._group
        while not self._fleet.reroute(group, avoid):
            await asyncio.sleep(0.25)
        if group.station is not self.station:
            self.station.ledger.leave(self, group, group.prompt_tokens)
            self.station = group.station
            self.station.ledger.enter(self, group, group.prompt_tokens)
