"""The verdict on all that a run has read, before any of it is staged."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from detl.engine.runs.run import Run
from detl.engine.stage.delivery_checks import CHANGES
from detl.errors import Problem, Refused, counted
from detl.files.spreadsheet_text import inert
from detl.state.ledger import Severity

HEADER = ("file", "line", "column", "severity", "problem")
PRINTED = 1000
_ALWAYS_TOLERATED = 10  # rows or resources, so that a quiet day is not refused for one


@dataclass(frozen=True)
class Delivery:
    parts: list[int]
    records: Counter[str]  # by table or resource type
    problems: Counter[str]  # by severity
    staged_ids: list[int] = field(default_factory=list)  # those that the parts have once they are staged
    unchanged: int = 0  # the staged rows of a table of which only the changes were read

    def is_refused(self, max_unreadable: float) -> bool:
        whole = self.records.total() + self.unchanged or 1
        tolerated = max(max_unreadable * whole, _ALWAYS_TOLERATED) if max_unreadable else 0
        return bool(self.problems["error"]) or self.problems["set aside"] > tolerated


def delivery(run: Run, feeds: Sequence[str]) -> Delivery:
    found = Delivery([], Counter(), Counter())
    parts = run.state.parts.incoming(feeds)
    for part in parts:
        found.parts.append(part.id)
        found.staged_ids.append(part.staged_id)
        found.records.update(part.records)
        found.problems.update(part.problems)
    changes = (part for part in parts if not part.file and part.path.startswith(CHANGES))
    tables = {name for part in changes for name in part.records} if found.problems["set aside"] else ()
    return replace(found, unchanged=sum(run.db.value(f"SELECT count(*) FROM {run.own(name)}") for name in tables))


def judge(run: Run, feeds: Sequence[str], found: Delivery) -> None:
    """Copy the delivery's problems into the ledger, and refuse it if they are too grave."""
    if run.partner.source.gives_tables:
        # Staging may still refuse. Unless it finishes the feeds, a retry runs the queries again.
        run.state.feeds.set_finished(feeds, False)
    if not found.parts:
        run.ledger.clear_errors()
        return
    run.ledger.take_problems_of(found.parts)
    # A small table that is all bad must not hide behind a large one.
    by_table = run.partner.source.gives_tables
    judged = (
        {name: delivery(run, [name]) for name in feeds} if by_table and found.problems["set aside"] else {"": found}
    )
    refused = {name: each for name, each in judged.items() if each.is_refused(run.partner.most_unreadable)}
    if not refused:
        return
    severity: Severity = "error" if found.problems["error"] else "set aside"
    count = found.problems[severity]
    if severity == "error":
        what = counted(count, "error")
    elif by_table:
        tables = (
            f"{each.problems[severity]:,} of {each.records.total():,} in {name}" for name, each in refused.items()
        )
        what = f"more bad rows than `max_unreadable` allows: {', '.join(tables)}"
    else:
        what = f"{counted(count, 'unreadable resource')}, which is more than `max_unreadable` allows"
    raise Refused(_printed(run, severity), f"The delivery has {what}. The CDM is unchanged.")


def as_csv(rows: Iterable[Sequence[object]]) -> str:
    cells = ([inert(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows([HEADER, *cells])
    return text.getvalue()


def _printed(run: Run, severity: Severity) -> list[Problem]:
    problems, total = run.ledger.first_problems(severity, PRINTED)
    if more := total - len(problems):
        problems.append(Problem(f"{more:,} more", None, f"see `detl problems {run.partner.real_name}`."))
    return problems
