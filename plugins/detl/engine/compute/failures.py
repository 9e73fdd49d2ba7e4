"""Where a rule fails on the data. The database names the value and not its place, and a user needs the opposite."""

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

import psycopg
from psycopg import errors

from detl.db.session import described, kind_of
from detl.db.sql import ident
from detl.engine.runs.run import Run
from detl.errors import Problem, Refused
from detl.model.partner_tables import work_table
from detl.model.rules import CompiledRule, Query, TableUse, Term
from detl.state import provenance

SEARCH_SECONDS = 300

_ADVICE: dict[type[psycopg.Error], str] = {
    errors.InvalidTextRepresentation: "A text is not of the type that it is converted to. Guard it with CASE.",
    errors.InvalidDatetimeFormat: "A text is not a date in the expected form. Guard it with CASE.",
    errors.DatetimeFieldOverflow: "A day, month or time does not exist. Guard it with CASE.",
    errors.NumericValueOutOfRange: "A number is too large for its type. Convert to numeric.",
    errors.DivisionByZero: "Divide by nullif(value, 0).",
    errors.CardinalityViolation: "A sub-query gives more than one row. Join its table instead.",
}


def refusal(run: Run, rule: CompiledRule, select: Query, error: psycopg.Error) -> Refused:
    """For the rule's statement with its casts."""
    if objection := run.db.objection(f"EXPLAIN {select.text()}"):
        position = int(objection.diag.statement_position or 0) - len("EXPLAIN ")
        return _unplanned(rule.row_at(select, position), objection)
    search = _Search(run, select, _tables(rule), error)
    term = _culprit(search, select) or Term(())
    what = "the PRIMARY key" if term.output == "_key" else term.output if term.output[:1] not in ("", "_") else "this"
    message = _message(f"{what} fails", search.places(term.text()), error)
    return Refused([replace(term.row or rule.problem(""), message=message)])


def key_refusal(run: Run, rule: CompiledRule, all_keys: Query, error: psycopg.Error) -> Refused:
    if objection := run.db.objection(f"EXPLAIN {all_keys.text()}"):
        return _unplanned(rule.problem(""), objection)
    places = _Search(run, all_keys, _tables(rule), error).places()
    return Refused([rule.problem(_message("the PRIMARY key fails", places, error))])


def clash(run: Run, rule: CompiledRule, column: str, type_: str) -> Problem | None:
    """Whether a rule's values fail as the type that an earlier rule has given their column."""
    work = TableUse(run.schema, work_table(rule.name), "w")
    query = Query((Term((f"SELECT {ident(column)}::{type_} FROM ", work, " AS w")),))
    if not (error := run.db.objection(_evaluated(query.text()))):
        return None
    what = f"{column} cannot become {type_}, as the first rule for {rule.target} has it,"
    return rule.problem(_message(what, _Search(run, query, [work.table], error).places(), error), column)


def _unplanned(row: Problem, objection: psycopg.Error) -> Refused:
    """The query fails before any row is read, so the server's words hold no value."""
    return Refused([replace(row, message=f"{described(objection).rstrip('.?')}.")])


def _tables(rule: CompiledRule) -> list[str]:
    return sorted(rule.reads, key=lambda table: table != rule.primary)


def _message(what: str, places: list[str], error: psycopg.Error) -> str:
    where = f" on {' with '.join(places)}" if places else ""
    return f"{what}{where}: {kind_of(error)}. {_ADVICE.get(type(error), '')}".strip()


def _evaluated(query: str) -> str:
    return f"SELECT count(q.*) FROM ({query} OFFSET 0) AS q"


class _Search:
    """Halves each of some tables that a query reads, for as long as the query still fails in the same way."""

    def __init__(self, run: Run, query: Query, tables: Sequence[str], error: psycopg.Error) -> None:
        self.db, self.query, self.state = run.db, query, error.sqlstate
        self._deadline = time.monotonic() + SEARCH_SECONDS
        self._records: dict[TableUse, int] = {}  # those at issue
        for table in tables:
            for use in query.tables:
                if (use.schema, use.table) == (run.schema, table) and (record := self._record(use)):
                    self._records[use] = record

    @property
    def narrowed(self) -> Mapping[TableUse, str]:
        return {use: _between(use, record, record) for use, record in self._records.items()}

    def fails(self, query: str) -> bool:
        error = self.db.objection(query) if time.monotonic() < self._deadline else None
        return error is not None and error.sqlstate == self.state

    def places(self, text: str = "") -> list[str]:
        """Of the records whose tables the text names, else of all."""
        aliases = {use: re.escape(use.alias.strip('"')) for use in self._records}
        named = [use for use, alias in aliases.items() if re.search(rf'\b{alias}"?\.', text, re.IGNORECASE)]
        found = []
        for use in named or self._records:
            record = self._records[use]
            line = self.db.value(f"SELECT _line FROM {use} WHERE _record = {record} LIMIT 1")
            if origin := provenance.of_record(self.db, record, line):
                found.append(f"{origin.file} line {origin.line}")
        return list(dict.fromkeys(found))

    def _record(self, use: TableUse) -> int | None:
        """None unless one record is enough."""

        def fails_on(low: int, high: int) -> bool:
            return self.fails(_evaluated(self.query.text({**self.narrowed, use: _between(use, low, high)})))

        bounds = f"SELECT min(_record), max(_record) FROM {use} WHERE _record BETWEEN "
        low, high = self.db.one(f"{bounds} 1 AND {2**63 - 1}")
        while low != high and time.monotonic() < self._deadline:
            middle = (low + high) // 2
            half = f"{low} AND {middle}" if fails_on(low, middle) else f"{middle + 1} AND {high}"
            low, high = self.db.one(bounds + half)
        return low if low and fails_on(low, low) else None


def _between(use: TableUse, low: int, high: int) -> str:
    """OFFSET 0 keeps the rule's conditions from being tried on other records first."""
    return f"(SELECT * FROM {use} WHERE _record BETWEEN {low} AND {high} OFFSET 0)"


def _culprit(search: _Search, select: Query) -> Term | None:
    """The first clause that fails, else the first output."""

    def fails_with(clauses: tuple[Term, ...]) -> bool:
        return search.fails(Query((Term(("SELECT count(*)",)),), clauses).text(search.narrowed))

    if fails_with(select.clauses):
        for number, clause in enumerate(select.clauses, 1):
            if fails_with(select.clauses[:number]):
                return clause
    rows = select.text(search.narrowed)
    for term in select.outputs:
        if term.output and search.fails(f"SELECT count({ident(term.output)}) FROM ({rows}) AS q"):
            return term
    return None
