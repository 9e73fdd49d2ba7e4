"""Views of a partner's staging in which each identifier is replaced by a stand-in, so that joins on it still hold."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from detl.cdm.catalog import read_table
from detl.cdm.tables import Column
from detl.db.sql import ident, literal
from detl.engine.runs.run import Run
from detl.errors import DetlError
from detl.pipeline.setup import Setup
from detl.rules.sql.names import Names
from detl.state import plans
from detl.state.parts import PARTS
from detl.state.pseudonym_key import salt

# detl's own columns that hold nothing of a patient's.
_PLAIN = ("_record", "_line", "_updated", "_gone", "_key", "_shared")
_SALT = salt("'preview'")
_NUMBERS = ("smallint", "integer", "bigint", "numeric")
_PARTS = "detl$part"


def in_names(names: Names) -> Names:
    """With the real key, pseudonym() would let its caller test guesses."""
    return replace(names, key="'preview'::bytea, 'preview'::bytea", parts=ident(names.schema, _PARTS))


def create(saved: Setup, draft: Setup, real: Run, schema: str, tables: Collection[str]) -> list[str]:
    """In `schema`. What counts as an identifier goes by the saved rules, never by a draft. Returns those columns."""
    defined, wanted = ({table.name: table.columns for table in each.tables} for each in (saved, draft))
    replaced = []
    for name in tables:
        if not (stored := read_table(real.db, real.schema, name)):
            raise DetlError(f"A preview reads staging, which has no table {name} yet. Run {saved.partner.name} first.")
        clear = {*_PLAIN, *_clear_columns(saved, real, name, defined)}
        outputs = {c: ident(c) if c in clear else _stand_in(column) for c, column in stored.columns.items()}
        outputs = {c: f"NULL::{type_}" for c, type_ in wanted.get(name, {}).items()} | outputs
        columns = ", ".join(f"{sql} AS {ident(column)}" for column, sql in outputs.items())
        real.db.run(f"CREATE VIEW {ident(schema, name)} AS SELECT {columns} FROM {real.own(name)}")
        replaced += [f"{name}.{column}" for column in stored.columns if column not in clear]
    path = "path" if saved.partner.source.gives_tables else _stand_in(Column("path", "text"))
    parts = f"SELECT id, {path} AS path FROM {PARTS} WHERE partner = {literal(real.partner.name)}"
    real.db.run(f"CREATE VIEW {ident(schema, _PARTS)} WITH (security_barrier) AS {parts}")
    return replaced


def _clear_columns(saved: Setup, real: Run, table: str, defined: Mapping[str, Collection[str]]) -> set[str]:
    """A table between rules was filled by the rules as they are, or else as they were published."""
    plan = saved.plan
    written = (column for name in plan.writers(table) for column in plan.identifiers.by_column(plan.rules[name]))
    earlier = (rule for rule in plans.rules(real.db, real.partner.name) if rule.fills == table)
    private = {column for rule in earlier for column, _ in rule.private}
    return {c for c in defined.get(table, written) if not plan.identifiers.are_in(table, c)} - private


def _stand_in(column: Column) -> str:
    name = ident(column.name)
    hashed = f"detl.row_key({name}::text, {_SALT})::text"
    if column.type == "text[]":
        return f"detl.row_keys({name}, {_SALT})::text[]"
    if column.type.startswith(_NUMBERS) and not column.type.endswith("[]"):
        return f"('x' || left({hashed}, 8))::bit(31)::integer::{'numeric' if 'numeric' in column.type else 'bigint'}"
    return hashed if column.base_type == "text" else f"NULL::{column.type}"
