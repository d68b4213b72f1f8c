"""Run a turn's calls. The model's mistakes become text for it to read; our failures raise."""

import functools
import json
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any

import msgspec
import pydantic_core

from tool_env import workers
from tool_env.chat.messages import BadCall, ToolCall, well_formed
from tool_env.errors import LOG, ToolUnavailableError, describe, unknown
from tool_env.tools.signature import ArgumentError
from tool_env.tools.state import State
from tool_env.tools.tool import BuiltinTool, Tool

MAX_CALLS = 32
_ERROR_CHARACTERS = 500


class Result(msgspec.Struct, frozen=True):
    text: str
    failed: bool = False


def _error(problem: object) -> Result:
    return Result(well_formed(f"Error: {problem}"[:_ERROR_CHARACTERS]), failed=True)


_TOO_MANY = _error(f"only the first {MAX_CALLS} calls of a reply run. Make the others next turn.")


class Dispatcher(msgspec.Struct, frozen=True):
    tools: Mapping[str, Tool]
    timeout: float | None
    waiter: workers.Waiter
    state: State | None

    async def run(self, calls: Sequence[ToolCall | BadCall]) -> list[Result]:
        """Each call's result. Calls on the episode's state run in order, and the rest at once."""
        jobs = [self._start(call, alone=len(calls) == 1) for call in calls[:MAX_CALLS]]
        started, results = time.monotonic(), []
        for call, job in zip(calls, jobs, strict=False):
            if isinstance(job, Result):
                results.append(job)
            elif isinstance(job, Future):
                results.append(await self._result(self.tools[call.name], job, started))
            else:
                results.append(await self._result(self.tools[call.name], job(), None))
        return results + [_TOO_MANY] * (len(calls) - MAX_CALLS)

    def _start(
        self, call: ToolCall | BadCall, alone: bool
    ) -> Result | Future[str] | Callable[[], Future[str]]:
        """The result if it is known at once, else a running job, or one to start in its turn."""
        if isinstance(call, BadCall):
            return _error(call.problem)
        if (tool := self.tools.get(call.name)) is None:
            return _error(unknown("tool", call.name, self.tools))
        try:
            arguments = tool.signature.check(call.arguments)
        except Exception as error:  # also from a validator in the tool's annotations
            return _failure(tool, error)
        # The key is what the model wrote: the repr of a checked value may not show all of it.
        key = repr(sorted(call.arguments.items())) if tool.cache else ""
        run = functools.partial(
            _run_async if tool.is_async else _run, tool, arguments, key, self.timeout
        )
        if tool.owner is not None and self.state is not None:
            arguments["self"] = self.state.objects[tool.owner]
            return functools.partial(self.state.start_call, run, tool.is_async)
        if (
            alone
            and self.timeout is None
            and self.waiter is workers.BLOCKING
            and not (tool.is_async or tool.cache)
        ):
            try:  # there is nothing to time or to overlap, and a debugger works best on this thread
                return Result(str(run()))
            except (Exception, SystemExit) as error:
                return _failure(tool, error)
        start = functools.partial(workers.start, run, tool.is_async, self.waiter)
        job = tool.cache.get(key, start) if tool.cache else start()
        return Result(job) if isinstance(job, str) else job

    async def _result(self, tool: Tool, job: Future[str], started: float | None) -> Result:
        timeout = None if isinstance(tool, BuiltinTool) else self.timeout
        if not await workers.finish(job, self.waiter, timeout, started):
            if tool.cache is not None:
                tool.cache.abandon(job)
            return _error(f"{tool.name} timed out after {self.timeout} s. Try a smaller request.")
        error = job.exception()
        return Result(job.result()) if error is None else _failure(tool, error)


def _run(tool: Tool, arguments: dict[str, Any], key: str, timeout: float | None) -> str:
    if tool.disk and (kept := tool.disk.get(key)) is not None:
        return kept
    if isinstance(tool, BuiltinTool):
        return _as_text(tool, key, tool.run(arguments, timeout))
    return _as_text(tool, key, tool.function(**arguments))


async def _run_async(tool: Tool, arguments: dict[str, Any], key: str, _: float | None) -> str:
    if tool.disk and (kept := tool.disk.get(key)) is not None:
        return kept
    return _as_text(tool, key, await tool.function(**arguments))


def _failure(tool: Tool, error: BaseException) -> Result:
    if isinstance(error, ToolUnavailableError):
        raise error
    if isinstance(error, ArgumentError):
        return _error(error)
    if isinstance(tool, BuiltinTool):
        raise ToolUnavailableError(f"{tool.name} failed: {describe(error)}") from error
    LOG.debug("%s raised", tool.name, exc_info=error)
    return _error(f"{tool.name} raised {describe(error)}")


def _as_text(tool: Tool, key: str, result: object) -> str:
    """A result as the model will read it, which is also how it is kept on disk."""
    text = well_formed(str(result) if type(result) in (str, int) else _as_json(result))
    if tool.disk:
        tool.disk.put(key, text)
    return text


def _as_json(result: object) -> str:
    return result if isinstance(result, str) else _ENCODER.encode(result)


def _jsonable(value: Any) -> Any:
    if hasattr(value, "tolist"):  # arrays and their scalars
        return value.tolist()
    return pydantic_core.to_jsonable_python(value, fallback=str)


_ENCODER = json.JSONEncoder(ensure_ascii=False, default=_jsonable)
