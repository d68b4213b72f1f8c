"""What tools, rewards and simulated users share: they stand in for a function."""

import importlib
import inspect
import sys
from collections.abc import Callable
from typing import Any, Self

import cloudpickle

from tool_env.errors import InputError


class Decorated:
    """A named function with settings. Calling it calls the function."""

    is_inline = False
    """Whether it is so quick and harmless that it needs no thread, timeout or copied arguments."""

    def __init__(self, function: Callable[..., Any], name: str | None) -> None:
        self.function = function
        self.name: str = name or getattr(function, "__name__", type(function).__name__)
        self.is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
        self.__doc__ = function.__doc__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    @property
    def source(self) -> str:
        """The `file:line` of the definition, for error messages."""
        code = getattr(inspect.unwrap(self.function), "__code__", None)
        return f"{code.co_filename}:{code.co_firstlineno}" if code else self.name

    @property
    def label(self) -> str:
        noun = f"{type(self).__name__.lower()} {self.name!r}"
        return noun if self.source == self.name else f"{self.source}: {noun}"

    def require_args_and_messages(self) -> None:
        try:
            inspect.signature(self.function).bind(None, None)
        except TypeError:
            raise InputError(f"{self.label} must be a function of (args, messages)") from None

    def settings(self) -> dict[str, Any]:
        """The keyword arguments that make this object again from its function."""
        raise NotImplementedError

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # Like a function, this is not copied: copies of an environment share its cache and index.
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        # The decorator took the function's name, so pickle cannot find the function by that name.
        module, name = self.function.__module__, getattr(self.function, "__name__", "")
        if module != "__main__" and getattr(sys.modules.get(module), name, None) is self:
            return _imported, (module, name)
        # Only cloudpickle can write it by value. Where that is already the pickler, it is left to
        # it, so that functions which share a global still do.
        if "cloudpickle" not in sys._getframe(1).f_globals.get("__name__", ""):
            return cloudpickle.loads, (cloudpickle.dumps(self),)
        return object.__new__, (type(self),), (self.settings(), self.function)

    def __setstate__(self, state: tuple[dict[str, Any], Callable[..., Any]]) -> None:
        settings, function = state
        type(self).__init__(self, function, **settings)


def _imported(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)
