"""Wikipedia search, from an offline index or from the live API."""

from tool_env.tools.wikipedia.search import wikipedia_search

__all__ = ["wikipedia_search"]
