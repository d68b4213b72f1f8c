"""Write an offline index, streaming its pages and using every core."""

import itertools
import multiprocessing
import os
import signal
import uuid
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from pathlib import Path

import msgspec
import tantivy

from tool_env.drafts import check_unused, drafted
from tool_env.errors import InputError
from tool_env.tools.wikipedia.format import (
    ANALYZER,
    FORMAT_VERSION,
    RECORD,
    Record,
    page_key,
    schema,
    spaced,
)
from tool_env.tools.wikipedia.passages import passages
from tool_env.tools.wikipedia.sources import Page

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_WRITER_BYTES = 256_000_000
_BATCH_PAGES = 16


def build_index(pages: Iterable[Page], folder: Path) -> Record:
    """Write an index, which takes the place of any at `folder` only when it is complete."""
    if not _is_index(folder):
        check_unused(folder)
    with drafted(folder) as draft:
        draft.mkdir()
        index = tantivy.Index(schema(), path=str(draft))
        record = write_pages(_plain_in_parallel(pages), index, threads=min(_CORES, 8))
        (draft / RECORD).write_bytes(msgspec.json.encode(record))
    return record


def _is_index(folder: Path) -> bool:
    """Whether the folder holds an index and nothing else, so that replacing it loses nothing."""
    try:
        msgspec.json.decode((folder / RECORD).read_bytes(), type=Record)
        own = set(msgspec.json.decode((folder / ".managed.json").read_bytes(), type=list[str]))
    except (OSError, ValueError):
        return False
    return all(file.name in own | {RECORD} or file.name[0] == "." for file in folder.iterdir())


def write_pages(pages: Iterable[Page], index: tantivy.Index, threads: int) -> Record:
    index.register_tokenizer("words", ANALYZER)
    writer = index.writer(_WRITER_BYTES, threads)
    page_count = passage_count = 0
    try:
        try:
            for page in map(_plain, pages):
                page_count += 1
                for text in passages(page.text):
                    writer.add_document(_document(page, text, passage_count))
                    passage_count += 1
            writer.commit()
        finally:
            writer.wait_merging_threads()
    except InputError:
        raise
    except ValueError as error:  # how tantivy reports a full disk
        raise InputError(f"cannot write the index. Is the disk full? {error}") from None
    if not passage_count:
        raise InputError("there is no page with any text to index")
    return Record(FORMAT_VERSION, page_count, passage_count, uuid.uuid4().hex)


def _document(page: Page, text: str, order: int) -> tantivy.Document:
    document = tantivy.Document()
    document.add_text("words", spaced(f"{page.title}\n{text}"))
    document.add_text("page", page_key(page.title))
    document.add_unsigned("order", order)
    document.add_bytes("passage", msgspec.json.encode((page.title, page.url, text)))
    return document


def _plain_in_parallel(pages: Iterable[Page]) -> Iterator[Page]:
    """The pages in order, with their markup removed by other processes."""
    # A fork would copy tantivy's threads in mid-step. Processes start only if a page needs one.
    context = multiprocessing.get_context("spawn")
    quiet = (signal.SIGINT, signal.SIG_IGN)
    with ProcessPoolExecutor(_CORES, context, signal.signal, quiet) as pool:
        pending: deque[Future[list[Page]]] = deque()
        remaining = iter(pages)
        while batch := list(itertools.islice(remaining, _BATCH_PAGES)):
            if not pending and not any(page.to_plain for page in batch):
                yield from batch
                continue
            pending.append(pool.submit(_plain_batch, batch))
            while pending and (len(pending) > 3 * _CORES or pending[0].done()):
                yield from pending.popleft().result()
        for job in pending:
            yield from job.result()


def _plain_batch(pages: list[Page]) -> list[Page]:
    return [_plain(page) for page in pages]


def _plain(page: Page) -> Page:
    return Page(page.title, page.to_plain(page.text), page.url) if page.to_plain else page
