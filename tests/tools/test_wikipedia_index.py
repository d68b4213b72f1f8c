import json
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fakes import call, results, started, write_lines
from tool_env import InputError
from tool_env.tools import wikipedia_search
from tool_env.tools.wikipedia.index import build_index
from tool_env.tools.wikipedia.pages import PASSAGE_CHARACTERS, Page, passages, read_pages

FILLER = "The town has a market and a mill. " * 100
PAGES = [
    Page("Émile's Town?", f"{FILLER}Its harbour was dredged by Ola Quist in 1911. {FILLER}"),
    *(Page(f"Mill {n}", "A mill grinds grain.", f"https://example.org/{n}") for n in range(9)),
]


@pytest.fixture(scope="module")
def search(tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    build_index(PAGES, folder)
    return wikipedia_search(index=folder)


def test_fact_deep_in_a_long_page_is_in_the_snippet(search):
    first = search("Who dredged the harbour of Emile's town?")[0]
    assert first["title"] == "Émile's Town?"
    assert first["link"] == "https://en.wikipedia.org/wiki/%C3%89mile%27s_Town%3F"
    assert "Ola Quist in 1911" in first["snippet"]
    assert pickle.loads(pickle.dumps(search))("grain") == search("grain")


@given(st.text() | st.text('mill:"()[]+-~*^ ANDOR'))
def test_any_text_is_a_query(search, query):
    found = search("mill " + query)
    assert len(found) == 5
    assert all(len(one["snippet"]) <= 200 for one in found)


def test_empty_query_is_the_models_mistake_and_no_match_is_an_empty_list(search):
    reply = "".join(call("internet_search", query=query) for query in (" ", "zzz", "?"))
    empty, *unmatched = results(started(tools=[search]), reply)
    assert empty.startswith("Error: `query` is empty")
    assert unmatched == ["[]", "[]"]


@given(
    st.lists(
        st.sampled_from(["word ", "End. ", "\n", "x" * 700, "語。", " " * 300]), max_size=400
    ).map("".join)
)
def test_passages_are_short_and_lose_nothing(text):
    pieces = list(passages(text))
    assert all(0 < len(piece) <= PASSAGE_CHARACTERS for piece in pieces)
    assert "".join("".join(pieces).split()) == "".join(text.split())


def test_failed_build_leaves_nothing(tmp_path):
    source = write_lines(tmp_path / "pages.jsonl", [{"title": "A", "text": "a"}, {"title": "B"}])
    with pytest.raises(InputError, match=r"pages.jsonl:2: "):
        build_index(read_pages(source), tmp_path / "index")
    assert list(tmp_path.iterdir()) == [source]


def test_existing_folder_is_not_overwritten_and_newer_format_is_refused(tmp_path):
    build_index(PAGES, tmp_path / "index")
    with pytest.raises(InputError, match="already exists"):
        build_index(PAGES, tmp_path / "index")
    (tmp_path / "index" / "index.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="format 99"):
        wikipedia_search(index=tmp_path / "index")
