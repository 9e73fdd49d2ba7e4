"""From a scope's work tables to its resolved rows: each with its table, references, verdict and id."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from detl.cdm.tables import OWN_PERSON, Column
from detl.db.sql import ident, idents, listed_if, literal, template, with_steps
from detl.db.temporary import Temp, TempTable
from detl.engine.compute.keys import NO_KEY
from detl.engine.compute.picking import picked, preference
from detl.engine.publish import omitting, routing
from detl.engine.publish.fitting import fault, first_true, is_id
from detl.engine.publish.references import References
from detl.engine.publish.scopes import Scope
from detl.engine.runs.run import Run
from detl.engine.targets.destinations import Destination, points_to_own_id, real_table, work_columns
from detl.model.rules import Target
from detl.state.parts import PARTS
from detl.state.used_ids import PatientIds

_PLACE = ("_key", "_occurrence", "_n", "_table")


# Beside these it has the columns that the rules give.
_RESOLVED = TempTable(
    "resolved",
    _loads="boolean",
    _exists="boolean",  # it is in its table already
    _id="bigint",
    _omitted="text",  # why values are left out, a line each
    _table="integer",  # its place among the destinations
    _key="uuid",
    _occurrence="integer",
    _n="integer",  # among the rows that one code gives
    _keys="uuid[]",  # its other keys
)


def resolve(run: Run, scope: Scope, destinations: Sequence[Destination], among: str, new_id: str, old: Temp) -> Temp:
    """`new_id` is an expression over `r._table`. Without it and without old rows, several cores can work."""
    if not scope.target:
        return _RESOLVED.create(run.db)
    columns = dict(work_columns(run, scope.target)) if destinations else {}
    given = {name: columns[name] for rule in scope.rules for name in rule.columns if name in columns}
    steps = {
        "rule_rows": " UNION ALL ".join(_rule_rows(run, scope, n, given, among) for n in range(len(scope.rules))),
        "winners": _winners(scope, "rule_rows"),
        "multiplied": routing.multiplied(scope, "winners"),
        "routed": routing.routed(run, scope, destinations, given, "multiplied"),
    }
    holders = {"old": f"TABLE {old}" if old.rows else "", "known": _known_ids(run, scope, destinations)}
    holders = {name: query for name, query in holders.items() if query}
    faults = " ".join(f"WHEN {index} THEN {fault(scope, each)}" for index, each in enumerate(destinations))
    unplaced = [omitting.of_routing(destinations, given)] if scope.target == Target("stem") else []
    verdicts = template(
        "publish/resolved",
        rows="routed",
        no_key=NO_KEY,
        omitted=listed_if((), "r._lacks", *unplaced),
        fault=f"CASE r._table {faults} END" if faults else "NULL",
        exists="old._key IS NOT NULL" if old.rows else "false",
        ids=", ".join([*(f"{name}._id" for name in holders), new_id]),
        joins=" ".join(
            f"LEFT JOIN ({query}) AS {name} (_table, _key, _occurrence, _n, _id) "
            f"ON ({idents(_PLACE, name)}) = ({idents(_PLACE, 'r')})"
            for name, query in holders.items()
        ),
    )
    if not (destinations or scope.is_referred or old.rows):  # then only what is set aside is of interest
        verdicts = f"SELECT * FROM ({verdicts}) AS r WHERE NOT _loads OR _omitted IS NOT NULL"
    resolved = _RESOLVED.fill(run.db, with_steps(steps, verdicts))
    if scope.name == "death":
        run.db.run(template("publish/one_death", resolved=resolved))
    return resolved


def _winners(scope: Scope, rows: str) -> str:
    if len(scope.rules) > 1:
        return template("publish/later_rule_wins", rows=rows)
    return f"SELECT *, _own_outcome AS _outcome FROM {rows}"


def _known_ids(run: Run, scope: Scope, destinations: Sequence[Destination]) -> str:
    """The ids held for rows that are not in their table: a former patient's, or for a scratch load the real ones."""
    partner = literal(run.partner.real_name)
    if scope.name == "person":
        ids = PatientIds(run.db, run.partner.real_name).query()
        return f"SELECT 0, key, occurrence, 1, own_id FROM ({ids}) AS ids"
    real = (
        f"SELECT {index}, detl_key, detl_occurrence, detl_n, {ident(each.table.key)} "
        f"FROM {original} WHERE detl_partner = {partner}"
        for index, each in enumerate(destinations)
        if run.is_scratch and each.table.key and (original := _original(run, scope, each))
    )
    return " UNION ALL ".join(real)


def _original(run: Run, scope: Scope, copy: Destination) -> str | None:
    assert scope.target
    if scope.target.in_cdm:
        return None if points_to_own_id(scope.target) else run.real(copy.table.name)
    table = real_table(run, scope.target)
    return ident(table.schema or "", table.name) if table and "detl_key" in table.columns else None


def _rule_rows(run: Run, scope: Scope, index: int, given: Mapping[str, Column], among: str) -> str:
    rule, own = scope.rules[index], scope.own_references
    found = References(run, rule, {name: column for name, column in given.items() if name not in own})
    values = {name: f"w.{ident(name)}" for name in rule.values}
    ends, early = omitting.without_early_ends(values, given) if rule.target.in_cdm else ({}, [])
    values |= ends | found.values
    keys = {each.column: f"w.{ident(each.column)}" for each in rule.references}
    extras = defaultdict(lambda: "NULL", {name: f"w.{name}" for name in rule.extras})
    columns = [f"{keys.get(name, 'NULL::uuid')} AS _own{number}" for number, name in enumerate(own)]
    for name, column in given.items():
        type_ = "bigint" if is_id(scope, name) else column.base_type
        columns.append(f"({values.get(name, 'NULL')})::{type_} AS {ident(name)}")
    outcome, rank, joins = "w._outcome", "0", found.joins
    if scope.name == "person":
        outcome = f"CASE WHEN w._key IN ({run.state.opt_outs.keys()}) THEN 'filtered' ELSE w._outcome END"
    if scope.name == "death":
        rank = f"row_number() OVER (ORDER BY {preference(run, rule)})"
        joins = [*joins, f"LEFT JOIN {PARTS} ON part.id = w._record >> 32"]
    return template(
        "publish/rule_rows",
        rule=index,
        own_outcome=outcome,
        own_person=found.own_person,
        own_person_column=OWN_PERSON.name,
        waiting=first_true(found.waiting),
        link=found.number,
        lacks=listed_if([*early, *found.omitted], "w._disputed", f"{extras['_omitted']}::text"),
        keys=extras["_keys"],
        whole=extras["_whole"],
        more_concepts=extras["_more_concepts"],
        value_concepts=extras["_values"],
        rank=rank,
        columns="".join(f", {each}" for each in columns),
        picked=picked(run, rule, among, index),
        joins="\n".join(joins),
    )
