"""The offline index's format: what is stored, and how words are read."""

import re
from dataclasses import dataclass

import tantivy
from tantivy import Filter

FORMAT_VERSION = 1
RECORD = "index.json"

ANALYZER = (
    tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple())
    .filter(Filter.remove_long(60))
    .filter(Filter.lowercase())
    .filter(Filter.ascii_fold())
    .filter(Filter.stopword("english"))
    .filter(Filter.stemmer("english"))
    .build()
)
_UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u9fff]")


@dataclass(frozen=True, slots=True)
class Record:
    format_version: int
    pages: int = 0
    passages: int = 0
    id: str = ""
    """New for each build."""


Passage = tuple[str, str, str]
"""A title, an address and a text. It is stored as JSON."""


def schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    # Title and text share one field: a field for the title alone lowers recall.
    builder.add_text_field("words", tokenizer_name="words", index_option="freq")
    builder.add_text_field("page", tokenizer_name="raw", index_option="basic")
    builder.add_unsigned_field("order", fast=True)
    builder.add_bytes_field("passage", stored=True)
    return builder.build()


def spaced(text: str) -> str:
    """Chinese and Japanese have no spaces, so each of their characters is made a word."""
    return text if text.isascii() else _UNSPACED.sub(r" \g<0> ", text)


def page_key(title: str) -> str:
    return " ".join(title.replace("_", " ").split()).casefold()[:1000]
