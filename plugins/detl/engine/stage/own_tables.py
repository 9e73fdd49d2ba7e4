"""Changing the tables of a partner's own schema: their versions, and the indexes that changes need."""

from collections.abc import Iterable, Mapping, Sequence

from psycopg.errors import ProgramLimitExceeded

from detl.db.session import Db
from detl.db.sql import ident, template
from detl.engine.runs.run import Run
from detl.model.partner_tables import pending

MANY = 5000  # records. Fewer are changed one by one in any case

_FOR_CHANGES = "SELECT indexrelid::regclass::text FROM pg_index WHERE indrelid = %s::regclass AND indpred IS NOT NULL"
_TEXT_BTREES = """
SELECT indexrelid::regclass::text, attname FROM pg_index
JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0] AND attlen < 0
WHERE indrelid = %s::regclass AND pg_index_column_has_property(indexrelid, 1, 'orderable')
"""


def is_much(changed: int, records: int) -> bool:
    """Whether it is quicker to treat all of a table's records than to find those that have changed."""
    return changed > max(MANY, records / 3)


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
    run.state.staged.save(table, fingerprint, replaced=replaced, records=records, shadowed=shadowed, inputs=inputs)


def ensure_indexes(run: Run, tables: Iterable[str], columns: Sequence[str]) -> None:
    for table, lacking in lacking_indexes(run, dict.fromkeys(tables, columns)).items():
        build_indexes(run.db, run.own(table), lacking)


def drop_indexes(run: Run, table: str) -> None:
    """Before much of it changes. Publish builds them again."""
    if names := run.db.column(_FOR_CHANGES, [run.own(table)]):
        run.db.run(f"DROP INDEX {', '.join(names)}")


def lacking_indexes(run: Run, wanted: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """By table, the largest first. A small table needs none."""
    found = run.db.all(template("stage/indexed_columns"), [list(wanted), run.schema])
    lacking = {table: [name for name in dict.fromkeys(wanted[table]) if name not in has] for table, has in found}
    return {table: columns for table, columns in lacking.items() if columns}


def build_indexes(db: Db, table: str, columns: Sequence[str]) -> None:
    """A B-tree takes no value beyond 2,700 bytes. A hash index takes any, but is slow with many equal ones."""
    for column in columns:
        try:
            with db.transaction():
                db.run(_index(table, column, "btree"))
        except ProgramLimitExceeded:
            db.run(_index(table, column, "hash"))
    db.analyze(table, columns)  # from the quick sample of a bulk load, the planner would not trust an index


def insert(run: Run, table: str, statement: str) -> int:
    """Runs a statement that adds rows to one of the partner's tables, however long their indexed values are."""
    try:
        with run.db.transaction():
            return run.db.run(statement)
    except ProgramLimitExceeded:
        for index, column in run.db.all(_TEXT_BTREES, [run.own(table)]):
            run.db.run(f"DROP INDEX {index}; {_index(run.own(table), column, 'hash')}")
        return run.db.run(statement)


def _index(table: str, column: str, method: str) -> str:
    """Many columns that rules join by are mostly empty."""
    return f"CREATE INDEX ON {table} USING {method} ({ident(column)}) WHERE {ident(column)} IS NOT NULL"
