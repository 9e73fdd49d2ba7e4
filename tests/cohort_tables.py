"""A site's cohorts, as detl keeps them and as Circe's own script computes them."""

import json

from duckcdm.circe import build_cohort_query
from duckcdm.sqlrender import render, translate

from detl.cohorts import refreshing
from detl.project.folder import Project

MEMBERS = """
SELECT subject_id, cohort_start_date, cohort_end_date
FROM results.detl_cohort JOIN results.detl_cohort_definition USING (cohort_definition_id)
WHERE cohort_definition_name = %s ORDER BY 1, 2
"""
TARGET = (
    "CREATE TEMP TABLE target (cohort_definition_id int, subject_id int, cohort_start_date date, cohort_end_date date);"
)


def define(site, name, definition):
    """A text is a query."""
    is_query = isinstance(definition, str)
    return site.write(
        f"include/cohorts/{name}.{'sql' if is_query else 'json'}",
        definition if is_query else json.dumps(definition, indent=2),
    )


def refresh(site, **options):
    with site.db() as db:
        return {each.name: each for each in refreshing.refresh(db, Project.open(site.home), **options)}


def members(site, name):
    return site.query(MEMBERS, [name])


def persons(site, name):
    """By their source values."""
    ids = [row[0] for row in members(site, name)]
    return "".join(site.column("SELECT person_source_value FROM person WHERE person_id = ANY(%s) ORDER BY 1", [ids]))


def circes_script(definition):
    return for_postgres(build_cohort_query(definition, cdm_schema="cdm", target_table="target", cohort_id=1))


def for_postgres(script):
    return TARGET + translate(render(script), "postgresql")


def by_script(site, script):
    with site.db() as db:
        db.run(f"SET enable_nestloop = off; {script}")
        return list(
            map(tuple, db.all("SELECT subject_id, cohort_start_date, cohort_end_date FROM target ORDER BY 1, 2"))
        )
