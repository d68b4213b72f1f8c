"""What both back ends give: offline and live."""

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
    rate_limited: bool
    identity: str
    """Differs between wikis that can give different results."""

    def search(self, query: str, timeout: float | None) -> list[Result]: ...

    def read(self, title: str, timeout: float | None) -> str | None:
        """A page's plain text, or None if there is no such page."""


def slug(title: str) -> str:
    """A title as MediaWiki writes it in an address."""
    return urllib.parse.quote(title.replace(" ", "_"), safe=";@$!*(),/~:")
