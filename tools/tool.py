"""`@tool`: a function that the model can call."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypedDict, Unpack, overload

import msgspec

from tool_env.chat import ToolSchema
from tool_env.decorated import Decorated
from tool_env.errors import InputError
from tool_env.tools.cache import CacheSetting, CallCache
from tool_env.tools.disk_cache import DiskCache
from tool_env.tools.signature import FunctionSignature, Signature


class Options(TypedDict, total=False):
    name: str | None
    cache: CacheSetting
    """Whether the result depends only on the arguments. A file's path also keeps it on disk."""
    final: bool
    """Whether a call that succeeds ends the episode."""


class Tool(Decorated):
    """A function with the schema that the model sees. Make one with `@tool`."""

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        cache: CacheSetting = False,
        final: bool = False,
        signature: Signature | None = None,
        owner: type | None = None,
    ) -> None:
        super().__init__(function, name)
        self.final, self.owner = final, owner
        """For a method, `owner` is the class of the episode's object that it is called on."""
        self.is_method = list(inspect.signature(function).parameters)[:1] == ["self"]
        if cache and self.is_method:
            raise InputError(f"{self.source}: a method cannot be cached: episodes would share it")
        self.cache = CallCache() if cache else None
        self.disk = None if isinstance(cache, bool) else DiskCache(Path(cache), self.identity)
        try:
            self.signature = signature or FunctionSignature(self.name, function)
            self._schema_json = msgspec.json.encode(self.signature.schema)
        except Exception as error:  # annotations are the user's code, and can raise anything
            cause = str(error).split(". ")[0]
            raise InputError(f"{self.source}: tool {self.name!r} has no schema: {cause}") from error

    @property
    def schema(self) -> ToolSchema:
        return self.signature.schema

    def copy_schema(self) -> ToolSchema:
        """Each observation gets its own. This is several times faster than copying it in Python."""
        return msgspec.json.decode(self._schema_json)  # type: ignore[no-any-return]

    @property
    def identity(self) -> str:
        """What the results depend on, besides the arguments. An edit to the tool changes it."""
        try:
            return f"{self.name}\n{inspect.getsource(self.function)}"
        except (OSError, TypeError):
            raise InputError(
                f"{self.source}: a cache on disk needs the tool's source code"
            ) from None

    def settings(self) -> dict[str, Any]:
        cache = self.disk.path if self.disk else bool(self.cache)
        return {"name": self.name, "cache": cache, "final": self.final, "owner": self.owner}

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """On an object, a tool is an ordinary method."""
        return (
            functools.partial(self.function, instance)
            if self.is_method and instance is not None
            else self
        )


class BuiltinTool(Tool):
    """A tool of ours. It keeps its own clock, and a failure of it is never the model's."""

    rate_limited = False
    """Whether a job spread over several machines must make all the calls from one."""

    def run(self, arguments: dict[str, Any], timeout: float | None) -> Any:
        """Make the call. `timeout` covers the work alone, not waits for a rate limit or a retry."""
        raise NotImplementedError


@overload
def tool(function: Callable[..., Any], /, **options: Unpack[Options]) -> Tool: ...
@overload
def tool(**options: Unpack[Options]) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None, /, **options: Unpack[Options]
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a sync or async function or method a tool, described by its signature and docstring.

    >>> @tool
    ... def add(a: int, b: int) -> int:
    ...     "Add two numbers."
    ...     return a + b
    >>> add.schema["function"]["parameters"]["required"]
    ['a', 'b']
    """
    return functools.partial(Tool, **options) if function is None else Tool(function, **options)
