"""Tools: the `@tool` decorator, MCP servers' tools, and Wikipedia search."""

from tool_env.errors import ToolUnavailableError
from tool_env.tools.mcp import mcp_tools
from tool_env.tools.tool import Tool, tool
from tool_env.tools.wikipedia import wikipedia_page, wikipedia_search

__all__ = [
    "Tool",
    "ToolUnavailableError",
    "mcp_tools",
    "tool",
    "wikipedia_page",
    "wikipedia_search",
]
