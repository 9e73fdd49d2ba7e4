"""The two sheets that name patients: a partner's opt-out list, and the manual links and splits."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from detl.db.session import Db
from detl.errors import Problem, Refused, refuse, suggestion
from detl.files.tabular import heading
from detl.model.rules import Decision
from detl.project.folder import Project
from detl.project.partner import Partner
from detl.rules.sheets.sheet import SheetRow, by_name, lines_of, row_faults
from detl.state import plans

DECISION_COLUMNS = ("decision", "partner_1", "patient_1", "partner_2", "patient_2")

_DECISIONS = {"link": True, "split": False}


def read_opt_outs(project: Project, partner: Partner) -> tuple[list[tuple[int, str]], set[int]]:
    """Each key with its line, and the lines that say that theirs is a FHIR id."""
    rows = _rows(project.home, partner.opt_out, ("patient",)) if partner.opt_out else []
    refuse(row.problem("the patient's key is empty.") for row in rows if not row["patient"])
    prefix = "" if partner.source.gives_tables else "Patient/"
    keys = [(row.line, row["patient"].removeprefix(prefix)) for row in rows]
    return keys, {row.line for row in rows if prefix and row["patient"].startswith(prefix)}


def decisions_file(project: Project) -> str:
    return project.settings.linkage.decisions or "include/link_decisions.csv"


def read_decisions(project: Project) -> list[Decision]:
    """A row without a decision is still to be reviewed."""
    file = decisions_file(project)
    is_there = project.settings.linkage.decisions or (project.home / file).exists()
    rows = [row for row in _rows(project.home, file, DECISION_COLUMNS) if row["decision"]] if is_there else []
    refuse(row.problem(*fault) for row in rows for fault in _faults(row))
    return [
        Decision(
            _DECISIONS[row["decision"].lower()],
            tuple((row[f"partner_{side}"], row[f"patient_{side}"]) for side in (1, 2)),
            row.problem(""),
        )
        for row in rows
    ]


def unknown_partners(db: Db, project: Project, decisions: Sequence[Decision]) -> Iterator[Problem]:
    """A partner whose file has gone is still known while the warehouse has its rows."""
    known = project.partner_names()
    if decisions or project.settings.linkage.precedence:
        known += plans.loaded_partners(db)
    for name in (name for name in project.settings.linkage.precedence if name not in known):
        yield Problem(
            "detl.yaml", None, f'there is no partner "{name}".{suggestion(name, known)}', "linkage.precedence"
        )
    for each in decisions:
        for side in (side for side, (name, _) in enumerate(each.patients, 1) if name not in known):
            yield Problem(each.place.file, each.place.line, "there is no such partner.", f"partner_{side}")


def _faults(row: SheetRow) -> Iterator[tuple[str, str]]:
    if row["decision"].lower() not in _DECISIONS:
        yield "expected link, split or nothing.", "decision"
    yield from (("the cell is empty.", name) for name in DECISION_COLUMNS if not row[name])


def _rows(home: Path, file: str, columns: Sequence[str]) -> list[SheetRow]:
    """No message quotes a cell, not even one of the first line, which may be a patient's."""
    wanted = {heading(name): name for name in columns}
    (line, header), *rows = lines_of(home / file, file, wanted)
    names = [wanted.get(heading(cell), "") for cell in header]
    if any(names.count(name) != 1 for name in columns):
        raise Refused([Problem(file, line, f"expected a header with {', '.join(columns)}, each once.")])
    refuse(row_faults(file, line, rows, range(len(header))))
    return [SheetRow(file, number, by_name(names, list(map(str, cells)))) for number, cells in rows]
