"""Which version of a staging or intermediate table rules see."""

from collections.abc import Iterable, Mapping
from typing import Any

from psycopg.errors import ProgramLimitExceeded
from psycopg.types.json import Jsonb

from detl.cdm.indexes import index_statement, missing_indexes
from detl.database import Db
from detl.warehouse.model import pending
from detl.warehouse.runs import Run

_SAMPLED_WELL = 2**22  # bytes
_TEXT_BTREES = """
SELECT indexrelid::regclass::text, attname FROM pg_index
JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0] AND attlen < 0
WHERE indrelid = %s::regclass AND pg_index_column_has_property(indexrelid, 1, 'orderable')
"""


def staged_state(run: Run, table: str) -> Any:
    return run.db.one("SELECT * FROM detl.staged WHERE partner = %s AND name = %s", [run.partner.name, table])


def staged_states(run: Run, tables: Iterable[str]) -> dict[str, Any]:
    query = "SELECT * FROM detl.staged WHERE partner = %s AND name = ANY(%s)"
    return {row.name: row for row in run.db.all(query, [run.partner.name, list(tables)])}


def work_state(run: Run, rule: str) -> Any:
    return run.db.one("SELECT * FROM detl.work WHERE partner = %s AND rule = %s", [run.partner.name, rule])


def can_follow(seen: Mapping[str, int], states: Mapping[str, Any]) -> bool:
    """Whether the pending rows or touched keys lead from the versions seen to these."""
    return set(seen) == set(states) and all(seen[name] >= state.replaced for name, state in states.items())


def versions(states: Mapping[str, Any]) -> dict[str, int]:
    return {name: state.version for name, state in states.items()}


def record_change(
    run: Run,
    table: str,
    fingerprint: str,
    *,
    replaced: bool,
    records: int,
    shadowed: Mapping[str, int] | None = None,
    inputs: Mapping[str, int] | None = None,
) -> None:
    if replaced:
        changes = run.own(pending(table))
        run.db.run(f"DROP TABLE IF EXISTS {changes}; CREATE TABLE {changes} (LIKE {run.own(table)})")
    run.db.run(f"ANALYZE {run.own(table if replaced else pending(table))}")
    run.db.run(
        "INSERT INTO detl.staged SELECT %s, %s, %s, next, next, %s, %s, %s FROM nextval('detl.version') AS next "
        "ON CONFLICT (partner, name) DO UPDATE SET fingerprint = excluded.fingerprint, version = excluded.version, "
        "replaced = CASE WHEN %s THEN excluded.version ELSE staged.replaced END, "
        "records = excluded.records, shadowed = excluded.shadowed, inputs = excluded.inputs",
        [run.partner.name, table, fingerprint, records, Jsonb(shadowed or {}), Jsonb(inputs or {}), replaced],
    )


def ensure_indexes(run: Run, table: str, columns: Iterable[str]) -> None:
    """Only changes need indexes on a partner's own tables, so the first change builds them."""
    db, name, columns = run.db, run.own(table), list(columns)
    if (name, *columns) in run.indexed:
        return
    if missing_indexes(db, name, columns):
        with db.transaction():
            db.lock(f"index {name}")
            for column in columns:
                _build(db, name, column)
            if db.value("SELECT pg_relation_size(%s::regclass)", [name]) > _SAMPLED_WELL:
                db.analyze(name, columns)  # from the quick sample of a bulk load, the planner would not trust an index
    run.indexed.add((name, *columns))


def insert(run: Run, table: str, statement: str) -> int:
    """Runs a statement that adds rows to one of the partner's tables, however long their indexed values are."""
    try:
        with run.db.transaction():
            return run.db.run(statement)
    except ProgramLimitExceeded:
        for index, column in run.db.all(_TEXT_BTREES, [run.own(table)]):
            run.db.run(f"DROP INDEX {index}; {index_statement(run.own(table), column, 'hash')}")
        return run.db.run(statement)


def _build(db: Db, table: str, column: str) -> None:
    """A B-tree takes no value beyond 2,700 bytes. A hash index takes any, but is slow with many equal ones."""
    if missing_indexes(db, table, [column]):
        try:
            with db.transaction():
                db.run(index_statement(table, column))
        except ProgramLimitExceeded:
            db.run(index_statement(table, column, "hash"))
