"""`tool-env index`"""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from tool_env.cli.output import duration, log, progress, say
from tool_env.tools.wikipedia.build import build_index
from tool_env.tools.wikipedia.sources import Page, read_pages, source_files

_SOURCES = "MediaWiki XML dumps, parquet, JSON Lines, text or Markdown, as files or folders."


def index(
    sources: Annotated[list[Path], typer.Argument(help=_SOURCES)],
    out: Annotated[Path, typer.Option(help="The folder to write.")],
) -> None:
    files = [file for source in sources for file in source_files(source)]
    started = time.monotonic()
    with progress("pages", None) as update:

        def pages() -> Iterator[Page]:
            count = 0
            for number, (path, name) in enumerate(files, 1):
                for page in read_pages(path, name):
                    if (count := count + 1) % 64 == 0:
                        update(count, f"file {number:,} of {len(files):,}")
                    yield page

        try:
            record = build_index(pages(), out)
        except KeyboardInterrupt:
            log(f"Stopped. {out} is as it was.")
            raise typer.Exit(130) from None
    size = sum(file.stat().st_size for file in out.iterdir())
    say(
        f"Indexed {record.pages:,} pages as {record.passages:,} passages in {out} "
        f"({size / 1e6:,.1f} MB, {duration(time.monotonic() - started)})."
    )
