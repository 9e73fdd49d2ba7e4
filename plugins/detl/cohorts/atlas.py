"""ATLAS's JSON as one query. Circe writes the SQL, as the package duckcdm has ported it."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from duckcdm.circe import CirceError, build_cohort_query
from duckcdm.sqlrender import render, split_sql, translate

from detl.cohorts.definitions import Definition
from detl.cohorts.named_concepts import NamedConcept
from detl.db.sql import template
from detl.errors import refuse
from detl.model.cohorts import CompiledCohort

_MOST_RULES = 52  # Circe adds up powers of two in a floating-point number
_TABLE = re.compile(r"(?:--.*\s*)*CREATE \w+ TABLE (\w+)\s+AS\s(?s:(.*))")
_INSERT = re.compile(r"(?:--.*\s*)*INSERT INTO (\w+) \(.*?\)\s(?s:(.*))")
# Among a person's events of one day, Circe leaves the choice to the query plan, which differs with the persons at hand.
_TIES = {
    "ASC, E.event_id) ordinal": "ASC, E.event_id, E.end_date, E.visit_occurrence_id) ordinal",
    "DESC, E.event_id) ordinal": "DESC, E.event_id, E.end_date, E.visit_occurrence_id) ordinal",
    **{
        f"person_id order by {of}start_date {way}) as": f"person_id order by {of}start_date {way}, {of}event_id) as"
        for of in ("", "pe.")
        for way in ("ASC", "DESC")
    },
}
_NO_INCLUSIONS = "SELECT 0 AS inclusion_rule_id, 0 AS person_id, 0 AS event_id WHERE false"
_NO_CONCEPTS = "SELECT 0, 0 WHERE false"
_SOUND: dict[str, Any] = {"PrimaryCriteria": {"CriteriaList": [], "ObservationWindow": {}}}


def compile_atlas(definition: Definition, text: str) -> tuple[CompiledCohort, list[NamedConcept]]:
    expression = _expression(definition, text)
    try:
        steps = dict(_steps(json.dumps(expression)))
    except (CirceError, RecursionError) as error:
        place = next((place for place, part in _parts(expression) if not _builds(part)), "")
        raise definition.refusal(_reason(error), where=place) from None
    rules = [rule.get("name") or f"rule {n}" for n, rule in enumerate(expression.get("InclusionRules", ()), 1)]
    if len(rules) > _MOST_RULES:
        raise definition.refusal(f"Circe can tell {_MOST_RULES} inclusion rules apart, and these are {len(rules)}.")
    values, sets = list(_values(expression, "")), {str(each.get("id", 0)) for each in expression["ConceptSets"]}
    refuse(
        definition.problem(f"there is no concept set {value}.", where=place)
        for place, value in values
        if _names_set(place, value) and str(value) not in sets
    )
    concept_sets, episodes = steps.pop("codesets", _NO_CONCEPTS), steps.pop("found")
    named = "".join(f"{name} AS MATERIALIZED (\n{sql}\n),\n" for name, sql in steps.items())
    query = template(
        "cohorts/atlas",
        steps=named if rules else f"inclusion_events AS ({_NO_INCLUSIONS}),\n{named}",
        episodes=episodes,
        rules=len(rules),
    )
    concepts = [
        NamedConcept("concept_id", str(value), None, place.removesuffix(".CONCEPT_ID"))
        for place, value in values
        if place.endswith(".CONCEPT_ID")
    ]
    return CompiledCohort(query, tuple(map(str, rules)), concept_sets), concepts


def _expression(definition: Definition, text: str) -> dict[str, Any]:
    """WebAPI gives it within a cohort's description, and there maybe as a text."""
    try:
        found = json.loads(text)
        found = found.get("expression", found) if isinstance(found, dict) else found
        found = json.loads(found) if isinstance(found, str) else found
    except json.JSONDecodeError as error:
        raise definition.refusal(f"not valid JSON: {error.msg}.", error.lineno) from None
    except (RecursionError, ValueError):
        found = None
    primary = found.get("PrimaryCriteria") if isinstance(found, dict) else None
    if not (isinstance(primary, dict) and primary.get("CriteriaList")):
        advice = "In ATLAS, open a cohort that has an entry event, and copy the text under Export, JSON."
        raise definition.refusal(f"this is no cohort definition with PrimaryCriteria. {advice}")
    return {**found, "ConceptSets": found.get("ConceptSets") or []}


@lru_cache(maxsize=256)
def _steps(expression: str) -> tuple[tuple[str, str], ...]:
    """The queries by which Circe's script fills its tables, in order, each with the table's name."""
    texts: list[str] = []

    def without_text(part: dict[str, Any]) -> dict[str, Any]:
        """What an author typed must not be read as Circe's parameters."""
        if isinstance(part.get("Text"), str):
            texts.append(part["Text"])
            return {**part, "Text": f"<text {len(texts) - 1}>"}
        return part

    script = build_cohort_query(json.loads(expression, object_hook=without_text), target_table="found", cohort_id=0)
    script = script.replace("@cdm_database_schema.", "").replace("@vocabulary_database_schema.", "")
    for undecided, decided in _TIES.items():
        script = script.replace(undecided, decided)
    found = (_TABLE.match(each) or _INSERT.match(each) for each in split_sql(translate(render(script), "postgresql")))
    return tuple(
        (each[1].lower(), re.sub(r"<text (\d+)>", lambda n: texts[int(n[1])].replace("'", "''"), each[2]))
        for each in found
        if each
    )


def _parts(expression: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each in a definition that is otherwise sound, since Circe's errors name no place."""
    for name, value in expression.items():
        if isinstance(value, list):
            yield from ((_item(name, n, each), {**_SOUND, name: [each]}) for n, each in enumerate(value))
        yield name, {**_SOUND, name: value}


def _builds(expression: Mapping[str, Any]) -> bool:
    try:
        return bool(build_cohort_query(expression))
    except (CirceError, RecursionError):
        return False


def _reason(error: Exception) -> str:
    kind, _, said = str(error).partition(": ")
    if kind.startswith("NullPointer"):
        return f"a part that Circe needs is missing{f': {said}' if said else ''}."
    return f"Circe cannot read it: {(said or kind).rstrip('.')}."


def _values(part: Any, place: str) -> Iterator[tuple[str, Any]]:
    if isinstance(part, dict):
        for name, value in part.items():
            yield from _values(value, f"{place}.{name}".lstrip("."))
    elif isinstance(part, list):
        for number, value in enumerate(part):
            yield from _values(value, _item(place, number, value))
    elif part is not None:
        yield place, part


def _item(place: str, number: int, value: Any) -> str:
    name = value.get("name") if isinstance(value, dict) else None
    return f'{place}["{name}"]' if name else f"{place}[{number}]"


def _names_set(place: str, value: Any) -> bool:
    return place.endswith(("CodesetId", "Concept", "PlaceOfServiceLocation")) and isinstance(value, int | str)
