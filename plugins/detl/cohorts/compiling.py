"""From a definition's file to its query, which PostgreSQL has taken and whose concepts exist."""

from dataclasses import replace

import psycopg

from detl.cdm.tables import cdm_tables
from detl.cohorts import computing, named_concepts
from detl.cohorts.definitions import Definition, definitions
from detl.cohorts.queries import compile_query
from detl.db import temporary
from detl.db.session import Db, described, is_passing
from detl.db.sql import ident, template
from detl.errors import Problem, Refused, refuse
from detl.model.cohorts import CompiledCohort
from detl.project.folder import Project
from detl.project.settings import Settings

_DATES = ("detl.extract_date()", "detl.extract_date(pg_catalog.text)")


def problems(db: Db, project: Project) -> list[Problem]:
    """Of all cohorts. No row of a person is read."""
    found: list[Problem] = []
    for definition in definitions(project.home).values():
        try:
            compile_cohort(db, project.settings, definition, definition.text())
        except Refused as error:
            found += error.problems
    return found


def compile_cohort(db: Db, settings: Settings, definition: Definition, text: str) -> CompiledCohort:
    try:
        with db.rolled_back():
            db.run(f"SET LOCAL search_path = {ident(settings.cdm_schema)}, public")
            if definition.is_query:
                cohort, concepts = compile_query(db, settings, definition, text)
            else:
                from detl.cohorts.atlas import compile_atlas  # a refresh of unchanged definitions does without Circe

                cohort, concepts = compile_atlas(definition, text)
            refuse(named_concepts.lacking(db, settings.cdm_schema, definition, concepts))
            query = computing.whole_query(cohort, cohort.concept_sets)
            cohort = _with_reads(db, settings, definition, cohort, query)
            with computing.confined(db, settings, cohort):
                db.run_one(f"SELECT FROM ({query}) AS rows LIMIT 0")
            return cohort
    except psycopg.Error as error:
        if is_passing(error):
            raise
        raise definition.refusal(f"PostgreSQL refuses it: {described(error).rstrip('.')}.") from None


def _with_reads(db: Db, settings: Settings, of: Definition, cohort: CompiledCohort, query: str) -> CompiledCohort:
    used = db.all(template("cohorts/dependencies"), [str(temporary.view(db, "compiled", query))])
    standard = cdm_tables(settings.cdm_version)
    ours = [each for each in used if each.schema == settings.cdm_schema and each.name in standard]
    others = [each for each in used if each not in ours and each.identity not in _DATES]
    for each in others:
        if each.schema == "detl" or each.schema.strip('"').startswith("detl_") or each.name.startswith("detl_"):
            raise of.refusal(f"{each.identity} is detl's own. A cohort reads the CDM, and tables of yours.")
    return replace(
        cohort,
        reads=tuple(sorted({"person", *(each.name for each in ours)})),
        reads_others=bool(others),
        uses_date=any(each.identity in _DATES for each in used),
        why_whole=f"it uses {min(each.identity for each in others)}" if others else cohort.why_whole,
    )
