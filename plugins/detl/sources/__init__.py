"""Where a partner's data comes from. Each kind of source writes records and deletes into an intake."""

from importlib import import_module
from pathlib import Path

from detl.connections import Connections
from detl.project import Partner
from detl.rules.ruleset import RuleSet
from detl.sources.base import Source


def open_source(home: Path, partner: Partner, rule_set: RuleSet, connections: Connections) -> Source:
    """Only the module that is needed is imported: a task that reads files has no use for HTTP and cryptography."""
    module, name = {
        "csv": ("csv_files", "CsvFiles") if partner.source.path else ("csv_queries", "CsvQueries"),
        "fhir-files": ("fhir_files", "FhirFiles"),
        "fhir-server": ("fhir_server", "FhirServer"),
        "fhir-export": ("fhir_export", "FhirExport"),
        "fhir-gateway": ("fhir_gateway", "FhirGateway"),
    }[partner.source.type]
    source: Source = getattr(import_module(f"{__name__}.{module}"), name)(home, partner, rule_set, connections)
    return source
