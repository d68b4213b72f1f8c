"""Find a tagged block as a non-greedy pattern would, but in linear time."""


def last_block(text: str, tag: str) -> str | None:
    """The content of the last block. Each runs from `<tag>` to the first `</tag>` after it."""
    opening, closing = f"<{tag}>", f"</{tag}>"
    block, position = None, 0
    while (start := text.find(opening, position)) >= 0 and (end := text.find(closing, start)) >= 0:
        block, position = text[start + len(opening) : end], end + len(closing)
    return block
