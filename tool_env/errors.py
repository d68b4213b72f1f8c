"""The exceptions that users meet, and the wording that they share."""

import contextlib
import difflib
import importlib.util
import logging
import re
from collections.abc import Iterable, Iterator

LOG = logging.getLogger("tool_env")
"""At DEBUG, it gets the traceback of each tool that raised and each unscored episode."""


class InputError(ValueError):
    """A mistake that the user can mend. The message says where, what and how."""


class TemplateError(InputError):
    """The model's chat template cannot carry an episode exactly."""


class ToolUnavailableError(RuntimeError):
    """A tool's back end is down. The model is not to blame, so the episode is not scored."""


class RewardError(RuntimeError):
    """A reward raised, timed out or gave no finite number, so the episode is not scored."""


class SimulatedUserError(RuntimeError):
    """The simulated user raised or timed out, so the episode is not scored."""


class EngineError(RuntimeError):
    """The engine gave no usable reply, so the episode is not scored."""


class PromptError(RuntimeError):
    """A task's first prompt cannot be sent, so its episodes are not scored."""


class TransientEngineError(EngineError):
    """A failure that may pass, so the collector tries the turn again."""


class JobStoppedError(RuntimeError):
    """The job cannot usefully go on. What it has finished is kept, and it can be resumed."""


class EndpointError(RuntimeError):
    """A chat endpoint gave no usable reply."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is not one of `known`, and suggest the nearest.

    >>> unknown("reward", "acuracy", ["accuracy", "tool_n1"])
    "unknown reward 'acuracy'. Did you mean 'accuracy'?"
    """
    names = list(known)
    text = str(name)[:100]
    if nearest := difflib.get_close_matches(text.lower(), names, n=1):
        return f"unknown {kind} {text!r}. Did you mean {nearest[0]!r}?"
    hint = f"Choose from: {', '.join(names)}" if names else "There are none"
    return f"unknown {kind} {text!r}. {hint}."


def describe(error: BaseException) -> str:
    """An exception in one phrase: its type, and its message if it has one."""
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__


def public_url(url: str) -> str:
    """An address without the parts that may hold a key, for messages and records."""
    return re.sub(r"(?<=//)[^/]*@|[?#].*", "", url)


@contextlib.contextmanager
def located(where: object) -> Iterator[None]:
    """Put `where` in front of the message of any `InputError` raised inside."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{where}: {error}") from error.__cause__


def require(module: str, *, extra: str, purpose: str) -> None:
    """Refuse, with the install command, where an optional dependency is missing."""
    if importlib.util.find_spec(module) is None:
        raise InputError(
            f"{purpose} needs {module}. In the tool-env folder, run: pip install '.[{extra}]'"
        )
