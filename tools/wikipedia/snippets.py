"""Pick the part of a passage that is most likely to hold the answer to a query."""

import bisect
import re
from collections.abc import Mapping

from tool_env.tools.wikipedia.results import SNIPPET_CHARACTERS

_SENTENCE_END = re.compile(r"[.!?](?<![ .][A-Z]\.) (?![a-z])|[\n。！？]")
_IN_TITLE = 0.3  # the whole page is about its title, so those words say little about where to look
_LEAD = 70  # how much to show before the matches: an answer more often follows them


def snippet(text: str, title: str, weights: Mapping[str, float]) -> str:
    """A window on the sentence that shares the most weight with the query.

    `weights` is keyed by the lower-case start of each of the query's words.
    """
    if len(text) <= SNIPPET_CHARACTERS:
        return text.replace("\n", " ")
    starts = [0, *(match.end() for match in _SENTENCE_END.finditer(text))]
    # For each sentence: the weight of its matches, and their positions summed by weight.
    scores, moments = [0.0] * len(starts), [0.0] * len(starts)
    lowered, title = text.lower(), title.lower()
    for word, weight in weights.items():
        found: dict[int, int] = {}
        position = lowered.find(word)
        while position >= 0:
            if position == 0 or not "a" <= lowered[position - 1] <= "z":
                found.setdefault(bisect.bisect(starts, position) - 1, position)
            position = lowered.find(word, position + 1)
        if found:
            weight *= (_IN_TITLE if word in title else 1) / len(found) ** 0.3
            for sentence, position in found.items():
                scores[sentence] += weight
                moments[sentence] += weight * position
    best = scores.index(max(scores))
    start, end = starts[best], starts[best + 1] if best + 1 < len(starts) else len(text)
    if scores[best]:
        centre = int(moments[best] / scores[best])
        start = max(start, min(centre - _LEAD, end - SNIPPET_CHARACTERS))
    return _whole_words(text, min(start, len(text) - SNIPPET_CHARACTERS))


def _whole_words(text: str, start: int) -> str:
    """The window at `start`, less any word cut in two: half a number would be a false fact."""
    text = text.replace("\n", " ")
    if start and text[start - 1] != " ":
        start = text.find(" ", start, start + 25) + 1 or start
    end = start + SNIPPET_CHARACTERS
    if end < len(text) and (space := text.rfind(" ", end - 25, end + 1)) > 0:
        end = space
    return text[start:end].strip()
