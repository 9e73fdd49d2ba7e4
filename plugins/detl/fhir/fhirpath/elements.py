"""Which elements FHIR's types have, by the R4B models of fhir.resources."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, get_args

from fhir.resources.R4B import fhirtypes, get_fhir_model_class

from detl.fhir.resource_types import DROPPED

PRIMITIVE = "a primitive value"
ANY = "Resource"  # of a contained resource nothing is known


@dataclass(frozen=True)
class Elements:
    types: Mapping[str, str]  # by the name in JSON
    choices: Mapping[str, list[str]]  # the JSON names of each element that has a choice of types


def type_names() -> list[str]:
    return [name.removesuffix("Type") for name, type_ in vars(fhirtypes).items() if _model_name(type_)]


def resource_type(name: str) -> str | None:
    """ANY for one whose elements are unknown here. None if FHIR has no such resource."""
    if DROPPED.fullmatch(name) or name in ("Resource", "DomainResource"):
        return ANY
    return name if name in type_names() and "resourceType" in elements(name).types else None


@cache
def elements(type_name: str) -> Elements:
    if type_name == PRIMITIVE:
        return Elements({"id": PRIMITIVE, "extension": "Extension"}, {})
    model: Any = get_fhir_model_class(type_name)
    types = {"resourceType": PRIMITIVE} if model.has_resource_base() else {}
    choices: dict[str, list[str]] = {}
    for name, field in model.model_fields.items():
        if name != "fhir_comments":
            types[field.alias or name] = _model_name(field.annotation) or PRIMITIVE
        if choice := (field.json_schema_extra or {}).get("one_of_many"):
            choices.setdefault(choice, []).append(field.alias)
    return Elements(types, choices)


def _model_name(annotation: Any) -> str | None:
    if isinstance(annotation, type) and hasattr(annotation, "get_model_klass"):
        return annotation.__name__.removesuffix("Type")
    return next(filter(None, map(_model_name, get_args(annotation))), None)
