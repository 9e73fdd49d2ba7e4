"""A rule set's views, and the staging tables that they fill."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from detl.db.sql import digest
from detl.errors import DetlError, Problem, refuse
from detl.fhir.definition import Column, ViewError, essentials
from detl.fhir.references import Keys
from detl.fhir.views import View, compile_view, view_shape
from detl.model.feeds import ROWS, SEALED, Feed, StagedTable
from detl.model.partner_tables import as_it_was
from detl.project.partner import Partner
from detl.project.source_settings import ResourceSettings
from detl.rules.analysis.naming import uses_column
from detl.rules.sheets.layout import LONGEST_NAME
from detl.rules.sheets.marks import scanned_for, tagged, without_columns
from detl.rules.sheets.ruleset import RuleSet

_RECIPE = 1  # raise it when the same view is to give other values of the same resource
_TYPES = {
    **dict.fromkeys(("integer", "positiveInt", "unsignedInt", "integer64"), "bigint"),
    **dict.fromkeys(("dateTime", "instant"), "timestamp"),
    **{"decimal": "numeric", "boolean": "boolean", "date": "date"},
}


@dataclass(frozen=True)
class FlatView:
    table: StagedTable
    definition: Any
    file: str


@lru_cache(maxsize=8)
def flat_views(rule_set: RuleSet) -> dict[str, list[FlatView]]:
    """By resource type. An identifier is sealed unless a rule needs it. Paths are not looked at."""
    if not rule_set.views:
        raise DetlError(f'The rule set "{rule_set.name}" has no views/*.json, which a FHIR source needs.')
    views, problems = defaultdict(list), []
    for name, file in rule_set.views.items():
        try:
            resource, columns = view_shape(definition := file.definition)
            if unused := [c for c in tagged(file) - {*scanned_for(file)} if not uses_column(rule_set, name, c)]:
                _, columns = view_shape(definition := without_columns(definition, unused))
            views[resource].append(FlatView(_table(name, columns, rule_set), definition, file.file))
        except ViewError as error:
            problems.append(_problem(file.file, error))
    refuse(problems)
    return dict(views)


def compiled(views: Iterable[FlatView], keys: Keys | None = None) -> list[View]:
    found, problems = [], []
    for each in views:
        try:
            found.append(compile_view(each.definition, keys=keys))
        except ViewError as error:
            problems.append(_problem(each.file, error))
    refuse(problems)
    return found


def _problem(file: str, error: ViewError) -> Problem:
    return Problem(file, None, str(error) if str(error).endswith("?") else f"{error}.")


def view_feed(name: str, views: Iterable[FlatView], partner: Partner, *origin: object) -> Feed:
    """`origin` is whatever else decides which resources are read."""
    return Feed(name, tuple(_with_recipe(each, partner, origin) for each in views))


def _with_recipe(view: FlatView, partner: Partner, origin: Sequence[object]) -> StagedTable:
    resource, rows, columns = essentials(view.definition)
    recipe = {ROWS: f"{resource} {digest(_RECIPE, rows, partner.conformance == 'all', origin)}"}
    for name, type_ in view.table.columns.items():
        made = columns.get(name, name)
        settings = [partner.timezone] if type_ in ("date", "timestamp") else []
        if name == "_id" or "Key(" in str(made):
            settings += sorted(partner.source.of(ResourceSettings).base_url)
        recipe[name] = digest(_RECIPE, made, type_, settings)
    return replace(view.table, input=resource, recipe=recipe)


def _table(name: str, given: Sequence[Column], rule_set: RuleSet) -> StagedTable:
    columns = {column.name.lower(): _type(column) for column in given}
    marked = scanned_for(rule_set.views[name])
    columns |= {column: SEALED for column in marked if not uses_column(rule_set, name, column)}
    if len(columns) < len(given):
        raise ViewError("two columns' names differ only in case")
    if not name or max(len(each.encode()) for each in (name, *columns)) > LONGEST_NAME:
        raise ViewError(f"a view and its columns need names of 1 to {LONGEST_NAME} characters")
    keys = {"_keys": "text[]"} if _needs_keys(rule_set, name) else {}
    columns |= {**keys, "_modifiers": "text[]", "_id": "text"}
    return StagedTable(name, columns, ("_id",), versioned=True, idle=tuple(as_it_was(c, SEALED) for c in marked))


def _type(column: Column) -> str:
    return "text[]" if column.collection else _TYPES.get((column.type or "").rpartition("/")[2], "text")


def _needs_keys(rule_set: RuleSet, name: str) -> bool:
    """One view of Patient has them in any case, so that an opt-out can name a patient by an identifier."""
    patients = [
        n
        for n, view in rule_set.views.items()
        if isinstance(view.definition, dict) and view.definition.get("resource") == "Patient"
    ]
    is_wanted = patients[:1] == [name] and not any(uses_column(rule_set, other, "_keys") for other in patients)
    return is_wanted or uses_column(rule_set, name, "_keys")
