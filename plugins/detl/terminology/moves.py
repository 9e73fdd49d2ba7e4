"""What a publish did to concepts: the rows that a new mapping or vocabulary moved, and those left with concept 0."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from functools import partial

from detl.cdm.events import EVENTS, main_concept
from detl.cdm.tables import DERIVED, Table, cdm_tables
from detl.db.session import Db
from detl.db.sql import fingerprint, ident, literal, template
from detl.engine.publish.transaction import Gate
from detl.engine.targets.writing import Writer
from detl.model.partner_tables import MAPPINGS
from detl.model.rules import CompiledRule
from detl.rules.sheets.mappings import key_of
from detl.rules.sheets.ruleset import RuleSet
from detl.state import all_runs, history, run_terminology, stored_settings
from detl.state.changes import REPLACED_ROWS
from detl.state.run_terminology import Terminology
from detl.terminology.columns import source_value_of
from detl.vocabulary import shown_mappings


def recorder(vocabulary: str, rule_set: RuleSet, rules: Sequence[CompiledRule]) -> Gate:
    """A gate that stops nothing. It runs where the old and the new rows can both be seen."""
    # A rule that was published before there were mappings lacks them, until it is compiled anew.
    coding = (rule for rule in rules if rule_set.mappings and rule.codings)
    lacking = [rule.name for rule in coding if all(each.name != MAPPINGS for each in rule.constants)]
    return partial(_record, vocabulary, rule_set, fingerprint(rule_set.mappings_table, lacking))


def _shown(db: Db, rule_set: RuleSet) -> Iterator[tuple[object, ...]]:
    """Typed text, and what a sheet calls a code, may hold a name that the scan would have withheld."""
    local = db.all("SELECT vocabulary_id, concept_code, concept_id FROM detl.local_concept WHERE NOT is_retired")
    sources = {key_of(vocabulary, code): id_ for vocabulary, code, id_ in local}
    for key, mapped in rule_set.mappings.items():
        for each in () if key[0].endswith(" text") else mapped.links:
            days = max(each.first, date(1970, 1, 1)), min(each.last, date(2099, 12, 31))
            yield *key, each.source or sources.get(key, 0), each.concept, each.is_value, *days


def _record(vocabulary: str, rule_set: RuleSet, mappings: str, writer: Writer) -> None:
    run, db, last_count = writer.run, writer.db, None
    if stored_settings.change(db, f"mappings {run.partner.name}", vocabulary + mappings):
        shown_mappings.show(db, run.settings.cdm_schema, run.partner.name, _shown(db, rule_set))
    if before := run_terminology.before(db, run.partner.name, run.id):
        if (before.vocabulary, before.mappings) != (vocabulary, mappings):
            _record_moves(writer)
        if run.window.mode != "bulk" and run_terminology.are_changes_on_record(db, run.id, before.run):
            last_count = before.unmapped
    run_terminology.save(db, Terminology(run.id, vocabulary, mappings, _unmapped(writer, last_count)))


def _changed(writer: Writer) -> list[str]:
    """By this run, which may publish more than once."""
    earlier = history.changed_tables(writer.db, writer.run.id)
    return sorted({*earlier, *(name for name, counts in writer.counts.items() if counts.total())})


def _unmapped(writer: Writer, before: Mapping[str, int] | None) -> dict[str, int]:
    """By event table. With a count to start from, only the rows of the touched persons are read."""
    run, counts, changed = writer.run, Counter(before or {}), _changed(writer)
    changes = {"run": run.id, "touched": all_runs.touched_persons([run.id]), "replaced": REPLACED_ROWS}
    for name in (event.name for event in EVENTS if before is None or event.name in changed):
        column = main_concept(name) or ""
        if before is None:
            query = f"SELECT count(*) FROM {run.cdm(name)} WHERE {ident(column)} = 0 AND detl_partner = %s"
        else:
            query = template("terminology/unmapped_change", table=run.cdm(name), name=name, column=column, **changes)
        counts[name] += run.db.value(query, [run.partner.name])
    return dict(+counts)


def _record_moves(writer: Writer) -> None:
    run, known = writer.run, cdm_tables(writer.run.settings.cdm_version)
    tables = [known[name] for name in _changed(writer) if name in known and name not in DERIVED]
    tables = [table for table in tables if any(_slots(table))]
    if not tables:
        return
    old = (
        f"(SELECT r.* FROM {REPLACED_ROWS}, jsonb_populate_record(NULL::{run.cdm(table.name)}, old) AS r "
        f"WHERE run = {run.id} AND target = '{table.name}' AND r.detl_run <> {run.id})"
        for table in tables
    )
    new = (f"(SELECT * FROM {run.cdm(table.name)} WHERE detl_run = {run.id})" for table in tables)
    sides = (" UNION ALL ".join(map(_concepts, tables, rows)) for rows in (old, new))
    moves = template("terminology/moves", old=next(sides), new=next(sides), concept=run.real("concept"))
    run_terminology.replace_moves(run.db, run.id, moves)


def _concepts(table: Table, rows: str) -> str:
    """One row for each concept column of each row."""
    return (
        f"SELECT detl_key, detl_occurrence, detl_n, '{table.name}' AS target, c.* FROM {rows} AS r, "
        f"LATERAL (VALUES {', '.join(_slots(table))}) AS c (field, concept, source_value) WHERE detl_key IS NOT NULL"
    )


def _slots(table: Table) -> Iterator[str]:
    """An event's main concept has one name in all tables, so that it is followed from one to another."""
    for column in table.columns:
        if "concept_id" in column and "source_concept" not in column and not column.endswith("type_concept_id"):
            field, source = "concept_id" if column == main_concept(table.name) else column, source_value_of(column)
            value = f"r.{ident(source)}::text" if source in table.columns else "NULL::text"
            yield f"({literal(field)}, r.{ident(column)}::bigint, {value})"
