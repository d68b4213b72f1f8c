"""Tools: the `@tool` decorator and the built-in Wikipedia search."""

from tool_env.errors import ToolUnavailableError
from tool_env.tools.tool import Tool, tool
from tool_env.tools.wikipedia import wikipedia_page, wikipedia_search

__all__ = ["Tool", "ToolUnavailableError", "tool", "wikipedia_page", "wikipedia_search"]
