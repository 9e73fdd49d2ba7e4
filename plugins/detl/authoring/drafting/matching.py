"""Which column holds what, by its name and by its values: dates, results, units and the usual spellings."""

import re
from collections.abc import Iterator

from detl.authoring.drafting.survey import Column, Table
from detl.authoring.drafting.tally import MARKERS
from detl.rules.sheets import wording
from detl.rules.sheets.wording import says, words

DATES = ("date", "timestamp")
NUMBERS = ("integer", "decimal")
TEXTS = ("varchar", "text")
PRESSURE = "([5-9][0-9]|[12][0-9]{2}) ?/ ?[0-9]{2,3}"

# Per kind of value, the concepts and their spellings. Numbers are missing, since 1 is male here and female there.
SPELLINGS = {
    "sex": {8507: "m|male|man|männlich", 8532: "f|female|woman|w|weiblich"},
    "race": {
        8527: "white|caucasian",
        8516: "black|african american|black( or)? african american",
        8515: "asian",
        8657: "american indian(( or)? alaska native)?",
        8557: "(native )?hawaiian( or other pacific islander)?",
    },
    "ethnicity": {38003563: "hispanic( or latino)?", 38003564: "no[nt] ?hispanic( or latino)?"},
    "visit": {
        9201: "inpatient|inpt|ip|imp|stationär",
        9202: "outpatient|outpt|op|av|amb|ambulatory|ambulant|office( visit)?|wellness",
        9203: "emergency( room)?|er|ed|emer|notfall",
    },
}
UNIT = (
    r"%|(x?10[*^e]?[0-9]+|[a-zµμ]{0,5}|#|beats|breaths)/([a-zµμ]{1,4}|mm3|m2)|mm ?\[?hg\]?|[mkµ]?g|[cm]?m|[fm]l"
    r"|lbs?|in(ches)?|bpm|sec|pg|cel|(deg\.? ?|°)[cf]"
)
_RESULT = rf"[<>≤≥]?=? ?[-+]?[0-9]*[.,]?[0-9]+|{PRESSURE}"
_CLERICAL = r"updat|creat|modif|entered|entry|extract|load|bill|paid|store|verif|post|etl|insert|expir"
_STARTS = (
    r"procedure|surgery|onset",
    r"start|begin|from|admi|servic|srvc|perform|collect|arriv|aufnahme|specimen|draw|\bin ?(time|dt|dttm)?\b",
    r"chart|taken|observ|measur|fill|dispens|diagnos|\bdx\b|proc|\bpx\b|event|effective|^date",
    "",
)
_NO_VALUE = r"\b(id|date|flag|status|code|cd|name|type|low|high|lower|upper|min|max|ref|range|seq|line|loinc)\b"


def usable(table: Table, types: tuple[str, ...] = ()) -> Iterator[Column]:
    return (each for each in table.columns.values() if each.tally.has_values and each.type in (types or [each.type]))


def find(table: Table, pattern: str, types: tuple[str, ...] = (), unless: str = "^$") -> Column | None:
    return next((c for c in usable(table, types) if says(c.name, pattern) and not says(c.name, unless)), None)


def days(table: Table) -> list[Column]:
    """Those on which something may have happened to a patient."""
    return [each for each in usable(table, DATES) if not says(each.name, wording.BIRTH, wording.DEATH, _CLERICAL)]


def start(table: Table) -> Column | None:
    """Of those whose names are as likely, the fullest, with times if it can be."""
    found = [each for each in days(table) if not says(each.name, wording.END)] or days(table)
    likely = next(filter(None, ([each for each in found if says(each.name, name)] for name in _STARTS)), [])
    return max(
        likely, key=lambda each: (round(each.tally.filled / table.rows, 1), each.type == "timestamp"), default=None
    )


def end(table: Table, *, by_values: bool = False) -> Column | None:
    """`by_values`: any date will do that is never before the start."""
    first = start(table)
    others = [each for each in days(table) if first and each is not first and each.type in DATES]
    later = (each for each in others if first and by_values and is_never_before(each, first))
    return next((each for each in others if says(each.name, wording.END)), None) or next(later, None)


def is_never_before(column: Column, other: Column) -> bool:
    """Only dates that begin with their year are compared."""
    pairs = zip(column.sample, other.sample, strict=False)
    found = [one[:10] >= two[:10] for one, two in pairs if re.match(r"\d{4}", one) and re.match(r"\d{4}", two)]
    return bool(found) and sum(found) >= 0.95 * len(found)


def unit(table: Table) -> Column | None:
    by_values = (each for each in usable(table, ("varchar",)) if each.share(UNIT, of_rows=True) >= 0.5)
    return next(by_values, None) or find(table, wording.UNIT, ("varchar",), r"care|nurs|\bid$|dose")


def organism(table: Table) -> Column | None:
    """Its name, if there is one. An `org` alone may be an organisation."""
    pattern = r"organism|erreger|pathogen" + (r"|\borg\b" if says(table.name, "micro|culture") else "")
    found = [each for each in usable(table) if says(each.name, pattern)]
    return max(found, key=lambda each: says(each.name, wording.LABEL), default=None)


def results(table: Table) -> tuple[Column | None, Column | None]:
    """The column of numbers and that of texts. Beside a unit, one need not be named as a result."""
    units = unit(table)
    possible = [
        each
        for each in usable(table)
        if not (each is units or each.references or each.name in table.key or says(each.name, _NO_VALUE, wording.ID))
    ]
    named = [each for each in possible if says(each.name, r"val(ue)?(num)?\b|result|\brslt|wert|ergebnis|reading")]
    if not any(each.share(_RESULT) for each in named) and units:
        named = [each for each in possible if each.share(_RESULT, of_rows=True) >= 0.5 and each.tally.distinct > 1]
        named = sorted(named, key=lambda each: -each.tally.distinct)[:1]
    texts = sorted((each for each in named if each.type in TEXTS), key=lambda each: -each.share(_RESULT, of_rows=True))
    return next((each for each in named if each.type in NUMBERS), None), next(iter(texts), None)


def spelled(column: Column, kind: str) -> dict[str, int]:
    """The column's values that are usual spellings, with their concepts."""
    return {
        value: concept
        for value in sorted(column.tally.values)
        for concept, pattern in SPELLINGS[kind].items()
        if value[0].isalpha() and re.fullmatch(pattern, words(value.lower()))
    }


def is_spelled(column: Column, kind: str) -> bool:
    """Whether most of its rows have a usual spelling, and not all the same one."""
    known = spelled(column, kind)
    filled = sum(count for value, count in column.tally.values.items() if value not in MARKERS)
    return len(set(known.values())) > 1 and sum(column.tally.values[value] for value in known) >= 0.6 * filled


def of_kind(table: Table, kind: str, pattern: str) -> Column | None:
    by_values = (each for each in usable(table, ("varchar",)) if is_spelled(each, kind))
    named = [each for each in usable(table, ("varchar", "integer")) if says(each.name, pattern)]
    named = [each for each in named if not says(each.name, r"\bid \d+$")]
    return next((each for each in named if is_spelled(each, kind)), None) or next(by_values, next(iter(named), None))
