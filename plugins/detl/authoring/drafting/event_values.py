"""What a drafted event has beside its code: a result, or an amount."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from detl.authoring.drafting import matching
from detl.authoring.drafting.draft import Draft
from detl.authoring.drafting.joining import as_text, of, plain
from detl.authoring.drafting.layout_draft import is_identifier
from detl.authoring.drafting.matching import NUMBERS, PRESSURE, find
from detl.authoring.drafting.survey import Column, Table
from detl.db.sql import literal
from detl.rules.sheets import wording
from detl.rules.sheets.wording import says

_SYSTOLIC, _DIASTOLIC = "8480-6", "8462-4"
# By a column's name, its LOINC code, and its unit where there is only one.
_VITAL_SIGNS = {
    r"\b(sbp|sys|systolic|sysbp)\b": (_SYSTOLIC, "mm[Hg]"),
    r"\b(dbp|dia|diastolic|diasbp)\b": (_DIASTOLIC, "mm[Hg]"),
    r"heart ?rate|\b(hr|pulse|puls)\b(?! ox)": ("8867-4", "/min"),
    r"resp(iratory)? ?rate|\b(rr|resp)\b": ("9279-1", "/min"),
    r"\bs[pa]o 2|o 2 sat|pulse ox": ("59408-5", "%"),
    r"\btemp(erature?)?\b": ("8310-5", None),
    r"\b(height|ht)\b": ("8302-2", None),
    r"\b(weight|wt|gewicht)\b": ("29463-7", None),
    r"\bbmi\b": ("39156-5", "kg/m2"),
}
_UNITS = {"kg": "kg", "cm": "cm", "lbs?": "[lb_av]", "in": "[in_i]", "c": "Cel", "f": "[degF]"}
_OPERATORS = {
    4171756: ("<", "lt"),
    4171754: ("<=", "=<", "≤", "le"),
    4171755: (">=", "=>", "≥", "ge"),
    4172704: (">", "gt"),
}
_REVERSAL = """(SELECT _record AS record,
  row_number() OVER (PARTITION BY {same}, {amount} ORDER BY _record DESC)
    <= count(*) FILTER (WHERE {amount} < 0) OVER (PARTITION BY {same}, abs({amount})) AS is_undone
FROM {table}) AS reversal"""


class Measure(NamedTuple):
    """A column of a table that has one for each kind of measurement."""

    column: Column
    loinc: str
    unit: str | None
    value: str


def add_result(rule: Draft, other_unit: str, notes: list[str]) -> None:
    table, values = rule.table, rule.values
    number, text = (None if each and is_identifier(each) else each for each in matching.results(table))
    typed = of(table, text)
    values["value_as_number"] = of(table, number)
    if text:
        read = f"result_number({typed})"
        values["value_as_number"] = f"coalesce({of(table, number)}, {read})" if number else read
        values["operator_concept_id"] = f"result_operator({typed})"
        values["value_source_value"] = f"left(vouched({typed}), 50)"
        notes.append(
            f"Of the results in {table.name}, leave out any that identifies the patient, such as a postal code."
        )
    if signs := next(filter(None, map(partial(_operators, table), matching.usable(table, ("varchar",)))), ""):
        values["operator_concept_id"] = f"coalesce({signs}, result_operator({typed}))" if text else signs
    unit = (of(table, matching.unit(table)) or other_unit) if number or text else ""
    for name, pattern in (("range_low", r"\b(lo|low|lower|min)\b"), ("range_high", r"\b(hi|high|upper|max)\b")):
        values[name] = _number(table, find(table, pattern, (*NUMBERS, "varchar"), "flag|modifier"))
    if text and text.share(PRESSURE):
        parts = f"(VALUES (0, NULL), (1, '{_SYSTOLIC}'), (2, '{_DIASTOLIC}')) AS part (place, loinc)"
        rule.joins[parts] = "JOIN", f"(part.place > 0) = coalesce({typed} ~ '^{PRESSURE}$', false)"
        rule.key.append("part.place")
        values["concept_id"] = f"coalesce(concept('LOINC', part.loinc), {values['concept_id']})"
        half = f"split_part({typed}, '/', part.place)::numeric"
        values["value_as_number"] = f"CASE WHEN part.place > 0 THEN {half} ELSE {values['value_as_number']} END"
        notes.append(f"Results such as 120/80 in {table.name} give a systolic and a diastolic blood pressure.")
        unit = f"CASE WHEN part.place > 0 THEN 'mm[Hg]' ELSE {unit or 'NULL'} END"
    if unit:
        values |= {"unit_concept_id": f"concept('UCUM', {unit})", "unit_source_value": f"left({unit}, 50)"}


def _operators(table: Table, column: Column) -> str:
    """If the column has the comparators of the results."""
    found = {
        text: id_ for text in sorted(column.tally.values) for id_, signs in _OPERATORS.items() if text.lower() in signs
    }
    cases = " ".join(f"WHEN {literal(text)} THEN {id_}" for text, id_ in found.items())
    is_meant = says(column.name, "compar|operator|modifier|qualifier") or column.share("[<>=≤≥]+") == 1
    return f"CASE {of(table, column)} {cases} END" if cases and is_meant else ""


def add_amounts(rule: Draft, code: str, domain: str) -> None:
    table, types = rule.table, (*NUMBERS, "varchar")
    supply = find(table, r"days? ?(of )?sup|\bsup\w* days?", types)
    quantity = find(
        table, r"quantity|\bqty\b|units of service|dispense amt|menge", types, f"{wording.ID}|\\bunit\\b|uom"
    )
    rule.values |= {
        "quantity": _number(table, quantity),
        "days_supply": _number(table, supply) if domain == "Drug" else None,
    }
    if domain == "Drug" and (route := find(table, r"\broute\b", ("varchar", "integer"))):
        rule.values["route_concept_id"] = f"concept('local_route', {of(table, route)})"
        rule.values["route_source_value"] = f"left(vouched_code({as_text(table, route)}), 50)"
    signed = (each for each in (quantity, supply) if each and each.tally.has_negatives)
    if amount := _number(table, next(signed, None)):
        own = (each for each in table.columns.values() if says(each.name, wording.PATIENT_ID) or each.references)
        day = matching.start(table)
        same = ", ".join(
            [*(of(table, each) for each in list(own)[:1]), code, *([f"{of(table, day)}::date"] if day else [])]
        )
        reversals = _REVERSAL.format(same=same, amount=amount, table=plain(table.name))
        rule.joins[reversals] = "LEFT JOIN", f"reversal.record = {plain(table.name)}._record"
        rule.conditions["reversal.is_undone IS NOT TRUE"] = "it is a reversal, or was reversed"


def measures(table: Table) -> list[Measure]:
    found = []
    for column in matching.usable(table):
        if column.type in NUMBERS and not says(column.name, wording.ID, "birth|drg"):
            unit = next((code for name, code in _UNITS.items() if says(column.name, rf" {name}$")), None)
            signs = (sign for pattern, sign in _VITAL_SIGNS.items() if says(column.name, pattern))
            found += [Measure(column, loinc, only or unit, of(table, column)) for loinc, only in list(signs)[:1]]
        elif column.share(PRESSURE) > 0.8:
            text = of(table, column)
            for place, loinc in enumerate((_SYSTOLIC, _DIASTOLIC), 1):
                found.append(Measure(column, loinc, "mm[Hg]", f"result_number(split_part({text}, '/', {place}))"))
    return found


def add_measures(rule: Draft, found: Sequence[Measure]) -> None:
    listing = ", ".join(
        f"({n}, '{each.loinc}', {literal(each.unit)}, {each.value}::numeric)" for n, each in enumerate(found, 1)
    )
    rule.joins[f"(VALUES {listing}) AS listed (place, code, unit, value)"] = "JOIN", "listed.value IS NOT NULL"
    rule.key.append("listed.place")
    rule.values |= {
        "concept_id": "concept('LOINC', listed.code)",
        "domain_id": "('Measurement')",
        "source_value": "listed.code",
        "value_as_number": "listed.value",
        "unit_concept_id": "concept('UCUM', listed.unit)",
    }


def _number(table: Table, column: Column | None) -> str:
    if not column or is_identifier(column) or not column.share("[-+<>]?[0-9.,]+"):
        return ""
    return of(table, column) if column.type in NUMBERS else f"result_number({of(table, column)})"
