"""Publish withholds text that holds an identifier or that nobody has vouched for, and loads its row without it."""

from collections.abc import Mapping, Sequence

from detl.cdm.events import LINKAGE
from detl.db.sql import ident, idents, literal, template
from detl.db.temporary import Temp, TempTable
from detl.engine.privacy.scanning import ANY_SHAPE, OTHERS, OWN, STREET, TYPED, scan
from detl.engine.publish.scopes import Scope
from detl.engine.publish.suspicion import Suspicion
from detl.engine.runs.run import Run
from detl.engine.stage import staging_checks
from detl.engine.targets.destinations import Destination
from detl.model.rules import HELD_BACK
from detl.state.pseudonym_key import MARKS_SALT

_MARK = "'[withheld]'"
_NUMBERS = ("numeric", "integer", "bigint")
_COLUMN = "it is made from a column that holds patients' identifiers. Use pseudonym(), or mark a harmless one with `no`"
_PLACE = "it holds a patient's name, street or number"
_TYPES = "SELECT attname, atttypid::regtype::text FROM pg_attribute WHERE attrelid = %s::regclass"

_NAMED = TempTable("named", value="text")
_WITHHELD = TempTable(
    "withheld", tid="tid", name="text", needles="bigint[]", _rule="integer", reason="text"
)  # and keys


def withhold(
    run: Run, scope: Scope, destinations: Sequence[Destination], suspicion: Suspicion, resolved: Temp
) -> Temp | None:
    """From the resolved rows. Returns the cells that are withheld, if any."""
    if not (scope.target and destinations) or scope.target.table == LINKAGE:
        return None
    types = dict(run.db.all(_TYPES, [str(resolved)]))
    wanted = {name for name in types if types[name] == "text" or _is_quantity(destinations, name, types[name])}
    wanted |= {name for _, name in suspicion.columns}
    scanned = {name: where for name in sorted(wanted) if (where := _scanned_in(scope, destinations, name))}
    if not (withheld := _find(run, scope, types, scanned, suspicion, resolved) if scanned else None):
        return None
    values = (
        f"{ident(name)} = CASE WHEN w.cells ? {literal(name)} THEN {_remainder(destinations, name, types[name])} "
        f"ELSE r.{ident(name)} END"
        for name in scanned
    )
    by_row = f"SELECT tid, jsonb_object_agg(name, 0) AS cells, min(needles) AS needles FROM {withheld} GROUP BY tid"
    run.db.run(f"UPDATE {resolved} AS r SET {', '.join(values)} FROM ({by_row}) AS w WHERE r.ctid = w.tid")
    for index, reason in run.db.all(f"SELECT DISTINCT _rule, reason FROM {withheld} ORDER BY 1, 2"):
        rows = f"SELECT DISTINCT _record, _line FROM {withheld} WHERE (_rule, reason) = ({index}, {literal(reason)})"
        if not reason.endswith(TYPED):
            staging_checks.warn(run, rows, f"rule {scope.rules[index].name}", f"{reason}.")
    return withheld


def _find(
    run: Run, scope: Scope, types: Mapping[str, str], scanned: Mapping[str, str], suspicion: Suspicion, resolved: Temp
) -> Temp | None:
    def rows(cells: Sequence[str]) -> str:
        person = "r._id" if scope.name == "person" else scope.person
        return (
            f"SELECT r.ctid AS tid, {person}::bigint AS person, cell.* FROM {resolved} AS r, "
            f"LATERAL ({' UNION ALL '.join(cells)}) AS cell (name, value, concepts) "  # VALUES is compiled for each row
            "WHERE r._loads AND cell.value IS NOT NULL"
        )

    cells = {name: _cell(name, _text(name, types[name]), where, types) for name, where in scanned.items()}
    queries = [rows(texts)] if (texts := [cells[name] for name in cells if types[name] == "text"]) else []
    if numbers := [name for name in cells if types[name] != "text"]:
        queries.append(f"{rows([cells[name] for name in numbers])} AND greatest({idents(numbers, 'r')}) >= 1e4")
    found = []
    has_codes = any(rule.uses_vocabulary for rule in scope.rules)  # else a new vocabulary would not be followed
    if hits := scan(run, " UNION ALL ".join(queries), scope.name, has_codes=has_codes):
        parts = {"own": literal(OWN), "harmless": literal(STREET if scope.is_place else "")}
        parts |= {"others": literal(OTHERS), "numbers": f"ARRAY[{', '.join(map(literal, numbers))}]::text[]"}
        found.append(
            template("publish/hits", concept=run.real("concept"), suspected=hits.cells, scanned=hits.texts, **parts)
        )
    if suspicion.texts:
        places = _NAMED.create(run.db)
        places.copy([text] for text in suspicion.texts)
        named = [_cell(name, f"r.{ident(name)}::text", where, types) for name, where in scanned.items()]
        found.append(_all(f"{rows(named)} AND value IN (TABLE {places})", _PLACE))
    if columns := [(index, name) for index, name in suspicion.columns if name in scanned]:
        whole = [_cell(c, f"r.{ident(c)}::text", f"r._rule = {n} AND {scanned[c]}", types) for n, c in columns]
        found.append(_all(rows(whole), _COLUMN))
    if not found:
        return None
    withheld = _WITHHELD.fill(run.db, template("publish/withheld", found=" UNION ALL ".join(found), resolved=resolved))
    return withheld if withheld.rows else None


def _all(cells: str, reason: str) -> str:
    return f"SELECT tid, name, {literal(reason)}, NULL::bigint[] FROM ({cells}) AS cells"


def _is_quantity(destinations: Sequence[Destination], name: str, type_: str) -> bool:
    """A number that a source gives and a row can do without."""
    is_required = any(found.required for each in destinations if (found := each.table.columns.get(name)))
    return type_ in _NUMBERS and "_id" not in name and not is_required


def _text(name: str, type_: str) -> str:
    """What is scanned: a text with those that it was cut from, or a number that is long enough to be someone's."""
    value = f"r.{ident(name)}"
    if type_ == "text":
        return f"coalesce({value} || chr(10) || (r._whole ->> {literal(name)}), {value})"
    least = "1e4" if name == "value_as_number" else "1e5"  # a cost can equal a postal code by chance
    return f"CASE WHEN {value} >= {least} AND mod({value}, 1) = 0 THEN trunc({value}::numeric)::text END"


def _cell(name: str, value: str, where: str, types: Mapping[str, str]) -> str:
    """With the concepts that a source value stands for. Their codes and names are nobody's."""
    stem = name.removesuffix("source_value")
    concepts = [f"{stem}{each}concept_id" for each in ("", "source_", "as_") if stem != name]
    given = ", ".join([f"r.{ident(each)}::bigint" for each in concepts if each in types] or ["NULL::bigint"])
    return f"SELECT {literal(name)}::text, CASE WHEN {where} THEN {value} END, ARRAY[{given}]"


def _scanned_in(scope: Scope, destinations: Sequence[Destination], column: str) -> str | None:
    """Typed text is held back even from a column that is not scanned."""
    rules = {n: rule for n, rule in enumerate(scope.rules) if column in rule.values}
    scanned = [str(n) for n, rule in rules.items() if column not in rule.unscanned]
    tables = [str(n) for n, each in enumerate(destinations) if each.takes(column)]
    conditions = [f"r._rule IN ({', '.join(scanned)})"] if scanned else []
    if any(column in rule.unscanned and _can_hold_back(rule.select, column) for rule in rules.values()):
        conditions.append(f"strpos(r.{ident(column)}::text, {literal(HELD_BACK[0])}) > 0")
    return f"({' OR '.join(conditions)}) AND r._table IN ({', '.join(tables)})" if conditions and tables else None


def _can_hold_back(select: str, column: str) -> bool:
    return HELD_BACK in select and not column.startswith("fhir_")


def _remainder(destinations: Sequence[Destination], column: str, type_: str) -> str:
    """A text that must have a value keeps what is around that which was found."""
    value = f"r.{ident(column)}"
    masked = f"regexp_replace(replace({value}, {literal(HELD_BACK)}, {_MARK}) COLLATE \"C\", {ANY_SHAPE}, {_MARK}, 'g')"
    places = f"coalesce(detl.places(detl.split({masked}), w.needles, {MARKS_SALT}), '{{}}')"
    kept = f'coalesce(nullif(detl.without_words({masked}, {places}, {_MARK}) COLLATE "default", {value}), {_MARK})'
    cases = (
        f"WHEN {index} THEN left({kept}, {found.length or 2**30})"
        for index, each in enumerate(destinations)
        for found in (each.table.columns[name] for name, given in each.values.items() if given == value)
        if found.required and type_ == "text"
    )
    return f"CASE r._table {joined} END" if (joined := " ".join(cases)) else "NULL"
