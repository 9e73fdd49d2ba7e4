"""Writing one mapping into a project's mappings.csv."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from detl.db.session import Db
from detl.errors import DetlError, Problem, Refused, UsageError
from detl.files.rewriting import csv_line, form_of, is_writable, replacing
from detl.files.tabular import heading
from detl.project.folder import Project
from detl.rules.plan import Plan, partner_plan
from detl.rules.sheets import usagi
from detl.rules.sheets.concepts import read_concepts
from detl.rules.sheets.mappings import (
    PLAIN,
    USAGI,
    Key,
    Link,
    Mapped,
    key_of,
    mapping_rows,
    mappings_header,
    read_mappings,
)
from detl.rules.sheets.project_sheets import mappings_folder, project_sheet
from detl.terminology.checking import link_faults, misplaced
from detl.vocabulary import codes

_NEW_FILE = f"{PLAIN.vocabulary},{PLAIN.code},{PLAIN.concept}\n"


def save_mapping(
    db: Db, project: Project, partner: str | None, vocabulary: str, code: str, concepts: Sequence[int]
) -> str:
    """Replaces the code's rows, and no others. Without a partner, all share it. Returns the file."""
    if not all(text and text == text.strip() and text.isprintable() for text in (vocabulary, code)):
        raise UsageError("A mapping needs a vocabulary and a code, each on one line and without spaces around it.")
    cdm, folder = project.settings.cdm_schema, mappings_folder(project.home, partner)
    path = project_sheet(project.home, folder, "mappings") or folder / "mappings.csv"
    file = path.relative_to(project.home).as_posix()
    if path.suffix.lower() not in (".csv", ".tsv"):
        raise DetlError(f"detl does not write to workbooks. Add the mapping to {file} in a spreadsheet.")
    if not is_writable(path):
        raise DetlError(f"{file} is read-only here, so nothing was saved.")
    codes.require(db, cdm)
    links = [Link(file, None, concept) for concept in concepts]
    local, mapping = read_concepts(project.home), {key_of(vocabulary, code): Mapped(tuple(links))}
    problems = list(link_faults(db, cdm, links, local))
    if problems := problems or list(misplaced(db, list(_plans(project, partner)), mapping, local, by_data=True)):
        raise Refused(problems, "Nothing was saved.")
    folder.mkdir(parents=True, exist_ok=True)
    with db.transaction():
        db.lock(f"mappings {file}")
        with replacing(path) as draft:
            draft.write_bytes(path.read_bytes() if path.exists() else _NEW_FILE.encode())
            _edit(draft, file, vocabulary, code, concepts)
    return file


def _plans(project: Project, partner: str | None) -> Iterator[Plan]:
    """A partner whose files are faulty has none."""
    for name in [partner] if partner else project.partner_names():
        with suppress(DetlError):
            yield partner_plan(project, project.partner(name))


def _edit(path: Path, file: str, vocabulary: str, code: str, concepts: Sequence[int]) -> None:
    key = key_of(vocabulary, code)
    expected = _targets(path, file) | {key: tuple(sorted(set(concepts) - {0} or {0}))}
    form, rows = mapping_rows(path, file)
    header_line, header = mappings_header(path, file)
    with path.open(encoding="utf-8", newline="") as source:
        lines = list(source)
    separator, end = form_of(lines[header_line - 1])
    starts = [*(row.line - 1 for row in rows), len(lines)]
    for index in reversed([index for index, row in enumerate(rows) if form.key(row) == key]):
        del lines[starts[index] : starts[index + 1]]
    text = re.sub(r"[\r\n]*\Z", end, "".join(lines), count=1)
    known = {form.vocabulary: vocabulary, form.code: code, form.name: code}
    known |= next(({form.name: _name(row.cells, form.name)} for row in rows if form.key(row) == key), {})
    for concept in expected[key]:
        given = usagi.BLANK | {"mappingStatus": usagi.APPROVED} | known | {form.concept: str(concept)}
        by_heading = {heading(name): usagi.guarded(value) for name, value in given.items()}
        cells = [by_heading.get(heading(name), "") for name in header]
        text += (usagi.line(cells, separator) if form is USAGI else csv_line(cells, separator)) + end
    path.write_text(text, encoding="utf-8", newline="")
    if _targets(path, file) != expected:
        raise Refused([Problem(file, None, "the mapping cannot be added in this file's form. Add it by hand.")])


def _name(cells: Mapping[str, str], column: str) -> str:
    return usagi.unguarded(next((value for name, value in cells.items() if heading(name) == heading(column)), ""))


def _targets(path: Path, file: str) -> dict[Key, tuple[int, ...]]:
    return {key: each.targets for key, each in read_mappings(path, file).items()}
