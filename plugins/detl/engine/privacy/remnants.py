"""Finding what is kept of erased records, as keyed hashes: enough to judge later deliveries as a fresh load would."""

from collections.abc import Iterator, Sequence

from detl.cdm.events import LINKAGE
from detl.db.sql import ident, idents, literal
from detl.engine.compute.keys import patient_hash, patient_hashes, touched_keys
from detl.engine.persons.facts import facts
from detl.engine.privacy import marking
from detl.engine.runs.run import Run
from detl.model.feeds import StagedTable
from detl.model.ownership import Ownership
from detl.model.partner_tables import ERASED, pending, shadow, work_table
from detl.model.rules import PATIENT_PLACE, CompiledRule, Target
from detl.state.pseudonym_key import salt

NO_FACTS = "SELECT 0::bigint, '', NULL::uuid, NULL::text[] WHERE false"  # in the shape of the queries here
_NO_VERSIONS = (
    "SELECT ''::text AS input, 0::bigint AS _record, NULL::uuid AS key, NULL::timestamptz AS updated WHERE false"
)


def hashed(text: str) -> str:
    return f"detl.row_key({text}, {salt(literal('remnant'))})::text"


def who_is_who(
    run: Run, rules: Sequence[CompiledRule], tables: Sequence[Ownership], among: str | None
) -> Iterator[str]:
    """Queries for `_record`, kind, patient and facts, of the records that are staged. None: those that have changed.

    Where Patients have links, a person's `_keys` follow from those, and would outlast a link that is taken back.
    """
    for each in (each for each in tables if each.table.input == "Patient" and each.table.versioned):
        table, own = run.own(each.table.name), patient_hash(run, "_id")
        where = among or f"_record IN (SELECT _record FROM {run.own(pending(each.table.name))})"
        names = patient_hashes(run, "_keys") if "_keys" in each.table.columns else "NULL"
        merges = [f"ARRAY[{patient_hash(run, column)}]" for column in each.merge_columns]
        for kind, keys in (("names", names), *(("merges", keys) for keys in merges)):
            yield f"SELECT _record, '{kind}', {own}, {keys}::text[] FROM {table} AS r WHERE {where}"
    has_links = any(each.merge_columns for each in tables)
    for rule in (rule for rule in rules if rule.scope == "person"):
        keys = "_keys" if "_keys" in rule.extras and not has_links else "NULL"
        where = among or f"_key IN ({touched_keys(run, rule)})"
        yield f"SELECT _record, 'names', _key, {keys}::text[] FROM {run.own(work_table(rule.name))} WHERE {where}"


def matching(run: Run, rules: Sequence[CompiledRule], among: str) -> Iterator[str]:
    """Queries of the same shape."""
    linking = [rule for rule in rules if rule.target == Target(LINKAGE)]
    for rule in (*linking, *(rule for rule in rules if rule.scope == "person" and linking)):
        patient, work = "_key" if rule.scope == "person" else "person_id", run.own(work_table(rule.name))
        yield f"SELECT _record, 'match', {patient}, {facts(rule.values)} FROM {work} WHERE _kept AND {among}"


def keep(run: Run, rules: Sequence[CompiledRule], tables: Sequence[Ownership], among: str) -> None:
    """Of the records that meet a condition."""
    queries = [*who_is_who(run, rules, tables, among), *matching(run, rules, among)]
    for rule in (rule for rule in rules if rule.fills == PATIENT_PLACE and {"patient", "key"} <= {*rule.values}):
        queries.append(
            f"SELECT _record, 'home', {patient_hash(run, 'patient')}, ARRAY[{hashed('r.key::text')}] "
            f"FROM {run.own(work_table(rule.name))} AS r WHERE _kept AND {among}"
        )
    for each in (each for each in tables if each.marked_columns and each.patient_columns):
        queries.append(
            f"SELECT _record, 'mark', name, array_agg(needle::text ORDER BY needle) "
            f"FROM ({marking.of_records(run, each, among)}) AS m GROUP BY _record, name, part"
        )
    places = (f"{_versions(run, each.table, each.table.name)} WHERE {among}" for each in tables if each.table.key)
    if queries:
        run.state.remnants.add(" UNION ".join(queries), " UNION ALL ".join([_NO_VERSIONS, *places]))


def drop_outdated(run: Run, tables: Sequence[Ownership]) -> None:
    """Those of records that have left the source, or that a newer version or a delete replaces."""
    run.state.remnants.drop_gone(run.own(ERASED))
    inputs = run.state.remnants.tables()
    for table in (each.table for each in tables if each.table.name in inputs and each.table.key):
        names = (table.name, shadow(table.name), pending(table.name))
        versions = " UNION ALL ".join(_versions(run, table, name) for name in names)
        run.state.remnants.drop_replaced(versions)


def _versions(run: Run, table: StagedTable, name: str) -> str:
    key = hashed(f"ROW({idents(table.key)})::text")
    updated = ident("_updated") if table.versioned else "NULL::timestamptz"
    return (
        f"SELECT {literal(table.name)} AS input, _record, {key}::uuid AS key, {updated} AS updated FROM {run.own(name)}"
    )
