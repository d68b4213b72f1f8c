"""The tools of MCP servers."""

from tool_env.tools.mcp.connection import server_label
from tool_env.tools.mcp.tools import mcp_tools

__all__ = ["mcp_tools", "server_label"]
