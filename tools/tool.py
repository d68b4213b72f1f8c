"""`@tool`: a function that the model can call."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, overload

from tool_env.chat import ToolSchema
from tool_env.decorated import Decorated
from tool_env.errors import InputError
from tool_env.tools.cache import CacheSetting, CallCache
from tool_env.tools.disk_cache import DiskCache
from tool_env.tools.signature import Signature


class Tool(Decorated):
    """A function with the schema that the model sees. Make one with `@tool`."""

    def __init__(
        self, function: Callable[..., Any], *, name: str | None = None, cache: CacheSetting = False
    ) -> None:
        super().__init__(function, name)
        self.cache = CallCache() if cache else None
        self.disk = None if isinstance(cache, bool) else DiskCache(Path(cache), self.identity)
        try:
            self.signature = Signature(self.name, function)
        except Exception as error:  # annotations are the user's code, and can raise anything
            cause = str(error).split(". ")[0]
            raise InputError(f"{self.source}: tool {self.name!r} has no schema: {cause}") from error

    @property
    def schema(self) -> ToolSchema:
        return self.signature.schema

    @property
    def identity(self) -> str:
        """What the results depend on, besides the arguments. An edit to the tool changes it."""
        try:
            return inspect.getsource(self.function)
        except (OSError, TypeError):
            raise InputError(
                f"{self.source}: a cache on disk needs the tool's source code"
            ) from None

    def settings(self) -> dict[str, Any]:
        return {"name": self.name, "cache": self.disk.path if self.disk else bool(self.cache)}


class BuiltinTool(Tool):
    """A tool of ours. It keeps its own clock, and a failure of it is never the model's."""

    def run(self, arguments: dict[str, Any], timeout: float | None) -> Any:
        """Make the call. `timeout` covers the work alone, not waits for a rate limit or a retry."""
        raise NotImplementedError


@overload
def tool(
    function: Callable[..., Any], /, *, name: str | None = ..., cache: CacheSetting = ...
) -> Tool: ...
@overload
def tool(
    *, name: str | None = ..., cache: CacheSetting = ...
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    cache: CacheSetting = False,
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a sync or async function a tool, described by its signature and docstring.

    `cache=True` declares that the result depends only on the arguments. A file's path in place of
    `True` also keeps the results on disk.

    >>> @tool
    ... def add(a: int, b: int) -> int:
    ...     "Add two numbers."
    ...     return a + b
    >>> add.schema["function"]["parameters"]["required"]
    ['a', 'b']
    """
    make = functools.partial(Tool, name=name, cache=cache)
    return make if function is None else make(function)
