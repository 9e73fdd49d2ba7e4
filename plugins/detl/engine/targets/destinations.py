"""The tables that a rule's rows are published to, and which of its values goes into which column."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

from detl.cdm.catalog import read_table
from detl.cdm.events import EVENTS, LINKAGE, MATCH_EXTRAS, OTHER_EVENTS, EventTable, cdm_target, main_concept
from detl.cdm.tables import LINEAGE, OWN_PERSON, Column, Table, has_own_person
from detl.db.sql import ident
from detl.db.upkeep import ensure_schema
from detl.engine.runs.run import Run
from detl.errors import Refused, suggestion
from detl.model.partner_tables import work_table
from detl.model.rules import CompiledRule, Target
from detl.state import used_ids
from detl.state.given import GIVEN, SUFFIX

_OURS = "Created by detl for its rules"
_VALUE = "value_as_concept_id"
_EQUALS = 4172703
_SIGNS = {"<": 4171756, "<=": 4171754, ">=": 4171755, ">": 4172704}


@dataclass(frozen=True)
class Destination:
    table: Table
    values: Mapping[str, str]  # by column, an expression over the row `r`

    @property
    def sql(self) -> str:
        return ident(self.table.schema or "", self.table.name)

    def takes(self, column: str) -> bool:
        """Whether this column of the row goes into any of the table's."""
        return f"r.{ident(column)}" in "\n".join(self.values.values())

    def with_lineage(self, **values: str) -> "Destination":
        columns = {**self.table.columns, **{each.name: each for each in LINEAGE if each.name in values}}
        return Destination(replace(self.table, columns=columns), {**self.values, **values})


def work_columns(run: Run, target: Target) -> Mapping[str, Column]:
    """Empty where the rule's own types count."""
    if target.in_cdm:
        return cdm_target(target.table, run.settings.cdm_version).columns
    table = _other_table(run, target)
    return table.columns if table else {}


def prepare(run: Run, rule: CompiledRule) -> None:
    """Create or complete a table outside the CDM, since publish changes rows only."""
    target = rule.target
    if target.in_cdm or not (target.schema or real_table(run, target)):
        return
    with run.db.transaction():
        if run.is_scratch:
            _copy_for_ids(run, target)
            if table := _other_table(run, target):
                _complete(run, rule, table)
        else:
            run.db.lock(f"target {target.schema}")
            if target.schema and not _other_table(run, target):
                ensure_schema(run.db, target.schema)
                name = ident(target.schema, target.table)
                run.db.run(f"CREATE TABLE {name} (); COMMENT ON TABLE {name} IS '{_OURS}'")
                _add_columns(run, name, LINEAGE)
            if table := _other_table(run, target):
                _complete(run, rule, table)


def refuse_unknown_columns(run: Run, rule: CompiledRule) -> None:
    """For a table outside the CDM, which the compiler cannot know."""
    if not rule.target.in_cdm and (table := _other_table(run, rule.target)):
        _unknown_columns(run, rule, table)


def destinations(run: Run, target: Target, given: Collection[str]) -> list[Destination]:
    if not target.in_cdm:
        table = _other_table(run, target)
        return [_destination(table, [*given, *_optional(table)], given)] if table else []
    if target.table == "stem":
        return [_event_destination(run, event, given) for event in EVENTS]
    is_linkage = target.table == LINKAGE
    table = cdm_target(LINKAGE, run.settings.cdm_version) if is_linkage else cdm_table(run, target.table)
    if points_to_own_id(target):
        columns = {name: each for name, each in table.columns.items() if name not in (OWN_PERSON.name, *MATCH_EXTRAS)}
        table = Table(table.name + SUFFIX, columns, table.key, run.given_schema)
    return [_destination(table, _data_columns(table), given, main_concept(target.table))]


def target_tables(run: Run, rule: CompiledRule) -> list[Table]:
    """Those that may hold rows of the rule."""
    return list(filter(None, (read_table(run.db, *name) for name in run.state.scopes.tables(rule.scope))))


def points_to_own_id(target: Target) -> bool:
    """Whether the target's rows name their patient, and not the person whom linkage makes of them."""
    return target.in_cdm and target.table in GIVEN


def cdm_table(run: Run, name: str) -> Table:
    """Its standard columns, with the types that they have in this warehouse."""
    if name not in run.known_tables:
        run.known_tables[name] = _standard_part(run, name)
    return run.known_tables[name]


def _standard_part(run: Run, name: str) -> Table:
    table, standard = read_table(run.db, run.cdm_schema, name), cdm_target(name, run.settings.cdm_version)
    assert table
    columns = {
        column.name: replace(column, required=column.required or standard.columns[column.name].required)
        for column in table.columns.values()
        if column.name in standard.columns
    }
    columns |= {OWN_PERSON.name: OWN_PERSON} if has_own_person(standard) else {}
    return replace(table, columns=columns, key=standard.key)


def _data_columns(table: Table) -> list[str]:
    return [name for name in table.columns if name != table.key]


def _destination(
    table: Table, columns: Collection[str], given: Collection[str], main: str | None = None
) -> Destination:
    values = {name: f"r.{ident(name)}" if name in (*given, OWN_PERSON.name) else "NULL" for name in columns}
    if main and _VALUE in values:
        values[_VALUE] = f"coalesce(r._value, {values[_VALUE]})"
    return Destination(table, values | ({main: "r._concept"} if main else {}))


def _event_destination(run: Run, event: EventTable, given: Collection[str]) -> Destination:
    table = cdm_table(run, event.name)

    def value(name: str) -> str:
        return f"r.{ident(name)}" if name in (*given, OWN_PERSON.name) else "NULL"

    start = f"coalesce({value('start_date')}, {value('start_datetime')}::date)"
    end = f"coalesce({value('end_date')}, {value('end_datetime')}::date)"
    if event.name == "drug_exposure":
        days = f"{value('days_supply')}::numeric"
        end = f"coalesce({end}, {start} + CASE WHEN {days} BETWEEN 1 AND 36500 THEN {days}::integer - 1 ELSE 0 END)"
    special = {"start_date": start, "end_date": end, "concept_id": "r._concept"}
    special[_VALUE] = f"coalesce(r._value, {value(_VALUE)})"
    if event.name == OTHER_EVENTS:
        special |= _of_an_observation(value, given)
    return Destination(
        table, {c: special.get(event.stem_name(c)) or value(event.stem_name(c)) for c in _data_columns(table)}
    )


def is_inexact(given: Collection[str]) -> str | None:
    """The condition that the number of the stem's row `r` is only a bound."""
    if {"value_as_number", "operator_concept_id"} <= set(given):
        return f"r.value_as_number IS NOT NULL AND r.operator_concept_id <> {_EQUALS}"
    return None


def _of_an_observation(value: Callable[[str], str], given: Collection[str]) -> dict[str, str]:
    """It has no operator, so a bound becomes text. A concept that is not affirmed is kept as the source concept."""
    source = value("source_concept_id")
    special = {
        "source_concept_id": f"CASE WHEN r._is_denied THEN coalesce(nullif({source}, 0), r._named) ELSE {source} END"
    }
    if inexact := is_inexact(given):
        number, signs = value("value_as_number"), " ".join(f"WHEN {id_} THEN '{sign}'" for sign, id_ in _SIGNS.items())
        bound = f"CASE WHEN {inexact} THEN left(CASE {value('operator_concept_id')} {signs} END || {number}, 60) END"
        special["value_as_number"] = f"CASE WHEN {inexact} THEN NULL ELSE {number} END"
        special["value_as_string"] = f"coalesce({value('value_as_string')}, {bound})"
    return special


def _optional(table: Table) -> list[str]:
    """Columns that go back to NULL when a rule stops giving them."""
    own = (table.key, *(column.name for column in LINEAGE))
    return [column.name for column in table.columns.values() if not column.has_default and column.name not in own]


def real_table(run: Run, target: Target) -> Table | None:
    """A table outside the CDM, if it exists. Most rules that come here fill an intermediate table."""
    if str(target) in run.unknown_tables:
        return None
    place = target.schema or run.settings.cdm_schema, target.table
    if run.db.exists(ident(*place)):
        return read_table(run.db, *place)
    if not target.schema:  # else this step may yet create it
        run.unknown_tables.add(target.table)
    return None


def _other_table(run: Run, target: Target) -> Table | None:
    return read_table(run.db, run.cdm_schema, _copy_name(target)) if run.is_scratch else real_table(run, target)


def _copy_name(target: Target) -> str:
    return str(target)[-63:]


def _copy_for_ids(run: Run, target: Target) -> None:
    """A scratch load leaves out tables outside the CDM, but for those with ids, which rules may refer to."""
    table = real_table(run, target)
    if table and table.key and not _other_table(run, target):
        copy, real, key = run.cdm(_copy_name(target)), ident(table.schema or "", table.name), ident(table.key)
        like = f"LIKE {real} INCLUDING DEFAULTS INCLUDING IDENTITY INCLUDING GENERATED"
        run.db.run(f"CREATE TABLE {copy} ({like}, PRIMARY KEY ({key}))")
        used_ids.save_last_id(run.db, copy, run.db.value(f"SELECT coalesce(max({key}), 0) FROM {real}"))


def _unknown_columns(run: Run, rule: CompiledRule, table: Table) -> list[str]:
    """Refused unless detl made the table, and so may add them. A rule that carries an identifier always is."""
    if rule.private:
        raise Refused([rule.problem(message, column) for column, message in rule.private])
    name = ident(table.schema or "", table.name)
    unknown = [column for column in (*rule.columns, *rule.blanks) if column not in table.columns]
    if unknown and run.db.value("SELECT obj_description(%s::regclass, 'pg_class')", [name]) != _OURS:
        rows = {place.column: place.row for place in rule.places}
        messages = {c: f'{rule.target} has no column "{c}".{suggestion(c, table.columns)}' for c in unknown}
        raise Refused([replace(rows[column], message=message) for column, message in messages.items()])
    return unknown


def _complete(run: Run, rule: CompiledRule, table: Table) -> None:
    name, unknown = ident(table.schema or "", table.name), _unknown_columns(run, rule, table)
    work = read_table(run.db, run.schema, work_table(rule.name))
    assert work
    types = {name: work.columns[name].base_type for name in rule.values} | {
        each.column: "text" if each.column.endswith("domain_id") else "bigint" for each in rule.references
    }
    added = [Column(column, types.get(column, "text")) for column in unknown]
    _add_columns(run, name, [*added, *(column for column in LINEAGE if column.name not in table.columns)])


def _add_columns(run: Run, table: str, columns: Collection[Column]) -> None:
    if columns:
        run.db.run(f"ALTER TABLE {table} {', '.join(f'ADD {ident(c.name)} {c.type}' for c in columns)}")
