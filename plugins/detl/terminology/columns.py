"""What a column's name says: a concept's domain, its source value, and where the name of a code is."""

import re
from collections.abc import Callable, Sequence

from detl.cdm.catalog import read_table
from detl.cdm.events import EVENTS
from detl.db.sql import ident
from detl.engine.runs.run import Run
from detl.model.rules import Coding

_DOMAINS = {
    **{event.prefix: event.domain for event in EVENTS},
    **dict.fromkeys(("visit", "visit_detail", "place_of_service", "admitted_from", "discharged_to"), "Visit"),
    **dict.fromkeys(("admitting_source", "discharge_to"), "Visit"),
    **{name.lower(): name for name in ("Gender", "Race", "Ethnicity", "Unit", "Route", "Payer", "Plan", "Currency")},
    "specialty": "Provider",
    "cause": "Condition",
    "condition_status": "Condition Status",
    "operator": "Meas Value Operator",
    "anatomic_site": "Spec Anatomic Site",
}

_LABELS = ("display", "description", "desc", "descr", "label", "title", "bezeichnung")
_AFTER_A_STEM = (*_LABELS, "name", "text")  # alone, these two are as often a person's name or a note
_NAMED_BY = {"ndc|rxnorm|rxcui|atc|drug": ("drug", "medication"), "loinc": ("test", "analyte"), "cvx": ("vaccine",)}


def domain_of(column: str) -> str:
    """Empty where the column takes concepts of several domains."""
    return _DOMAINS.get(column.removesuffix("_concept_id"), "")


def source_value_of(column: str) -> str:
    return column.replace("_as_concept_id", "_concept_id").removesuffix("concept_id") + "source_value"


def beside(
    run: Run, is_secret: Callable[[str, str], bool], coding: Coding, find: Callable[[str, Sequence[str]], str | None]
) -> str:
    """An expression over the rule's FROM clause for a column of the code's own table, which `find` chooses."""
    origins = []
    for alias, table, column in coding.origins:
        found = read_table(run.db, run.schema, table)
        if found and column in found.columns:
            label = find(column, [name for name in found.columns if not is_secret(table, name)])
            origins.append((ident(alias, column), label and ident(alias, label)))
    if len(origins) == 1 and origins[0][1]:
        return f"{origins[0][1]}::text"
    cases = " ".join(f"WHEN {code}::text THEN {label}::text" for code, label in origins if label)
    return f"CASE {coding.code} {cases} END" if cases else "NULL::text"


def name_column(code: str, columns: Sequence[str]) -> str | None:
    """Such as `description` for `code`, `org_name` for `org_itemid`, and `drug` for `ndc`."""
    stem = re.sub(r"_?(code|_cd|_(item)?id)$", "", code)
    wanted = [f"{stem}{joint}{word}" for word in _AFTER_A_STEM for joint in ("_", "")] if stem else list(_LABELS)
    things = next((each for pattern, each in _NAMED_BY.items() if re.search(pattern, code)), ())
    wanted += [thing + ending for thing in things for ending in ("_name", "")]
    return next((name for name in wanted if name in columns and name != code), None)


def main_name_column(code: str, columns: Sequence[str]) -> str | None:
    """A table's plain `description` is its main code's, unless it has a plain `code` too."""
    only = None if "code" in columns else next((name for name in _LABELS if name in columns), None)
    return name_column(code, columns) or only


def specimen_column(_: str, columns: Sequence[str]) -> str | None:
    return next((name for name in columns if re.fullmatch("specimen(_type|_source)?|sample_type|fluid", name)), None)
