"""Adding a local concept to include/concepts.csv for each row of a partner's dictionary table."""

from dataclasses import dataclass

from detl.cdm.catalog import read_table
from detl.db.session import Db
from detl.db.sql import ident
from detl.errors import DetlError, UsageError, refuse, suggestion
from detl.files.rewriting import csv_line, form_of, is_writable, replacing
from detl.files.spreadsheet_text import inert
from detl.files.tabular import heading
from detl.project.folder import Project
from detl.rules.analysis.identifiers import Identifiers
from detl.rules.sheets.concepts import REQUIRED, read_concepts
from detl.rules.sheets.project_sheets import project_sheet
from detl.rules.sheets.sheet import lines_of
from detl.rules.sql.names import Names
from detl.vocabulary import local

_FILE = "include/concepts.csv"


@dataclass(frozen=True)
class Dictionary:
    table: str
    code: str  # these two are its columns
    name: str
    vocabulary: str
    domain: str


def add_concepts(db: Db, project: Project, names: Names, given: Dictionary) -> str:
    """Codes that have a concept keep it, and its id. Returns what to tell."""
    path = project_sheet(project.home, project.home / "include", "concepts") or project.home / _FILE
    if path.suffix.lower() != ".csv" or not is_writable(path):
        raise DetlError(f"detl cannot write to include/{path.name}. It must be a CSV file that is not read-only.")
    entries, cdm = _entries(db, names, given), project.settings.cdm_schema
    with db.transaction():
        db.lock(_FILE)
        known = read_concepts(project.home)
        had = {each.concept_code for each in known if each.vocabulary_id == given.vocabulary}
        last = db.value(f"SELECT max(concept_id) FROM {ident(cdm, 'concept')}") or 0
        first = 1 + max([local.FIRST_ID, last, *(each.concept_id for each in known)])
        new = [(code, name) for code, name in entries if code not in had]
        text = path.read_bytes().decode() if path.exists() else ",".join(REQUIRED) + "\n"
        header = next(lines_of(path, _FILE, set(map(heading, REQUIRED))))[1] if path.exists() else REQUIRED
        separator, end = form_of(text.splitlines(keepends=True)[0])
        text += "" if text.endswith("\n") else end
        for id_, (code, name) in enumerate(new, first):
            row = (str(id_), inert(name), given.domain, given.vocabulary, code)
            cells = dict(zip(map(heading, REQUIRED), row, strict=True))
            text += csv_line([cells.get(heading(each), "") for each in header], separator) + end
        with replacing(path) as draft:
            draft.write_bytes(text.encode())
            refuse(local.faults(db, cdm, read_concepts(project.home, draft)), "Nothing was saved.")
    return f"Added {len(new):,} of {len(entries):,} codes to {_FILE}. The next run puts them into the vocabulary."


def _entries(db: Db, names: Names, given: Dictionary) -> list[tuple[str, str]]:
    """A table of patients' records is no dictionary, and its texts must not become concepts."""
    if given.table not in names.staged or not (table := read_table(db, names.schema, given.table)):
        raise UsageError(
            f'Staging has no table "{given.table}".{suggestion(given.table, names.staged)} Run the partner first.'
        )
    if any(Identifiers(names).are_in(given.table, column) for column in table.columns):
        raise UsageError(f"{given.table} has a column that is marked as an identifier, so it is no dictionary.")
    for column in (given.code, given.name):
        if column not in table.columns:
            raise UsageError(f'{given.table} has no column "{column}".{suggestion(column, table.columns)}')
    code, name = (f"{ident(column)}::text" for column in (given.code, given.name))
    rows = f"FROM {ident(names.schema, given.table)} WHERE {code} !~ '^[=+@-]'"
    query = f'SELECT DISTINCT {code} COLLATE "C", left(coalesce({name}, {code}), 254) {rows} ORDER BY 1'
    if len(dict(entries := db.all(query))) < len(entries):
        raise UsageError(
            f"Some codes in {given.table} have several names, as codes of two versions do. Nothing was added."
        )
    return entries
