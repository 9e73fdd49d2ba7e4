"""`detl profile`: reading a partner's source, of whatever kind, without a warehouse."""

from typing import Any

from detl.authoring.profiling.profile_fhir import profile_fhir
from detl.authoring.profiling.profile_tables import profile_tables
from detl.engine.runs.file_labels import Labels, hint, numbered
from detl.errors import DetlError
from detl.pipeline.setup import Setup
from detl.rules.sheets.ruleset import load_rule_set
from detl.rules.sql.names import Names
from detl.sources.base import open_source
from detl.sources.tables.table_source import TableSource


def profile_source(setup: Setup, limit: int | None = None) -> dict[str, Any]:
    project, partner = setup.project, setup.partner
    rule_set = load_rule_set(project.home, partner.rules, partner.options, needs_rules=False)
    source = open_source(project.home, partner, rule_set, setup.connections)
    names = Names(rule_set, partner, project.settings)
    labels = Labels(numbered(source.listing))
    try:
        seen = (
            profile_tables(source, names, limit)
            if isinstance(source, TableSource)
            else profile_fhir(source, names, limit)
        )
    except DetlError as error:
        labels.hide_in(error, partner.name)
        raise
    problems = list(map(labels.text, seen.problems))
    return {
        "partner": partner.name,
        "small_cell_count": names.settings.small_cell_count,
        "limit": limit,
        "tables": seen.tables,
        "problems": problems if problems == seen.problems else [*problems, hint(partner.name)],
    }
