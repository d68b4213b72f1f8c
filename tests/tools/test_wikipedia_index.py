import json
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fakes import call, json_lines, results, shared, started, write_lines
from tool_env import InputError
from tool_env.tools import wikipedia_page, wikipedia_search
from tool_env.tools.wikipedia.build import build_index
from tool_env.tools.wikipedia.passages import PASSAGE_CHARACTERS, passages
from tool_env.tools.wikipedia.snippets import snippet
from tool_env.tools.wikipedia.sources import Page, read_pages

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


def test_folder_with_other_files_is_not_overwritten_and_newer_format_is_refused(tmp_path):
    build_index(PAGES, tmp_path / "index")
    (tmp_path / "index" / "notes.txt").write_text("Mine.")
    with pytest.raises(InputError, match="already exists"):
        build_index(PAGES, tmp_path / "index")
    (tmp_path / "index" / "index.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="format 99"):
        wikipedia_search(index=tmp_path / "index")


def test_page_is_read_whole_and_in_order(tmp_path):
    text = " ".join(f"Fact number {n}." for n in range(1000))
    build_index(
        [Page("RED", "Other."), Page("Red", text), *PAGES, Page("Red", "The end.")], tmp_path
    )
    read = pickle.loads(pickle.dumps(wikipedia_page(index=tmp_path)))
    assert read("RED") == "Part 1 of 1:\nOther."
    assert read("mill_3") == "Part 1 of 1:\nA mill grinds grain."
    count = int(read("Red").split(":")[0].split()[-1])
    whole = " ".join(read("Red", part).partition("\n")[2] for part in range(1, count + 1))
    assert whole.split() == f"{text} The end.".split()
    missing, beyond = results(
        started(tools=[read]),
        call("read_page", title="Blue") + call("read_page", title="Red", part=99),
    )
    assert missing.startswith("Error: there is no page")
    assert beyond == f"Error: `part` is from 1 to {count} for this page."


def test_other_scripts_and_question_words_alone_are_searched(tmp_path):
    pages = [
        Page("東京", "東京は日本の首都です。"),
        Page("Москва", "Москва — столица."),
        Page("The Who", "A band."),
    ]
    build_index(pages, tmp_path)
    search = wikipedia_search(index=tmp_path)
    assert [search(query)[0]["title"] for query in ("日本の首都", "СТОЛИЦА", "the who")] == [
        page.title for page in pages
    ]


@given(
    st.lists(
        st.sampled_from(["mill", "1,234,567", "harbour.", "The", "x" * 12, "\n"]),
        min_size=1,
        max_size=150,
    )
)
def test_snippet_is_a_run_of_whole_words(words):
    for text in passages(" ".join(words)):
        found = snippet(text, "Title", {"harbour": 2, "mill": 1})
        assert 0 < len(found) <= 200
        assert f" {found} " in f" {text} ".replace("\n", " ")


def test_recall_and_snippets_meet_their_targets(tmp_path):
    path = shared("wikipedia/passages.jsonl")
    build_index(
        (Page(row["title"], row["text"], str(row["id"])) for row in json_lines(path)), tmp_path
    )
    search = wikipedia_search(index=tmp_path)
    found = [
        (row, search(row["question"])) for row in json_lines(shared("wikipedia/questions.jsonl"))
    ]
    recalled = [any(int(one["link"]) in row["passage_ids"] for one in hits) for row, hits in found]
    held = [
        any(row["answers"][0] in one["snippet"] for one in hits)
        for row, hits in found
        if row["source"] == "xquad"
    ]
    assert sum(recalled) / len(recalled) >= 0.93
    assert sum(held) / len(held) >= 0.75
