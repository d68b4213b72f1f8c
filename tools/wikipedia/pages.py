"""Read pages from JSON Lines, and split long ones into passages."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tool_env.errors import InputError
from tool_env.rows import read_rows

PASSAGE_CHARACTERS = 1000

# The best places to split, in falling order.
_BREAKS = [re.compile(pattern) for pattern in (r"\n", r"(?<=[.!?]) |(?<=[。！？])", r" ")]


@dataclass(frozen=True, slots=True)
class Page:
    title: str
    text: str
    url: str = ""


def read_pages(path: Path) -> Iterator[Page]:
    for where, row in read_rows(path, ["title"]):
        title, text = row.get("title"), row.get("text")
        if not isinstance(title, str | int) or not isinstance(text, str):
            found = ", ".join(row) or "nothing"
            raise InputError(f"{where}: a page needs `title` and `text`. This row has: {found}.")
        yield Page(str(title).strip(), text, str(row.get("url", "")))


def passages(text: str) -> Iterator[str]:
    """Pieces of at most `PASSAGE_CHARACTERS`, of like size, that end with a line or a sentence."""
    text = "\n".join(filter(None, (" ".join(line.split()) for line in text.splitlines())))
    start = 0
    while (left := len(text) - start) > PASSAGE_CHARACTERS:
        # The last two pieces share what is left, so that neither is a scrap.
        end = start + min(PASSAGE_CHARACTERS, left * 2 // 3)
        for pattern in _BREAKS:
            if found := list(pattern.finditer(text, (start + end) // 2, end)):
                end = found[-1].end()
                break
        yield text[start:end].strip()
        start = end
    if left:
        yield text[start:].strip()
