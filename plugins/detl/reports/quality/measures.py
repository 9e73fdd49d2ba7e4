"""Each check as conditions on the rows `t` of one table, so that many checks can share a scan."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from detl.db.sql import ident, literal, template
from detl.reports.quality.checks import BIRTH, NEXT_YEAR, TOMORROW, Check, source_value_of
from detl.reports.quality.concepts import GENDERS, units_of
from detl.reports.reading import IS_INTEGER, FoundCdm

_DAYS_AFTER_DEATH, _DAYS_AROUND_VISIT = 60, 7

# Users see these in a result's queryText.
_OVERLAPS = """
SELECT person_id AS id, bool_or(touches) AS overlap
FROM (
    SELECT person_id, observation_period_start_date::date <= 1 + max(observation_period_end_date::date) OVER (
        PARTITION BY person_id ORDER BY observation_period_start_date, observation_period_end_date
        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    ) AS touches
    FROM {observation_period} AS r
) AS marked
GROUP BY 1
"""
_VISITS = (
    f"SELECT visit_occurrence_id AS id, min(visit_start_date)::date - {_DAYS_AROUND_VISIT} AS first, "
    f"max(visit_end_date)::date + {_DAYS_AROUND_VISIT} AS last\nFROM {{visit_occurrence}} AS r\nGROUP BY 1"
)
_GENDERS = "SELECT person_id AS id, min(gender_concept_id) AS concept FROM {person} AS r GROUP BY 1"
_DEATHS = "SELECT person_id AS id, min(death_date)::date AS day FROM {death} AS r GROUP BY 1"


@dataclass(frozen=True)
class Lookup:
    """What other rows say about a row `t`. The query gives at most one row for an `id`, from those of that `key`."""

    alias: str
    query: str  # with placeholders for tables
    key: str = "person_id"  # in those tables
    column: str = "person_id"  # in `t`

    @property
    def tables(self) -> list[str]:
        return re.findall(r"{(\w+)}", self.query)

    def select(self, rows: Callable[[str], str]) -> str:
        """`rows` gives the FROM item for a table."""
        return self.query.strip().format_map({table: rows(table) for table in self.tables})

    def join(self, select: str) -> str:
        return f"LEFT JOIN ({select}) AS {self.alias} ON {self.alias}.id = t.{self.column}"


@dataclass(frozen=True)
class Measure:
    table: str
    violated: str
    among: str = "true"
    lookup: Lookup | None = None
    concept: str = ""  # the column whose concept the conditions read, under the column's own name
    distinct: str = ""  # the column whose values are counted, in place of rows
    reads: tuple[str, ...] = ()  # if given, the only columns needed: they have few combinations of values
    until: str = ""  # the first day on which a row no longer violates, if time heals it

    def concept_join(self, concepts: str) -> str:
        name = self.concept
        return f"LEFT JOIN {concepts} AS {name} ON {name}.concept_id = t.{name}" if name else ""

    def source(self, cdm: FoundCdm) -> str:
        """The FROM clause of a query for this check alone."""
        lookup = self.lookup
        join = lookup.join(lookup.select(cdm.rows)) if lookup else self.concept_join(cdm.rows("concept"))
        return f"{cdm.rows(self.table)} AS t {join}".rstrip()


def measure(cdm: FoundCdm, check: Check) -> Measure | None:
    if check.is_of_schema:
        return None
    if not check.field:
        return _of_persons(check)
    if check.concepts:
        return _of_gender(cdm, check) if check.other in GENDERS else _of_units(check)
    if check.name in ("fkDomain", "fkClass", "isStandardValidConcept") or check.other == "concept":
        return _of_concept(check)
    if check.kind.category == "Plausibility":
        return _of_plausibility(check)
    return _of_value(cdm, check)


def violations(cdm: FoundCdm, check: Check, partner: str | None = None) -> str:
    """A query for what a check counts as violations."""
    if not (found := measure(cdm, check)):
        column = f" AND attname = {literal(check.field)}" if check.field else ""
        table = literal(ident(cdm.schema, check.table))
        columns = f"SELECT FROM pg_attribute WHERE attrelid = to_regclass({table}){column}"
        return f"SELECT 'missing' WHERE NOT EXISTS ({columns})"
    what = f"DISTINCT t.{found.distinct}" if found.distinct else "t.*"
    where = all_of(cdm.owned(found.table, partner), found.among, found.violated)
    return f"SELECT {what} FROM {found.source(cdm)} WHERE {where}"


def all_of(*conditions: str) -> str:
    return " AND ".join(f"({each})" for each in conditions if each != "true") or "true"


def _of_persons(check: Check) -> Measure:
    rows, alias = f"{{{check.table}}}", f"in_{check.table}"
    match check.name:
        case "measureObservationPeriodOverlap":
            return Measure("person", "periods.overlap", "periods.id IS NOT NULL", Lookup("periods", _OVERLAPS))
        case "measureConditionEraCompleteness":
            query = template("reports/quality/eras", conditions="{condition_occurrence}", eras=rows)
            return Measure("person", "NOT ill.has_era", "ill.id IS NOT NULL", Lookup("ill", query))
    lookup = Lookup(alias, f"SELECT DISTINCT person_id AS id FROM {rows} AS r")
    return Measure("person", f"{alias}.id IS NULL", lookup=lookup)


def _of_concept(check: Check) -> Measure:
    name, among = check.field, "true"
    match check.name:
        case "isForeignKey":
            violated = f"t.{name} IS NOT NULL AND {name}.concept_id IS NULL"
        case "isStandardValidConcept":
            faulty = f"{name}.standard_concept IS DISTINCT FROM 'S' OR {name}.invalid_reason <> ''"
            violated, among = f"{name}.concept_id <> 0 AND ({faulty})", f"t.{name} IS NOT NULL"
        case _:
            column = "domain_id" if check.name == "fkDomain" else "concept_class_id"
            violated = f"{name}.concept_id <> 0 AND {name}.{column} <> {literal(check.other)}"
    return Measure(check.table, violated, among, concept=name, reads=(name,))


def _of_gender(cdm: FoundCdm, check: Check) -> Measure:
    below = f"SELECT descendant_concept_id FROM {cdm.rows('concept_ancestor')} AS r"
    among = f"t.{check.field} IN ({below} WHERE ancestor_concept_id IN ({check.concepts}))"
    return Measure(check.table, f"gender.concept <> {GENDERS[check.other]}", among, Lookup("gender", _GENDERS))


def _of_units(check: Check) -> Measure:
    """A unit that is not mapped is another check's matter."""
    units = ", ".join(map(str, units_of(int(check.concepts))))
    among = f"t.{check.field} = {check.concepts} AND t.unit_concept_id IS DISTINCT FROM 0"
    return Measure(check.table, f"t.unit_concept_id NOT IN ({units})", among, reads=(check.field, "unit_concept_id"))


def _of_value(cdm: FoundCdm, check: Check) -> Measure:
    table, name, value = check.table, check.field, f"t.{ident(check.field)}"
    is_mistyped = cdm.is_mistyped(table, name)
    raw = f"t.{ident(f'raw {name}')}" if is_mistyped else value
    match check.name:
        case "isRequired" | "measureValueCompleteness":
            return Measure(table, f"{raw} IS NULL")
        case "cdmDatatype":
            return Measure(table, f"{raw} !{IS_INTEGER}" if is_mistyped else "false")
        case "isPrimaryKey" if cdm.is_key(table, name):
            return Measure(table, "false")
        case "isPrimaryKey":
            query = f"SELECT {name} AS id FROM {{{table}}} AS r GROUP BY 1 HAVING count(*) > 1"
            return Measure(table, "repeated.id IS NOT NULL", lookup=Lookup("repeated", query, name, name))
        case "isForeignKey":
            key = f"{check.other}_id"
            lookup = Lookup(f"to_{name}", f"SELECT DISTINCT {key} AS id FROM {{{check.other}}} AS r", key, name)
            return Measure(table, f"{value} IS NOT NULL AND to_{name}.id IS NULL", lookup=lookup)
        case "sourceValueCompleteness":
            return Measure(table, f"t.{check.other} = 0", distinct=name, reads=(name, check.other))
    if (source := source_value_of(name)) == name or source not in cdm.standard[table].columns:
        return Measure(table, f"{value} = 0", f"{value} IS NOT NULL")
    return Measure(table, f"coalesce({value}, 0) = 0", f"{value} IS NOT NULL OR t.{source} IS NOT NULL")


def _of_plausibility(check: Check) -> Measure:
    table, is_date = check.table, "_date" in check.field
    value = f"t.{check.field}::date" if is_date else f"t.{check.field}"
    is_there = f"t.{check.field} IS NOT NULL"
    unit = "timestamp" if check.field.endswith("_datetime") and check.other.endswith("_datetime") else "date"
    ours, theirs = f"t.{check.field}::{unit}", f"t.{check.other}::{unit}"
    births = Lookup("birth", template("reports/quality/births", persons="{person}"))
    match check.name:
        case "plausibleValueHigh" if check.other == TOMORROW:
            return Measure(table, f"{value} > current_date + 1", is_there, until=f"{value} - 1")
        case "plausibleValueHigh" if check.other == NEXT_YEAR:
            until = f"make_date(least({value}, 9999)::integer - 1, 1, 1)"
            return Measure(table, f"{value} > extract(year FROM current_date) + 1", is_there, until=until)
        case "plausibleValueLow" | "plausibleValueHigh":
            bound = literal(check.other) if is_date else check.other
            return Measure(table, f"{value} {'<' if check.name == 'plausibleValueLow' else '>'} {bound}", is_there)
        case "plausibleAfterBirth":
            return Measure(table, f"{value} < birth.day", is_there, births)
        case "plausibleTemporalAfter" if check.other == BIRTH:
            return Measure(table, f"{value} < birth.day", lookup=births)
        case "plausibleTemporalAfter":
            return Measure(table, f"{ours} < {theirs}")
        case "plausibleStartBeforeEnd":
            return Measure(table, f"{ours} > {theirs}", f"{is_there} AND t.{check.other} IS NOT NULL")
        case "withinVisitDates":
            visit = Lookup("visit", _VISITS, "visit_occurrence_id", "visit_occurrence_id")
            return Measure(table, f"{value} NOT BETWEEN visit.first AND visit.last", "visit.id IS NOT NULL", visit)
    among = f"died.id IS NOT NULL AND {is_there}" if check.name == "plausibleBeforeDeath" else "died.id IS NOT NULL"
    return Measure(table, f"{value} > died.day + {_DAYS_AFTER_DEATH}", among, Lookup("died", _DEATHS))
