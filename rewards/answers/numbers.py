"""Numbers, dates and units, whichever way they are written."""

from dataclasses import dataclass, field
from fractions import Fraction

import regex


@dataclass(slots=True)
class Number:
    value: Fraction | int
    text: str = field(compare=False)


@dataclass(slots=True)
class Date:
    """A month, with its year, its day or both."""

    year: int | None
    month: int
    day: int | None
    text: str = field(compare=False)


def _table(text: str) -> dict[str, int]:
    """Map each spelling in `a/b c` to the position of its group."""
    return {word: n for n, group in enumerate(text.split()) for word in group.split("/")}


SMALL = _table(
    "zero one/first/once two/second/twice three/third/thrice four/fourth five/fifth six/sixth "
    "seven/seventh eight/eighth nine/ninth ten/tenth eleven/eleventh twelve/twelfth "
    "thirteen/thirteenth fourteen/fourteenth fifteen/fifteenth sixteen/sixteenth "
    "seventeen/seventeenth eighteen/eighteenth nineteen/nineteenth"
)
TENS = {
    word: 20 + 10 * n
    for word, n in _table(
        "twenty/twentieth thirty/thirtieth forty/fortieth fifty/fiftieth sixty/sixtieth "
        "seventy/seventieth eighty/eightieth ninety/ninetieth"
    ).items()
}
SCALES = {"dozen": 12, "hundred": 100, "hundredth": 100, "thousand": 10**3, "lakh": 10**5}
SCALES |= {"million": 10**6, "crore": 10**7, "billion": 10**9, "bn": 10**9, "trillion": 10**12}
SCALES |= {f"{word}s": scale for word, scale in SCALES.items() if word != "hundredth"}
PARTS = {"half": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "eighth": 8, "tenth": 10}
MONTHS = _table(
    "- january/jan february/feb march/mar april/apr may june/jun july/jul august/aug "
    "september/sep/sept october/oct november/nov december/dec"
)
del MONTHS["-"]

# Each spelling of a unit, mapped to the first one of its group.
UNITS = {
    word: group.split("/")[0]
    for group in """
        m/meter/meters/metre/metres km/kilometer/kilometers/kilometre/kilometres
        cm/centimeter/centimeters/centimetre/centimetres ft/foot/feet in/inch/inches
        mm/millimeter/millimeters/millimetre/millimetres mi/mile/miles yd/yard/yards
        kg/kgs/kilogram/kilograms g/gram/grams mg/milligram/milligrams lb/lbs/pound/pounds
        oz/ounce/ounces l/liter/liters/litre/litres ha/hectare/hectares sq/square
        s/sec/secs/second/seconds min/mins/minute/minutes h/hr/hrs/hour/hours yr/yrs/year/years
        %/percent °/degree/degrees c/celsius f/fahrenheit w/watt/watts hp/horsepower
        $/usd/dollar/dollars €/eur/euro/euros ₹/inr/rupee/rupees ¥/yen £/gbp hz/hertz
        ₱/peso/pesos
    """.split()
    for word in group.split("/")
}

# Digits, with thousands separators, a decimal point, an exponent or a denominator.
DIGITS = r"""(?:
    (?:\d{1,3}(?:(?:,\d{2})*,\d{3})+(?!\d) | \d+)
    (?: (?:\.\d+)? [eE][-+]?\d{1,3}(?![\d\p{L}]) | \.\d+ | /(?!0)\d+(?![/.\d]) )?
  | (?<![\p{L}\d.])\.\d+
)"""

_ROMAN = regex.compile(r"m{0,3}(cm|cd|d?c{0,3})(xc|xl|l?x{0,3})(ix|iv|v?i{0,3})")
_LETTERS = {"i": 1, "v": 5, "x": 10, "l": 50, "c": 100, "d": 500, "m": 1000}


def roman(word: str) -> int | None:
    """The value of a lower-case Roman numeral. A lone L, C, D or M is only a letter."""
    if word in ("", "l", "c", "d", "m") or not _ROMAN.fullmatch(word):
        return None
    values = [_LETTERS[letter] for letter in word]
    return sum(-v if v < after else v for v, after in zip(values, [*values[1:], 0], strict=True))


def spelt(words: list[str]) -> tuple[Fraction, int]:
    """The number that `words` start with, and how many of them it takes: none if there is none."""
    total, group, room, used = 0, 0, 100, 0  # `room` is above any value that can still be added
    for count, word in enumerate(words, 1):
        value = SMALL.get(word, TENS.get(word))
        if word.removesuffix("s") in PARTS and count == 2 and 0 < group < PARTS[word.rstrip("s")]:
            return Fraction(group, PARTS[word.rstrip("s")]), 2
        if value is not None and value < room and (used == 0 or value > 0):
            group, room = group + value, 10 if word in TENS else 0
        elif word in SCALES and group and SCALES[word] <= 100:
            group, room = group * SCALES[word], 100
        elif word in SCALES and group:
            total, group, room = total + group * SCALES[word], 0, 100
        elif word == "and" and room == 100 and used:
            continue
        else:
            break
        used = count
    return Fraction(total + group), used
