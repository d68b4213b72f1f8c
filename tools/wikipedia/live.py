"""Search through a MediaWiki's API, at a rate that Wikimedia allows."""

import contextlib
import threading
import time
import urllib.parse
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

import requests
from bs4 import BeautifulSoup

from tool_env.errors import InputError, ToolUnavailableError
from tool_env.retry import retry_after
from tool_env.tools.wikipedia.results import RESULTS, SNIPPET_CHARACTERS, Result, slug

REQUESTS_A_MINUTE = 200
PAUSES = (1.0, 2.0, 4.0, 8.0)  # seconds before each retry, unless the server names a time
MAX_PAUSE = 600.0


class LiveWiki:
    def __init__(self, api: str, contact: str | None) -> None:
        address = urllib.parse.urlsplit(api)
        if address.scheme not in ("http", "https") or not address.hostname:
            raise InputError(f"`api` is like https://en.wikipedia.org/w/api.php, not {api!r}")
        if not contact or not contact.isascii() or not contact.isprintable():
            raise InputError("the live API needs `contact`: your e-mail or web address, in ASCII")
        self._api = api
        self._host = address.netloc.rpartition("@")[2]
        self._pages = f"{address.scheme}://{self._host}/wiki/"
        self._headers = {"User-Agent": f"tool-env/{version('tool-env')} ({contact.strip()})"}

    def search(self, query: str, timeout: float | None) -> list[Result]:
        parameters = {"list": "search", "srsearch": query, "srlimit": RESULTS, "srwhat": "text"}
        return [
            Result(
                title=hit["title"],
                link=self._pages + slug(hit["title"]),
                snippet=_plain(hit.get("snippet", ""))[:SNIPPET_CHARACTERS],
            )
            for hit in self._query(parameters, timeout)["search"][:RESULTS]
        ]

    def _query(self, parameters: dict[str, Any], timeout: float | None) -> Any:
        """The API's `query` object. An error is tried again, and is never an empty result."""
        parameters = {"action": "query", "format": "json", **parameters}
        gate = _gate(self._host)
        for pause in (*PAUSES, 0.0):
            with gate.turn() as session:
                try:
                    reply = session.get(
                        self._api, params=parameters, headers=self._headers, timeout=timeout
                    )
                    pause = retry_after(reply.headers) or pause
                    reply.raise_for_status()
                    body = reply.json()
                    if "query" in body:
                        return body["query"]
                    problem = f"the API answered {body.get('error', body)!s:.200}"
                except requests.HTTPError:
                    problem = f"HTTP {reply.status_code}"
                    if reply.status_code < 500 and reply.status_code not in (408, 429):
                        break
                except requests.RequestException as error:
                    problem = type(error).__name__
                if pause > MAX_PAUSE:
                    problem += f", with a request to wait {pause:.0f} s"
                    break
                gate.hold(pause)
        raise ToolUnavailableError(f"the search at {self._host} is unavailable: {problem}")


class _Gate:
    """One request at a time to a host, evenly spaced, for every tool in the process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._session = requests.Session()
        self._opens = 0.0

    @contextlib.contextmanager
    def turn(self) -> Iterator[requests.Session]:
        with self._lock:
            time.sleep(max(0.0, self._opens - time.monotonic()))
            self.hold(60 / REQUESTS_A_MINUTE)
            yield self._session

    def hold(self, seconds: float) -> None:
        self._opens = max(self._opens, time.monotonic() + seconds)


_GATES: dict[str, _Gate] = {}


def _gate(host: str) -> _Gate:
    return _GATES.get(host) or _GATES.setdefault(host, _Gate())


def _plain(snippet: str) -> str:
    # Without a tag, BeautifulSoup warns about a snippet that looks like an address.
    return " ".join(BeautifulSoup(f"<p>{snippet}</p>", "html.parser").get_text().split())
