import json

import pytest
import requests

from fakes import call, results, started
from tool_env.tools import ToolUnavailableError, wikipedia_page, wikipedia_search


def test_search(mediawiki):
    env = started(tools=[wikipedia_search(api=mediawiki, contact="me@example.org")])
    queries = ("lighthouse", "zzzz", 'a "b & (c')
    found, nothing, odd = map(
        json.loads, results(env, "".join(call("internet_search", query=q) for q in queries))
    )
    by_title = {one["title"]: one for one in found}
    assert by_title.keys() == {"Salt & Pepper", "Harbour"}
    assert by_title["Salt & Pepper"]["link"].endswith("Salt_%26_Pepper")
    assert all("lighthouse" in one["snippet"] and "<" not in one["snippet"] for one in found)
    assert "It opened in 1911" in requests.get(by_title["Salt & Pepper"]["link"], timeout=60).text
    assert nothing == odd == []


def test_wrong_address_is_unavailable(mediawiki):
    search = wikipedia_search(
        api=mediawiki.replace("api.php", "absent.php"), contact="me@example.org"
    )
    with pytest.raises(ToolUnavailableError):
        search("lighthouse")


def test_read_page(mediawiki):
    env = started(tools=[wikipedia_page(api=mediawiki, contact="me@example.org")])
    calls = [
        {"title": "Salt & Pepper"},
        {"title": "Port", "part": 3},
        {"title": "Absent"},
        {"title": "a|b"},
    ]
    short, last, *missing = results(env, "".join(call("read_page", **one) for one in calls))
    assert short == "Part 1 of 1:\nSalt & Pepper is a lighthouse café. It opened in 1911."
    assert last.startswith("Part 3 of 3:\n")
    assert last.endswith("It was dredged in 1923.\nYear; Depth\n1923; 9 m")
    assert all(one.startswith("Error: there is no page") for one in missing)


@pytest.mark.parametrize(
    ("status", "outcome"),
    [
        ("warning cirrussearch-timed-out", "unavailable"),
        ("fatal cirrussearch-backend-error", "unavailable"),
        ("fatal cirrussearch-too-busy-error", "unavailable"),
        ("warning cirrussearch-regex-timed-out", "Use plain words"),
        ("fatal cirrussearch-regex-too-complex-error", "Use plain words"),
        ("fatal cirrussearch-regex-syntax-error", "Use plain words"),
        ("fatal cirrussearch-parse-error", "Use plain words"),
        ("warning cirrussearch-parse-error-double-negation", "Harbour"),
    ],
)
def test_search_status_falls_on_whoever_caused_it(mediawiki, monkeypatch, status, outcome):
    monkeypatch.setattr("tool_env.tools.wikipedia.live.PAUSES", (0.01,))
    env = started(tools=[wikipedia_search(api=mediawiki, contact="me@example.org")])
    if outcome == "unavailable":
        with pytest.raises(ToolUnavailableError, match=status.split("-", 1)[1].replace("-", ".")):
            env.step(call("internet_search", query=status))
    else:
        assert outcome in results(env, call("internet_search", query=status))[0]
