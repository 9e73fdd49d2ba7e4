"""The verdict on all that a run has read, before any of it is staged."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from detl.errors import Problem, Refused
from detl.warehouse import ledger
from detl.warehouse.intake import OTHER_FILES
from detl.warehouse.runs import Run

_PRINTED = 1000
_ALWAYS_TOLERATED = 10  # resources, so that a quiet day is not refused for one

_INCOMING = "part.partner = %s AND part.feed = ANY(%s) AND part.state = 'incoming'"


@dataclass(frozen=True)
class Delivery:
    parts: list[int]
    records: Counter[str]  # by table or resource type
    problems: Counter[str]  # by severity

    def is_refused(self, max_unreadable: float) -> bool:
        tolerated = max(max_unreadable * self.records.total(), _ALWAYS_TOLERATED) if max_unreadable else 0
        return bool(self.problems["error"]) or self.problems["set aside"] > tolerated


def delivery(run: Run, feeds: Sequence[str]) -> Delivery:
    found = Delivery([], Counter(), Counter())
    for id_, counts in run.db.all(
        f"SELECT id, counts FROM detl.part WHERE {_INCOMING}", [run.partner.name, list(feeds)]
    ):
        found.parts.append(id_)
        found.records.update(counts["records"])
        found.problems.update(counts["problems"])
    return found


def holds_anything(run: Run) -> bool:
    query = "SELECT 1 FROM detl.part WHERE partner = %s AND state <> 'leaving' AND NOT counts -> 'records' ? %s LIMIT 1"
    return bool(run.db.value(query, [run.partner.name, OTHER_FILES]))


def judge(run: Run, feeds: Sequence[str], found: Delivery) -> None:
    """Copy the delivery's problems into the ledger, and refuse it if they are too grave."""
    if not found.parts:
        run.db.run("DELETE FROM detl.run_problem WHERE run = %s AND severity = 'error'", [run.id])
        return
    with run.db.transaction():
        run.db.run("DELETE FROM detl.run_problem WHERE run = %s", [run.id])
        run.db.run(
            "INSERT INTO detl.run_problem (run, severity, file, line, place, message) "
            "SELECT %s, severity, path, line, place, message FROM detl.part JOIN detl.part_problem ON part = id "
            f"WHERE {_INCOMING} ORDER BY path, line, place",
            [run.id, run.partner.name, list(feeds)],
        )
    if not found.is_refused(run.partner.max_unreadable):
        return
    severity = "error" if found.problems["error"] else "set aside"
    count, problems = found.problems[severity], ledger.problems(run.db, run.id, severity)[:_PRINTED]
    if count > len(problems):
        problems.append(Problem(f"{count - len(problems):,} more", None, "see the table detl.run_problem."))
    what = f"{count:,} error{'s' * (count != 1)}"
    if severity != "error":
        what = f"{count:,} unreadable resource{'s' * (count != 1)}, which is more than `max_unreadable` allows"
    raise Refused(problems, f"The delivery has {what}. The CDM is unchanged.")
