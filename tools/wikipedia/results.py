"""What both back ends of the search give."""

import urllib.parse
from typing import Protocol, TypedDict

RESULTS = 5
SNIPPET_CHARACTERS = 200
QUERY_CHARACTERS = 300  # Wikipedia's own limit


class Result(TypedDict):
    title: str
    link: str
    snippet: str


class Wiki(Protocol):
    def search(self, query: str, timeout: float | None) -> list[Result]: ...


def slug(title: str) -> str:
    """A title as MediaWiki writes it in an address."""
    return urllib.parse.quote(title.replace(" ", "_"), safe=";@$!*(),/~:")
