"""The offline index: its format, how it is written, and how it is searched."""

import json
import math
import os
import tempfile
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tantivy
from tantivy import Filter, Occur, Query

from tool_env.errors import InputError
from tool_env.tools.wikipedia.pages import Page, passages, read_pages
from tool_env.tools.wikipedia.results import RESULTS, Result, slug
from tool_env.tools.wikipedia.snippets import snippet

FORMAT_VERSION = 1
MAX_UNBUILT_BYTES = 50_000_000
_RECORD = "index.json"

_ANALYZER = (
    tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple())
    .filter(Filter.remove_long(60))
    .filter(Filter.lowercase())
    .filter(Filter.ascii_fold())
    .filter(Filter.stopword("english"))
    .filter(Filter.stemmer("english"))
    .build()
)


def build_index(pages: Iterable[Page], folder: Path) -> int:
    """Write an index, which appears at `folder` only when complete. Returns its passage count."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder}: this already exists. Remove it, or give another --out.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{folder.name}-", dir=folder.parent) as scratch:
        (draft := Path(scratch, "index")).mkdir()
        count = _write(pages, draft).searcher().num_docs
        record = {"format_version": FORMAT_VERSION, "passages": count}
        (draft / _RECORD).write_text(json.dumps(record))
        draft.replace(folder)
    return count


def _write(pages: Iterable[Page], folder: Path | None) -> tantivy.Index:
    schema = tantivy.SchemaBuilder()
    # Title and text share one field: a field for the title alone lowers recall.
    schema.add_text_field("words", tokenizer_name="words", index_option="freq")
    schema.add_bytes_field("passage", stored=True)
    index = tantivy.Index(schema.build(), path=str(folder) if folder else None)
    index.register_tokenizer("words", _ANALYZER)
    # One thread keeps the passages in order, so that ties break the same way in every build.
    writer = index.writer(num_threads=1)
    try:
        for page in pages:
            for text in passages(page.text):
                document = tantivy.Document(words=f"{page.title}\n{text}")
                document.add_bytes("passage", json.dumps([page.title, page.url, text]).encode())
                writer.add_document(document)
        writer.commit()
    finally:
        writer.wait_merging_threads()
    index.reload()
    if not index.searcher().num_docs:
        raise InputError("there is no page with any text to index")
    return index


class OfflineWiki:
    """Searches an index folder, or a small file of pages that it indexes on first use."""

    def __init__(self, path: Path) -> None:
        self._path = path.resolve()
        self._lock = threading.Lock()
        self._opened: tuple[tantivy.Schema, tantivy.Searcher] | None = None
        if path.is_file():
            if path.stat().st_size > MAX_UNBUILT_BYTES:
                raise InputError(
                    f"{path} is too large to index at each start: run `tool-env index`"
                )
            if not sum(len(page.text.strip()) for page in read_pages(path)):
                raise InputError(f"{path}: there is no page with any text to index")
        else:
            self._open()

    def __reduce__(self) -> tuple[Any, ...]:
        return OfflineWiki, (self._path,)

    def search(self, query: str, timeout: float | None) -> list[Result]:
        schema, searcher = self._opened or self._open()
        stems = dict.fromkeys(_ANALYZER.analyze(query))
        # Term queries take any text; tantivy's query language rejects many real questions.
        terms = [(Occur.Should, Query.term_query(schema, "words", stem, "freq")) for stem in stems]
        hits = searcher.search(Query.boolean_query(terms), RESULTS, count=False).hits
        weights = {
            stem.removesuffix("i"): math.log(
                searcher.num_docs / (1 + searcher.doc_freq("words", stem)) + 1
            )
            for stem in stems
        }
        results = []
        for _, address in hits:
            title, url, text = json.loads(searcher.doc(address)["passage"][0])
            link = url or f"https://en.wikipedia.org/wiki/{slug(title)}"
            results.append(Result(title=title, link=link, snippet=snippet(text, weights)))
        return results

    def _open(self) -> tuple[tantivy.Schema, tantivy.Searcher]:
        with self._lock:
            if self._opened is None:
                path = self._path
                index = _write(read_pages(path), None) if path.is_file() else _open_folder(path)
                self._opened = index.schema, index.searcher()
            return self._opened


def _open_folder(folder: Path) -> tantivy.Index:
    rebuild = f"Build one with `tool-env index PAGES --out {folder}`."
    try:
        version = json.loads((folder / _RECORD).read_bytes())["format_version"]
        if version == FORMAT_VERSION:
            return tantivy.Index.open(os.fspath(folder))
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"there is no whole index at {folder}. {rebuild}") from None
    raise InputError(f"the index at {folder} has format {version}, from a newer tool-env. Upgrade.")
