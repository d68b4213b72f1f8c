"""When two spellings are one word, and when two names are one person."""

import functools

import jellyfish
import nicknames
import regex

from tool_env.rewards.answers.numbers import MONTHS, roman
from tool_env.rewards.answers.terms import Word

_ALIKE = str.maketrans("ywkz", "ivcs")
_PARTICLES = {"or", "and", "not", "of", "the", "junior", "senior"}


def same_word(word: str, wanted: Word) -> bool:
    """The same word, or a spelling of it that cannot well be another word.

    Jaro-Winkler alone passes Australia for Austria and sulfite for sulfate, so the change must also
    keep the sound: a doubled letter, a letter that sounds alike, a swap or a dropped inner vowel.
    """
    other = wanted.value
    if word == other or MONTHS.get(word, 0) == MONTHS.get(other):
        return True
    short, long = sorted((word, other), key=len)
    if wanted.text.islower() and len(short) > 3 and long in (f"{short}s", f"{short}es"):
        return True  # the plural of a common noun; Williams is not William
    if len(short) < 5 or not long.isascii() or not long.isalpha() or roman(word) or roman(other):
        return False
    if jellyfish.jaro_winkler_similarity(word, other) <= 0.9:
        return False
    if _sound(word) == _sound(other):
        return True
    if len(short) < 7 or short[0] != long[0] or short[-1] != long[-1]:
        return False
    swapped = sorted(short) == sorted(long)
    vowel_dropped = len(short) < len(long) and _consonants(short) == _consonants(long)
    return (swapped or vowel_dropped) and jellyfish.damerau_levenshtein_distance(short, long) == 1


def same_person(name: list[Word], wanted: list[Word]) -> bool:
    """Whether two names differ only as one person's do: by middle names, initials or a nickname."""
    if not (1 < len(name) <= 4 and len(wanted) <= 4 and all(w.text[:1].isupper() for w in wanted)):
        return False
    if any(word.value in _PARTICLES or not word.value.isalpha() for word in (*name, *wanted)):
        return False
    (*given, surname), (*others, wanted_surname) = name, wanted
    if roman(surname.value) or not same_word(surname.value, wanted_surname):
        return False
    if not others:  # only the surname is expected
        return _is_given_name(given[0].value) and all(len(word.value) == 1 for word in given[1:])
    if len(given) == len(others):
        pairs = [(word.value, other) for word, other in zip(given, others, strict=True)]
        return all(_same_given_name(*pair) for pair in pairs) and (
            len(pairs) > 1 or len(given[0].value) > 1  # one initial fits too many people
        )
    shorter, longer = sorted((given, others), key=len)
    # Without a known given name, the middle word could be the Supporting of Best Supporting Actor.
    initials = all(len(word.value) == 1 for word in longer[1:])
    personal = initials or any(_is_given_name(word.value) for word in longer)
    return (
        personal
        and len(shorter) == 1
        and len(given[0].value) > 1
        and _same_given_name(given[0].value, others[0])
    )


def _same_given_name(word: str, wanted: Word) -> bool:
    short, long = sorted((word, wanted.value), key=len)
    if len(short) == 1:
        return long.startswith(short) and (len(long) == 1 or not roman(long))
    # The lists also link Alex to Alexis, and John to Ian. A true short form starts like its name.
    nickname = short[:3] == long[:3] and short in _nicknames().nicknames_of(long)
    # Other vowels are a respelling, unless both are names, as Francis and Frances are.
    respelt = len(short) > 6 and short[-1] == long[-1] and _consonants(short) == _consonants(long)
    respelt = respelt and not (_is_given_name(short) and _is_given_name(long))
    return same_word(word, wanted) or respelt or (nickname and not _is_given_name(short))


def _is_given_name(word: str) -> bool:
    return bool(_nicknames().nicknames_of(word))


@functools.cache
def _nicknames() -> nicknames.NickNamer:
    return nicknames.NickNamer()


def _sound(word: str) -> str:
    return regex.sub(r"(.)\1+", r"\1", word.replace("ph", "f").translate(_ALIKE))


def _consonants(word: str) -> str:
    return regex.sub("[aeiou]", "", word)
