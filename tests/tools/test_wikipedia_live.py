"""The live search against a scripted server, for faults. tests/integration has a real MediaWiki."""

import time
import urllib.parse

import pytest

from fakes import call, http_server, json_lines, results, shared, started
from tool_env.tools import ToolUnavailableError, wikipedia_search
from tool_env.tools.wikipedia import live

HIT = {
    "title": "AT&T / Bell",
    "snippet": '<span class="searchmatch">AT</span>&amp;T &lt;b&gt;' + "x" * 300,
}
FOUND = (200, {"query": {"search": [HIT]}})
SEARCH = call("internet_search", query="a&b=c")


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(live, "PAUSES", (0.0, 0.0))
    monkeypatch.setattr(live, "REQUESTS_A_MINUTE", 60_000)


def search_at(url):
    return wikipedia_search(api=f"{url}/w/api.php", contact="me@example.org")


def test_request_and_result():
    seen = []
    with http_server(
        lambda handler, _: seen.append((handler.path, handler.headers)) or FOUND
    ) as url:
        (result,) = search_at(url)("a&b=c")
    path, headers = seen[0]
    assert urllib.parse.parse_qs(path.partition("?")[2])["srsearch"] == ["a&b=c"]
    assert "me@example.org" in headers["User-Agent"]
    assert result == {
        "title": "AT&T / Bell",
        "link": f"{url}/wiki/AT%26T_/_Bell",
        "snippet": "AT&T <b>" + "x" * 192,
    }


@pytest.mark.parametrize(
    "fault",
    [(429, "slow down"), (200, {"error": {"code": "maxlag"}}), (503, ""), (200, "<html>"), None],
)
def test_r8_error_is_retried_then_unavailable_and_never_cached(fault):
    replies = [fault] * 4 + [FOUND]
    with http_server(lambda *_: replies.pop(0)) as url:
        search = search_at(url)
        with pytest.raises(ToolUnavailableError):
            started(tools=[search]).step(SEARCH)
        assert "Bell" in results(started(tools=[search]), SEARCH)[0]


def test_r9_waiting_for_the_rate_limit_or_a_retry_is_not_a_timeout(monkeypatch):
    monkeypatch.setattr(live, "REQUESTS_A_MINUTE", 600)
    arrivals = []

    def answer(*_):
        arrivals.append(time.monotonic())
        return (429, "", {"Retry-After": 1}) if len(arrivals) == 1 else FOUND

    with http_server(answer) as url:
        env = started(tools=[search_at(url)], tool_timeout=0.5)
        found = results(env, "".join(call("internet_search", query=str(n)) for n in range(8)))
    assert all("Bell" in one for one in found)
    assert arrivals[1] - arrivals[0] >= 1
    assert arrivals[-1] - arrivals[1] >= 0.6


def test_search_that_times_out_is_unavailable():
    with (
        http_server(lambda *_: time.sleep(1)) as url,
        pytest.raises(ToolUnavailableError, match="Timeout"),
    ):
        started(tools=[search_at(url)], tool_timeout=0.05).step(SEARCH)


def test_recorded_replies_of_wikipedia_are_read():
    for row in json_lines(shared("wikipedia/api_replies.jsonl")):
        with http_server(lambda *_, row=row: (row.get("status", 200), row["body"])) as url:
            if "error" in row["body"]:
                with pytest.raises(ToolUnavailableError):
                    search_at(url)("a")
                continue
            found = search_at(url)("a")
        assert [one["title"] for one in found] == [
            one["title"] for one in row["body"]["query"]["search"][:5]
        ]
        assert not any("<span" in one["snippet"] or "&quot;" in one["snippet"] for one in found)
