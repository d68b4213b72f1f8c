"""Whether a given answer states the expected one: term by term, with nothing else claimed."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from tool_env.rewards.answers.forms import is_region, short_forms, undescribed
from tool_env.rewards.answers.numbers import MONTHS, SCALES, UNITS, Date, Number, roman
from tool_env.rewards.answers.terms import Term, Word, terms_of
from tool_env.rewards.answers.words import same_person, same_word

MAX_CHARACTERS = 2000

_ARTICLES = {"a", "an", "the"}
# Words that open an answer without adding to it. Each may be on one side only.
_LEAD_INS = {"it", "its", "is", "was", "answer", "about", "around", "approximately", "approx", "~"}
_LEAD_INS |= {"year"}
_PREPOSITIONS = {"in", "on", "at", "by", "from", "to", "as", "during", "among", "ad"}
_TITLES = set(
    """
    dr prof mr mrs ms sir dame rev president senator justice judge general king queen emperor pope
    """.split()
)
_SHORT_FORMS = {"st": "saint", "mt": "mount", "jr": "junior", "sr": "senior", "vs": "versus"}
_SHORT_FORMS |= {"doctor": "dr", "professor": "prof", "reverend": "rev", "ce": "ad"}
_REDUCED = {*_ARTICLES, *_SHORT_FORMS, "and", "to", "ad"}
# After a number, these change or withdraw it, so they are never taken for its unit.
_NOT_UNITS = set(
    """
        or nor not no never isnt wasnt wrong incorrect false but maybe perhaps possibly probably
        likely unlikely unsure guess think ish either than more less fewer least most max
        maximum minimum over under above below before after earlier later ago onwards plus minus
        and squared cubed factorial percentile bc am pm k b mn mil i + < > ≤ ≥ ± ^ ! :
    """.split()
) | set(SCALES)
_RANGE = re.compile(r"\(\s*acceptable range\s*:?(.*)\)", re.IGNORECASE | re.DOTALL)
_LIST = re.compile(r",\s*(?:and\s)?|;|\sand\s|&", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Range:
    """An expected number that has some room."""

    low: Number
    high: Number

    @property
    def text(self) -> str:
        return f"{self.low.text} to {self.high.text}"


Wanted = Term | Range


def difference(given: str, expected: str) -> str | None:
    """Why `given` is not the `expected` answer, or None if it is.

    >>> difference("May 20, 1987", "20 May 1986")
    'the year differs: 1987, expected 1986'
    """
    if len(given) > MAX_CHARACTERS:
        return f"the answer is over {MAX_CHARACTERS:,} characters long"
    if given.strip(" *").rstrip(".") == expected.strip().rstrip(".") != "":
        return None
    terms = terms_of(given)
    if not terms:  # it may be all punctuation, as in the name of a symbol
        return None if given.strip(" *`") == expected.strip() else "the answer is empty"
    reasons = [_compare(terms, list(wanted), is_region(expected)) for wanted in _readings(expected)]
    if None in reasons or _same_items(given, expected):
        return None
    # One side may describe the answer. If both do, they must agree: Paris, Texas is not in France.
    for bare in filter(None, map(terms_of, undescribed(given.strip(" *")))):
        if _compare(bare, list(_readings(expected)[0])) is None:
            return None
    return reasons[0]


@functools.lru_cache(maxsize=4096)
def _readings(expected: str) -> tuple[tuple[Wanted, ...], ...]:
    """The terms of each form of the expected answer, with any range that it states."""
    if stated := _RANGE.search(expected):
        terms = terms_of(expected[: stated.start()])
        return tuple(_with_ranges(terms, terms_of(stated[1]))), tuple(terms_of(expected))
    return tuple(tuple(terms_of(form)) for form in short_forms(expected))


def _with_ranges(terms: list[Term], stated: list[Term]) -> Iterator[Wanted]:
    """Give each number, in order, the next two numbers of the stated range as its bounds."""
    bounds = [term for term in stated if isinstance(term, Number)]
    left = sum(isinstance(term, Number) for term in terms)
    for term in terms:
        if not isinstance(term, Number):
            yield term
            continue
        if len(bounds) < 2 * left and bounds[:1] == [term]:  # this number is repeated, not widened
            yield bounds.pop(0)
        elif len(bounds) > 1 and bounds[0].value <= term.value <= bounds[1].value:
            yield Range(bounds.pop(0), bounds.pop(0))
        else:
            yield term
        left -= 1
    if len(terms) == 1:  # the range may be all that names the unit
        last = max((n for n, term in enumerate(stated) if isinstance(term, Number)), default=0)
        yield from (term for term in stated[last + 1 : last + 3] if _word(term) in UNITS)


def _same_items(given: str, expected: str) -> bool:
    """Whether both are the same list of names, in any order. Numbers keep their order."""
    if not _LIST.search(expected) or any(map(str.isdigit, expected)):
        return False
    items, wanted_items = (
        [terms for item in _LIST.split(text) if (terms := terms_of(item))]
        for text in (given, expected)
    )
    if len(items) != len(wanted_items) or not 1 < len(items) <= 30:
        return False
    for wanted in wanted_items:
        found = [item for item in items if _compare(item, list(wanted)) is None]
        if not found:
            return False
        items.remove(found[0])
    return True


def _compare(given_terms: list[Term], wanted: list[Wanted], place: bool = False) -> str | None:
    """If a `place` is wanted, a person is not it: Michael Jordan is not Jordan."""
    given: list[Wanted] = _plain(list(given_terms))
    wanted = _plain(wanted)
    for optional in (_LEAD_INS, _PREPOSITIONS, set() if place else _TITLES):
        if _word(given[0]) not in optional and not (wanted and _word(wanted[0]) in optional):
            continue
        bare, bare_wanted = _without(optional, given), _without(optional, wanted)
        if bare == given or bare_wanted == wanted:
            # A title is part of a short name: General Motors, King Kong.
            keep = optional is _TITLES and len(bare_wanted) < 2
            given, wanted = bare, wanted if keep else bare_wanted
    if _run_together(given) == _run_together(wanted) or (not place and _same_person(given, wanted)):
        return None
    given, wanted = _without_spare_unit(given, wanted)
    for position, (term, other) in enumerate(zip(given, wanted, strict=False)):
        if term == other:
            continue
        after_number = any(map(_has_digits, wanted[max(0, position - 3) : position]))
        if reason := _term_difference(term, other, after_number):
            return reason
    if len(given) > len(wanted):
        return f"the answer adds {_quoted(given[len(wanted) :])}"
    return f"the answer lacks {_quoted(wanted[len(given) :])}" if len(given) < len(wanted) else None


def _plain(terms: list[Wanted]) -> list[Wanted]:
    """The terms without articles, or an `and` or `to` between numbers. A closing A is a letter."""
    if _REDUCED.isdisjoint(map(_word, terms)):
        return terms
    kept = [
        Word(_SHORT_FORMS[word], term.text) if (word := _word(term)) in _SHORT_FORMS else term
        for before, term, after in zip([None, *terms], terms, [*terms[1:], None], strict=False)
        if not (after and _word(term) in _ARTICLES)
        and not (_word(term) == "and" and _has_digits(after))
        and not (_word(term) == "to" and _has_digits(before) and _has_digits(after))
    ]
    return kept[:-1] if len(kept) > 1 and _word(kept[-1]) == "ad" else kept


def _without(openings: set[str], terms: list[Wanted]) -> list[Wanted]:
    while len(terms) > 1 and _word(terms[0]) in openings:
        terms = terms[1:]
    return terms


def _run_together(terms: list[Wanted]) -> list[object]:
    """Terms with neighbouring words run together, so that `U.S.` equals `US`."""
    joined: list[object] = []
    for term in terms:
        word = "" if len(_word(term)) > 1 and roman(_word(term)) else _word(term)
        if word and joined and isinstance(joined[-1], str):
            joined[-1] += word
        else:
            joined.append(word or term)
    return joined


def _same_person(given: list[Wanted], wanted: list[Wanted]) -> bool:
    name, wanted_name = ([t for t in terms if isinstance(t, Word)] for terms in (given, wanted))
    return name == given and wanted_name == wanted != [] and same_person(name, wanted_name)


def _without_spare_unit(
    given: list[Wanted], wanted: list[Wanted]
) -> tuple[list[Wanted], list[Wanted]]:
    """Drop a unit that only one side gives: the question usually names it."""
    if _is_quantity(wanted) and _is_quantity(given, any_case=True):
        shared = min(len(given), len(wanted))
        # `5 km long` is `5 km`, but `5 km per hour` is not.
        if shared == 1 or not any(_word(one) in UNITS for one in given[shared:] + wanted[shared:]):
            return given[:shared], wanted[:shared]
    if len(wanted) == len(given) + 1 and _word(wanted[-1]) in UNITS and _has_digits(given[-1]):
        return given, wanted[:-1]
    return given, wanted


def _is_quantity(terms: list[Wanted], any_case: bool = False) -> bool:
    """Whether this is a number and what it counts. `12 Angry Men` is a title instead."""
    return (
        0 < len(terms) <= 4
        and isinstance(terms[0], Number | Range)
        and all(
            isinstance(term, Word)
            and term.value not in _NOT_UNITS
            and (term.value in UNITS or any_case or not term.text.istitle())
            for term in terms[1:]
        )
    )


def _term_difference(term: Wanted, wanted: Wanted, after_number: bool) -> str | None:
    if isinstance(term, Date) and isinstance(wanted, Date):
        return _date_difference(term, wanted)
    if isinstance(wanted, Range):
        same = isinstance(term, Number) and wanted.low.value <= term.value <= wanted.high.value
    elif isinstance(term, Word) and isinstance(wanted, Word):
        same = same_word(term.value, wanted) or (
            after_number and UNITS.get(term.value, "") == UNITS.get(wanted.value)
        )
    elif isinstance(term, Date):  # a whole date also gives its year, and its month
        year = isinstance(wanted, Number) and wanted.value == term.year and wanted.text.isdigit()
        same = year or MONTHS.get(_word(wanted)) == term.month
    else:
        same = _value(term) is not None and _value(term) == _value(wanted)
    if same:
        return None
    if _has_digits(term) and _has_digits(wanted):
        return f"the number differs: {term.text}, expected {wanted.text}"
    return f"{_quoted([term])} differs from {_quoted([wanted])}"


def _date_difference(date: Date, wanted: Date) -> str | None:
    for part in ("year", "month", "day"):
        value, expected = getattr(date, part), getattr(wanted, part)
        if expected is not None and value is None:
            return f"the {part} is missing, expected {expected}"
        if expected not in (None, value):
            return f"the {part} differs: {value}, expected {expected}"
    return None


def _word(term: Wanted | None) -> str:
    return term.value if isinstance(term, Word) else ""


def _value(term: Wanted) -> object:
    return term.value if isinstance(term, Number) else roman(_word(term))


def _has_digits(term: Wanted | None) -> bool:
    return term is not None and not isinstance(term, Word)


def _quoted(terms: list[Wanted]) -> str:
    return repr(" ".join(term.text for term in terms).strip()[:80])
