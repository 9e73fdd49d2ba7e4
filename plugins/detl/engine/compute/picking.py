"""Which of a rule's rows counts for each key."""

from detl.db.sql import ident, idents, listed_if, literal, template
from detl.db.temporary import KeyTable, Temp, TempTable
from detl.engine.compute.keys import NO_KEY
from detl.engine.runs.run import Run
from detl.model.partner_tables import work_table
from detl.model.rules import CompiledRule
from detl.state.parts import PARTS

KEYS_AT_HAND = KeyTable("at_hand", _key="uuid")  # those that a change is about
DISPUTED = "the record gives several rows that differ in it, and no ORDER row chooses"

_C = 'COLLATE "C"'
_COLLATABLE = "SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass AND attcollation <> 0"
_REPEATED = KeyTable("repeated", _key="uuid")
_CONTESTED = TempTable(
    "contested", tid="tid", occurrence="integer", outcome="text", tied_with="tid", is_shared="boolean"
)
_DISPUTED = TempTable("disputed", tid="tid", names="text[]")


def is_among(keys: Temp) -> str:
    return f"_key IN (TABLE {keys})"


def picked(run: Run, rule: CompiledRule, among: str, number: int = 0) -> str:
    """A query for the rule's rows, each with `_occurrence`, `_shared`, `_disputed` and, unless it wins, an `_outcome`.

    Most keys have one row, so only the others are ranked. Queries that are in use together need different numbers.
    Where one record gives rows that nothing chooses among, the values in which they differ are left out.
    """
    db, work = run.db, run.own(work_table(rule.name))
    repeated = _REPEATED.fill(db, template("compute/repeated", work=work, among=among, no_key=NO_KEY))
    if not repeated.rows:
        alone = "1 AS _occurrence, NULL::text AS _outcome, false AS _shared, NULL::text AS _disputed"
        return f"SELECT w.*, {alone} FROM {work} AS w WHERE _kept AND {among}"
    ranking = template("compute/contested", work=work, repeated=repeated, parts=PARTS, **_ranking(run, rule))
    contested = _CONTESTED.numbered(number).fill(db, ranking)
    cells, joins = "w.*, NULL::text AS _disputed", f"LEFT JOIN {contested} AS c ON c.tid = w.ctid"
    if db.has_rows(f"{contested} WHERE outcome = 'conflict' AND tied_with IS NOT NULL"):
        names = (*rule.columns, *rule.extras)
        differs = ", ".join(
            f"({literal(c)}, w.{ident(c)}::text IS DISTINCT FROM other.{ident(c)}::text)" for c in names
        )
        query = template("compute/disputed", contested=contested, work=work, cells=differs)
        disputed = _DISPUTED.numbered(number).fill(db, query)
        cells, joins = _undisputed(rule), f"{joins} LEFT JOIN {disputed} AS d ON d.tid = w.ctid"
    return (
        f"SELECT {cells}, coalesce(c.occurrence, 1) AS _occurrence, c.outcome AS _outcome, "
        f"coalesce(c.is_shared, false) AS _shared FROM {work} AS w {joins} WHERE _kept AND {among}"
    )


def _undisputed(rule: CompiledRule) -> str:
    def is_disputed(name: str) -> str:
        """Without its operator, `<5` would be 5."""
        names = (name, "operator_concept_id") if name == "value_as_number" and rule.target.in_cdm else (name,)
        return f"d.names && ARRAY[{', '.join(map(literal, names))}]"

    def cell(name: str) -> str:
        is_concept = rule.target.in_cdm and name.endswith("concept_id") and name in rule.values
        instead, column = "0" if is_concept else "NULL", ident(name)
        return f"CASE WHEN {is_disputed(name)} THEN {instead} ELSE w.{column} END AS {column}"

    kept = ["_key", "_record", "_line", "_kept", *(f"_order{number}" for number in range(1, len(rule.order) + 1))]
    reasons = listed_if((is_disputed(name), f"{name} is left out: {DISPUTED}") for name in rule.columns)
    return ", ".join([idents(kept, "w"), *map(cell, (*rule.columns, *rule.extras)), f"{reasons} AS _disputed"])


def preference(run: Run, rule: CompiledRule) -> str:
    """An ORDER BY list, best first, over the work table `w` and its `part`."""
    texts = run.db.column(_COLLATABLE, [run.own(work_table(rule.name))]) if rule.order else []
    own = [
        f"w._order{number} {_C if f'_order{number}' in texts else ''} {direction}"
        for number, direction in enumerate(rule.order, 1)
    ]
    # A resource's place depends on the way it came, so it must not decide.
    place = ["w._updated DESC NULLS LAST"] if "_updated" in rule.extras else ["part.rank DESC", "w._record DESC"]
    return ", ".join([*own, *place, content(rule)])


def content(rule: CompiledRule) -> str:
    extras = (name for name in rule.extras if name != "_updated")
    return f"ROW({idents([*rule.columns, *extras], 'w')})::text {_C}"


def delivery(rule: CompiledRule) -> str:
    return "0" if "_updated" in rule.extras else "part.delivery"


def _ranking(run: Run, rule: CompiledRule) -> dict[str, str]:
    is_fhir = "_updated" in rule.extras
    order = content(rule) if is_fhir else f"part.path, w._record, {content(rule)}"
    orders = (f"w._order{number}" for number in range(1, len(rule.order) + 1))
    return {
        "is_tied": " AND ".join(f"{each} IS NOT DISTINCT FROM first_value({each}) OVER best_first" for each in orders)
        or "true",
        "delivery": delivery(rule),
        "occurrence": f"row_number() OVER (PARTITION BY w._key, w._is_old ORDER BY {order})" if rule.numbered else "1",
        "preference": preference(run, rule),
        "content": content(rule),
    }
