"""Search an offline index."""

import functools
import hashlib
import math
import threading
from pathlib import Path
from typing import Any

import msgspec
import tantivy
from tantivy import Occur, Query

from tool_env.errors import InputError
from tool_env.tools.wikipedia.format import (
    ANALYZER,
    FORMAT_VERSION,
    RECORD,
    Passage,
    Record,
    page_key,
    schema,
    spaced,
)
from tool_env.tools.wikipedia.results import RESULTS, Result, slug
from tool_env.tools.wikipedia.snippets import snippet

MAX_UNBUILT_BYTES = 50_000_000
_MAX_PAGE_PASSAGES = 200_000

_SCHEMA = schema()
_PASSAGE = msgspec.json.Decoder(Passage)
# Words that make a query a question. They are costly to look up, and say nothing of its subject.
_ASKING = frozenset(
    ANALYZER.analyze(
        "what which who whom whose when where why how many much did does do were has have had been "
        "from his her can would s"
    )
)


class OfflineWiki:
    """An index folder, or a small file of pages that is indexed in memory on first use."""

    rate_limited = False

    def __init__(self, path: Path) -> None:
        self._path = path.resolve()
        self._lock = threading.Lock()
        self._searcher: tantivy.Searcher | None = None
        self._weight = functools.lru_cache(50_000)(self._rarity)
        if path.is_file():
            self.identity = _check_unbuilt(path)
        else:
            self.identity, self._searcher = _open(path)

    def __reduce__(self) -> tuple[Any, ...]:
        return OfflineWiki, (self._path,)

    def search(self, query: str, timeout: float | None) -> list[Result]:
        searcher = self._searcher or self._index_in_memory()
        every = list(dict.fromkeys(ANALYZER.analyze(spaced(query))))
        stems = [stem for stem in every if stem not in _ASKING] or every
        # Term queries take any text; tantivy's query language rejects many real questions.
        terms = [(Occur.Should, Query.term_query(_SCHEMA, "words", stem, "freq")) for stem in stems]
        hits = searcher.search(Query.boolean_query(terms), RESULTS, count=False).hits
        # The stem of "city" is "citi".
        weights = {
            stem[:-1] if stem[2:].endswith("i") else stem: self._weight(stem) for stem in stems
        }
        return [
            Result(
                title=title,
                link=url or f"https://en.wikipedia.org/wiki/{slug(title)}",
                snippet=snippet(text, title, weights),
            )
            for title, url, text in _passages(searcher, hits)
        ]

    def read(self, title: str, timeout: float | None) -> str | None:
        searcher = self._searcher or self._index_in_memory()
        query = Query.term_query(_SCHEMA, "page", page_key(title), "basic")
        if not (count := min(searcher.doc_freq("page", page_key(title)), _MAX_PAGE_PASSAGES)):
            return None
        hits = searcher.search(query, count, False, "order", order=tantivy.Order.Asc).hits
        found = _passages(searcher, hits)
        # Two pages can differ by letter case alone.
        meant = title if any(own == title for own, _, _ in found) else found[0][0]
        return "\n".join(text for own, _, text in found if own == meant)

    def _rarity(self, stem: str) -> float:
        assert self._searcher is not None
        return math.sqrt(
            math.log1p(self._searcher.num_docs / (1 + self._searcher.doc_freq("words", stem)))
        )

    def _index_in_memory(self) -> tantivy.Searcher:
        from tool_env.tools.wikipedia.build import write_pages
        from tool_env.tools.wikipedia.sources import read_pages

        with self._lock:
            if self._searcher is None:
                index = tantivy.Index(_SCHEMA)
                # One thread keeps the passages in order, so ties break the same way in every run.
                write_pages(read_pages(self._path), index, threads=1)
                index.reload()
                self._searcher = index.searcher()
            return self._searcher


def _passages(searcher: tantivy.Searcher, hits: list[Any]) -> list[Passage]:
    return [_PASSAGE.decode(searcher.doc(address)["passage"][0]) for _, address in hits]


def _check_unbuilt(path: Path) -> str:
    """Read a file of pages through, so that a fault in it shows now. Returns its hash."""
    from tool_env.tools.wikipedia.sources import read_pages

    size = 0
    for page in read_pages(path):
        if (size := size + len(page.text.strip())) > MAX_UNBUILT_BYTES:
            raise InputError(f"{path} is too large to index at each start: run `tool-env index`")
    if not size:
        raise InputError(f"{path}: there is no page with any text to index")
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _open(folder: Path) -> tuple[str, tantivy.Searcher]:
    try:
        record = msgspec.json.decode((folder / RECORD).read_bytes(), type=Record)
        if record.format_version == FORMAT_VERSION:
            return record.id, tantivy.Index.open(str(folder)).searcher()
    except (OSError, ValueError) as error:
        raise InputError(
            f"there is no whole index at {folder} ({getattr(error, 'strerror', error)}). "
            f"Build one with `tool-env index SOURCE --out {folder}`."
        ) from None
    raise InputError(
        f"the index at {folder} has format {record.format_version}, from a newer tool-env. Upgrade."
    )
