"""One session with each MCP server, over stdio or HTTP through the official package."""

import asyncio
import atexit
import contextlib
import logging
import os
import string
import sys
import urllib.parse
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tool_env import workers
from tool_env.chat.messages import as_json
from tool_env.errors import InputError, ToolUnavailableError
from tool_env.tools.signature import ArgumentError

CONNECT_SECONDS = 60
_INVALID_PARAMS = -32602


def server_label(command: str | Sequence[str] | None, url: str | None) -> str:
    """The program or the host. Any other part of a command or an address may be a key."""
    if url:
        return urllib.parse.urlsplit(url).netloc.rpartition("@")[2]
    return "".join((command.split() if isinstance(command, str) else command or ())[:1])


@dataclass(frozen=True)
class Server:
    command: tuple[str, ...]
    url: str | None
    env: tuple[tuple[str, str], ...]
    headers: tuple[tuple[str, str], ...]
    folder: str

    def failure(self, what: str, error: BaseException) -> ToolUnavailableError:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        # An HTTP error quotes its address.
        cause = type(error).__name__ if self.url and "://" in str(error) else repr(error)
        label = server_label(self.command, self.url)
        return ToolUnavailableError(f"the MCP server {label} {what}: {cause:.200}")


class _Connection:
    """One session for all episodes, kept on the background loop. A lost one is made again."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._client: asyncio.Future[Any] | None = None
        self._holder: asyncio.Task[None] | None = None

    async def list_tools(self) -> list[Any]:
        client, tools, cursor = await self._connected(), list[Any](), None
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                while cursor is not None or not tools:
                    page = await client.list_tools(cursor=cursor)
                    tools += page.tools
                    if not (cursor := page.next_cursor):
                        break
        except Exception as error:
            raise self._server.failure("did not list its tools", error) from None
        return tools

    async def call(self, name: str, arguments: dict[str, Any]) -> str:
        client, holder = await self._connected(), self._holder
        try:
            result = await client.call_tool(name, arguments)
        except Exception as error:
            code = getattr(error, "code", None)
            if code == _INVALID_PARAMS:
                raise ArgumentError(str(error)) from None
            if holder is not None and holder is self._holder:
                self._client = self._holder = None
                holder.cancel()
            raise self._server.failure("failed", error) from None
        parts = [_text(part) for part in result.content]
        text = "\n".join(parts) if parts else as_json(result.structured_content)
        if result.is_error:
            raise ArgumentError(text)
        return text

    async def close(self) -> None:
        if self._holder is not None:
            self._holder.cancel()
            await asyncio.wait([self._holder], timeout=5)

    async def _connected(self) -> Any:
        if self._client is None or self._holder is None or self._holder.done():
            self._client = asyncio.get_running_loop().create_future()
            self._holder = asyncio.create_task(self._hold(self._client))
        return await asyncio.shield(self._client)

    async def _hold(self, client: asyncio.Future[Any]) -> None:
        """The package's contexts must be entered and left by one task."""
        from mcp import Client

        try:
            async with (
                asyncio.timeout(CONNECT_SECONDS) as limit,
                contextlib.AsyncExitStack() as stack,
            ):
                transport = await self._transport(stack)
                client.set_result(await stack.enter_async_context(Client(transport)))
                limit.reschedule(None)
                await asyncio.Event().wait()
        except Exception as error:
            if not client.done():
                client.set_exception(self._server.failure("cannot be reached", error))

    async def _transport(self, stack: contextlib.AsyncExitStack) -> Any:
        import httpx2
        from mcp.client.stdio import StdioServerParameters, stdio_client
        from mcp.client.streamable_http import streamable_http_client

        server = self._server
        logging.getLogger("mcp").addHandler(_SILENCE)  # its tracebacks would quote the address
        if server.url is None:
            program, *arguments = server.command
            env = {key: _filled(value) for key, value in server.env}
            settings = StdioServerParameters(
                command=program, args=arguments, env=env, cwd=server.folder
            )
            return stdio_client(settings, sys.__stderr__ or sys.stderr)
        http = httpx2.AsyncClient(
            headers={key: _filled(value) for key, value in server.headers},
            timeout=httpx2.Timeout(None, connect=10),
            limits=httpx2.Limits(max_connections=None),  # a queue would count against tool_timeout
        )
        await stack.enter_async_context(http)
        return streamable_http_client(_filled(server.url), http_client=http)


_SILENCE = logging.NullHandler()
_CONNECTIONS: dict[tuple[int, Server], _Connection] = {}


def connection_to(server: Server) -> _Connection:
    return _CONNECTIONS.setdefault((os.getpid(), server), _Connection(server))


@atexit.register
def _close_all() -> None:
    for (process, _), connection in _CONNECTIONS.items():
        if process == os.getpid():
            workers.in_background(connection.close())


def _text(part: Any) -> str:
    text = getattr(getattr(part, "resource", part), "text", None)
    return f"[{part.type} {getattr(part, 'uri', 'left out')}]" if text is None else str(text)


def _filled(text: str) -> str:
    class Braced(string.Template):
        idpattern = "(?!)"
        braceidpattern = r"\w+"

    if missing := [name for name in Braced(text).get_identifiers() if name not in os.environ]:
        raise InputError(f"the environment variable {missing[0]} is not set")
    return Braced(text).safe_substitute(os.environ)
