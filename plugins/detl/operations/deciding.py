"""Deciding that two patients are one person or two, in the sheet that people also keep by hand."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from detl.db.session import Db
from detl.engine.persons.decisions import contradictions, named_patients
from detl.errors import DetlError, EditedMeanwhile, UsageError
from detl.files.rewriting import csv_line, form_of, replacing, require_writable, without_rows
from detl.files.spreadsheet_text import inert
from detl.files.tabular import heading
from detl.model.rules import Decision
from detl.project.folder import Project
from detl.rules.sheets.patient_lists import DECISION_COLUMNS, decisions_file, read_decisions
from detl.rules.sheets.sheet import lines_of
from detl.state import link_report
from detl.state.link_report import Known

_COLUMNS = (*DECISION_COLUMNS, "decided_by", "decided_at")


@dataclass(frozen=True)
class Decided:
    """A line of the sheet whose patients are loaded. The sheet may name them by their record numbers, and this not."""

    decision: Decision
    one: Known
    other: Known

    @property
    def word(self) -> str:
        return "link" if self.decision.is_link else "split"

    @property
    def keys(self) -> frozenset[str]:
        return frozenset((self.one.key, self.other.key))


def decided(db: Db, project: Project) -> list[Decided]:
    sheet = read_decisions(project)
    with db.transaction():
        known = link_report.known(db, named_patients(db, sheet))
    return [Decided(each, known[n, 0], known[n, 1]) for n, each in enumerate(sheet) if {(n, 0), (n, 1)} <= {*known}]


def decide(db: Db, project: Project, pair: Decision, word: str, seen: str, author: str) -> str:
    """`word` is link, split, or empty to undo. `seen` is the one that its author was shown. Returns the file."""
    path = project.home / (file := decisions_file(project))
    require_writable(path, file, "Enter the decision")
    with db.transaction():
        db.lock("decisions")
        every, known = decided(db, project), link_report.known(db, named_patients(db, [pair]))
        if len({each.key for each in known.values()}) < 2:
            raise UsageError("These are not two patients who are loaded.")
        new = Decided(pair, known[0, 0], known[0, 1])
        old = [each for each in every if each.keys == new.keys]
        if (old[-1].word if old else "") != seen:
            raise EditedMeanwhile("This pair was decided meanwhile. Load the page again. Nothing was changed.")
        after = [*(each for each in every if each not in old), *[new] * bool(word)]
        if lines := contradictions([([each.one.own_id, each.other.own_id], each.decision) for each in after]):
            where = f"line {lines[0].line} of {file}" if lines[0].line else "this"
            raise DetlError(f"Then {where} would split two patients that other decisions link. Undo one of them first.")
        cells = (word, new.one.partner, new.one.key, new.other.partner, new.other.key, inert(author))
        row = dict(zip(_COLUMNS, (*cells, f"{datetime.now(UTC):%Y-%m-%d %H:%M}"), strict=True)) if word else None
        text = "".join(_edited(path, file, {each.decision.place.line for each in old}, row))
        with replacing(path) as draft:
            draft.write_text(text, encoding="utf-8", newline="")
    return file


def _edited(path: Path, file: str, gone: set[int | None], new: dict[str, str] | None) -> Iterator[str]:
    """The other lines stay as they are. So does the header, so a sheet of one's own may lack the last two columns."""
    if not path.exists():
        yield from (csv_line(each, ",") + "\n" for each in (_COLUMNS, *([list(new.values())] if new else [])))
        return
    (first, header), *rows = lines_of(path, file, {heading(name) for name in DECISION_COLUMNS})
    with path.open(encoding="utf-8", newline="") as source:
        lines = list(source)
    separator, end = form_of(lines[first - 1])
    yield without_rows(lines, [line for line, _ in rows], gone, end)
    if new:
        by_heading = {heading(name): value for name, value in new.items()}
        yield csv_line([by_heading.get(heading(name), "") for name in header], separator) + end
