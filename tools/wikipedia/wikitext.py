"""Plain text from wikitext, keeping the facts in infoboxes and tables."""

import calendar
import re
from collections.abc import Collection, Iterator

import mwparserfromhell
from mwparserfromhell.nodes import (
    ExternalLink,
    Heading,
    HTMLEntity,
    Node,
    Tag,
    Template,
    Text,
    Wikilink,
)
from mwparserfromhell.wikicode import Wikicode

from tool_env.chat.messages import well_formed

# Citations are half of an article, so removing them first halves the parser's work.
_CITATION = re.compile(
    r"<ref\b[^<>]*+(?:(?<=/)>|>(?:[^<]++|<(?!/?ref\b))*+</ref\s*>)", re.IGNORECASE
)
_DROPPED_TAGS = {"ref", "references", "gallery", "math", "chem", "score", "timeline", "imagemap"}
_DROPPED_TAGS |= {"graph", "mapframe", "templatestyles", "style", "hiero", "includeonly"}
_APPENDIXES = {"references", "notes", "footnotes", "citations", "sources", "bibliography"}
_APPENDIXES |= {"external links", "further reading", "see also", "notes and references"}
_FILES = ("file", "image", "category")

# A dump has no template expanded, so the common ones that carry facts are read by name.
_BOX = re.compile(r"infobox.*|.*box|episode list.*|chembox.*|track ?listing")
_NOISE = re.compile(
    r"cit.*|sfn.*|harv.*|efn.*|refn?|rp|r|note.*|cn|fact|ipa.*|respell|audio.*|coord|flagicon.*|"
    r"anchor|main|see.*|further|nav.*|largest cities.*|clarify|dead link|webarchive|"
    r".*(?:needed|\?|-inline)"
)
_SHOWS_ARGUMENTS = re.compile(
    r"no ?wrap|nobr|small(?:er|caps)?|big|sc|em|math|mvar|var|val|su[bp]|chem2?|flag(?:country|u)?|"
    r"(?:block)?quote|cquote|lang-.*|nihongo|formatnum.*|as of|circa|ship|uss|hms|angbr|keypress"
)
_SHOWS_FIRST = re.compile(r"abbr|ill|interlanguage link|tooltip|nts")
_SHOWS_LAST = re.compile(r"lang|transl(?:it.*)?|sort|colou?r|script")
_SIGNS = {"ndash": "–", "mdash": "—", "snd": " – ", "spaced ndash": " – ", "nbsp": " ", "'": "'"}
_SIGNS |= {"'s": "'s", "·": ", ", "!": "|", "=": "="}
_LAYOUT = re.compile(
    r"image|logo|map|(?:img|flag|seal) ?size|width|style|colou?r|"
    r"alt\b|_alt|caption|upright|pushpin|signature"
)
_ATTRIBUTES = "style|class|v?align|bgcolor|rowspan|colspan|width|scope"
_LEFTOVERS = [
    (re.compile(pattern, re.MULTILINE), replacement)
    for pattern, replacement in [
        (r"'{2,}|__[A-Z]+__|\[\[|\]\]|\{\{|\}\}|</?[a-zA-Z][^<>\n]{0,200}>", ""),
        (r"^[ \t]*(?:\{\||\|[-}+]).*", ""),  # the rows of a table that a template opened
        (
            rf"""\b(?:{_ATTRIBUTES})=(?:"[^"\n]*"|\S+) *\|?""",
            "",
        ),
        (r"^[ \t|!*#:;,]+", ""),
        (r" ?(?:\|\||!!) ?", "; "),
        (r" ?\([ ,;]*\)|(?<=\()[ ,;]+|(?<=\w) (?=[,;] )|;(?: ;)*(?= ;| *$)", ""),
    ]
]


def wikitext_text(wikitext: str, hidden: Collection[str] = ()) -> str:
    """`hidden` are this wiki's own names for files and categories, in lower case."""
    code = mwparserfromhell.parse(_CITATION.sub("", wikitext), skip_style_tags=True)
    reader, parts, in_appendix = _Reader({*_FILES, *hidden}), [], False
    for node in code.nodes:
        if isinstance(node, Heading) and node.level <= 2:
            in_appendix = node.title.strip().lower() in _APPENDIXES
        if not in_appendix:
            parts.append(reader.node(node, False))
    text = "".join(parts)
    for pattern, replacement in _LEFTOVERS:
        text = pattern.sub(replacement, text)
    return well_formed(text)


class _Reader:
    """`in_field` is true inside an infobox or a table, where most templates are the value."""

    def __init__(self, hidden: Collection[str]) -> None:
        self._hidden = hidden

    def text(self, code: Wikicode | None, in_field: bool) -> str:
        return "".join([self.node(node, in_field) for node in code.nodes]) if code else ""

    def field(self, code: Wikicode | None) -> str:
        """A value on one line."""
        lines = (" ".join(line.split()).strip(" ,;") for line in self.text(code, True).splitlines())
        return ", ".join(filter(None, lines))

    def node(self, node: Node, in_field: bool) -> str:
        match node:
            case Text():
                return str(node.value)
            case Wikilink():
                space, colon, _ = node.title.strip().partition(":")
                other_language = node.text is None and re.fullmatch(r"[a-z]{2,3}(-[a-z-]+)?", space)
                if colon and (space.strip().lower() in self._hidden or other_language):
                    return ""
                return self.text(node.text or node.title, in_field).removeprefix(":")
            case Template():
                return self._template(node, in_field)
            case Tag():
                return self._tag(node, in_field)
            case Heading():
                return self.text(node.title, False)
            case ExternalLink():
                return self.text(node.title if node.brackets else node.url, in_field)
            case HTMLEntity():
                return str(node.normalize())
        return ""

    def _tag(self, tag: Tag, in_field: bool) -> str:
        name = tag.tag.strip().lower()
        if name in _DROPPED_TAGS or re.search(r"display: ?none", _attribute(tag, "style")):
            return ""
        if name == "table":
            return "\n" + "".join(f"{row}\n" for row in self._rows(tag))
        text = self.text(tag.contents, in_field)
        if name == "sup" and text.lstrip("−-").isdigit():
            return f"^{text}"  # 10^6 is not 106
        return f"\n{text}" if name in ("br", "li", "dd", "p", "div") else text

    def _rows(self, table: Tag) -> Iterator[str]:
        """Each row on a line. A cell that spans rows is repeated, so that each row stands alone."""
        spanning: dict[int, tuple[str, int]] = {}
        for row in (table, *_children(table, "tr")):
            cells = [
                (self.field(cell.contents), _span(cell)) for cell in _children(row, "td", "th")
            ]
            for column, cell in sorted(spanning.items()):
                cells.insert(column, cell)
            spanning = {n: (text, rows - 1) for n, (text, rows) in enumerate(cells) if rows > 1}
            yield "; ".join(
                text.removeprefix("+") if row is table else text for text, _ in cells if text
            )

    def _template(self, template: Template, in_field: bool) -> str:
        name = template.name.strip_code().strip().lower().replace("_", " ")
        if name in _SIGNS or _NOISE.fullmatch(name):
            return _SIGNS.get(name, "")
        named = [one for one in template.params if not one.name.strip().isdigit()]
        # Whatever a wiki calls its infoboxes, they are written with one field on each line.
        if _BOX.fullmatch(name) or sum(one.value.endswith("\n") for one in named) > 5:
            fields = [(one.name.strip().replace("_", " "), one.value) for one in named]
            facts = [
                (key, self.field(value)) for key, value in fields if not _LAYOUT.search(key.lower())
            ]
            return "\n" + "".join(f"{key}: {value}\n" for key, value in facts if _is_fact(value))
        values = [self.field(one.value) for one in template.params if one.name.strip().isdigit()]
        return _inline(name, list(filter(None, values)), in_field)


def _inline(name: str, values: list[str], in_field: bool) -> str:
    if name.startswith("formatnum:"):
        return name.partition(":")[2]
    if name in ("convert", "cvt"):  # an amount or a range, its unit, then the unit to convert to
        ranged = len(values) > 3 and values[1][0] not in "0123456789" and values[2][0].isdigit()
        return " ".join(values[: 4 if ranged else 2])
    dated = "date" in name or name in ("dts", "dob", "bda", "as of")
    if (
        dated
        and len(values) > 1
        and all(one.isdecimal() for one in values[:3])
        and 0 < int(values[1]) < 13
    ):
        day = [values[2].lstrip("0")] if len(values) > 2 else []
        return "as of " * (name == "as of") + " ".join(
            [*day, calendar.month_name[int(values[1])], values[0]]
        )
    if name in ("frac", "sfrac", "fraction") and values:
        return " ".join([*values[:-2], "/".join(["1", *values][-2:])])
    if name == "e" and values:
        return f"×10^{values[0]}"
    if _SHOWS_FIRST.fullmatch(name) or _SHOWS_LAST.fullmatch(name):
        return "".join(values[:1] if _SHOWS_FIRST.fullmatch(name) else values[-1:])
    if name == "sortname" or _SHOWS_ARGUMENTS.fullmatch(name):
        spoken = [name] if name in ("as of", "circa", "uss", "hms") else []
        return ("" if name.startswith("chem") else " ").join(
            spoken + values[: 2 if name == "sortname" else None]
        )
    if in_field and not values and len(name) == 3:  # a country, by its code
        return name.upper()
    return ", ".join(values) if in_field or name.endswith("list") else ""


def _is_fact(value: str) -> bool:
    return bool(value) and not value.lower().endswith(
        (".svg", ".png", ".jpg", ".jpeg", ".gif", ".ogg")
    )


def _children(tag: Tag, *names: str) -> list[Tag]:
    nodes = tag.contents.nodes if tag.contents else ()
    return [node for node in nodes if isinstance(node, Tag) and str(node.tag).lower() in names]


def _attribute(tag: Tag, name: str) -> str:
    return str(tag.get(name).value) if tag.has(name) else ""


def _span(cell: Tag) -> int:
    return int(rows) if (rows := _attribute(cell, "rowspan").strip()[:4]).isdecimal() else 1
