"""`wikipedia_search`: the tool that the model sees as `internet_search`."""

import os
from pathlib import Path
from typing import Any

from tool_env.errors import InputError
from tool_env.tools.signature import ArgumentError
from tool_env.tools.tool import BuiltinTool, Tool
from tool_env.tools.wikipedia.results import QUERY_CHARACTERS, Result, Wiki


def wikipedia_search(
    *,
    index: str | os.PathLike[str] | None = None,
    api: str | None = None,
    contact: str | None = None,
    name: str = "internet_search",
    cache: bool = True,
) -> Tool:
    """A search tool over an offline `index`, or over the MediaWiki at `api`.

    `index` is a folder that `tool-env index` built, or a small JSON Lines file of pages, which is
    indexed in memory on first use. `contact` is the e-mail or web address that Wikimedia asks for.
    """
    if (index is None) == (api is None):
        raise InputError("Wikipedia search needs either `index`, or `api` with `contact`")
    wiki: Wiki
    if index is not None:
        from tool_env.tools.wikipedia.index import OfflineWiki

        wiki = OfflineWiki(Path(index))
    else:
        from tool_env.tools.wikipedia.live import LiveWiki

        wiki = LiveWiki(str(api), contact)
    return _Search(wiki, name, cache)


class _Search(BuiltinTool):
    def __init__(self, wiki: Wiki, name: str, cache: bool) -> None:
        self._wiki = wiki
        super().__init__(self._search, name=name, cache=cache)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Search, (self._wiki, self.name, self.cache is not None)

    def _search(self, query: str) -> list[Result]:
        """Search Wikipedia. Gives up to five results, each with a title, a link and a snippet."""
        return self.run({"query": query}, 60)

    def run(self, arguments: dict[str, Any], timeout: float | None) -> list[Result]:
        if not (query := " ".join(arguments["query"].split())[:QUERY_CHARACTERS]):
            raise ArgumentError("`query` is empty. Give the words to search for.")
        return self._wiki.search(query, timeout)
