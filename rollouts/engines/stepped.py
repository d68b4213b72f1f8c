"""An engine over a model in this process that samples a token at a time for a whole batch."""

import asyncio
from collections import deque
from typing import Any, Protocol

from tool_env.errors import EngineError, describe
from tool_env.rollouts.engines.engine import Completion, Request


class Stepper(Protocol):
    def start(self, request: Request) -> Any:
        """A sequence, whose `completion` is None until it has ended."""

    def advance(self, sequences: list[Any]) -> None: ...

    def forget(self) -> None:
        """Drop whatever was computed with the present weights."""


class SteppedEngine:
    """A request joins the batch at the next token, and leaves when it is done."""

    def __init__(self, stepper: Stepper) -> None:
        self._stepper = stepper
        self._waiting: deque[tuple[Request, asyncio.Future[Completion]]] = deque()
        self._driver: asyncio.Task[None] | None = None

    async def generate(self, request: Request) -> Completion:
        reply: asyncio.Future[Completion] = asyncio.get_running_loop().create_future()
        self._waiting.append((request, reply))
        if self._driver is None or self._driver.done():
            self._driver = asyncio.create_task(self._drive())
        return await reply

    async def close(self) -> None:
        if self._driver is not None and not self._driver.done():
            await self._driver
        self._stepper.forget()

    async def _drive(self) -> None:
        running: dict[asyncio.Future[Completion], Any] = {}
        while self._waiting or running:
            affected = list(running)
            try:
                if self._waiting:
                    request, reply = self._waiting.popleft()
                    affected = [reply]
                    if not reply.cancelled():
                        running[reply] = await asyncio.to_thread(self._stepper.start, request)
                else:
                    await asyncio.to_thread(self._stepper.advance, list(running.values()))
            except Exception as error:  # such as running out of memory
                for reply in affected:
                    if not reply.done():
                        reply.set_exception(EngineError(f"sampling failed: {describe(error)}"))
            for reply, sequence in list(running.items()):
                if sequence.completion is not None and not reply.done():
                    reply.set_result(sequence.completion)
                if reply.done():
                    del running[reply]
