"""Read pages from what people download: XML dumps, parquet, JSON Lines, text and Markdown."""

import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from tool_env.errors import InputError
from tool_env.files import format_of, open_bytes, open_text
from tool_env.rows import Row, read_rows
from tool_env.tools.wikipedia.html import markdown_text
from tool_env.tools.wikipedia.results import slug
from tool_env.tools.wikipedia.wikitext import wikitext_text

_TEXT = (".txt", ".md", ".markdown")
_ROWS = (".jsonl", ".ndjson", ".json", ".parquet", ".csv", ".tsv")
_MAX_TEXT_BYTES = 100_000_000
_HEADING = re.compile(r"\s*# +(.+)")
_FRONT_MATTER = re.compile(r"\A---\n.*?\n---\n", re.DOTALL)
_REDIRECT = re.compile(r"\s*#REDIRECT", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Page:
    title: str
    text: str
    url: str = ""
    to_plain: Callable[[str], str] | None = None
    """Removes the text's markup, if it has any. That is slow, so it is left to other processes."""


def source_files(source: Path) -> list[tuple[Path, str]]:
    """The files in a source, each with the name that a page from it is linked by."""
    if not source.is_dir():
        if not source.is_file():
            raise InputError(f"{source}: there is no such file or folder")
        return [(source, source.name)]
    named = [(path, path.relative_to(source).as_posix()) for path in sorted(source.rglob("*"))]
    files = [
        (path, name)
        for path, name in named
        if format_of(path) in (".xml", *_TEXT, *_ROWS) and path.is_file() and "/." not in f"/{name}"
    ]
    if not files:
        raise InputError(f"{source}: found no text, Markdown, JSON Lines, parquet or XML file here")
    return files


def read_pages(path: Path, name: str = "") -> Iterator[Page]:
    # The parts of a large dump are named like enwiki-pages-articles1.xml-p1p41242.bz2.
    if format_of(path).startswith(".xml"):
        return _dump(path)
    if format_of(path) in _TEXT:
        return iter([_document(path, name)])
    rows = read_rows(path, ["title", "contents"])
    return (page for where, row in rows if (page := _row(row, where)))


def _row(row: Row, where: str) -> Page | None:
    title, text = row.get("title"), row.get("text", row.get("body"))
    if text is None and isinstance(contents := row.get("contents"), str):
        # FlashRAG and Search-R1 give the title as the first line, often quoted as in CSV.
        first, _, text = contents.strip().partition("\n")
        first = first.strip()
        if title is None and text:
            quoted = len(first) > 1 and first[0] == first[-1] == '"'
            title = first[1:-1].replace('""', '"') if quoted else first
            text = text.replace('""', '"') if quoted else text
        elif first.strip('"') != title:
            title, text = title or "", contents
    if not isinstance(title, str | int) or not isinstance(text, str):
        raise InputError(
            f"{where}: a page needs `title` with `text` or `body`, or else `contents`. "
            f"This row has: {', '.join(row) or 'nothing'}."
        )
    title = " ".join(str(title).split())
    text = text.lstrip().removeprefix(f"{title}\n")
    return None if _REDIRECT.match(text) else Page(title, text, str(row.get("url", "")))


def _document(path: Path, name: str) -> Page:
    with open_text(path) as file:
        text = file.read(_MAX_TEXT_BYTES + 1)
    if len(text) > _MAX_TEXT_BYTES:
        raise InputError(
            f"{path}: a text file is one page, of at most {_MAX_TEXT_BYTES:,} characters"
        )
    title = path.name[: path.name.lower().rindex(format_of(path))].replace("_", " ")
    if format_of(path) == ".txt":
        return Page(title, text, name)
    text = _FRONT_MATTER.sub("", text)
    if heading := _HEADING.match(text):
        title, text = markdown_text(heading[0]).strip(), text[heading.end() :]
    return Page(title, text, name, markdown_text)


def _dump(path: Path) -> Iterator[Page]:
    base, to_plain = "", functools.partial(wikitext_text, hidden=())
    with open_bytes(path) as file:
        try:
            events = ElementTree.iterparse(file, ("start", "end"))
            _, root = next(events)
            if not root.tag.endswith("mediawiki"):
                raise InputError(f"{path}: this is not a MediaWiki XML dump")
            for event, element in events:
                if event == "end" and element.tag.endswith("}siteinfo"):
                    base = element.findtext("{*}base", "").rpartition("/")[0]
                    # What this wiki calls files and categories, whose links are not text.
                    spaces = element.iterfind("{*}namespaces/{*}namespace")
                    hidden = [
                        str(one.text).lower() for one in spaces if one.get("key") in ("6", "14")
                    ]
                    to_plain = functools.partial(wikitext_text, hidden=hidden)
                elif event == "end" and element.tag.rpartition("}")[2] == "page":
                    title, texts = (
                        element.findtext("{*}title", ""),
                        element.findall("{*}revision/{*}text"),
                    )
                    text = (texts and texts[-1].text) or ""
                    redirect = element.find("{*}redirect") is not None or _REDIRECT.match(text)
                    if element.findtext("{*}ns", "0") == "0" and not redirect:
                        yield Page(title, text, base and f"{base}/{slug(title)}", to_plain)
                    root.clear()
        except ElementTree.ParseError as error:
            raise InputError(
                f"{path}:{error.position[0]}: the XML is broken or cut short: {error}"
            ) from None
