"""A real MCP server: over stdio, or over HTTP if it is given a port."""

import os
import sys

import anyio
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("test", log_level="CRITICAL")


@server.tool()
async def double(n: int, seconds: float = 0) -> int:
    """Double a number."""
    await anyio.sleep(seconds)
    if n < 0:
        raise ToolError("n must not be negative")
    return 2 * n


@server.tool()
def setting(name: str) -> str:
    return os.environ.get(name, "unset")


@server.tool()
def die() -> str:
    os._exit(1)


if __name__ == "__main__":
    if sys.argv[1:]:
        server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
    else:
        server.run()
