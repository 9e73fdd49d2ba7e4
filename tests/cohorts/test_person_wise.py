"""Which queries are computed person by person. PostgreSQL shows that each such one gives the same on fewer persons."""

import pytest
import sqlglot

from detl.cdm.tables import cdm_tables
from detl.cohorts.person_wise import why_not_person_wise
from detl.sample.hospital import Hospital
from site_under_test import Site

C, M, V = "condition_occurrence", "measurement", "visit_occurrence"
PERSON_WISE = [
    "SELECT person_id FROM person WHERE year_of_birth < 1980",
    "SELECT * FROM (SELECT p.person_id FROM person p) AS x",
    f"SELECT person_id FROM person JOIN {V} USING (person_id) JOIN {C} USING (person_id)",
    f"SELECT v.person_id FROM {V} v, {M} m WHERE (m.person_id = v.person_id AND value_as_number > 200)",
    "SELECT p.person_id FROM person p LEFT JOIN death d ON d.person_id = p.person_id WHERE d.person_id IS NULL",
    f"SELECT person_id FROM concept JOIN {C} ON concept_id = condition_concept_id WHERE concept_name ~ 'i'",
    f"SELECT person_id FROM {C} WHERE condition_concept_id IN (SELECT descendant_concept_id FROM concept_ancestor)",
    f"SELECT person_id FROM person p WHERE NOT EXISTS (SELECT FROM {C} c WHERE c.person_id = p.person_id AND condition_concept_id = 201826)",
    f"SELECT person_id FROM person WHERE person_id NOT IN (SELECT person_id FROM {C} GROUP BY 1 HAVING count(*) > 3)",
    f"SELECT person_id, count(*) > 5 AS many FROM {V} GROUP BY person_id",
    f"SELECT person_id FROM person p WHERE (SELECT value_as_number FROM {M} m WHERE m.person_id = p.person_id ORDER BY measurement_id LIMIT 1) > 50",
    f"SELECT p.person_id FROM person p, LATERAL (SELECT count(*) n FROM {V} v WHERE v.person_id = p.person_id) x WHERE n > 4",
    f"WITH l AS (SELECT DISTINCT ON (person_id) person_id, value_as_number v FROM {M} ORDER BY person_id, measurement_id) SELECT person_id FROM l WHERE v > 50",
    f"SELECT person_id FROM (SELECT person_id, row_number() OVER (PARTITION BY person_id) n FROM {V}) x WHERE n = 5",
    f"SELECT person_id, count(*) OVER w > 4 AS many FROM {V} WINDOW w AS (PARTITION BY person_id)",
    f"SELECT person_id FROM {V} EXCEPT SELECT person_id FROM death UNION (SELECT person_id FROM {C})",
    "SELECT person_id FROM person, generate_series(1, 2) AS n JOIN (VALUES (1)) AS v (k) ON true",
]
WHOLE = [
    "SELECT person_id FROM person ORDER BY year_of_birth, 1 LIMIT 3",
    "SELECT person_id FROM person ORDER BY 1 FETCH FIRST 3 ROWS ONLY",
    "(SELECT person_id FROM person ORDER BY 1) OFFSET 3",
    f"SELECT person_id FROM {V} UNION SELECT person_id FROM death ORDER BY 1 LIMIT 3",
    f"SELECT person_id FROM {M} WHERE value_as_number >= (SELECT max(value_as_number) FROM {M})",
    "SELECT a.person_id FROM person a JOIN person b ON a.year_of_birth < b.year_of_birth",
    "SELECT a.person_id FROM person a JOIN person b ON a.person_id = b.person_id OR a.year_of_birth < b.year_of_birth",
    "SELECT person_id FROM person p WHERE EXISTS (SELECT FROM person p WHERE p.person_id = p.person_id AND p.person_id = 1)",
    "SELECT person_id FROM person WHERE EXISTS (SELECT FROM death WHERE person_id = person_id)",
    "SELECT a.person_id FROM person a CROSS JOIN person b LEFT JOIN death d ON a.person_id = b.person_id AND d.person_id = a.person_id",
    "SELECT person_id + 1 AS person_id FROM person",
    "SELECT min(person_id) AS person_id FROM person",
    "SELECT person_id FROM person WHERE person_id + 1 IN (SELECT person_id FROM person)",
    "SELECT person_id FROM person WHERE person_id IN (SELECT person_id + 1 FROM person)",
    "SELECT DISTINCT ON (gender_concept_id) person_id FROM person ORDER BY gender_concept_id, 1",
    "SELECT person_id FROM (SELECT person_id, rank() OVER (ORDER BY year_of_birth) n FROM person) x WHERE n < 4",
    "SELECT person_id, rank() OVER w < 4 AS old FROM person WINDOW w AS (ORDER BY year_of_birth)",
    "SELECT person_id FROM person, (SELECT count(*) n FROM person) x WHERE n > 15",
    "SELECT person_id FROM person, generate_series(16, (SELECT count(*) FROM person))",
    "WITH x (person_id, y) AS (SELECT person_id + 1, person_id FROM person) SELECT person_id FROM x",
    "SELECT x.person_id FROM (SELECT person_id + 1 AS y, person_id FROM person) AS x (person_id, y)",
    "WITH person AS (SELECT max(person_id) AS person_id FROM death) SELECT person_id FROM person",
    "SELECT person_id FROM death UNION SELECT person_id + 1 FROM person",
    "SELECT p.person_id FROM (person p JOIN person q ON q.person_id = p.person_id + 1)",
    "SELECT person_id FROM person p WHERE EXISTS (SELECT FROM death d, person q WHERE d.person_id = p.person_id AND q.person_id > 18)",
]


@pytest.fixture(scope="module")
def site(_server, sample_vocabulary, tmp_path_factory):
    """The schema `part` has the rows of every other person."""
    site = Site(tmp_path_factory.mktemp("persons") / "site", _server.warehouse(sample_vocabulary))
    Hospital(20).write_csv(site.home / "data/p")
    site.partner(rules="synthea-csv")
    site.run()
    copies = (
        f"CREATE TABLE part.{t} AS SELECT * FROM {t} WHERE person_id % 2 = 0" for t in ("person", "death", C, M, V)
    )
    site.query(f"CREATE SCHEMA part; {';'.join(copies)}")
    return site


def reason(query):
    return why_not_person_wise(sqlglot.parse_one(query, read="postgres"), "person_id", cdm_tables("5.4"))


@pytest.mark.parametrize("query", PERSON_WISE)
def test_these_look_at_each_person_alone(site, query):
    assert reason(query) is None
    with site.db() as db:
        db.run("SET search_path = cdm")
        whole = sorted(row for row in db.all(query) if row.person_id % 2 == 0)
        db.run("SET search_path = part, cdm")
        assert sorted(db.all(query)) == whole != []


@pytest.mark.parametrize("query", WHOLE)
def test_these_do_not(query):
    assert reason(query)
