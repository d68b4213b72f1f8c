"""`tool-env index`"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from tool_env.cli.output import progress, say


def index(
    sources: Annotated[list[Path], typer.Argument(help="JSON Lines files of `title` and `text`.")],
    out: Annotated[Path, typer.Option(help="The folder to write.")],
) -> None:
    """Build an offline Wikipedia index."""
    from tool_env.tools.wikipedia.index import build_index
    from tool_env.tools.wikipedia.pages import Page, read_pages

    count = 0
    with progress("pages", None) as update:

        def pages() -> Iterator[Page]:
            nonlocal count
            for source in sources:
                for page in read_pages(source):
                    count += 1
                    if count % 256 == 0:
                        update(count, "")
                    yield page

        passages = build_index(pages(), out)
    say(f"Indexed {count:,} pages as {passages:,} passages in {out}.")
