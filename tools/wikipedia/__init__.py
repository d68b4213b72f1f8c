"""Wikipedia search, from an offline index or from the live API."""

from tool_env.tools.wikipedia.tools import wikipedia_page, wikipedia_search

__all__ = ["wikipedia_page", "wikipedia_search"]
