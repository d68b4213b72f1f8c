"""A policy that is a person at the keyboard, or lines piped in."""

import re
import shlex
import sys
from collections.abc import Sequence
from typing import Any

from tool_env.chat.function_form import typed
from tool_env.chat.messages import Message, ToolSchema, as_json
from tool_env.cli.output import log
from tool_env.episode import Episode
from tool_env.errors import InputError, JobStoppedError, unknown
from tool_env.rollouts.policies import Reply

HELP = "Enter sends, Alt+Enter adds a line, /tool key=value makes a call, Ctrl-D quits."


class Keyboard:
    tokens = None

    def __init__(self, schemas: Sequence[ToolSchema]) -> None:
        self._schemas = schemas
        self._session = _session(schemas) if sys.stdin.isatty() else None

    async def reply(self, episode: Episode, new: list[Message]) -> Reply:
        while self._session is not None:
            try:
                return Reply(expanded(await self._session.prompt_async(), self._schemas))
            except InputError as error:
                log(str(error))
            except (EOFError, KeyboardInterrupt):
                break
        if self._session is None and (line := sys.stdin.readline()):
            return Reply(expanded(line.rstrip("\r\n"), self._schemas))
        raise JobStoppedError("The episode was left unfinished.")


def expanded(text: str, schemas: Sequence[ToolSchema]) -> str:
    """Text in which each line like `/add a=1 b=2`, `/add 1 2` or `/search any words` is a call."""
    declared = {one["function"]["name"]: one["function"].get("parameters", {}) for one in schemas}

    def call(line: re.Match[str]) -> str:
        if (name := line[1]) not in declared:
            raise InputError(unknown("tool", name, declared))
        values = _arguments((line[2] or "").strip(), declared[name])
        arguments = {key: typed(value, key, declared[name]) for key, value in values.items()}
        return f"<tool_call>{as_json({'name': name, 'arguments': arguments})}</tool_call>"

    return re.sub(r"(?m)^/([\w.-]+)(?: (.*))?$", call, text)


def _arguments(text: str, parameters: dict[str, Any]) -> dict[str, str]:
    names = list(parameters.get("properties", ()))
    named = any(re.search(rf"(^| ){re.escape(name)}=", text) for name in names)
    if text and not named and len(required := parameters.get("required", ())) == 1:
        return {required[0]: text}
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise InputError(f"cannot read the arguments: {error}") from None
    pairs = [word.partition("=") for word in words]
    given = {key: value for key, equals, value in pairs if equals and key.isidentifier()}
    bare, free = (
        ["".join(pair) for pair in pairs if pair[0] not in given or not pair[1]],
        [n for n in names if n not in given],
    )
    if len(bare) > len(free):
        raise InputError(
            f"there are too many values: the arguments are {', '.join(names) or 'none'}"
        )
    return dict(zip(free, bare, strict=False)) | given


def _session(schemas: Sequence[ToolSchema]) -> Any:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.completion import WordCompleter
    from prompt_toolkit.key_binding import KeyBindings

    keys = KeyBindings()
    keys.add("enter")(lambda event: event.current_buffer.validate_and_handle())
    keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
    return PromptSession(
        "> ",
        multiline=True,
        key_bindings=keys,
        completer=WordCompleter([f"/{one['function']['name']}" for one in schemas], WORD=True),
        complete_while_typing=False,
        bottom_toolbar=HELP,
        erase_when_done=True,  # the reply is printed again as it was understood
    )
