"""What Airflow learns from this package's entry point. Every Airflow process imports this, so it stays light."""

from typing import Any

_FIELDS = {
    "auth": "Authentication: none, basic, bearer, oauth or smart (default: what the other fields imply)",
    "token_url": "Token URL (default: from the server's SMART configuration)",
    "scope": "Scope",
    "private_key_file": "SMART private key file (PEM)",
    "key_id": "SMART key id",
    "ca_file": "CA file (PEM)",
    "cert_file": "Client certificate file (PEM)",
    "cert_key_file": "Client certificate's key file (PEM)",
}


def get_provider_info() -> dict[str, Any]:
    fields = {name: {"label": label, "schema": {"type": ["string", "null"]}} for name, label in _FIELDS.items()}
    labels = {"host": "FHIR base URL", "login": "User or client id", "password": "Password, token or client secret"}
    connection = {
        "connection-type": "fhir",
        "hook-class-name": "detl.orchestration.hook.FhirHook",
        "hook-name": "FHIR server",
        "conn-fields": fields,
        "ui-field-behaviour": {
            "hidden-fields": ["port", "schema"],
            "relabeling": labels,
            "placeholders": {"host": "https://fhir.example.org/r4"},
        },
    }
    return {
        "package-name": "detl",
        "name": "detl",
        "description": "Loads health data into the OMOP Common Data Model",
        "connection-types": [connection],
    }
