"""Pick the part of a passage that is most likely to hold the answer to a query."""

import re
from collections.abc import Mapping

from tool_env.tools.wikipedia.results import SNIPPET_CHARACTERS

_SENTENCE_START = re.compile(r"(?<=[.!?] )|(?<=\n)")


def snippet(text: str, weights: Mapping[str, float]) -> str:
    """The window of `text` whose words weigh most. `weights` is keyed by how each word starts."""
    if len(text) > SNIPPET_CHARACTERS:
        lowered = text.lower()
        starts = [0, *(match.end() for match in _SENTENCE_START.finditer(text))]

        def weight(start: int) -> float:
            window = lowered[start : start + SNIPPET_CHARACTERS]
            return sum(value for word, value in weights.items() if word in window)

        start = max(reversed(starts), key=weight)
        text = text[start : start + SNIPPET_CHARACTERS]
    return text.replace("\n", " ").strip()
