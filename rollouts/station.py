"""One engine as the collector sees it: whether it is up, and whether a request has stalled."""

import asyncio
import time
from typing import Any

from tool_env.errors import TransientEngineError
from tool_env.rollouts.admission import Ledger
from tool_env.rollouts.engines.engine import Completion, Remote, Request

STALL_SECONDS = 30.0
_PROBE_SECONDS = 1.0


class Station:
    def __init__(self, engine: Any, ledger: Ledger, request_timeout: float | None) -> None:
        self.engine, self.ledger = engine, ledger
        self.down_since: float | None = None
        self.admitting = False
        """Whether a group is still starting its episodes here."""
        self._remote = isinstance(engine, Remote)
        self._request_timeout = request_timeout
        self._slowest: float | None = None  # seconds for each sampled token, queueing included
        self._requests: dict[asyncio.Timeout, tuple[float, int]] = {}
        self._suspect = False

    async def generate(self, request: Request) -> Completion:
        started = time.monotonic()
        try:
            async with asyncio.timeout(None) as limit:
                self._requests[limit] = started, request.max_tokens
                completion: Completion = await self.engine.generate(request)
        except (TimeoutError, TransientEngineError) as error:
            self._suspect = True
            if not limit.expired():
                raise
            raise TransientEngineError(
                "the engine stalled, and the request was given up"
            ) from error
        finally:
            self._requests.pop(limit, None)
        pace = (time.monotonic() - started) / max(1, len(completion.ids))
        self._slowest = max(self._slowest or 0.0, pace)
        return completion

    async def watch(self) -> None:
        """Runs for as long as the job: gives up stalled requests, and probes a doubtful engine."""
        while self._remote:
            await asyncio.sleep(_PROBE_SECONDS if self.down_since else 0.1)
            now = time.monotonic()
            for limit, (started, max_tokens) in list(self._requests.items()):
                if now - started > self._patience(max_tokens):
                    del self._requests[limit]
                    limit.reschedule(0)
                    self._suspect = True
            if self._suspect or self.down_since:
                self._suspect = False
                self.down_since = None if await self.engine.is_up() else self.down_since or now

    def _patience(self, max_tokens: int) -> float:
        # Giving up on a reply for being long would bias the data, so this is well above the time
        # that the longest one would take at the slowest pace yet seen.
        pace = 0.25 if self._slowest is None else self._slowest
        return self._request_timeout or STALL_SECONDS + 4 * pace * max_tokens
