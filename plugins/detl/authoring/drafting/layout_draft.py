"""Reading a folder once, for its layout and the settings that its cells need."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from detl.authoring.drafting.keys import KeyStore, candidates, settle_keys
from detl.authoring.drafting.matching import is_spelled
from detl.authoring.drafting.survey import Column, Table, find_tables, problem, short_name
from detl.authoring.drafting.tally import DATE_FORMATS, Tally, batches, columns_of
from detl.errors import Refused, Unreadable
from detl.files.tabular import heading
from detl.rules.sheets import wording
from detl.rules.sheets.lookalikes import is_identifying
from detl.rules.sheets.sheet import sql_name
from detl.rules.sheets.wording import says, words

HEADER = (
    *("table", "column", "type", "length", "precision", "scale", "required", "key", "references"),
    *("identifier", "optional", "also_named", "file_pattern", "description"),
)
_SAMPLED = 100_000  # cells of a table
_LENGTHS = (20, 50, 100, 255, 1000)
_DATE = r"date|\b(dt|dob|dod|day|on|at)\b|datum|birth|start|stop|\bend\b"
_LIKE_DATE = re.compile(r"\d{1,4}([/.-])(\d\d?|[A-Za-z]{3})\1\d{2,4}\b.*")
_LIKE_NUMBER = re.compile(r"[(<>\u2212-]?\d[\d.,'\s]*[)-]?( \D{1,8})?")
_DAY_NUMBER = re.compile(r"[1-6]\d{4}(\.\d+)?")  # a spreadsheet's, from 1927 on


@dataclass
class Survey:
    tables: list[Table]
    people: Table | None = None
    patient: Column | None = None  # of that table, which may have several rows for each
    settings: dict[str, object] = field(default_factory=dict)  # for the partner file's `source`
    notes: list[str] = field(default_factory=list)
    repeats_people: bool = False  # in several files, as yearly summaries do


def survey_folder(folder: Path, encoding: str, only: Collection[str] | None = None) -> Survey:
    """`only` has the names of some of its files."""
    tables, others = find_tables(folder, encoding, only)
    survey = Survey(tables, notes=[f"These files are not read: {listed(others)}."] if others else [])
    with closing(KeyStore()) as store:
        for table in tables:
            _name_columns(table)
            _read(table, tables, encoding, store, survey.notes)
        _settle_types(survey)
        survey.people = _people(tables)
        settle_keys(tables, survey.people, store)
        survey.patient = _patient(survey.people) if survey.people else None
        if (people := survey.people) and people.key and store.distinct((people.name, people.key)) < people.rows:
            survey.repeats_people = True
            survey.notes.append(
                f"The files of {people.name} repeat patients, and the last by name counts. If one is only an older "
                "copy, remove it, and `accept` from the partner file."
            )
    _match_key_types(tables)
    return survey


def listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:6])} and {len(names) - 6:,} more" if len(names) > 6 else ", ".join(names)


def layout_rows(survey: Survey) -> Iterator[Sequence[object]]:
    yield HEADER
    people = survey.people and survey.patient and (survey.people.name, survey.patient.name)
    for table in survey.tables:
        for index, column in enumerate(table.columns.values()):
            key, tally = "yes" if column.name in table.key else "", column.tally
            is_patient = people and people in (column.references, (table.name, column.name))
            scale = min(max(tally.scale, 2) + 2, 300)
            yield (
                *(table.name, column.name, column.type, _length(tally) if column.type == "varchar" else ""),
                *((max(tally.longest, 12) + scale, scale) if column.type == "decimal" else ("", "")),
                *(key, key, ".".join(column.references or ())),
                "yes" if is_patient or is_identifier(column) else "no" if column.is_harmless else "",
                "yes" if column.is_optional else "",
                words(column.heading) if heading(column.heading) != heading(column.name) else "",
                *((table.pattern, "DRAFT: guessed from the files") if not index else ("", "")),
            )


def is_identifier(column: Column) -> bool:
    return not column.is_harmless and (is_identifying(column.name) or column.tally.has_identifiers)


def _length(tally: Tally) -> int:
    """With room for later deliveries. 0 if no length is."""
    return next((length for length in _LENGTHS if length >= 1.5 * tally.longest), 0)


def _name_columns(table: Table) -> None:
    spellings = {heading(cell): cell for file in reversed(table.files) for cell in file.header if heading(cell)}
    for name in dict.fromkeys(heading(cell) for file in table.files for cell in file.header if heading(cell)):
        text = sql_name(re.sub("(?<=[a-z])(?=[A-Z])", " ", spellings[name]))
        column = Column(short_name(text, table.columns), spellings[name], Tally(DATE_FORMATS))
        column.is_optional = any(name not in file.headings for file in table.files)
        table.columns[column.name] = column


def _read(table: Table, tables: list[Table], encoding: str, store: KeyStore, notes: list[str]) -> None:
    keys, names = candidates(table, tables), {heading(each.heading): each.name for each in table.columns.values()}
    unique = set(table.columns) - {key[0] for key in keys if len(key) == 1}  # so far, in each batch
    for number, file in enumerate(table.files):
        width, too_wide = len(file.header), None
        unread: list[str] = []
        try:
            for batch in batches(file.rows(encoding, unread.append)):
                wide = {line for line, cells in batch if len(cells) > width and "".join(cells[width:]).strip()}
                too_wide = too_wide or min(wide, default=None)
                rows = [cells for line, cells in batch if line not in wide]
                found = zip(map(heading, file.header), columns_of(rows, width), strict=False)
                columns = {names[name]: cells for name, cells in found if name}
                for name, cells in columns.items():
                    table.columns[name].tally.add(cells)
                    table.columns[name].sample += [] if table.rows else cells[: _SAMPLED // width]
                table.rows += len(rows)
                unique &= {name for name, cells in columns.items() if len(set(cells) - {""}) == len(cells)}
                for key in filter(set(columns).issuperset, [*keys, *((name,) for name in columns if name in unique)]):
                    store.add((table.name, key), number, columns)
        except Unreadable as error:
            raise Refused([problem(file.name, error)], "Nothing was drafted.") from None
        notes += (f"{file.name}: {text}" for text in unread)
        if too_wide:
            notes.append(f"{file.name} has more cells than its header, first on line {too_wide}. Mend the file.")
    for column in table.columns.values():
        column.tally.values = Counter(dict(column.tally.values.most_common(200)))


def _settle_types(survey: Survey) -> None:
    columns = {f"{table.name}.{each.name}": each for table in survey.tables for each in table.columns.values()}
    typed = {name: each for name, each in columns.items() if each.tally.has_values and not _stays_text(each)}
    mark = _decimal_mark(survey, typed)
    for name, column in columns.items():
        column.type = _type(column, mark) if name in typed else "varchar"
        if column.type == "varchar" and not _length(column.tally):
            column.type = "text"
    _settle_dates(survey, {name: each for name, each in typed.items() if each.type in ("date", "timestamp")})
    texts = {name: each for name, each in columns.items() if each.type in ("varchar", "text")}
    survey.notes += _near_misses(texts, typed)
    filled = (table for table in survey.tables if table.rows)
    if empty := [f"{t.name}.{each.name}" for t in filled for each in t.columns.values() if not each.tally.has_values]:
        survey.notes.append(f"{listed(empty)} have no value so far, so they are text and no rule reads them.")
    missing = {marker for name in columns.keys() - texts for marker in columns[name].tally.markers}
    missing |= {marker for each in texts.values() for marker in each.tally.markers & {"NULL", "\\N"}}
    if missing:
        survey.settings["missing"] = sorted(missing)
    if meant := [name for name, each in texts.items() if each.tally.markers & missing - {"NULL", "\\N"}]:
        survey.notes.append(f"`missing` also empties cells of {listed(meant)}. Check that they stand for no value.")


def _near_misses(texts: dict[str, Column], typed: dict[str, Column]) -> Iterator[str]:
    def mostly(column: Column, form: re.Pattern[str]) -> bool:
        return 2 * sum(bool(form.fullmatch(value)) for value in column.tally.values) > len(column.tally.values)

    plain = {name: each for name, each in texts.items() if name in typed}
    dates = [name for name, each in plain.items() if mostly(each, _LIKE_DATE)]
    codes = {name for name, each in plain.items() if any(re.match(r"0\d", value) for value in each.tally.values)}
    numbers = [name for name, each in plain.items() if name not in (*dates, *codes) and mostly(each, _LIKE_NUMBER)]
    for kind, names in (("dates", dates), ("numbers", numbers)):
        if names:
            yield (
                f"Most values in {listed(names)} look like {kind}, but not all can be read as such, so they stay text. "
                "With the type changed in layout.csv, a run lists the lines at fault."
            )
    if days := [name for name, each in typed.items() if says(each.name, _DATE) and mostly(each, _DAY_NUMBER)]:
        yield f"{listed(days)} may hold a spreadsheet's day numbers. Format them as dates, and draft again."


def _stays_text(column: Column) -> bool:
    """Codes and ids may get a leading zero or a letter in the next delivery."""
    is_date = _is_date(column.tally) and (says(column.name, _DATE) or "integer" not in column.tally.readings)
    return not is_date and (says(column.name, wording.CODE, wording.ID, wording.VISIT_ID) or is_identifier(column))


def _is_date(tally: Tally) -> bool:
    return not {"date", "short date", *DATE_FORMATS}.isdisjoint(tally.readings)


def _type(column: Column, mark: str) -> str:
    if _is_date(column.tally):
        return "timestamp" if column.tally.has_times else "date"
    fitting = (name for name in ("boolean", "integer", f"decimal{mark}") if name in column.tally.readings)
    return next(fitting, "varchar").rstrip(".,")


def _decimal_mark(survey: Survey, columns: dict[str, Column]) -> str:
    """1,250 alone can be read in two ways."""
    points = [each for each in columns.values() if {"decimal.", "decimal,"} & set(each.tally.readings) == {"decimal."}]
    commas = {
        name: set(each.tally.readings)
        for name, each in columns.items()
        if {"decimal,", "thousands"} & set(each.tally.readings) and any("," in value for value in each.tally.values)
    }
    if not points and any("thousands" not in readings for readings in commas.values()):
        survey.settings["decimal"] = ","
        return ","
    if commas:
        survey.notes.append(f"The commas in {listed(list(commas))} can be read in two ways, so these stay text.")
    return "."


def _settle_dates(survey: Survey, dates: dict[str, Column]) -> None:
    unclear = {name: each.tally.readings for name, each in dates.items() if "date" not in each.tally.readings}
    formats = [each for each in DATE_FORMATS if all(each in readings for readings in unclear.values())]
    if unclear and len(formats) == 1:
        survey.settings["date_format"] = formats[0]
    elif not formats and unclear and all(set(DATE_FORMATS) & set(each) for each in unclear.values()):
        survey.notes.append(
            f"The dates in {listed(list(unclear))} are not all in one form, and a partner has one "
            "`source.date_format`. Set it, give the other columns the type varchar, and read those with to_date()."
        )
    elif unclear:
        choice = " or ".join(f'"{each}"' for each in formats)
        survey.notes.append(
            f"The files do not show how to read the dates in {listed(list(unclear))}. "
            f"Nothing loads until you set `source.date_format`{f' to {choice}' if choice else ''}."
        )


def _people(tables: list[Table]) -> Table | None:
    def signs(table: Table) -> tuple[int, bool, int]:
        is_named = says(table.name, rf"({wording.PEOPLE})\w*( (summary|master|data|list|info|dim|dimension))?$")
        is_staff = says(table.name, wording.PROVIDERS, wording.RELATIVES, "kin|guarantor|contact")
        has_birth = any(says(name, wording.BIRTH) for name in table.columns)
        has_sex = any(is_spelled(column, "sex") for column in table.columns.values())
        return 0 if is_staff else 2 * has_birth + 2 * is_named + has_sex, is_named, -table.rows

    return max((table for table in tables if signs(table)[0]), key=signs, default=None)


def _patient(people: Table) -> Column | None:
    """A table of stays or claims may be the only one that describes the patients."""
    named = next((each for each in people.columns.values() if says(each.name, wording.PATIENT_ID)), None)
    if len(people.key) != 1 or (named and named.tally.distinct < 0.9 * people.columns[people.key[0]].tally.distinct):
        return named or people.columns.get("id")
    return people.columns[people.key[0]]


def _match_key_types(tables: list[Table]) -> None:
    """Keys are compared as they are spelled."""
    for table in tables:
        for column in table.columns.values():
            if column.type == "integer" and (column.references or (column.name,) == table.key):
                column.type = "varchar"
