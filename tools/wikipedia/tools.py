"""The tools that the model sees: `internet_search` and `read_page`."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypedDict, Unpack

import pydantic

from tool_env.errors import InputError
from tool_env.tools.cache import CacheSetting
from tool_env.tools.signature import ArgumentError
from tool_env.tools.tool import BuiltinTool, Tool
from tool_env.tools.wikipedia.passages import passages
from tool_env.tools.wikipedia.results import QUERY_CHARACTERS, Result, Wiki

PART_CHARACTERS = 3000


class Source(TypedDict, total=False):
    index: str | os.PathLike[str] | None
    """A folder that `tool-env index` built, or a small file of pages to index on first use."""
    api: str | None
    """Or a MediaWiki's API, such as https://en.wikipedia.org/w/api.php."""
    contact: str | None
    """For the API: the e-mail or web address that Wikimedia asks for."""
    requests_per_minute: float


def wikipedia_search(
    *, name: str = "internet_search", cache: CacheSetting = True, **source: Unpack[Source]
) -> Tool:
    """A search tool over an offline `index`, or over the MediaWiki at `api`."""
    return _WikiTool(_search, _wiki(**source), name, cache)


def wikipedia_page(
    *, name: str = "read_page", cache: CacheSetting = True, **source: Unpack[Source]
) -> Tool:
    """A tool that reads more of a page that the search found."""
    return _WikiTool(_read, _wiki(**source), name, cache)


def _search(wiki: Wiki, timeout: float | None, query: str) -> list[Result]:
    """Search Wikipedia. Gives up to five results, each with a title, a link and a snippet."""
    return wiki.search(_words("query", query), timeout)


def _read(
    wiki: Wiki, timeout: float | None, title: str, part: Annotated[int, pydantic.Field(ge=1)] = 1
) -> str:
    """Read a Wikipedia page, by its title in a search result. A long page has several parts."""
    if (text := wiki.read(_words("title", title), timeout)) is None:
        raise ArgumentError("there is no page with this title. Use a title from a search result.")
    parts = list(passages(text, PART_CHARACTERS)) or [""]
    if not 0 < part <= len(parts):
        raise ArgumentError(f"`part` is from 1 to {len(parts)} for this page.")
    return f"Part {part} of {len(parts)}:\n{parts[part - 1]}"


def _words(name: str, text: str) -> str:
    if not (words := " ".join(text.split())[:QUERY_CHARACTERS]):
        raise ArgumentError(f"`{name}` is empty. Give the words to look for.")
    return words


def _wiki(
    index: str | os.PathLike[str] | None = None,
    api: str | None = None,
    contact: str | None = None,
    requests_per_minute: float = 200,
) -> Wiki:
    if (index is None) == (api is None):
        raise InputError("Wikipedia search needs either `index`, or `api` with `contact`")
    if index is not None:
        from tool_env.tools.wikipedia.offline import OfflineWiki

        return OfflineWiki(Path(index))
    from tool_env.tools.wikipedia.live import LiveWiki

    return LiveWiki(str(api), contact, requests_per_minute)


class _WikiTool(BuiltinTool):
    def __init__(
        self, action: Callable[..., Any], wiki: Wiki, name: str, cache: CacheSetting
    ) -> None:
        self._made_from = action, wiki, name, cache
        self.rate_limited = wiki.rate_limited
        self._action = functools.partial(action, wiki)
        called_directly = functools.partial(self._action, 60)
        called_directly.__doc__ = action.__doc__
        super().__init__(called_directly, name=name, cache=cache)

    def __reduce__(self) -> tuple[Any, ...]:
        return _WikiTool, self._made_from

    @property
    def identity(self) -> str:
        action, wiki, *_ = self._made_from
        return f"{action.__name__} {wiki.identity}"

    def run(self, arguments: dict[str, Any], timeout: float | None) -> Any:
        return self._action(timeout, **arguments)
