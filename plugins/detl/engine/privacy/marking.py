"""Keeping the table of each patient's marked values, as the hashes that the scan looks for."""

from collections.abc import Container, Iterator, Sequence

from detl.cdm.catalog import read_table
from detl.db.sql import fingerprint, ident, literal, template
from detl.db.temporary import Temp, TempTable
from detl.engine.compute.keys import patient_hash, touched_keys
from detl.engine.runs.run import Run
from detl.model.feeds import SEALED
from detl.model.ownership import Ownership
from detl.model.partner_tables import MARKS, pending, work_table
from detl.model.rules import CompiledRule
from detl.state.pseudonym_key import MARKS_SALT

_BIRTH = ("year_of_birth", "month_of_birth", "day_of_birth")


NO_MARKS = (
    "SELECT ''::text AS source, 0::bigint AS _record, NULL::uuid AS name, 0::bigint AS needle, 0::bigint AS start, "
    "0 AS part, NULL::text AS born WHERE false"
)
_REMARKED = TempTable("remarked", name="uuid")


def update(run: Run, rules: Sequence[CompiledRule], ownership: Sequence[Ownership]) -> Temp | None:
    """The keys of the patients whose marks have changed. None if no mark has."""
    db, marks = run.db, run.own(MARKS)
    staged = run.state.staged.of(each.table.name for each in ownership)
    tables = with_marks(ownership, staged)
    persons = [rule for rule in rules if rule.scope == "person" and {*_BIRTH} <= {*rule.values}]
    states = [*(staged[each.table.name] for each in tables), *(run.state.work[rule.name] for rule in persons)]
    basis = fingerprint(tables, [state.replaced for state in states])
    had = db.value("SELECT obj_description(to_regclass(%s), 'pg_class')", [marks])
    sources = list(_sources(run, tables, persons, is_whole=had != basis))
    rows = " UNION ALL ".join([NO_MARKS, *(rows for rows, _ in sources)])
    if had is None:
        db.run(f"CREATE TABLE {marks} AS {rows}; COMMENT ON TABLE {marks} IS '{basis}'; ANALYZE {marks}")
        db.run(f"CREATE INDEX ON {marks} (needle); CREATE INDEX ON {marks} (name)")  # this publish looks up by both
        return _REMARKED.create(db)
    if had != basis:
        db.run(f"COMMENT ON TABLE {marks} IS '{basis}'")
    outdated = [f"SELECT ctid FROM {marks} WHERE {condition}" for _, condition in sources] if had == basis else []
    old = f"ctid = ANY (ARRAY({' UNION ALL '.join(outdated)}))" if outdated else "true"
    remarked = _REMARKED.create(db)
    if not db.run(template("privacy/update_marks", marks=marks, old=old, rows=rows, remarked=remarked)):
        return None
    remarked.analyze()
    return remarked


def with_marks(ownership: Sequence[Ownership], staged: Container[str]) -> list[Ownership]:
    return [each for each in ownership if each.marked_columns and each.patient_columns and each.table.name in staged]


def of_records(run: Run, each: Ownership, among: str) -> str:
    """A query in the shape of the table."""
    table = each.table
    keys, stored = {*table.key, *each.patient_columns}, read_table(run.db, run.schema, table.name)
    columns = {name: column.type for name, column in stored.columns.items()} if stored else {}
    cells = [f"r.{ident(name)}" for name, type_ in columns.items() if type_ == SEALED] + [
        f"detl.seal(ARRAY[r.{ident(name)}]::text[], {name in keys}, {MARKS_SALT})"
        for name in each.marked_columns
        if columns.get(name, SEALED) != SEALED
    ]
    return template(
        "privacy/marks",
        source=literal(table.name),
        name=patient_hash(run, each.patient_columns[0]),
        table=run.own(table.name),
        cells=", ".join(cells) or "NULL",
        among=among,
    )


def _sources(
    run: Run, tables: Sequence[Ownership], persons: Sequence[CompiledRule], is_whole: bool
) -> Iterator[tuple[str, str]]:
    """Each as its new rows, and the condition for those that they replace."""
    for each in tables:
        among = f"_record IN (SELECT _record FROM {run.own(pending(each.table.name))})"
        yield of_records(run, each, "true" if is_whole else among), f"{among} AND source = {literal(each.table.name)}"
    for rule in persons:
        touched, source = f"IN ({touched_keys(run, rule)})", literal(f"rule {rule.name}")
        among = "true" if is_whole else f"_key {touched}"
        births = template("privacy/birth_marks", source=source, work=run.own(work_table(rule.name)), among=among)
        yield births, f"name {touched} AND source = {source}"
