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
    """Write an index, which appears at `folder` only when it is complete."""
    check_unused(folder)
    with drafted(folder) as draft:
        draft.mkdir()
        index = tantivy.Index(schema(), path=str(draft))
        record = write_pages(_plain_in_parallel(pages), index, threads=min(_CORES, 8))
        (draft / RECORD).write_bytes(msgspec.json.encode(record))
    return record


def write_pages(pages: Iterable[Page], index: tantivy.Index, threads: int) -> Record:
    index.register_tokenizer("words", ANALYZER)
    writer = index.writer(_WRITER_BYTES, threads)
    page_count = passage_count = 0
    try:
        for page in map(_plain, pages):
            page_count += 1
            for text in passages(page.text):
                document = tantivy.Document()
                document.add_text("words", spaced(f"{page.title}\n{text}"))
                document.add_text("page", page_key(page.title))
                document.add_unsigned("order", passage_count)
                document.add_bytes("passage", msgspec.json.encode((page.title, page.url, text)))
                writer.add_document(document)
                passage_count += 1
        writer.commit()
    except ValueError as error:  # how tantivy reports a full disk
        raise (
            error
            if isinstance(error, InputError)
            else InputError(f"cannot write the index: {error}")
        ) from None
    finally:
        writer.wait_merging_threads()
    if not passage_count:
        raise InputError("there is no page with any text to index")
    return Record(FORMAT_VERSION, page_count, passage_count, uuid.uuid4().hex)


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
