import bz2
import gzip
import io
import json
import re
import resource
import signal
import subprocess
import tarfile
from xml.sax.saxutils import escape

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fakes import command, run_cli, shared, wait_until
from tool_env import InputError
from tool_env.tools import wikipedia_page, wikipedia_search
from tool_env.tools.wikipedia.passages import passages
from tool_env.tools.wikipedia.sources import read_pages
from tool_env.tools.wikipedia.wikitext import wikitext_text

TITLE, TEXT = 'The "Old" Mill', "It was built in 1836."
FLASHRAG = json.dumps({"id": "0", "contents": f'"The ""Old"" Mill"\n{TEXT}'}).encode()


def dump(*pages):
    body = "".join(
        f"<page><title>{title}</title><ns>{ns}</ns>{extra}<revision><text>Old.</text></revision>"
        f"<revision><text>{escape(text)}</text></revision></page>"
        for title, ns, extra, text in pages
    )
    site = '<siteinfo><base>https://de.example.org/wiki/Start</base><namespaces><namespace key="6">Datei</namespace></namespaces></siteinfo>'
    return f'<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/">{site}{body}</mediawiki>'.encode()


def tarred(*contents):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for number, data in enumerate(contents):
            member = tarfile.TarInfo(f"deep/{number}.jsonl")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def parquet(rows):
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), buffer)
    return buffer.getvalue()


def plain(path):
    return [
        (page.title, "\n".join(passages(page.to_plain(page.text) if page.to_plain else page.text)))
        for page in read_pages(path)
    ]


XML = dump(
    ("Mill", 0, '<redirect title="x"/>', "#WEITERLEITUNG [[x]]"),
    ("Talk:Mill", 1, "", "Chat."),
    (TITLE, 0, "", "[[Datei:A.jpg|mini|A]]It was '''built''' in [[1836]]."),
)
SOURCES = {
    "a.jsonl": json.dumps({"Title": TITLE, "text": TEXT}).encode(),
    "b.jsonl": json.dumps({"url": "u", "title": TITLE, "body": f"\n{TITLE}\n\n{TEXT}\n"}).encode(),
    "flashrag.jsonl.gz": gzip.compress(FLASHRAG),
    "wiki-18.jsonl.gz": tarred(FLASHRAG),
    "train.parquet": parquet([{"id": "1", "url": "u", "title": TITLE, "text": TEXT}]),
    "dump.xml": XML,
    "dump1.xml-p1p9.bz2": bz2.compress(XML[:99]) + bz2.compress(XML[99:]),
    "page.md": f"---\ntag: x\n---\n# {TITLE}\n\nIt was **built** in [1836](http://a.b).".encode(),
    'The_"Old"_Mill.TXT': f"\ufeff{TEXT}\r\n".encode(),
}


@pytest.mark.parametrize("name", SOURCES)
def test_each_kind_of_source_gives_the_page(tmp_path, name):
    (tmp_path / name).write_bytes(SOURCES[name])
    assert plain(tmp_path / name) == [(TITLE, TEXT)]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.xml.bz2", bz2.compress(XML)[:-9], "ended before"),
        ("a.xml", XML[:-9], "cut short"),
        ("a.xml", b"<html/>", "not a MediaWiki"),
        ("a.jsonl.gz", b"plain", "Not a gzipped"),
        ("a.jsonl.gz", tarred(FLASHRAG, FLASHRAG), "several files"),
        ("a.parquet", b"plain", "a.parquet: "),
        ("a.txt", b"\xff\xfe", "not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_broken_source_is_named(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=message):
        plain(tmp_path / name)


def test_flashrags_doubled_quotes_are_undone(tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps({"contents": '"Mill"\nThe ""Old"" one.'}))
    assert plain(tmp_path / "a.jsonl") == [("Mill", 'The "Old" one.')]


def test_command_indexes_a_folder(tmp_path):
    for name, data in {
        "a/dump.xml": XML,
        "notes.md": b"| Ship | Crew |\n|-|-|\n| Vasa | 145 |",
        ".git/x.txt": b"Vasa",
    }.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_bytes(data)
    assert "2 pages" in run_cli("index", tmp_path / "in", "--out", tmp_path / "out").stdout
    search = wikipedia_search(index=tmp_path / "out")
    assert search("Vasa") == [
        {"title": "notes", "link": "notes.md", "snippet": "Ship; Crew Vasa; 145"}
    ]
    assert search("mill")[0]["link"] == "https://de.example.org/wiki/The_%22Old%22_Mill"
    assert wikipedia_page(index=tmp_path / "out")(TITLE).endswith(TEXT)


@pytest.mark.parametrize(
    ("wikitext", "text"),
    [
        (
            "A<ref name=a/> [[b|c]]s<ref>{{cite web|x}}</ref><!-- d --> &amp; [http://e f].",
            "A cs & f.",
        ),
        (
            "[[File:A.jpg|thumb|A [[b]]]][[Category:C]][[fr:D]][[Star Trek: Voyager]]",
            "Star Trek: Voyager",
        ),
        (
            "Born ({{IPA-en|x}}; {{birth date|df=y|1809|2|12}}){{cn|date=May}}",
            "Born (12 February 1809)",
        ),
        (
            "{{convert|5|to|7|km|mi}}, {{convert|9|m|ft|0}}, {{frac|1|1|2}}, 10<sup>6</sup>",
            "5 to 7 km, 9 m, 1 1/2, 10^6",
        ),
        (
            "{{Infobox ship\n| image = A.jpg\n| crew_size = 145\n| owner = {{ubl|[[A]]|B}}<br>C\n| fate =\n}}",
            "crew size: 145\nowner: A, B, C",
        ),
        (
            '{| class="a"\n! Year !! Film\n|-\n| rowspan="2" | 1931 || A\n|-\n| style="b" | B\n|}',
            "Year; Film\n1931; A\n1931; B",
        ),
        (
            "== Life ==\n* One\n== References ==\n* Two\n=== More ===\nThree\n== Death ==",
            "Life\nOne\nDeath",
        ),
    ],
)
def test_wikitext_keeps_its_facts_and_loses_its_markup(wikitext, text):
    assert "\n".join(passages(wikitext_text(wikitext))) == text


PIECES = [
    "{{",
    "}}",
    "[[",
    "]]",
    "|",
    "=",
    "\n",
    "{|",
    "|}",
    "|-",
    "<ref>",
    "</ref>",
    "convert",
    "birth date",
    "13",
    "1",
    "²",
    "Infobox",
    "''",
    "a",
    "&#x0;",
    "&#xD800;",
]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_any_wikitext_gives_text_that_can_be_stored(wikitext):
    assert b"{{" not in wikitext_text(wikitext).encode()


@pytest.mark.parametrize(
    "name", ["enwiki-pages-articles-shortened.xml.bz2", "enwiki-table-markup.xml.bz2"]
)
def test_real_dump_leaves_no_markup(name):
    pages = plain(shared(f"wikipedia/dumps/{name}"))
    markup = re.compile(r"\{\{|\[\[|</?ref|'''|&nbsp;|\bstyle=|colspan|\d+px|#REDIRECT")
    assert len(pages) in (106, 5)
    assert [(title, found[0]) for title, text in pages if (found := markup.search(text))] == []


def test_previous_index_is_replaced_only_by_a_whole_one(tmp_path):
    out, big = tmp_path / "wiki", tmp_path / "big.jsonl"
    (tmp_path / "old.xml").write_bytes(XML)
    (tmp_path / "cut.xml.bz2").write_bytes(bz2.compress(XML)[:-9])
    big.write_text(
        "".join(f'{{"title": "Mill {n}", "text": "Built in {n}."}}\n' for n in range(150_000))
    )
    run_cli("index", tmp_path / "old.xml", "--out", out)

    assert "cut.xml.bz2: " in run_cli("index", tmp_path / "cut.xml.bz2", "--out", out).stderr
    full = run_cli(
        "index",
        big,
        "--out",
        out,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
    )
    assert (full.returncode, "Is the disk full?" in full.stderr) == (2, True)
    with subprocess.Popen(
        command("index", *[big] * 20, "--out", out), stderr=subprocess.PIPE, text=True
    ) as job:
        wait_until(lambda: any(tmp_path.glob(".wiki.draft/draft/*.store")))
        job.send_signal(signal.SIGINT)
        assert "is as it was" in job.communicate(timeout=60)[1]
    assert [one["title"] for one in wikipedia_search(index=out)("mill")] == [TITLE]

    assert run_cli("index", big, "--out", out).returncode == 0
    assert wikipedia_search(index=out)("mill 77")[0]["title"] == "Mill 77"
    assert not list(tmp_path.glob(".*"))
