import csv
import sqlite3
import traceback
from urllib.parse import unquote, urlsplit

import psycopg
import pytest

from detl.db.connections import Connection
from detl.errors import DetlError
from detl.sample.hospital import Hospital
from fake_partner import years
from site_under_test import assert_same_content


@pytest.fixture
def source(site, databases):
    url = urlsplit(databases.empty())
    login = {"login": url.username, "password": unquote(url.password or "")}
    site.connections["x"] = Connection("x", "postgres", url.hostname, url.port, url.path[1:], **login)
    with psycopg.connect(url.geturl(), autocommit=True) as connection:
        connection.execute("CREATE TABLE people AS VALUES ('a', 1950), ('Smith', 1960)")
        connection.execute("ALTER TABLE people RENAME column1 TO id; ALTER TABLE people RENAME column2 TO year")
        yield connection


def people_from(site, query, year="people.year", columns="year:integer", **source):
    site.layout(people=f"*id {columns}")
    site.rules(f"""
        rule people person
        PRIMARY people | people.id
        person_source_value = people.id
        year_of_birth = {year}
        gender_concept_id = 0
        race_concept_id = 0
        ethnicity_concept_id = 0
    """)
    site.partner(source={"connection": "x", "queries": {"people": query}, **source})


def test_queries_give_what_the_files_give_from_day_to_day(site, source, new_site):
    files = new_site()
    files.partner(rules="synthea-csv")
    folder, tables = files.home / "data/p", files.setup().source.feeds
    for day in (0, 2):
        Hospital(5, 1, day, churn=1.0).write_csv(folder)
        paths = [path for path in folder.glob("*.csv") if path.stem in tables]
        for path in paths:
            columns = ", ".join(f'"{name}" text' for name in next(csv.reader(path.read_text().splitlines())))
            source.execute(f"DROP TABLE IF EXISTS {path.stem}; CREATE TABLE {path.stem} ({columns})")
            with source.cursor().copy(f"COPY {path.stem} FROM STDIN (FORMAT csv, HEADER)") as copy:
                copy.write(path.read_bytes())
        queries = {path.stem: f"SELECT * FROM {path.stem}" for path in paths}
        site.partner(rules="synthea-csv", source={"connection": "x", "queries": queries})
        site.run(allow_deletes=True)
    files.run()
    assert files.count("measurement")
    assert_same_content(site, files)


@pytest.mark.parametrize(("delivery", "kept"), [("snapshot", {}), ("append", {"Smith": 1960})])
def test_a_row_that_a_query_no_longer_gives_leaves_a_snapshot_only(site, source, monkeypatch, delivery, kept):
    monkeypatch.setattr("detl.sources.tables.database._BATCH", 1)
    people_from(site, "SELECT * FROM people WHERE id LIKE '%' ;\n", delivery=delivery)
    site.run()
    source.execute("DELETE FROM people; INSERT INTO people VALUES ('a', 1951), ('c', 1970)")
    site.run()
    assert years(site) == {"a": 1951, "c": 1970, **kept}


@pytest.mark.parametrize("spelling", [{}, {"date_format": "%d.%m.%Y", "decimal": ","}], ids=str)
def test_typed_values_arrive_whatever_the_styles_of_the_database_and_the_partner(site, source, spelling):
    source.execute(f"ALTER DATABASE {source.info.dbname} SET DateStyle = 'German'")
    people_from(
        site,
        "SELECT 'a' AS id, date '1950-02-01' AS day, timestamptz '2000-01-01 01:00+02' AS at, true AS flag, "
        "0.0000001 AS small, 1.5::float AS half, NULL AS nothing",
        "CASE WHEN people.day = '1950-02-01' AND people.at = '1999-12-31 23:00' AND people.flag "
        "AND people.small = 1e-7 AND people.half = 1.5 AND people.nothing IS NULL THEN 1950 ELSE 1900 END",
        "day:date at:timestamp flag:boolean small:numeric half:numeric nothing",
        **spelling,
    )
    site.run()
    assert years(site) == {"a": 1950}


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM people RETURNING *",
        "SELECT * FROM people; COMMIT; DELETE FROM people",
        "SELECT * FROM emptied()",
    ],
)
def test_a_query_cannot_write(site, source, query):
    source.execute("CREATE FUNCTION emptied() RETURNS SETOF people LANGUAGE sql AS 'DELETE FROM people RETURNING *'")
    people_from(site, query)
    with pytest.raises(DetlError, match="The query for people failed"):
        site.run()
    assert source.execute("SELECT count(*) FROM people").fetchone() == (2,)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT id, id::integer AS year FROM people WHERE year = 1960", "invalid text representation"),
        ("SELECT id, id AS year FROM people", r"query people line 2"),
        ("SELECT id, yaer FROM people", '"yaer" does not exist'),
    ],
)
def test_an_error_gives_its_place_and_no_value(site, source, query, message):
    people_from(site, query)
    with pytest.raises(DetlError, match=message) as raised:
        site.run()
    assert "Smith" not in "".join(traceback.format_exception(raised.value))


def test_a_query_for_no_table_of_the_layout_is_refused(site, source):
    people_from(site, "", queries={"peple": "TABLE people"})
    with pytest.raises(DetlError, match='Did you mean "people"'):
        site.run()


def test_another_database_is_read_through_its_provider(site):
    site.connections["x"] = Connection("x", "sqlite", open=lambda: sqlite3.connect(":memory:"))
    people_from(site, "SELECT 'a' AS ID, 1950 AS YEAR")
    site.run()
    assert years(site) == {"a": 1950}
    people_from(site, "SELECT Smith")
    with pytest.raises(DetlError, match="OperationalError") as raised:
        site.run()
    assert "Smith" not in str(raised.value)
