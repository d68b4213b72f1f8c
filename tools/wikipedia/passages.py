"""Split a page's text into pieces that end with a line or a sentence."""

import re
from collections.abc import Iterator

PASSAGE_CHARACTERS = 1000

# The best places to split, in falling order.
_BREAKS = [re.compile(pattern) for pattern in (r"\n", r"[.!?] |[。！？]", r" ")]


def passages(text: str, size: int = PASSAGE_CHARACTERS) -> Iterator[str]:
    """Pieces of at most `size` characters, without blank lines or runs of spaces."""
    text = "\n".join(filter(None, (" ".join(line.split()) for line in text.splitlines())))
    start = 0
    while (left := len(text) - start) > size:
        # The last two pieces share what is left, so that neither is a scrap.
        end = start + min(size, left * 2 // 3)
        for pattern in _BREAKS:
            if found := list(pattern.finditer(text, (start + end) // 2, end)):
                end = found[-1].end()
                break
        yield text[start:end].strip()
        start = end
    if left:
        yield text[start:].strip()
