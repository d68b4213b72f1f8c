"""The live search against a scripted server, for faults. tests/integration has a real MediaWiki."""

import itertools
import multiprocessing
import time
import urllib.parse

import pytest

from fakes import (
    ScriptedEngine,
    call,
    collect,
    http_server,
    json_lines,
    make_env,
    results,
    shared,
    started,
)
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


def search_at(url, rate=60_000, **options):
    return wikipedia_search(
        api=f"{url}/w/api.php", contact="me@example.org", requests_per_minute=rate, **options
    )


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
    [
        (429, "slow down"),
        (200, {"errors": [{"code": "maxlag"}]}),
        (200, {"warnings": [{"code": "cirrussearch-timed-out"}], "query": {"search": []}}),
        (503, ""),
        (200, "<html>"),
        None,
    ],
)
def test_r8_error_is_retried_then_unavailable_and_never_cached(fault):
    replies = [fault] * 4 + [FOUND]
    with http_server(lambda *_: replies.pop(0)) as url:
        search = search_at(url)
        with pytest.raises(ToolUnavailableError):
            started(tools=[search]).step(SEARCH)
        assert "Bell" in results(started(tools=[search]), SEARCH)[0]


def test_r9_waiting_for_the_rate_limit_or_a_retry_is_not_a_timeout():
    arrivals = []

    def answer(*_):
        arrivals.append(time.monotonic())
        return (429, "", {"Retry-After": 1}) if len(arrivals) == 1 else FOUND

    with http_server(answer) as url:
        env = started(tools=[search_at(url, 600)], tool_timeout=0.5)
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


def test_r9_all_of_512_queued_episodes_get_their_results(smol):
    numbers = itertools.count()
    engine = ScriptedEngine(
        smol, [lambda _: call("internet_search", query=str(next(numbers))), "3"]
    )
    with http_server(lambda *_: FOUND) as url:
        env = make_env(tools=[search_at(url, 12_000)], tool_timeout=1)
        (group,) = collect(env, engine, group_size=512, concurrency=512)
    assert max(one.turns[0].tool_seconds for one in group.trajectories) > 1
    assert all("Bell" in one.messages[2]["content"] for one in group.trajectories)


def test_processes_share_one_rate_limit():
    arrivals = []
    with http_server(lambda *_: arrivals.append(time.monotonic()) or FOUND) as url:
        search = search_at(url, 600)
        workers = [
            multiprocessing.get_context("fork").Process(target=search, args=("a",))
            for _ in range(5)
        ]
        for step in ("start", "join"):
            for worker in workers:
                getattr(worker, step)()
    assert len(arrivals) == 5
    assert arrivals[-1] - arrivals[0] >= 0.3


def test_links_follow_the_wikis_own_article_path():
    general = {"articlepath": "/de/index.php?title=$1"}
    with http_server(
        lambda *_: (200, {"query": {"general": general, "search": [{"title": "Köln"}]}})
    ) as url:
        assert search_at(url)("Dom")[0]["link"] == f"{url}/de/index.php?title=K%C3%B6ln"


def test_later_run_reads_the_disk_cache_but_another_wiki_does_not(tmp_path):
    asked, cache = [], tmp_path / "cache.db"
    answer = lambda *_: asked.append(1) or FOUND
    with http_server(answer) as url, http_server(answer) as other:
        found = [
            results(started(tools=[search_at(one, cache=cache)]), SEARCH)
            for one in (url, url, other)
        ]
    assert found[0] == found[1] != found[2]
    assert len(asked) == 2
