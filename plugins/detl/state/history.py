"""The ledger as people read it: a run's report, and a partner's status."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from datetime import date, datetime
from typing import Any, NamedTuple, TypeVar

from detl.cdm.tables import DERIVED, cdm_tables
from detl.db.session import Db, Row
from detl.db.sql import ident, template
from detl.state import stored_settings
from detl.state.given import ELECTED
from detl.state.ledger import CHANGES, OUTCOMES, Ledgers, Severity
from detl.state.runs import Progress, Runs

Counts = Mapping[str, int]

ENDED = "Its DAG run was ended before the load was published. The CDM is unchanged."


@dataclass(frozen=True)
class Heading:
    run: int
    name: str
    partner: str
    mode: str
    state: str  # as it is stored, or "abandoned"
    started_at: datetime
    published_at: datetime | None
    window_begin: datetime | None
    window_end: datetime | None
    watermark: datetime | None
    extract_date: date | None
    error: str | None
    is_pruned: bool


@dataclass(frozen=True)
class RuleOutcomes:
    target: str
    counts: Counts  # empty until the rule is published
    reasons: Counts


@dataclass(frozen=True)
class Rejection:
    rule: str
    reason: str
    file: str
    line: int | None


@dataclass(frozen=True)
class Move:
    """Rows that a changed vocabulary or mapping gave another concept. A side without a table has no row."""

    field: str
    from_table: str | None
    from_concept: int | None
    to_table: str | None
    to_concept: int | None
    to_name: str | None
    rows: int


@dataclass(frozen=True)
class RunProblem:
    severity: Severity
    file: str
    line: int | None
    place: str
    message: str


@dataclass(frozen=True)
class Report(Heading):
    inputs: Mapping[str, Counts]
    rules: Mapping[str, RuleOutcomes]
    rejections: list[Rejection]
    tables: Mapping[str, Counts]  # each has all of CHANGES
    remapped: list[Move]
    unmapped: Counts  # by event table
    problems: list[RunProblem]

    def as_json(self) -> dict[str, Any]:
        """There a rule's counts stand beside its target."""
        rules = {name: {"target": r.target, **r.counts, "reasons": r.reasons} for name, r in self.rules.items()}
        return {**asdict(self, dict_factory=_json_object), "rules": rules}


@dataclass(frozen=True)
class ListedRun(Heading):
    changes: Counts  # to all tables
    seen_at: datetime  # when its last step ended


@dataclass(frozen=True)
class Status:
    watermark: datetime | None
    rows: Counts  # by table
    runs: list[ListedRun]  # the latest first
    loaded_at: datetime | None  # by the last run that read all since the watermark

    def as_json(self) -> dict[str, Any]:
        return asdict(self, dict_factory=_json_object)


@dataclass(frozen=True)
class RunState:
    id: int
    state: str
    error: str | None


class ListedProblem(NamedTuple):
    """A line of the validation report."""

    file: str
    line: int | None
    place: str
    severity: Severity
    message: str


_HEADING = ", ".join("id AS run" if each.name == "run" else each.name for each in fields(Heading))
_AnyHeading = TypeVar("_AnyHeading", bound=Heading)


def heading(db: Db, run: int) -> Heading:
    (found,) = db.rows(Heading, f"SELECT {_HEADING} FROM detl.run WHERE id = %s", [run])
    return _as_it_stands(db, found)


def report(db: Db, run: int) -> Report:
    """All that the ledger has on a run."""
    inputs = db.all("SELECT input, counts FROM detl.run_input WHERE run = %s ORDER BY input", [run])
    return Report(
        **vars(heading(db, run)),
        inputs={name: _in_order(counts) for name, counts in inputs},
        rules=rule_outcomes(db, run),
        rejections=_entries(db, run, Rejection, "run_rejection", "1, 2, 3, 4"),
        tables=changed_tables(db, run),
        remapped=_entries(db, run, Move, "run_remap", "rows DESC, 1, 2, 3, 4, 5"),
        unmapped=db.value("SELECT unmapped FROM detl.run_terminology WHERE run = %s", [run]) or {},
        problems=_entries(db, run, RunProblem, "run_problem", "id"),
    )


def rule_outcomes(db: Db, run: int) -> dict[str, RuleOutcomes]:
    rows = db.all("SELECT rule, target, counts, reasons FROM detl.run_rule WHERE run = %s ORDER BY rule", [run])
    return {row.rule: RuleOutcomes(row.target, _in_order(row.counts), row.reasons) for row in rows}


def changed_tables(db: Db, run: int) -> dict[str, Counts]:
    rows = db.all("SELECT * FROM detl.run_table WHERE run = %s ORDER BY target", [run])
    return {row.target: {change: getattr(row, change) for change in CHANGES} for row in rows}


def last_to_publish(db: Db, partner: str, rule: str) -> int | None:
    found: int | None = db.value(
        "SELECT max(run) FROM detl.run_rule JOIN detl.run ON id = run "
        "WHERE partner = %s AND rule = %s AND counts ? 'records'",
        [partner, rule],
    )
    return found


def status(db: Db, partner: str, runs: int) -> Status:
    """With so many of the partner's latest runs."""
    held = {**Ledgers(db, partner).held_rows(), **_shared_rows(db, partner)}
    tables = cdm_tables(stored_settings.get(db, "cdm_version") or "5.4").keys() - {"cdm_source"}  # which is nobody's
    rows = Counter({name: count for name, count in held.items() if name in tables})
    loaded = "SELECT max(published_at) FROM detl.run WHERE partner = %s AND watermark IS NOT NULL"
    return Status(
        watermark=Runs(db, partner).watermark(),
        rows=dict(sorted((+rows).items())),
        runs=listed_runs(db, partner, runs),
        loaded_at=db.value(loaded, [partner]),
    )


def listed_runs(db: Db, partner: str, count: int | None, name: str | None = None) -> list[ListedRun]:
    """The latest first."""
    found = db.rows(ListedRun, template("state/listed_runs", heading=_HEADING), [partner, name, count])
    return [_as_it_stands(db, run) for run in found]


def last_change(db: Db, partner: str) -> datetime | None:
    found: datetime | None = db.value(template("state/last_change"), [partner])
    return found


def named_run(db: Db, partner: str, name: str) -> RunState | None:
    return _latest(db, partner, "name = %s", name)


def reported_run(db: Db, partner: str, run: int | None) -> RunState | None:
    """That run of the partner, else its latest that read anything."""
    has_read = (
        "EXISTS (SELECT FROM detl.run_problem WHERE run = r.id) OR EXISTS (SELECT FROM detl.part WHERE run = r.id)"
    )
    return _latest(db, partner, f"coalesce(id = %s::numeric, {has_read})", run)


def listed_problems(db: Db, run: int, *, with_staged: bool) -> list[ListedProblem]:
    return db.rows(ListedProblem, template("state/problems", run=run, with_staged=with_staged))


def _entries(db: Db, run: int, kind: type[Row], table: str, order: str) -> list[Row]:
    columns = ", ".join(kind.__annotations__)
    return db.rows(kind, f"SELECT {columns} FROM detl.{table} WHERE run = %s ORDER BY {order}", [run])


def _latest(db: Db, partner: str, condition: str, value: object) -> RunState | None:
    query = f"SELECT id, state, error FROM detl.run AS r WHERE partner = %s AND {condition} ORDER BY id DESC LIMIT 1"
    return db.row(RunState, query, [partner, value])


def _as_it_stands(db: Db, found: _AnyHeading) -> _AnyHeading:
    is_abandoned = found.state == "running" and Progress(db, found.run).is_abandoned()
    return replace(found, state="abandoned") if is_abandoned else found


def _in_order(counts: Counts) -> Counts:
    return {name: counts[name] for name in ("records", *OUTCOMES, *counts) if name in counts}


def _shared_rows(db: Db, partner: str) -> Counts:
    """Linkage lets one partner's run change another's rows in these tables, so the runs' counts do not tell."""
    if not stored_settings.get(db, "linkage"):
        return {}
    cdm = stored_settings.get(db, "cdm_schema") or ""
    query = "SELECT count(*) FROM {} WHERE detl_partner = %s"
    return {name: db.value(query.format(ident(cdm, name)), [partner]) for name in (*DERIVED, *ELECTED)}


def _json_object(items: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value.isoformat() if isinstance(value, date) else value for name, value in items}
