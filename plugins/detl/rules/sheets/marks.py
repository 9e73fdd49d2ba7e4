"""Which columns of a rule set's layout and views are marked as a patient's identifiers."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from detl.errors import Problem
from detl.rules.sheets import wording
from detl.rules.sheets.layout import BOOLEANS, LayoutTable
from detl.rules.sheets.lookalikes import is_identifying, is_name, is_patients_number, is_surely_identifying
from detl.rules.sheets.ruleset import RuleSet, ViewFile

# By table and column, the marked column that it counts as: itself, the one that it references, or None.
Marks = Mapping[str, Mapping[str, str | None]]

_OF_A_RESOURCE = ("_id", "_keys", "_file")  # a Bundle's file is often named after its patient
_NO_PATIENTS = ("Organization", "Location", "Practitioner", "PractitionerRole", "Medication", "Questionnaire")
_ELEMENTS = re.compile(r"\b(telecom|line|given|family|postalCode|serialNumber|udiCarrier|subscriberId)(\.\w+(\(\))?)*$")
_LOOKS = "this looks like a patient's identifier."


def marks(rule_set: RuleSet) -> Marks:
    found = {name: _of_layout(table, rule_set.layout) for name, table in rule_set.layout.items()}
    return found | {name: _of_view(name, view) for name, view in rule_set.views.items()}


def unmarked_lookalikes(rule_set: RuleSet) -> Iterator[Problem]:
    marked = marks(rule_set)
    for name, table in rule_set.layout.items():
        if not _is_of_others(name):
            for column in table.columns:
                is_open = not marked[name][column.name] and _can_identify(column.type)
                if column.unstated and is_open and is_identifying(column.name):
                    message = f"{_LOOKS} Write yes or no in the layout's column `identifier`."
                    yield Problem(column.unstated.file, column.unstated.line, message, f"{name}.{column.name}")
    for name, view in rule_set.views.items():
        for each in view_columns(view.definition):
            if _tag(each) is None and not marked[name][each["name"].lower()] and _looks_like_one(view, each):
                message = f'{_LOOKS} Give it "tag": [{{"name": "identifier", "value": "yes"}}], or the value "no".'
                yield Problem(view.file, None, message, f"{name}.{each['name'].lower()}")


def unmarked_identifiers(rule_set: RuleSet) -> Iterator[str]:
    """The lookalikes that leave no doubt. What rules make of them is withheld until they are marked `no`.

    An extract with patients' names has not been pseudonymized, so its `patient_id` is a real number.
    """
    for name, view in rule_set.views.items():
        is_of_people = view.definition.get("resource") in ("Patient", "RelatedPerson")
        columns = (each for each in view_columns(view.definition) if is_of_people and _tag(each) is None)
        yield from (f"{name}.{each['name'].lower()}" for each in columns if _ELEMENTS.search(str(each.get("path"))))
    every = [(name, each) for name, table in rule_set.layout.items() for each in table.columns]
    names = ((name, each) for name, each in every if is_name(each.name) and not _is_of_others(name))
    has_names = any(c.identifier or (c.unstated and is_surely_identifying(name, c.name)) for name, c in names)
    for name, each in every:
        is_number = has_names and is_patients_number(each.name) and not _is_of_others(name)
        if each.unstated and _can_identify(each.type) and (is_number or is_surely_identifying(name, each.name)):
            yield f"{name}.{each.name}"


def tagged(view: ViewFile) -> set[str]:
    return {each["name"].lower() for each in view_columns(view.definition) if _tag(each)}


def scanned_for(view: ViewFile) -> list[str]:
    """The tagged columns but for references, and for the ids of events, which are many and are nobody's number."""
    columns = (each for each in view_columns(view.definition) if _tag(each) and "Key(" not in str(each.get("path")))
    names = dict.fromkeys(each["name"].lower() for each in columns)
    return [name for name in names if name != "identifier" or view.definition.get("resource") == "Patient"]


def view_columns(part: Any) -> Iterator[dict[str, Any]]:
    """Whatever is malformed is passed over. Compiling the view names it."""
    for each in _items(part, "column"):
        if isinstance(each, dict) and isinstance(each.get("name"), str):
            yield each
    for inner in (*_items(part, "select"), *_items(part, "unionAll")):
        yield from view_columns(inner)


def without_columns(part: Any, names: Collection[str]) -> Any:
    """A valid view's definition, less some columns."""
    inner = {key: [without_columns(each, names) for each in part[key]] for key in ("select", "unionAll") if key in part}
    columns = [each for each in part.get("column", ()) if each["name"].lower() not in names]
    return {**part, **inner, **({"column": columns} if "column" in part else {})}


def _items(part: Any, key: str) -> list[Any]:
    found = part.get(key) if isinstance(part, dict) else None
    if isinstance(found, dict):
        return [found]
    return found if isinstance(found, list) else []


def _of_layout(table: LayoutTable, layout: Mapping[str, LayoutTable]) -> dict[str, str | None]:
    def mark(table: str, name: str, seen: tuple[tuple[str, str], ...]) -> str | None:
        column = next(each for each in layout[table].columns if each.name == name)
        follows = column.references and column.references not in seen
        inherited = mark(*column.references, (*seen, (table, name))) if column.references and follows else None
        return inherited or (f"{table}.{name}" if column.identifier else None)

    return {column.name: mark(table.name, column.name, ()) for column in table.columns}


def _of_view(name: str, view: ViewFile) -> dict[str, str | None]:
    columns = list(view_columns(view.definition))
    marked = tagged(view)
    marked.update(_OF_A_RESOURCE if marked else ())
    names = (*(each["name"].lower() for each in columns), *_OF_A_RESOURCE)
    return {column: f"{name}.{column}" if column in marked else None for column in names}


def _tag(column: Mapping[str, Any]) -> bool | None:
    """Any value but a plain no marks the column."""
    tags = [each for each in (*_items(column, "tag"), *_items(column, "tags")) if isinstance(each, dict)]
    values = [str(each.get("value")).lower() for each in tags if str(each.get("name")).lower() == "identifier"]
    return any(BOOLEANS.get(value, True) for value in values) if values else None


def _is_of_others(table: str) -> bool:
    return wording.says(table, wording.PROVIDERS, wording.SITES, r"\b(payer|payor|insurer)s?$")


def _can_identify(type_: object) -> bool:
    return type_ not in ("date", "timestamp", "dateTime", "instant", "boolean")


def _looks_like_one(view: ViewFile, column: Mapping[str, Any]) -> bool:
    resource, path = view.definition.get("resource"), str(column.get("path"))
    if resource in _NO_PATIENTS or not _can_identify(column.get("type")):
        return False
    is_patients_id = resource == "Patient" and path in ("id", "getResourceKey()")
    return is_patients_id or "Key(Patient)" in path or bool(_ELEMENTS.search(path)) or is_identifying(column["name"])
