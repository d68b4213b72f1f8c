"""An engine that runs a transformers model in this process, batching whatever is in flight."""

import asyncio
from collections import deque
from typing import TYPE_CHECKING

from tool_env.chat.vocabulary import load_tokenizer
from tool_env.errors import EngineError, describe, require
from tool_env.rollouts.engines.engine import Capacity, Completion, Request

if TYPE_CHECKING:
    from tool_env.rollouts.engines.batch import Sequence


class TransformersEngine:
    """Needs no server or GPU. A request joins the batch at the next token, and leaves when done."""

    capacity = Capacity(episodes=32)

    def __init__(self, model: str, *, device: str | None = None, dtype: str | None = None) -> None:
        require("torch", extra="local", purpose="running a model without --server")
        from tool_env.rollouts.engines.batch import Batcher

        self.model = model
        self.tokenizer = load_tokenizer(model)
        self._placement = device, dtype
        self._batcher = Batcher.load(model, device, dtype)
        self.context_window = self._batcher.context_window
        self._waiting: deque[tuple[Request, asyncio.Future[Completion]]] = deque()
        self._driver: asyncio.Task[None] | None = None

    def use_model(self, model: str) -> None:
        """Load other weights."""
        self._batcher = self._batcher.load(model, *self._placement)
        self.model = model

    async def generate(self, request: Request) -> Completion:
        reply: asyncio.Future[Completion] = asyncio.get_running_loop().create_future()
        self._waiting.append((request, reply))
        if self._driver is None or self._driver.done():
            self._driver = asyncio.create_task(self._drive())
        return await reply

    async def close(self) -> None:
        if self._driver is not None and not self._driver.done():
            await self._driver
        self._batcher.forget()

    async def _drive(self) -> None:
        running: dict[asyncio.Future[Completion], Sequence] = {}
        while self._waiting or running:
            affected = list(running)
            try:
                if self._waiting:
                    request, reply = self._waiting.popleft()
                    affected = [reply]
                    if not reply.cancelled():
                        running[reply] = await asyncio.to_thread(self._batcher.start, request)
                else:
                    await asyncio.to_thread(self._batcher.advance, list(running.values()))
            except Exception as error:  # such as running out of memory
                for reply in affected:
                    if not reply.done():
                        reply.set_exception(EngineError(f"transformers: {describe(error)}"))
            for reply, sequence in list(running.items()):
                if sequence.completion is not None and not reply.done():
                    reply.set_result(sequence.completion)
                if reply.done():
                    del running[reply]
