"""Read a short answer as a list of terms: words, numbers and dates."""

import re
import unicodedata
from dataclasses import dataclass, field
from fractions import Fraction

import regex

from tool_env.rewards.answers.numbers import (
    DIGITS,
    MONTHS,
    SCALES,
    SMALL,
    TENS,
    Date,
    Number,
    spelt,
)


@dataclass(slots=True)
class Word:
    value: str
    """In lower case, without accents."""
    text: str = field(compare=False)


Term = Word | Number | Date

_NUMBER_WORDS = {*SMALL, *TENS, *SCALES, "half", "minus", "negative"}
_RESPELT = str.maketrans(
    dict.fromkeys("‐‑‒–—−", "-")
    | dict(zip("øØłŁđĐıħ⁄♯×", "oOlLdDih/#x", strict=True))
    | {"æ": "ae", "Æ": "Ae", "œ": "oe", "Œ": "Oe", "&": " and "}
    | dict.fromkeys("'’‘ʼʻ`*", "")
)
_AMOUNT = r"\d[\d,.]*(?<![,.])(?: ?(?:thousand|[a-z]+illion|bn|lakhs?|crores?))?"
_SPAN = regex.compile(r"\b(1\d|20)(\d\d)[-–](\d\d)\b(?![-–/])")
_REWRITES = [
    (regex.compile(pattern, regex.IGNORECASE), replacement)
    for pattern, replacement in [
        (r"(?<=\d)(?=[¼-¾⅐-⅞])", " "),  # 1½ is not 11/2
        (r"(?<=\d)(?=[⁰¹²³⁴-⁹⁻])", "^"),  # 10² is not 102
        (r"(?<=\d)\s?['′]\s?(\d[\d.]*)\s?(?:[\"″]|'')", r" ft \1 in "),
        (r"(?<=(?<![\d.,/-])\d{1,3}(?:\s\d{3})*)\s(?=\d{3}\b(?!/))", ","),
        (r"\\(?:boxed|text|textbf|mathrm)(?=\{)|\\[()\[\]]", ""),
        (r"\\frac\{(\d+)\}\{(\d+)\}", r" \1/\2"),
        (r"^\$(.+)\$(?=\W*$)", r"\1"),
        (r"\b(?:minus|negative) (?=\d)", "-"),
        (r"\bper cent\b", "%"),
        (r"(?<=[$€£][\d.]+)k\b", " thousand"),
        (r"[✅✓✔]\ufe0f?", ""),
        (r" and a half\b", " 1/2"),
        (r"\b(?:mon|tues|wednes|thurs|fri|satur|sun)day,(?=.*\d{4})", ""),
        (r"\b(b)\.?(c)\.?(?:e\b\.?)?(?!\w)", r"\1\2 "),
        (r"\b(a)\.(d)\b\.?", r"\1\2 "),
        (r"\bkm(?:2|²|\^2)", "sq km"),
        (r"(?<=[\d ])m(?:2|²|\^2)", " sq m"),
        (rf"(-?)(?:US ?)?([$€£₹¥₱]) ?({_AMOUNT})", r"\1\3 \2"),  # as a unit, after its number
    ]
]  # fmt: skip
# Most answers are of these two kinds, which no rewrite changes.
_SAFE_WORD = r"(?!(?i:bce?|b|a|per|minus|negative|\w+day)\b)[A-Za-z]++"
_ONLY_WORDS = re.compile(rf"(?:{_SAFE_WORD}|[ ,.-])*+")
_PLAIN_NUMBERS = re.compile(
    rf"(?:{_SAFE_WORD}(?!\d)|\d++(?![A-Za-z-]| \d{{3}}\b)|[ ,.*])*+", re.ASCII
)
# Only Latin-style accents go: in other scripts a combining mark makes another letter.
_ACCENTS = regex.compile(r"(?<=\p{Latin}|\p{Greek})\p{Mn}+|\p{Cf}")
_TOKEN = regex.compile(
    rf"""
    (?P<date> (?<![\d./-]) (?: \d{{4}}([-/.])\d\d?\2\d\d? | \d\d?([-/.])\d\d?\3\d{{4}} )
            (?![\d/-]) )
  | (?P<word> \d+(?:\.\d+){{2,}} | (?:\d{{4}}|\d+0)s\b )        # a version, a decade
  | (?P<clock> \d+(?::[0-5]\d)+(?:\.\d+)?(?!\d) )
  | (?P<number> (?: (?<![\p{{L}}\p{{N}})]|\d\ )- )? {DIGITS} ) (?:(?i:st|nd|rd|th)\b)?
  | (?P<word> \p{{L}}[\p{{L}}\p{{M}}]* | (?<=[\p{{L}}\#])\# | (?<=\b\p{{L}}{{1,2}})-(?=[\s.]*$)
            | [%‰\p{{Sc}}\p{{Sm}}\p{{So}}^] | (?<=\d)!(?=\s*[^\s!.]) )
    """,
    regex.VERBOSE,
)


def terms_of(text: str) -> list[Term]:
    """
    >>> [term.text for term in terms_of("**Twenty-one** réis, on the 4th of May 1990")]
    ['Twenty one', 'reis', 'on', 'the', '4 May 1990']
    """
    if not _ONLY_WORDS.fullmatch(text):
        text = _rewritten(text)
    tokens = [term for match in _TOKEN.finditer(text) for term in _read(match)]
    words = {token.value for token in tokens if isinstance(token, Word)}
    if "/" in text or not words.isdisjoint(_NUMBER_WORDS):
        tokens = _with_numbers(tokens)
    return tokens if words.isdisjoint(MONTHS) else _with_dates(tokens)


def _rewritten(text: str) -> str:
    if not _PLAIN_NUMBERS.fullmatch(text):
        text = _SPAN.sub(_years, text)
        for pattern, replacement in _REWRITES:
            text = pattern.sub(replacement, text)
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    return text.translate(_RESPELT)


def _years(match: regex.Match[str]) -> str:
    """Spell out a span such as 1946-47."""
    century, first, last = match.groups()
    return f"{century}{first}-{century}{last}" if last > max(first, "12") else match[0]


def _read(match: regex.Match[str]) -> list[Term]:
    if text := match["word"]:
        return [Word(text.casefold(), text)]
    if text := match["number"]:
        return [Number(int(text) if text.isdecimal() else Fraction(text.replace(",", "")), text)]
    if text := match["clock"]:
        parts = [Fraction(part) for part in reversed(text.split(":"))]
        return [
            Number(sum((p * 60**n for n, p in enumerate(parts)), Fraction()), text),
            Word(":", ""),
        ]
    text = match["date"]
    a, b, c = map(int, regex.findall(r"\d+", text))
    if a > 31:
        return [Date(a, b, c, text)]
    if a > 12 or b > 12 or a == b:
        return [Date(c, min(a, b), max(a, b), text)]
    return [Word(f"{a}/{b}/{c}", text)]  # the day and the month cannot be told apart


def _with_numbers(tokens: list[Term]) -> list[Term]:
    """Join the tokens of each number: `twenty one`, `1.5 million`, `2 1/2`, `minus five`."""
    words = [token.value if isinstance(token, Word) else "" for token in tokens]
    terms: list[Term] = []
    position = 0
    while position < len(tokens):
        term, last = tokens[position], terms[-1] if terms else None
        value, used = spelt(words[position : position + 20])
        if used and not (words[position] == "second" and isinstance(last, Number)):
            term = Number(value, " ".join(one.text for one in tokens[position : position + used]))
        elif words[position] == "half":
            term = Number(Fraction(1, 2), term.text)
        position += max(used, 1)
        joined = None if last is None else _joined(last, term)
        if last is not None and joined is not None:
            terms[-1] = Number(joined, f"{last.text} {term.text}")
        else:
            terms.append(term)
    return terms


def _joined(last: Term, term: Term) -> Fraction | int | None:
    if isinstance(term, Word) and term.value in SCALES:
        if isinstance(last, Number):
            return last.value * SCALES[term.value]
        return Fraction(SCALES[term.value]) if last == Word("a", "") else None
    if not isinstance(term, Number):
        return None
    if isinstance(last, Word) and last.value in ("minus", "negative"):
        return -term.value
    if isinstance(last, Number) and last.value.denominator == 1 and "/" in term.text:
        sign = -1 if last.value < 0 else 1
        return last.value + sign * term.value if 0 < term.value < 1 else None
    return None


def _with_dates(terms: list[Term]) -> list[Term]:
    """Join a month's name with the day and the year around it."""
    joined: list[Term] = []
    pending = terms[::-1]
    while pending:
        term = pending.pop()
        if not (isinstance(term, Word) and term.value in MONTHS):
            joined.append(term)
            continue
        day, year = _take(joined, 1, 31), None
        if day is not None:
            text = f"{day} {term.text}"
        else:
            day = _take(pending, 1, 31)
            text = term.text if day is None else f"{term.text} {day}"
        if (year := _take(pending, 32, 9999) or _take(joined, 1000, 9999)) is not None:
            text = f"{text} {year}"
        joined.append(Date(year, MONTHS[term.value], day, text) if day or year else term)
    return joined


def _take(stack: list[Term], low: int, high: int) -> int | None:
    """Pop a whole number in this range, and any `of` or `the` on top of it."""
    depth = 2 if stack and isinstance(top := stack[-1], Word) and top.value in ("of", "the") else 1
    term = stack[-depth] if len(stack) >= depth else None
    if isinstance(term, Number) and term.value.denominator == 1 and low <= term.value <= high:
        del stack[-depth:]
        return int(term.value)
    return None
