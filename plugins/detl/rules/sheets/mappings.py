"""mappings.csv: the concepts that people chose for codes, as source_to_concept_map rows or as Usagi saves them."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from pathlib import Path

from detl.errors import Problem, Refused, refuse, suggestion
from detl.files import dates
from detl.files.tabular import heading
from detl.files.workbook import Stored
from detl.model.partner_tables import MAPPINGS
from detl.model.rules import ConstantTable
from detl.rules.sheets import usagi
from detl.rules.sheets.sheet import SheetRow, lines_of, read_sheet
from detl.vocabulary.spelling import plain_code

_CONCEPT_ID = re.compile(r"[0-9]{1,10}")
_EXPONENT = re.compile(r"[0-9]([.,][0-9]+)?E\+[0-9]{2}")
_WITH_ZEROS = ("ICD", "NDC", "CPT", "HCPCS", "CVX", "DRG")  # vocabularies whose codes can start with 0
# The ends that stand for "always", however a spreadsheet has written them.
_UNBOUNDED = re.compile(
    r"(?<![0-9])(1[0-8][0-9]{2}|19[0-6][0-9]|1970|2099|2[1-9][0-9]{2}|[3-9][0-9]{3})([0-9]{4})?(?![0-9])|[/.-](70|99)$"
)
_VALIDITY = {"valid_start_date": date.min, "valid_end_date": date.max - timedelta(1)}
SAVED_AT = "%Y-%m-%d %H:%M UTC"

Key = tuple[str, str]


@dataclass(frozen=True)
class Form:
    """What a kind of file calls its columns."""

    vocabulary: str
    code: str
    concept: str
    name: str
    saved_by: str
    saved_at: str

    def key(self, row: SheetRow) -> Key:
        return key_of(usagi.unguarded(row[self.vocabulary]), usagi.unguarded(row[self.code]))


PLAIN = Form(
    "source_vocabulary_id", "source_code", "target_concept_id", "source_code_description", "saved_by", "saved_at"
)
USAGI = Form(usagi.VOCABULARY, "sourceCode", "conceptId", "sourceName", "statusSetBy", "statusSetOn")


@dataclass(frozen=True)
class Link:
    """One row of a mappings file."""

    file: str
    line: int | None
    concept: int
    source: int = 0
    is_value: bool = False
    first: date = _VALIDITY["valid_start_date"]
    last: date = _VALIDITY["valid_end_date"]
    name: str = ""  # the code's
    saved_by: str = ""
    saved_at: str = ""

    def problem(self, message: str) -> Problem:
        return Problem(self.file, self.line, message)


@dataclass(frozen=True)
class Mapped:
    """What one file says of one code."""

    links: tuple[Link, ...]

    @property
    def targets(self) -> tuple[int, ...]:
        """(0,) for a code that is left unmapped on purpose. Empty if only its value is given."""
        concepts = {link.concept for link in self.links if not link.is_value}
        return tuple(sorted(concepts - {0} or concepts))

    @property
    def values(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys(link.concept for link in self.links if link.is_value))

    @property
    def is_dated(self) -> bool:
        return any((link.first, link.last) != tuple(_VALIDITY.values()) for link in self.links)

    def periods(self) -> Iterator[tuple[date, date, "Mapped"]]:
        """What it says from one day up to another, the latest first."""
        days = sorted({day for link in self.links for day in (link.first, link.last + timedelta(1))}, reverse=True)
        for after, first in pairwise(days):
            if links := tuple(link for link in self.links if link.first <= first <= link.last):
                yield first, after - timedelta(1), Mapped(links)

    def __str__(self) -> str:
        link = self.links[-1]
        saved = " ".join(
            filter(None, [link.saved_by and f"by {link.saved_by}", link.saved_at and f"on {link.saved_at}"])
        )
        targets = ", ".join(map(str, self.targets or self.values))
        return f"{link.file} line {link.line} maps it to {targets}" + (saved and f", as saved {saved}")

    @property
    def source(self) -> int | None:
        return next((link.source for link in reversed(self.links) if link.source), None)


Mappings = Mapping[Key, Mapped]


def key_of(vocabulary: str, code: str) -> Key:
    return vocabulary, plain_code(vocabulary, code)


def read_mappings(path: Path, file: str, warn: Callable[[Problem], None] = lambda _: None) -> Mappings:
    form, rows = mapping_rows(path, file)
    counting = list(_approved(rows, warn)) if form is USAGI else [row for row in rows if not row["invalid_reason"]]
    refuse(row.problem(fault) for row in counting if (fault := _fault(form, row)))
    links: dict[Key, list[Link]] = {}
    for row in counting:
        concept, source = map(int, _ids(form, row))
        is_value = bool(concept) and row["mappingType"].upper() in usagi.VALUE_TYPES
        first, last = _validity(row)
        told = (usagi.unguarded(row[form.name]), usagi.unguarded(row[form.saved_by]), _time(row[form.saved_at]))
        links.setdefault(form.key(row), []).append(Link(file, row.line, concept, source, is_value, first, last, *told))
    mappings = {key: Mapped(tuple(each)) for key, each in links.items()}
    for each in mappings.values():
        if not each.targets:
            warn(each.links[0].problem("this code has a value concept only. concept() gives a MAPS_TO row's."))
    return mappings


def mapping_rows(path: Path, file: str) -> tuple[Form, list[SheetRow]]:
    """Usagi writes a quote as \\", in both forms. A spreadsheet that saves the file again writes it as ""."""
    _, header = mappings_header(path, file)
    names = set(map(heading, header))
    if heading(PLAIN.concept) in names or not names & {"mappingstatus", "sourcename"}:
        form, required = PLAIN, [PLAIN.vocabulary, PLAIN.code, PLAIN.concept]
        optional = ["source_concept_id", "invalid_reason", *_VALIDITY, PLAIN.saved_by, PLAIN.saved_at]
    else:
        form, required = USAGI, [USAGI.code, USAGI.concept, "mappingStatus"]
        optional = [USAGI.vocabulary, "mappingType", USAGI.name, USAGI.saved_by, USAGI.saved_at]

    def rows(backslashes: bool) -> list[SheetRow]:
        found = read_sheet(path, file, required, optional, backslashes=backslashes)
        odd = (row for row in found if row["invalid_reason"].upper() not in ("", "D", "U"))
        refuse(row.problem("invalid_reason is D, U or empty.") for row in odd)
        return found

    with suppress(Refused):
        return form, rows(backslashes=form is USAGI)
    return form, rows(backslashes=form is not USAGI)


def mappings_header(path: Path, file: str) -> tuple[int, list[str]]:
    known = {heading(name) for name in (*vars(PLAIN).values(), *usagi.BLANK)}
    return next(lines_of(path, file, known))


def mappings_table(mappings: Mappings) -> ConstantTable:
    """The mappings in the shape of detl.code, so that one kind of join reads both."""
    columns = {
        **{"_vocabulary": "text", "_code": "text", "_rank": "integer", "_first": "date", "_last": "date"},
        **{"_source_concept": "integer", "_concept": "integer", "_more_concepts": "integer[]"},
        **{"_value_concept": "integer", "_more_values": "integer[]"},
    }
    rows = tuple(
        (*key, rank, first, last, each.source, *_first_and_more(each.targets), *_first_and_more(each.values))
        for key, mapped in sorted(mappings.items())
        for rank, (first, last, each) in enumerate(mapped.periods(), 1)
    )
    return ConstantTable(MAPPINGS, columns, rows)


def _first_and_more(concepts: Sequence[int]) -> tuple[int | None, list[int] | None]:
    return next(iter(concepts), None), list(concepts[1:]) or None


def _time(cell: str) -> str:
    """Usagi counts milliseconds, and writes 0 for never."""
    if re.fullmatch("[0-9]{12,13}", cell):
        return datetime.fromtimestamp(int(cell) / 1000, UTC).strftime(SAVED_AT)
    return "" if cell == "0" else str(cell)


def _validity(row: SheetRow) -> list[date]:
    """Raises ValueError."""
    days = []
    for column, always in _VALIDITY.items():
        if not (text := str(row[column])) or _UNBOUNDED.search(text):
            days.append(always)
        else:
            days.append(
                (dates.numeric if re.match("[0-9]{4}-[0-9]{2}-[0-9]{2}|[0-9]{8}", text) else dates.spelled)(text).date()
            )
    if days[0] > days[1]:
        raise ValueError
    return days


def _approved(rows: Sequence[SheetRow], warn: Callable[[Problem], None]) -> Iterator[SheetRow]:
    if rows and usagi.VOCABULARY not in rows[0].cells:
        message = (
            f'the column "{usagi.VOCABULARY}" is missing, so nothing tells which vocabulary a code is from. '
            "Add it, or start from the file that `detl unmapped` writes."
        )
        raise Refused([Problem(rows[0].file, None, message)])
    statuses = {row["mappingStatus"].upper(): row for row in reversed(rows)}
    for status, row in statuses.items():
        if status != usagi.APPROVED and (hint := suggestion(status, [usagi.APPROVED], 0.8)):
            raise Refused([row.problem(f"Usagi has no such mappingStatus.{hint}")])
    if rows and usagi.APPROVED not in statuses:
        warn(Problem(rows[0].file, None, f"no row is {usagi.APPROVED}, so this file maps nothing."))
    for row in (row for row in rows if row["mappingStatus"].upper() == usagi.APPROVED):
        if row["mappingType"].upper() in (*usagi.CONCEPT_TYPES, *usagi.VALUE_TYPES):
            yield row
        else:
            warn(row.problem("this row is not used: its mappingType is neither MAPS_TO nor MAPS_TO_VALUE."))


def _fault(form: Form, row: SheetRow) -> str | None:
    vocabulary, code = row[form.vocabulary], row[form.code]
    advice = "Format the column as text, and enter the code again."
    if not (vocabulary and code):
        return f"a mapping needs both {form.vocabulary} and {form.code}."
    if isinstance(code, Stored) and (not code.isdigit() or vocabulary.startswith(_WITH_ZEROS)):
        return f"the workbook holds this code as a number or a date, so zeros may be lost. {advice}"
    if _EXPONENT.fullmatch(code):
        return f"a spreadsheet has rounded this code, as if it were a number. {advice}"
    if not all(_CONCEPT_ID.fullmatch(text) and int(text) < 2**31 for text in _ids(form, row)):
        return "a concept id is a whole number below 2,147,483,648."
    try:
        _validity(row)
    except ValueError:
        return "valid_start_date and valid_end_date are days such as 2024-12-31, in that order, or empty."
    return None


def _ids(form: Form, row: SheetRow) -> list[str]:
    return [text.removesuffix(".0") for text in (row[form.concept], row["source_concept_id"] or "0")]
