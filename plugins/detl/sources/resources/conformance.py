"""Checking resources against FHIR's own definitions, with fhir.resources."""

from collections.abc import Mapping
from typing import Any


def violation(resource: Mapping[str, Any]) -> tuple[str, str] | None:
    """The first element that breaks a rule of FHIR R4B, and the kind of fault, without its value."""
    from fhir.resources.R4B import get_fhir_model_class
    from pydantic import ValidationError

    try:
        model = get_fhir_model_class(resource["resourceType"])
    except (KeyError, ValueError):
        return None  # one of the few types that R4B dropped
    try:
        model.model_validate(resource)
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        path = ".".join(str(part) for part in fault["loc"] if str(part).replace("_", "").isalnum())
        return path, f"not valid FHIR: {fault['type'].replace('_', ' ')}"
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        return "", "not valid FHIR"
    return None
