"""When a refresh is full, what it leaves alone, and what it does beside loads and other refreshes."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from urllib.parse import urlsplit

import psycopg
import pytest

from achilles_tables import assert_same_as_full, configure, contents, counts, refresh
from detl.db.connections import Connection
from detl.errors import DetlError
from detl.model.windows import Request
from detl.pipeline import starting, steps
from detl.reports.achilles.results import Results
from detl.system.processes import wait_until
from site_under_test import Site
from small_clinic import EVENTS, PEOPLE, VISITS, deliver, set_up

pytestmark = pytest.mark.long


def born(site):
    return {int(year): persons for (year,), persons in counts(site, 3).items()}


def people(years):
    return " ".join(f"p{number},{year}" for number, year in enumerate(years))


@pytest.fixture(scope="module")
def _refreshed(_server, sample_vocabulary, tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("clinic"), _server.warehouse(sample_vocabulary))
    name = _server.made.pop()  # it outlives each test
    set_up(site)
    configure(site)
    deliver(site, visits="v,a,2020-01-01", events="e,a,v,44054006,2020-01-01 f,b,v,59621000,2020-01-01")
    site.run()
    assert refresh(site).why_full == "this is the first refresh"
    yield site.home, name
    _server.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def clinic(_refreshed, databases, tmp_path):
    """Persons born in 1980 and 1990, with a condition each at the first one's visit, and fresh results."""
    home, template = _refreshed
    site = Site(tmp_path / "clinic", databases.empty(template))
    shutil.copytree(home, site.home, dirs_exist_ok=True)
    return site


def load(site, **tables):
    deliver(site, **tables)
    return site.run(accept=["waiting"])


def test_only_the_cells_of_changed_persons_are_written(clinic):
    versions = "SELECT stratum_1, xmin::text FROM results.achilles_results WHERE analysis_id = 3"
    before = dict(clinic.query(versions))
    load(clinic, people="a,1980 b,1991")
    clinic.run()  # one that changes nothing needs no refresh
    done = refresh(clinic)
    assert (done.why_full, done.persons, born(clinic)) == (None, 1, {1980: 1, 1991: 1})
    assert dict(clinic.query(versions))["1980"] == before["1980"]
    assert (refresh(clinic).persons, born(clinic)) == (0, {1980: 1, 1991: 1})


def test_a_changed_visit_moves_its_records(clinic):
    clinic.rules(PEOPLE + VISITS.replace("9202", "9201") + EVENTS)
    assert list(clinic.run()["tables"]) == ["visit_occurrence"]
    assert (refresh(clinic).persons, counts(clinic, 226)) == (
        1,
        {("9201", "condition_occurrence"): 1, ("0", "condition_occurrence"): 1},
    )


def test_a_cell_comes_and_goes_as_it_crosses_the_small_cell_count(clinic):
    clinic.write("detl.yaml", "")
    load(clinic, people=people([1970] * 5 + [1980] * 6))
    assert (refresh(clinic).why_full, born(clinic)) == ("the settings or detl's analyses changed", {1980: 6})
    load(clinic, people=people([1970] * 6 + [1980] * 5))
    assert (refresh(clinic).why_full, born(clinic)) == (None, {1970: 6})
    tables = "SELECT table_name FROM information_schema.columns WHERE table_schema = 'results' AND column_name IN ('n', 'count_value')"
    assert sorted(clinic.column(tables)) == ["achilles_results", "achilles_results_dist"]


@pytest.mark.parametrize(
    ("edit", "reason", "expected"),
    [
        (
            "UPDATE person SET year_of_birth = 1970 WHERE year_of_birth = 1980",
            "person was changed outside",
            {1970: 1, 1991: 1},
        ),
        ("TRUNCATE person", "person was changed outside a run", {}),
        ("DELETE FROM results.achilles_results", "achilles_results was changed outside", {1980: 1, 1991: 1}),
        ("ALTER TABLE person DISABLE TRIGGER USER; DELETE FROM person", "person was changed outside a run", {}),
        ("DROP SCHEMA results CASCADE", "this is the first refresh", {1980: 1, 1991: 1}),
    ],
)
def test_an_edit_outside_a_run_makes_the_next_refresh_full(clinic, edit, reason, expected):
    load(clinic, people="a,1980 b,1991")
    clinic.query(edit)
    assert reason in refresh(clinic).why_full
    assert born(clinic) == expected
    assert refresh(clinic).why_full is None


def test_a_changed_vocabulary_renews_the_hierarchy_and_the_concept_counts(clinic):
    clinic.query("UPDATE concept SET concept_name = 'Renamed' WHERE concept_id = 201826")
    clinic.query("INSERT INTO concept_ancestor VALUES (201826, 320128, 1, 1)")
    assert refresh(clinic).why_full == "the vocabulary changed"
    both = "results.concept_hierarchy JOIN results.achilles_result_concept_count USING (concept_id)"
    found = clinic.query(
        f"SELECT concept_name, record_count, descendant_record_count FROM {both} WHERE concept_id = 201826"
    )
    assert found == [("Renamed", 1, 2)]


def test_a_run_that_publishes_again_is_counted_once(clinic):
    setup = clinic.setup()

    def publish_with(concept):
        clinic.rules(PEOPLE + VISITS.replace("9202", concept) + EVENTS)
        steps.publish(clinic.setup(), run)

    with clinic.db() as db:
        run = starting.begin(setup, db, "again", Request(), timedelta(0))
        publish_with("9201"), publish_with("9203")
        assert (refresh(clinic).why_full, counts(clinic, 201)) == (None, {("9203",): 1})
        publish_with("9201")
        assert (bool(refresh(clinic).why_full), counts(clinic, 201)) == (True, {("9201",): 1})


def test_a_change_to_most_persons_is_computed_in_full(clinic):
    load(clinic, people=people([1970] * 101))
    assert (refresh(clinic).why_full, born(clinic)) == ("more than 25% of the persons changed", {1970: 101})


def test_skipped_reports_are_caught_up_with(clinic):
    deliver(clinic, people="a,1980 b,1991")
    assert clinic.cli("run", "p", "--skip-reports").returncode == 0
    assert born(clinic) == {1980: 1, 1990: 1}
    deliver(clinic, people="a,1981 b,1991")
    assert "in full: a partner's change was not followed by a refresh." in clinic.cli("run", "p").stdout
    assert born(clinic) == {1981: 1, 1991: 1}


def test_a_failed_refresh_leaves_the_load_the_watermark_and_the_old_results(clinic):
    before, watermark = contents(clinic), "SELECT max(watermark) FROM detl.run"
    earlier = clinic.value(watermark)
    clinic.query("ALTER TABLE results.achilles_results ADD CONSTRAINT never CHECK (stratum_1 <> '1991')")
    deliver(clinic, people="a,1980 b,1991")
    done = clinic.cli("run", "p", "--json")
    assert (done.returncode, json.loads(done.stdout)["state"]) == (1, "published")
    assert "The load is published, but a report failed." in done.stderr
    assert "1991" not in done.stderr
    assert (clinic.value("SELECT max(year_of_birth) FROM person"), contents(clinic)) == (1991, before)
    assert clinic.value(watermark) > earlier
    clinic.query("ALTER TABLE results.achilles_results DROP CONSTRAINT never")
    assert "Persons changed since the last refresh: 1." in clinic.cli("achilles").stdout
    assert born(clinic) == {1980: 1, 1991: 1}


@pytest.mark.parametrize("full", [False, True])
def test_a_partner_that_finishes_during_a_refresh_waits_for_it_and_readers_do_not(clinic, monkeypatch, full):
    clinic.partner("q")
    deliver(clinic, "data/q", people="a,2000")
    load(clinic, people="a,1980 b,1991")
    before, write_whole, second = contents(clinic), Results.write_whole, []
    waiting = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'"

    def meanwhile(results):
        monkeypatch.undo()
        clinic.run("q")
        second.append(pool.submit(refresh, clinic))
        assert wait_until(lambda: clinic.value(waiting), 60)
        write_whole(results)
        assert contents(clinic) == before

    monkeypatch.setattr(Results, "write_whole", meanwhile)
    with ThreadPoolExecutor() as pool:
        refresh(clinic, full=full)
        assert (second[0].result().why_full, second[0].result().persons) == (None, 1)
    assert born(clinic) == {1980: 1, 1991: 1, 2000: 1}
    assert_same_as_full(clinic)


def test_other_tables_other_analyses_and_views_stay(clinic):
    clinic.query(
        "CREATE TABLE results.cohort AS SELECT 1 AS id; CREATE VIEW results.mine AS TABLE results.achilles_results; "
        "INSERT INTO results.achilles_results (analysis_id, count_value) VALUES (5000, 7)"
    )
    assert "in full: that was asked for." in clinic.cli("achilles", "--full").stdout
    assert (
        clinic.count("results.cohort"),
        clinic.value("SELECT count_value FROM results.mine WHERE analysis_id = 5000"),
    ) == (1, 7)


def test_the_triggers_stop_neither_other_writers_nor_wider_ids(clinic, databases):
    databases.execute("CREATE ROLE achilles_writer")
    try:
        clinic.query("GRANT USAGE ON SCHEMA cdm TO achilles_writer; GRANT ALL ON person TO achilles_writer")
        clinic.query("ALTER TABLE person ALTER person_id TYPE bigint")
        clinic.query("SET ROLE achilles_writer; UPDATE person SET year_of_birth = 1970")
        assert (refresh(clinic).why_full, born(clinic)) == ("person was changed outside a run", {1970: 2})
    finally:
        clinic.query("DROP OWNED BY achilles_writer; DROP ROLE achilles_writer")


def test_a_table_that_cannot_be_watched_makes_every_refresh_full(clinic):
    clinic.query("ALTER TABLE note RENAME TO stored; CREATE VIEW note AS TABLE stored")
    for _ in range(2):
        assert "may not add a trigger to cdm.note" in refresh(clinic).why_full


def test_a_database_without_a_cdm_is_refused_and_stays_empty(databases, tmp_path):
    site = Site(tmp_path / "project", databases.empty())
    done = site.cli("achilles")
    assert (done.returncode, done.stderr.startswith("The schema cdm has no table person.")) == (1, True)
    assert site.value("SELECT to_regnamespace('results')") is None


def test_webapis_cache_is_cleared_for_this_source_alone(clinic, databases):
    url = databases.empty()
    parts = urlsplit(url)
    clinic.connections["atlas"] = Connection(
        "atlas", "postgres", parts.hostname, parts.port, parts.path[1:], parts.username, parts.password
    )
    settings = {"webapi_connection": "atlas", "webapi_schema": "ohdsi", "webapi_source": "O'MOP"}
    cached = "SELECT source_id FROM ohdsi.achilles_cache UNION ALL TABLE ohdsi.cdm_cache UNION ALL TABLE ohdsi.generation_cache"
    with psycopg.connect(url, autocommit=True) as webapi:
        webapi.execute(
            "CREATE SCHEMA ohdsi; CREATE TABLE ohdsi.source (source_id, source_key) AS VALUES (1, 'OTHER'), (2, 'O''MOP');"
            "CREATE TABLE ohdsi.achilles_cache (source_id) AS VALUES (1), (2); CREATE TABLE ohdsi.cdm_cache AS TABLE ohdsi.achilles_cache;"
            "CREATE TABLE ohdsi.generation_cache AS TABLE ohdsi.achilles_cache;"
            "CREATE TABLE ohdsi.cohort_generation_info AS SELECT source_id, true AS is_valid, 9 AS person_count,"
            "  9 AS record_count, NULL AS fail_message FROM ohdsi.source"
        )
        load(clinic, people="a,1980 b,1991")
        for wrong, message in (
            ({"webapi_source": "OMOP"}, 'Did you mean "O\'MOP"?'),
            ({"webapi_source": None}, "WebAPI has: O'MOP, OTHER"),
            ({"webapi_schema": "webapi"}, "has no table webapi.source"),
        ):
            with pytest.raises(DetlError, match="up to date, but WebAPI's cache was not cleared") as raised:
                refresh(clinic, **settings | wrong)
            assert message in str(raised.value)
        assert (born(clinic), len(webapi.execute(cached).fetchall())) == ({1980: 1, 1991: 1}, 6)
        refresh(clinic, **settings)
        assert webapi.execute(cached).fetchall() == [(1,)] * 3

        def cohorts():
            query = "SELECT is_valid, person_count, fail_message ~ 'again' FROM ohdsi.cohort_generation_info"
            return webapi.execute(f"{query} ORDER BY source_id").fetchall()

        current, outdated = (True, 9, None), (False, None, True)
        assert cohorts() == [current, outdated]  # though this refresh itself found no change
        webapi.execute(
            "UPDATE ohdsi.cohort_generation_info SET (is_valid, person_count, fail_message) = (true, 9, NULL)"
        )
        for people, expected in (("a,1980 b,1991", current), ("a,1980 b,1992", outdated)):
            load(clinic, people=people)
            refresh(clinic, **settings)
            assert cohorts() == [current, expected]
