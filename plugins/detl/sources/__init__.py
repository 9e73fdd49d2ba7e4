"""Where a partner's data comes from. Each kind of source writes records and deletes into an intake."""

from pathlib import Path

from detl.project import Partner
from detl.rules.ruleset import RuleSet
from detl.sources.base import Source
from detl.sources.csv_files import CsvFiles
from detl.sources.fhir_files import FhirFiles


def open_source(home: Path, partner: Partner, rule_set: RuleSet) -> Source:
    kinds = {"csv": CsvFiles, "fhir-files": FhirFiles}
    return kinds[partner.source.type](home, partner, rule_set)
