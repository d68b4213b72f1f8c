"""Run a turn's calls. The model's mistakes become text for it to read; our failures raise."""

import functools
import json
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import Any

import pydantic_core

from tool_env import workers
from tool_env.chat.messages import BadCall, ToolCall, well_formed
from tool_env.errors import ToolUnavailableError, describe, unknown
from tool_env.tools.signature import ArgumentError
from tool_env.tools.tool import BuiltinTool, Tool

MAX_CALLS = 32
_TOO_MANY = f"Error: only the first {MAX_CALLS} calls of a reply run. Make the others next turn."
_ERROR_CHARACTERS = 500


async def run_calls(
    calls: Sequence[ToolCall | BadCall],
    tools: Mapping[str, Tool],
    timeout: float | None,
    waiter: workers.Waiter,
) -> list[str]:
    """Each call's result, in order. The calls run concurrently."""
    jobs = [_start(call, tools, timeout, waiter) for call in calls[:MAX_CALLS]]
    deadline = workers.deadline_after(timeout)
    results = []
    for call, job in zip(calls, jobs, strict=False):
        if not isinstance(job, str):
            tool = tools[call.name]
            await waiter.wait(job, None if isinstance(tool, BuiltinTool) else deadline)
            job = _outcome(tool, job, timeout)
        results.append(job)
    return results + [_TOO_MANY] * (len(calls) - MAX_CALLS)


def _start(
    call: ToolCall | BadCall,
    tools: Mapping[str, Tool],
    timeout: float | None,
    waiter: workers.Waiter,
) -> str | Future[str]:
    """A running job, or the result where it is known at once."""
    if isinstance(call, BadCall):
        return f"Error: {call.problem}"
    if (tool := tools.get(call.name)) is None:
        return f"Error: {unknown('tool', call.name, tools)}"
    try:
        arguments = tool.signature.check(call.arguments)
    except ArgumentError as error:
        return f"Error: {error}"
    except Exception as error:  # from a validator in the tool's annotations
        return _failure(tool, error)
    # The key is what the model wrote: the repr of a checked value may not show all of it.
    key = repr(sorted(call.arguments.items())) if tool.cache else ""
    run = functools.partial(_run_async if tool.is_async else _run, tool, arguments, key, timeout)
    start = functools.partial(workers.start, run, tool.is_async, waiter)
    return tool.cache.get(key, start) if tool.cache else start()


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


def _outcome(tool: Tool, job: Future[str], timeout: float | None) -> str:
    if not workers.finished(job):
        if tool.cache is not None:
            tool.cache.abandon(job)
        return f"Error: {tool.name} timed out after {timeout} s. Try a smaller request."
    error = job.exception()
    return job.result() if error is None else _failure(tool, error)


def _failure(tool: Tool, error: BaseException) -> str:
    if isinstance(error, ToolUnavailableError):
        raise error
    if isinstance(error, ArgumentError):
        return f"Error: {error}"
    if isinstance(tool, BuiltinTool):
        raise ToolUnavailableError(f"{tool.name} failed: {describe(error)}") from error
    return well_formed(f"Error: {tool.name} raised {describe(error)}"[:_ERROR_CHARACTERS])


def _as_text(tool: Tool, key: str, result: object) -> str:
    """A result as the model will read it, which is also how it is kept on disk."""
    text = well_formed(result if isinstance(result, str) else _ENCODER.encode(result))
    if tool.disk:
        tool.disk.put(key, text)
    return text


def _jsonable(value: Any) -> Any:
    if hasattr(value, "tolist"):  # arrays and their scalars
        return value.tolist()
    return pydantic_core.to_jsonable_python(value, fallback=str)


_ENCODER = json.JSONEncoder(ensure_ascii=False, default=_jsonable)
