"""The shorter forms of an answer that still identify it."""

import re

import regex

_REGIONS = frozenset(
    """afghanistan, albania, algeria, angola, argentina, armenia, australia, austria, azerbaijan,
    bangladesh, belarus, belgium, bolivia, brazil, bulgaria, cambodia, cameroon, canada, chile,
    china, colombia, congo, costa rica, croatia, cuba, cyprus, czech republic, czechia, denmark,
    ecuador, egypt, england, estonia, ethiopia, fiji, finland, france, germany, ghana, greece,
    guatemala, hungary, iceland, india, indonesia, iran, iraq, ireland, israel, italy, jamaica,
    japan, jordan,
    kazakhstan, kenya, latvia, lebanon, libya, lithuania, malaysia, mexico, mongolia, morocco,
    myanmar, nepal, netherlands, new zealand, nigeria, north korea, northern ireland, norway,
    pakistan, panama, paraguay, peru, philippines, poland, portugal, qatar, romania, russia,
    saudi arabia, scotland, senegal, serbia, slovakia, slovenia, south africa, south korea, spain,
    sri lanka, sudan, sweden, switzerland, syria, taiwan, tanzania, thailand, tunisia, turkey,
    uganda, uk, ukraine, united arab emirates, united kingdom, united states, uruguay, us, usa,
    uzbekistan, venezuela, vietnam, wales, zambia, zimbabwe,
    alabama, alaska, arizona, arkansas, california, colorado, connecticut, delaware, florida,
    georgia, hawaii, idaho, illinois, indiana, iowa, kansas, kentucky, louisiana, maine, maryland,
    massachusetts, michigan, minnesota, mississippi, missouri, montana, nebraska, nevada,
    new hampshire, new jersey, new mexico, new york, north carolina, north dakota, ohio, oklahoma,
    oregon, pennsylvania, rhode island, south carolina, south dakota, tennessee, texas, utah,
    vermont, virginia, washington, west virginia, wisconsin, wyoming,
    alberta, british columbia, manitoba, nova scotia, ontario, quebec, saskatchewan,
    new south wales, queensland, tasmania, victoria""".replace("\n    ", " ").split(", ")
)
# What a name may be introduced as. Other words can change who is meant: `wife`, `near`, `northern`.
_ROLES = (
    "actor|actress|singer|songwriter|bassist|guitarist|drummer|musician|composer|maestro|band|duo|"
    "poet|writer|author|novelist|playwright|painter|artist|sculptor|architect|director|producer|"
    "physician|surgeon|engineer|inventor|explorer|philosopher|[a-z]+(?:ist|ician)|minister|"
    "[Pp]resident|captain|coach|player|series|film|novel|song|album|class|genus|company|"
    "(?:city|town|village|state|province|island|continent) of"
)
_NAME = r"\p{Lu}\S*(?: \p{Lu}\S*)*"
_INTRODUCED = regex.compile(
    rf"(?!.*\b(?:or|and|not|of(?! {_NAME}$))\b)"
    rf"(?:[\p{{L}}.-]+ ){{0,4}}?(?:{_ROLES}) (?:the )?({_NAME})"
)
# What a name may be followed by: the kind of thing that it is, or a person's honours.
_KIND = regex.compile(
    r"(?<=[\p{Lu}\d]\S*)(?: (?i:languages?|project|series|season|mountains|river|province|district|"
    r"dynasty|magazine|newspaper|database)| state|,? (?:[MOCK]BE|FRS|Ph\.?D|M\.D))\.?$"
)
# Capitalised words and numbers, as most answers are, have no role, aside or region to leave out.
_PLAIN = re.compile(r"(?:(?!President)[A-Z\d][\w.-]*+|, ?\d++| )*+")
_ASIDE = regex.compile(r"(?:\s\(([^()]*)\)|(?<=\p{L})\[\d+\])[\s.]*$")
_NICKNAME = regex.compile(r'(?<=\p{L}) ["“]\p{L}+["”](?= \p{Lu})')


def short_forms(expected: str) -> list[str]:
    """An expected answer, then the same without what only describes it.

    >>> short_forms("Swedish botanist Carl Linnaeus (1707-1778)")[-1]
    'Carl Linnaeus'
    """
    if _is_plain(expected):
        return [expected]
    bare = _NICKNAME.sub("", _ASIDE.sub("", expected.strip()))
    forms = [
        expected,
        bare,
        regex.sub(r"^an? (?:form|kind|type) of ", "", bare),
        *undescribed(bare),
    ]
    if (
        bare.islower()
        and len(names := regex.split(r",? or ", bare)) == 2
        and not regex.search(r"\d|,", "".join(names))
    ):
        # Two names for one thing. In `red or white wine`, the first is only half a name.
        forms += names if len(names[0].split()) >= len(names[1].split()) else []
    if (aside := _ASIDE.search(expected)) and regex.fullmatch(r"\p{Lu}{2,}", aside[1] or ""):
        forms += [aside[1]] if aside[1][0] == bare[:1].upper() else []  # its abbreviation
    return list(dict.fromkeys(forms))


def undescribed(answer: str) -> list[str]:
    """The answer without the role before a name, the kind after it, or the region around it."""
    if _is_plain(answer):
        return []
    introduced = _INTRODUCED.fullmatch(answer)
    forms = [
        introduced[1] if introduced else answer,
        _KIND.sub("", answer),
        _without_region(answer),
    ]
    return [form for form in forms if form != answer]


def is_region(name: str) -> bool:
    """Whether this is one of the countries, states and provinces that places are often put in."""
    return name.lower().replace(".", "").strip("* ").removeprefix("the ") in _REGIONS


def _is_plain(answer: str) -> bool:
    return bool(_PLAIN.fullmatch(answer)) and not _KIND.search(answer)


def _without_region(answer: str) -> str:
    """`Dhaka` for `Dhaka, Bangladesh`. A list of regions is left whole."""
    place, *around = answer.split(",")
    return (
        place
        if 0 < len(around) <= 2 and all(map(is_region, around)) and not is_region(place)
        else answer
    )
