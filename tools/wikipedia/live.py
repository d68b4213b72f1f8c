"""Search and read through a MediaWiki's API, at a rate that Wikimedia allows."""

import functools
import os
import urllib.parse
from importlib.metadata import version
from typing import Any

import requests

from tool_env.errors import InputError, ToolUnavailableError, public_url
from tool_env.retry import retry_after
from tool_env.tools.signature import ArgumentError
from tool_env.tools.wikipedia.gate import MAX_PAUSE, Gate
from tool_env.tools.wikipedia.html import html_text, inline_text
from tool_env.tools.wikipedia.results import RESULTS, SNIPPET_CHARACTERS, Result, slug

PAUSES = (1.0, 2.0, 4.0, 8.0)  # seconds before each retry, unless the server names a time

_NO_PAGE = {"missingtitle", "invalidtitle", "pagecannotexist"}
# CirrusSearch's refusals of a query's own syntax. Trying again would not help; rewording would.
_BAD_QUERY = (
    "cirrussearch-regex-syntax",
    "cirrussearch-regex-too-complex",
    "cirrussearch-parse-error",
    "cirrussearch-query-too-long",
)


class LiveWiki:
    rate_limited = True

    def __init__(self, api: str, contact: str | None, requests_per_minute: float) -> None:
        self.identity = public_url(api)
        address = urllib.parse.urlsplit(self.identity)
        if address.scheme not in ("http", "https") or not address.hostname:
            raise InputError(
                f"`api` is like https://en.wikipedia.org/w/api.php, not {self.identity!r}"
            )
        if not contact or not contact.strip() or not contact.isascii() or not contact.isprintable():
            raise InputError("the live API needs `contact`: your e-mail or web address, in ASCII")
        if not requests_per_minute > 0:
            raise InputError("`requests_per_minute` must be above 0")
        # A wiki's bare address stands for its API, where Wikimedia keeps it.
        self._api = api if address.path.strip("/") else f"{api.rstrip('/')}/w/api.php"
        self._gate = Gate(address.netloc, requests_per_minute)
        self._article_path: str | None = None
        self._headers = {"User-Agent": f"tool-env/{version('tool-env')} ({contact.strip()})"}

    def search(self, query: str, timeout: float | None) -> list[Result]:
        parameters = {"list": "search", "srsearch": query, "srlimit": RESULTS, "srwhat": "text"}
        if self._article_path is None:  # the first search also asks where the pages are
            parameters["meta"] = "siteinfo"
        found = self._ask("query", parameters, timeout)
        if self._article_path is None:
            self._article_path = found.get("general", {}).get("articlepath", "/wiki/$1")
        address = urllib.parse.urljoin(self.identity, self._article_path)
        return [
            Result(
                title=hit["title"],
                link=address.replace("$1", slug(hit["title"])),
                snippet=inline_text(hit.get("snippet", ""))[:SNIPPET_CHARACTERS],
            )
            for hit in found["search"][:RESULTS]
        ]

    def read(self, title: str, timeout: float | None) -> str | None:
        parameters = {"page": title, "prop": "text", "redirects": 1, "formatversion": 2}
        page = self._ask("parse", parameters, timeout)
        return None if page is None else html_text(page["text"])

    def _ask(self, action: str, parameters: dict[str, Any], timeout: float | None) -> Any:
        """The action's result, or None for a missing page. An error is never an empty result."""
        # Only with an `errorformat` does a warning have a code.
        parameters = {"action": action, "format": "json", "errorformat": "plaintext", **parameters}
        for pause in (*PAUSES, 0.0):
            with self._gate.turn():
                try:
                    reply = _session(os.getpid(), self.identity).get(
                        self._api, params=parameters, headers=self._headers, timeout=timeout
                    )
                    pause = retry_after(reply.headers) or pause
                    reply.raise_for_status()
                    body = reply.json()
                    if (problem := _problem_in(body, action)) is None:
                        return body.get(action)
                except requests.HTTPError:
                    problem = f"HTTP {reply.status_code}"
                    if reply.status_code < 500 and reply.status_code not in (408, 429):
                        break
                except requests.RequestException as error:
                    problem = type(error).__name__
                self._gate.hold(pause)
                if pause > MAX_PAUSE:
                    problem += f", with a request to wait {pause:.0f} s"
                    break
        raise ToolUnavailableError(f"{self.identity} is unavailable: {problem}")


def _problem_in(body: dict[str, Any], action: str) -> str | None:
    """What went wrong, in an answer with status 200."""
    error = (body.get("errors") or [body.get("error", {})])[0]
    # A search that ran out of time gives what it had found by then, and only a warning.
    warnings = str(body.get("warnings"))
    if str(error.get("code")).startswith(_BAD_QUERY) or "cirrussearch-regex-timed-out" in warnings:
        raise ArgumentError("the search cannot read this query. Use plain words.")
    if "cirrussearch-timed-out" in warnings:
        return "the search timed out"
    if action in body or error.get("code") in _NO_PAGE:
        return None
    return f"the API answered {error or body!s:.200}"


@functools.cache
def _session(process: int, api: str) -> requests.Session:
    """Connections are kept open, but never shared with a forked process."""
    return requests.Session()
