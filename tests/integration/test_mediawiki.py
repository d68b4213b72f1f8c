import json

import pytest

from fakes import call, results, started
from tool_env.tools import ToolUnavailableError, wikipedia_search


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
    assert nothing == odd == []


def test_wrong_address_is_unavailable(mediawiki):
    search = wikipedia_search(
        api=mediawiki.replace("api.php", "absent.php"), contact="me@example.org"
    )
    with pytest.raises(ToolUnavailableError):
        search("lighthouse")
