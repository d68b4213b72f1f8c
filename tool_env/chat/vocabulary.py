"""Text to token ids and back, keeping look-alikes of control tokens as text."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import fastokens
from tokenizers import AddedToken, Tokenizer, normalizers

from tool_env.errors import InputError, describe
from tool_env.memory import return_freed_memory

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

# Unicode noncharacters. Put inside a token's spelling, they keep it from being matched. The
# normalizer then removes them, so the text is tokenised whole and unchanged, as ordinary text.
_BREAK = "\ufdd0\ufdef"
# Tags that prompts and replies use on purpose, even where the tokenizer calls them special.
_MARKUP = re.compile(r"</?(think|tool_call|tool_response|tools)>")
_SAMPLE = (
    "  It's 12,345.6\u00a0km.\r\n\n\tNai\u0308ve ﬁ Ａ 東京 काम 👩\u200d🔧 I'LL {\"a\": [1]}  \n"
)


def load_tokenizer(model: str | os.PathLike[str]) -> "PreTrainedTokenizerFast":
    """The tokenizer of a Hugging Face name or folder. Unlike `AutoTokenizer`, it needs no torch."""
    from transformers import PreTrainedTokenizerFast

    try:
        tokenizer: PreTrainedTokenizerFast = PreTrainedTokenizerFast.from_pretrained(model)
    except (OSError, ValueError) as error:
        cause = describe(error).splitlines()[0]
        raise InputError(
            f"cannot load the tokenizer of {str(model)!r} ({cause}). "
            "Give a Hugging Face name, or a folder with tokenizer.json."
        ) from None
    return tokenizer


def as_tokenizer(given: Any) -> "PreTrainedTokenizerFast":
    """`given` is a tokenizer, or a model's name or folder."""
    return load_tokenizer(given) if isinstance(given, str | os.PathLike) else given


class Vocabulary:
    """A tokenizer as episodes need it."""

    def __init__(self, tokenizer: "PreTrainedTokenizerFast") -> None:
        self.tokenizer = tokenizer
        self._backend = _with_breaks(tokenizer.backend_tokenizer)
        added: dict[int, AddedToken] = {
            token_id: token
            for token_id, token in self._backend.get_added_tokens_decoder().items()
            if len(token.content.strip()) > 1  # added white space is ordinary text
        }
        control = {
            token_id: token.content
            for token_id, token in added.items()
            if token.special and not _MARKUP.fullmatch(token.content)
        }
        self.added_ids = frozenset(added)
        self.control_ids = frozenset(control)
        self._added = _first_characters(token.content for token in added.values())
        self._control = _first_characters(control.values())
        self._fast: fastokens.Tokenizer | None = None
        self._tried_fast = False

    def speed_up(self) -> None:
        """Encode with fastokens, if it gives this tokenizer's ids. It takes a second to load."""
        if self._tried_fast:
            return
        self._tried_fast, added = True, self._backend.get_added_tokens_decoder().values()
        sample = " a".join([_SAMPLE, *(token.content for token in added), " "])
        expected = self.encode(sample)
        return_freed_memory()
        with contextlib.suppress(ValueError):  # it does not cover every kind of tokenizer
            fast = fastokens.Tokenizer.from_json_str(self.tokenizer.backend_tokenizer.to_str())
            fast.no_truncation()
            fast.no_padding()
            self._fast = fast if fast.encode(sample).ids == expected else None
        return_freed_memory()

    def as_data(self, text: str) -> str:
        """Mark a tool's text so that `encode` finds no control or added token in it."""
        return self._added.sub(_broken, text)

    def as_content(self, text: str) -> str:
        """Mark a task's text likewise, but leave it tags such as `<think>` and `<tool_call>`."""
        return self._control.sub(_broken, text)

    def encode(self, text: str) -> list[int]:
        # The template writes any BOS token itself.
        if self._fast is not None and _BREAK not in text:
            return self._fast.encode(text).ids  # type: ignore[no-any-return]
        ids: list[int] = self._backend.encode_batch_fast([text], add_special_tokens=False)[0].ids
        return ids

    def decode(self, ids: Sequence[int]) -> str:
        text: str = self._backend.decode(ids, skip_special_tokens=False)
        return text


def _with_breaks(original: Any) -> Any:
    """A twin that removes `_BREAK`, and never pads or truncates. It shares the large model."""
    twin: Any = Tokenizer(original.model)
    own = [] if original.normalizer is None else [original.normalizer]
    twin.normalizer = normalizers.Sequence([normalizers.Replace(_BREAK, ""), *own])
    twin.pre_tokenizer, twin.decoder = original.pre_tokenizer, original.decoder
    added = [token for _, token in sorted(original.get_added_tokens_decoder().items())]
    flags = ("single_word", "lstrip", "rstrip", "special")
    # A normalized token would be matched after the break is removed.
    twin.add_tokens(
        [
            AddedToken(t.content, normalized=False, **{f: getattr(t, f) for f in flags})
            for t in added
        ]
    )
    if any(twin.token_to_id(t.content) != original.token_to_id(t.content) for t in added):
        raise InputError("the tokenizer's added tokens are not numbered in sequence")
    return twin


def _broken(first: re.Match[str]) -> str:
    return first[0] + _BREAK


def _first_characters(spellings: Iterable[str]) -> re.Pattern[str]:
    """A pattern for the first character of each spelling, so that overlapping ones all match."""
    branches = [
        f"{re.escape(first)}(?={'|'.join(re.escape(spelling[1:]) for spelling in group)})"
        for first, group in itertools.groupby(sorted(spellings), key=lambda spelling: spelling[0])
    ]
    return re.compile("|".join(branches) or "(?!)")
