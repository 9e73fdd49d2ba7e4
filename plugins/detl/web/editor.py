"""The rule editor's page, and what its script asks for. All of it needs an editor's right."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Response
from pydantic import BaseModel, Field

from detl.authoring.checking.check import check
from detl.authoring.editing import confined, drafts
from detl.authoring.editing.completion import completions
from detl.authoring.editing.sheets import Sheet, Written
from detl.errors import DetlError, Problem
from detl.files.tabular import heading
from detl.pipeline.setup import Setup
from detl.rules.sheets.ruleset import RuleSheet, rule_sheets
from detl.web.rendering import download, url
from detl.web.visit import Visit

router = APIRouter(prefix="/partners/{partner}/editor")


_Rows = Annotated[list[list[Annotated[str, Field(max_length=1_000_000)]]], Field(min_length=1, max_length=20_000)]


class Edit(BaseModel):
    sheet: str
    version: str
    rows: _Rows
    bases: list[_Rows] = Field(default=[], max_length=10)
    row: int = 0  # the selected one. The header is 0.

    @property
    def edited(self) -> drafts.Edited:
        return drafts.Edited(self.rows, self.version, self.bases)


@dataclass(frozen=True)
class _Draft:
    saved: Setup
    setup: Setup
    sheet: Sheet
    written: Written

    def row_at(self, place: Problem) -> int | None:
        rows = {line: row for row, line in enumerate(self.written.lines)}
        return rows.get(place.line or 0) if place.file == self.sheet.file.label else None


@router.get("")
def editor_page(visit: Visit, partner: str, sheet: str = "", line: int = 0) -> Response:
    sheets = _sheets(setup := visit.setup(partner, to_edit=True))
    opened = Sheet(_chosen(sheets, sheet or next(iter(sheets), "")))
    lines = list(opened.written(opened.rows).lines)
    state = {
        "sheet": sheet or next(iter(sheets)),
        "version": opened.version,
        "rows": opened.rows,
        "lines": lines,
        "fields": list(map(heading, opened.rows[0])),
        "row": lines.index(line) if line in lines else 1,
    }
    shown = {"sheets": sheets, "file": opened.file, "why_not_saved": _why_not_saved(visit, setup, opened.file)}
    return visit.page("editor", partner, state=state, **shown)


@router.post("/check")
def check_draft(visit: Visit, partner: str, edit: Edit) -> dict[str, Any]:
    with _draft(visit, partner, edit) as draft, visit.warehouse() as db:
        names = None
        try:
            found = check(draft.setup, db, is_trusted=False)
        except DetlError as error:
            problems, warnings = [Problem(draft.sheet.file.label, None, str(error))], []
        else:
            problems, warnings = list(found.problems), list(found.warnings)
        with suppress(DetlError):
            names = asdict(completions(draft.setup.plan.names))
    return {
        "problems": [
            {"severity": severity, "row": draft.row_at(each), **asdict(each)}
            for severity, of_it in (("error", problems), ("warning", warnings))
            for each in of_it
        ],
        "completions": names,
        "lines": draft.written.lines,
        "is_outdated": edit.edited.onto(draft.sheet) is None,
    }


@router.post("/preview")
def preview_draft(visit: Visit, partner: str, edit: Edit) -> dict[str, Any]:
    with _draft(visit, partner, edit) as draft, visit.warehouse() as db:
        rules = draft.setup.plan.rules.values()
        name = next((rule.name for rule in rules if edit.row in (draft.row_at(row.place) for row in rule.rows)), None)
        if not name:
            raise DetlError(f"Select a row of a rule that {partner} runs. This one is empty, replaced or turned off.")
        visit.note(f"previewed rule {name} of {partner}")
        return asdict(confined.sample(draft.saved, draft.setup, db, name))


@router.post("/difference")
def difference(visit: Visit, partner: str, edit: Edit) -> dict[str, Any]:
    sheet = Sheet(_chosen(_sheets(visit.setup(partner, to_edit=True)), edit.sheet))
    rows = edit.edited.onto(sheet)
    return {"lines": sheet.difference(rows or edit.rows), "is_outdated": rows is None}


@router.post("/download")
def download_draft(visit: Visit, partner: str, edit: Edit) -> Response:
    file = _chosen(_sheets(visit.setup(partner, to_edit=True)), edit.sheet)
    return download(file.path.name.replace(".xlsx", ".csv"), Sheet(file).written(edit.rows).content)


@router.post("/save")
def save_draft(visit: Visit, partner: str, edit: Edit) -> dict[str, Any]:
    setup = visit.setup(partner, to_edit=True)
    file = _chosen(_sheets(setup), edit.sheet)
    if reason := _why_not_saved(visit, setup, file):
        raise HTTPException(403, reason)
    with visit.warehouse() as db:
        label = drafts.save(setup, db, file, edit.edited)
    visit.note(f"saved {label}")
    if label != file.label:
        return {"location": url("partners", partner, "editor", sheet=label)}
    return {"version": (sheet := Sheet(file)).version, "rows": sheet.rows}


@contextmanager
def _draft(visit: Visit, partner: str, edit: Edit) -> Iterator[_Draft]:
    saved = visit.setup(partner, to_edit=True)
    sheet = Sheet(_chosen(_sheets(saved), edit.sheet))
    written = sheet.written(edit.rows)
    with drafts.with_draft(saved, sheet.file, written) as setup:
        yield _Draft(saved, setup, sheet, written)


def _sheets(setup: Setup) -> dict[str, RuleSheet]:
    """By label. A set can extend the built-in one of its own name, and have a sheet of the same name too."""
    found: dict[str, RuleSheet] = {}
    for each in rule_sheets(setup.project.home, setup.partner.rules):
        label = f"{each.label} (built in)" if each.label in found else each.label
        found[label] = each
    return found


def _chosen(sheets: dict[str, RuleSheet], label: str) -> RuleSheet:
    if label not in sheets:
        raise HTTPException(404, "The partner's rule set has no such sheet. `detl scaffold` drafts a first one.")
    return sheets[label]


def _why_not_saved(visit: Visit, setup: Setup, file: RuleSheet) -> str | None:
    if reason := drafts.why_not_saved(visit.project, file):
        return reason
    if not visit.may_edit(drafts.users_of(setup, file)):
        return "Other partners have these rules too, and saving needs the right to edit their DAGs."
    return None
