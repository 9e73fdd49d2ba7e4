"""`detl scaffold`: a partner file and a rule set, drafted from a folder of CSV files."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from statistics import median

import yaml
from pydantic import ValidationError

from detl.authoring.drafting.draft import Sheets
from detl.authoring.drafting.event_drafts import EventDrafter
from detl.authoring.drafting.joining import of, plain
from detl.authoring.drafting.layout_draft import Survey, is_identifier, layout_rows, listed, survey_folder
from detl.authoring.drafting.matching import start, usable
from detl.authoring.drafting.roles import Roles
from detl.authoring.drafting.rule_drafts import Drafter
from detl.authoring.drafting.survey import Table
from detl.errors import UsageError
from detl.project.folder import Project
from detl.project.partner import PARTNER_NAME
from detl.rules.sheets.functions import HEADINGS
from detl.sources.tables.csv_files import CsvSettings
from detl.system.resources import INCLUDE

_PARTNER = """\
# DRAFT: guessed from the files. include/rules/{name}/DRAFT.txt says what to check.
{settings}schedule: null   # or a cron expression, such as "0 2 * * *"
# timezone: America/Chicago    # for the schedule, and to turn times with an offset into local ones
"""


@dataclass(frozen=True)
class Scaffold:
    name: str
    files: list[str]
    report: str


def scaffold(project: Project, folder: Path, name: str | None = None, encoding: str = "utf-8") -> Scaffold:
    folder = folder.resolve()
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder.")
    name = name or re.sub(r"[^a-z0-9_-]+", "_", folder.name.lower()).strip("_-")[:40]
    check_name(project, name)
    path = (folder.relative_to(project.home) if folder.is_relative_to(project.home) else folder).as_posix()
    try:
        source = CsvSettings(type="csv", path=path, encoding=encoding)
    except ValidationError:
        raise UsageError("--encoding is not a known encoding, such as utf-8, cp1252 or utf-16.") from None
    survey = survey_folder(folder, source.encoding)
    sheets = _drafted(survey)
    reading = {} if source.encoding == "utf-8-sig" else {"encoding": encoding}
    settings: dict[str, object] = {"source": {"type": "csv", "path": path, **reading, **survey.settings}, "rules": name}
    settings |= {"accept": ["rival-files"]} if survey.repeats_people else {}
    settings |= _shifted(survey)
    mappings = [(*key, concept) for key, concept in sheets.mappings.items()]
    report, rules = "\n".join(_report(survey, sheets)), f"include/rules/{name}"
    files = {
        f"{rules}/layout.csv": _sheet(layout_rows(survey)),
        f"{rules}/rules.csv": _sheet(sheets.rule_rows()),
        f"{rules}/mappings.csv": _sheet([("source_vocabulary_id", "source_code", "target_concept_id"), *mappings]),
        f"{rules}/functions.csv": _sheet([HEADINGS, *((name, *rest) for name, rest in sheets.functions.items())]),
        f"{rules}/DRAFT.txt": f"DRAFT: all in this folder is guessed from the files' names and values.\n\n{report}\n",
        f"include/partners/{name}.yaml": _PARTNER.format(
            name=name, settings=yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)
        ),
    }
    for file, text in files.items():
        (project.home / file).parent.mkdir(parents=True, exist_ok=True)
        with (project.home / file).open("x", encoding="utf-8", errors="backslashreplace", newline="") as target:
            target.write(text)
    return Scaffold(name, list(files), report)


def _drafted(survey: Survey) -> Sheets:
    sheets = Sheets(survey.notes)
    if not (survey.people and survey.patient):
        sheets.notes.append("No table looks like patients with an id, so no rule is drafted. Begin with `person`.")
        return sheets
    roles = Roles(survey.tables, survey.people, survey.patient)
    for column in (column for table in roles.dictionaries for column in table.columns.values()):
        column.is_harmless = is_identifier(column) and not column.tally.has_identifiers
    (drafter := Drafter(roles, sheets)).draft()
    (events := EventDrafter(drafter)).draft()
    read = {
        table
        for rule in sheets.rules
        for table in survey.tables
        if rule.table is table or plain(table.name) in rule.joins
    }
    for table in (table for table in survey.tables if table not in read):
        sheets.notes.append(f"No rule reads {table.name}: {events.passed_over.get(table) or _lack(roles, table)}.")
    sheets.notes += _unread_columns(sheets)
    return sheets


def _unread_columns(sheets: Sheets) -> Iterator[str]:
    text = " ".join(str(row[-2:]) for row in sheets.rule_rows())
    for table in dict.fromkeys(rule.table for rule in sheets.rules):
        own = (each for each in usable(table) if not (is_identifier(each) or each.references or each.name in table.key))
        if unread := [each.name for each in own if not re.search(rf"\b{re.escape(of(table, each))}(?!\w)", text)]:
            yield f"Of {table.name}, no rule reads {listed(unread)}."


def _shifted(survey: Survey) -> dict[str, date]:
    """Nothing after the extract date counts for an observation period."""
    starts = filter(None, map(start, survey.tables))
    years = [int(cell[:4]) for column in starts for cell in column.sample if re.match(r"2[0-7]\d\d-", cell)]
    if not years or median(years) <= date.today().year + 1:
        return {}
    survey.notes.append("Most dates lie in the future, as shifted ones do. So `extract_date` is set to a later day.")
    return {"extract_date": date(max(years) // 100 * 100 + 200, 1, 1)}


def _lack(roles: Roles, table: Table) -> str:
    reasons = (
        (not table.rows, "it has no rows"),
        (table in roles.dictionaries, "it explains codes that no rule loads"),
        (table in roles.relatives, "its codes may be those of relatives"),
        (table in roles.clerical, "its name says that it is not clinical"),
        (table in roles.moves, f"{listed([each.name for each in roles.moves[:1]])} has the parts of the stays already"),
        (not roles.whose(table), "no patient was found"),
        (not roles.when(table), "it has a patient, but no date was found"),
    )
    return next((reason for holds, reason in reasons if holds), "it has a patient and a date, but no code was found")


def check_name(project: Project, name: str) -> None:
    if not PARTNER_NAME.fullmatch(name):
        raise UsageError("A partner's name is 1 to 40 letters, digits, _ and -. Give one with --name.")
    for path in (f"include/partners/{name}.yaml", f"include/partners/{name}.yml", f"include/rules/{name}"):
        if (project.home / path).exists():
            raise UsageError(f"{path} exists already, and nothing is overwritten. Give another name with --name.")
    if (INCLUDE / "rules" / name).exists():
        raise UsageError(
            f"{name} is a built-in rule set, which a draft of that name would hide. "
            f"Use it with `rules: {name}`, or give another name with --name."
        )


def _sheet(rows: Iterable[Sequence[object]]) -> str:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue()


def _report(survey: Survey, sheets: Sheets) -> Iterator[str]:
    width = max(len(table.name) for table in survey.tables)
    yield "Tables"
    for table in survey.tables:
        targets = dict.fromkeys(rule.target for rule in sheets.rules if rule.table is table)
        key = f"key {', '.join(table.key)}" if table.key else "no key"
        yield f"  {table.name:{width}}  {key}; {f'to {listed(list(targets))}' if targets else 'no rule'}"
    yield "\nTo check"
    marked = sum(is_identifier(column) for table in survey.tables for column in table.columns.values())
    yield f"  - layout.csv marks {marked} columns as identifiers by their names or values. Mark any that it missed."
    yield from (f"  - {note}" for note in dict.fromkeys(survey.notes))
