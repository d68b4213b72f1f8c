"""An MCP server's tools, with their arguments checked against its schemas."""

import asyncio
import os
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from tool_env import workers
from tool_env.chat.function_form import typed
from tool_env.chat.messages import ToolSchema
from tool_env.errors import InputError, ToolUnavailableError, require
from tool_env.tools.mcp.connection import Server, connection_to, server_label
from tool_env.tools.signature import ArgumentError, signature_text
from tool_env.tools.tool import Tool


def mcp_tools(
    *,
    command: str | Sequence[str] | None = None,
    url: str | None = None,
    env: Mapping[str, str] | None = None,
    headers: Mapping[str, str] | None = None,
    cwd: str | os.PathLike[str] | None = None,
) -> list[Tool]:
    """The tools of the server that `command` starts, or of the one at `url`.

    `${NAME}` in the address, the headers or `env` is read from the environment at each connection.
    """
    require("mcp", extra="mcp", purpose="an MCP server")
    if bool(command) == bool(url):
        raise InputError("an MCP server needs either `command` or `url`")
    words = shlex.split(command) if isinstance(command, str) else command or ()
    folder = os.path.abspath(cwd or ".")  # noqa: PTH100
    server = Server(
        tuple(words), url, tuple((env or {}).items()), tuple((headers or {}).items()), folder
    )
    try:
        listed = workers.in_background(connection_to(server).list_tools())
    except ToolUnavailableError as error:
        raise InputError(str(error)) from None
    return [
        _RemoteTool(server, one.name, one.description or "", one.input_schema) for one in listed
    ]


class _RemoteTool(Tool):
    def __init__(
        self, server: Server, name: str, description: str, parameters: dict[str, Any]
    ) -> None:
        async def call(**arguments: Any) -> str:
            calling = connection_to(server).call(name, arguments)
            return await asyncio.wrap_future(
                asyncio.run_coroutine_threadsafe(calling, workers.background_loop())
            )

        self._made_from = server, name, description, parameters
        super().__init__(call, name=name, signature=_SchemaSignature(name, description, parameters))

    def __reduce__(self) -> tuple[Any, ...]:
        return _RemoteTool, self._made_from

    @property
    def source(self) -> str:
        server = self._made_from[0]
        return f"the MCP server {server_label(server.command, server.url)}"


class _SchemaSignature:
    def __init__(self, name: str, description: str, parameters: dict[str, Any]) -> None:
        import jsonschema
        import referencing

        function = {"name": name, "description": description, "parameters": parameters}
        self.schema: ToolSchema = {"type": "function", "function": function}
        self.text = signature_text(self.schema)
        # With a registry of its own, the validator fetches no address that a schema refers to.
        kind = jsonschema.validators.validator_for(parameters)
        self._validator = kind(parameters, registry=referencing.Registry())
        self._parameters = parameters

    def check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        if not self._validator.is_valid(arguments):  # "5" is accepted for an integer
            arguments = {
                key: typed(value, key, self._parameters) if isinstance(value, str) else value
                for key, value in arguments.items()
            }
        for error in self._validator.iter_errors(arguments):
            where = f"argument `{'.'.join(map(str, error.path))}`: " if error.path else ""
            raise ArgumentError(f"{where}{error.message:.200}. The tool is {self.text}.")
        return arguments
