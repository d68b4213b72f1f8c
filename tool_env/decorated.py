"""What `@tool` and `@reward` objects share: they stand in for a function and can be copied."""

import importlib
import inspect
import sys
from collections.abc import Callable
from typing import Any, Self

import cloudpickle


class Decorated:
    """A named function with settings. Calling it calls the function."""

    def __init__(self, function: Callable[..., Any], name: str | None) -> None:
        self.function = function
        self.name: str = name or getattr(function, "__name__", type(function).__name__)
        self.is_async = inspect.iscoroutinefunction(function)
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
        return _rebuilt, (type(self), cloudpickle.dumps((self.function, self.settings())))


def _imported(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


def _rebuilt(kind: Callable[..., Decorated], pickled: bytes) -> Decorated:
    function, settings = cloudpickle.loads(pickled)
    return kind(function, **settings)
