import json

import pytest

from detl.sample.hospital import Hospital
from small_clinic import PEOPLE, deliver, set_up

pytestmark = pytest.mark.long


def test_run_prints_one_json_document_and_status_finds_it_again(site):
    set_up(site)
    report = json.loads(site.cli("run", "p", "--json", "--skip-reports").stdout)
    assert (report["state"], report["mode"], report["tables"]["person"]["created"]) == ("published", "bulk", 2)
    assert "no row changed" in site.cli("run", "p").stdout
    status = json.loads(site.cli("status", "p", "--run", report["run"], "--json").stdout)
    assert status["run"] == report
    assert [run["mode"] for run in status["partners"]["p"]["runs"]] == ["incremental", "bulk"]
    assert status["partners"]["p"]["rows"]["person"] == 2
    assert status["partners"]["p"]["watermark"] in site.cli("status").stdout


def test_refused_data_exits_with_1_and_names_the_place(site):
    set_up(site)
    deliver(site, people="a,x")
    done = site.cli("run", "p", "--json")
    (problem,) = json.loads(done.stdout)["problems"]
    assert (done.returncode, problem["file"], problem["line"], problem["place"]) == (1, "people.csv", 2, "born")
    assert "people.csv line 2 (born)" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run q", 'no partner "q"'),
        ("run p --mode all", "--mode"),
        ("run p --begin soon", "Expected an ISO date"),
        ("run p --begin 2021-01-01 --end 2020-01-01", "before the end"),
        ("run p --type peeple", 'Did you mean "people"?'),
        ("sql p nope", "The rules are: people"),
        ("status --run 99", "no run 99"),
        ("vocab load absent", "does not exist"),
    ],
)
def test_wrong_usage_exits_with_2(site, arguments, message):
    set_up(site)
    done = site.cli(*arguments.split())
    assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_a_database_error_does_not_show_the_password(site):
    set_up(site)
    user, _, rest = site.url.removeprefix("postgresql://").partition(":")
    for password in ("hunter2", "hunter2%zz"):
        done = site.process("run", "p", DETL_DATABASE_URL=f"postgresql://{user}:{password}@{rest.partition('@')[2]}")
        assert (done.returncode, "hunter2" in done.stderr, done.stderr.count("\n")) == (1, False, 1)


def test_the_warehouse_can_be_an_airflow_connection(site):
    set_up(site)
    site.write("detl.yaml", "connection: omop")
    assert "Set AIRFLOW_HOME" in site.process("run", "p", DETL_DATABASE_URL="").stderr
    done = site.process("run", "p", "--json", DETL_DATABASE_URL="", AIRFLOW_CONN_OMOP=site.url)
    assert json.loads(done.stdout)["state"] == "published"
    assert site.count("person") == 2


def test_printed_sql_runs_as_it_is(site):
    site.partner(rules="synthea-csv")
    written = Hospital(3).write_csv(site.home / "data/p")
    site.run()
    site.query(site.cli("sql", "p").stdout)
    assert len(site.query(site.cli("sql", "p", "encounters").stdout)) == written["encounters"]
    assert (
        site.value("SELECT statement FROM detl.run_rule WHERE rule = 'patients'") in site.cli("sql", "p", "20").stdout
    )


@pytest.mark.parametrize("delivery", ["snapshot", "append"])
def test_verify_finds_rows_that_differ_and_leaves_no_trace(site, delivery):
    set_up(site, source={"delivery": delivery})
    deliver(site, people="b,1990", visits="w,b,2020-01-01", events="f,b,w,44054006,2020-01-01")
    site.run()
    deliver(site, people="a,1980 b,1990", visits="v,a,2020-01-01 w,b,2020-01-01")
    site.run()
    traces = "SELECT nspname::text FROM pg_namespace WHERE nspname ~ '^detl' UNION ALL SELECT partner FROM detl.run"
    before = site.tables(), site.query(traces)
    assert site.cli("verify", "p").returncode == 0
    assert (site.tables(), site.query(traces)) == before

    site.query(
        "UPDATE condition_occurrence SET visit_occurrence_id = 3 - visit_occurrence_id; DELETE FROM condition_era"
    )
    done = site.cli("verify", "p", "--json")
    differing = {name: counts for name, counts in json.loads(done.stdout)["tables"].items() if counts["missing"]}
    assert done.returncode == 1
    assert differing == {
        "condition_era": {"rows": 1, "missing": 1, "unexpected": 0},
        "condition_occurrence": {"rows": 1, "missing": 1, "unexpected": 1},
    }
    assert " 1 row, 1 missing, 1 unexpected\n" in site.cli("verify", "p").stdout
    site.run(mode="bulk")
    assert site.cli("verify", "p").returncode == 0


def test_loads_on_the_side_follow_references_into_a_table_outside_the_cdm(site):
    rules = """
        rule stays own.stay
        PRIMARY visits | visits.id
        name = visits.id
        rule facts fact_relationship
        PRIMARY visits | visits.id
        domain_concept_id_1 = 0
        fact_id_1 = event_ref('stays', visits.id)
        domain_concept_id_2 = 56
        fact_id_2 = event_ref('people', visits.person)
        relationship_concept_id = 0
    """
    site.query("CREATE SCHEMA own; CREATE TABLE own.stay (id serial PRIMARY KEY, name text)")
    site.query("INSERT INTO own.stay (name) VALUES ('theirs')")
    set_up(site, PEOPLE + rules)
    deliver(site, visits="w,b,2020-01-01")
    assert json.loads(site.cli("preview", "p", "facts", "--json").stdout)["counts"]["loaded"] == 1
    assert site.query("TABLE own.stay") == [(1, "theirs")]
    site.run()
    deliver(site, visits="v,a,2020-01-01 w,b,2020-01-01")
    site.run()
    before = site.query("TABLE own.stay"), site.query("SELECT last_value FROM own.stay_id_seq")
    assert site.cli("verify", "p").returncode == 0
    assert (site.query("TABLE own.stay"), site.query("SELECT last_value FROM own.stay_id_seq")) == before
    site.query("UPDATE fact_relationship SET fact_id_1 = 1 WHERE fact_id_1 = 2")
    assert json.loads(site.cli("verify", "p", "--json").stdout)["tables"]["fact_relationship"]["missing"] == 1


def test_verify_reads_the_source_and_not_staging(site):
    set_up(site, PEOPLE)
    site.run()
    deliver(site, people="a,1980 b,1990 c,2000")
    assert json.loads(site.cli("verify", "p", "--json").stdout)["tables"]["person"]["missing"] == 1


def test_init_makes_a_project_once(site, tmp_path):
    assert site.cli("init", tmp_path / "new").returncode == 0
    assert site.process("status", DETL_HOME=str(tmp_path / "new")).stdout == "There are no partners.\n"
    assert site.cli("init", tmp_path / "new").returncode == 2


def test_a_run_that_was_not_published_claims_nothing_of_its_rules(site):
    set_up(site, PEOPLE, quality_gate=["measurePersonCompleteness visit_occurrence 0%"])
    assert site.cli("run", "p").returncode == 1
    shown = site.cli("status", "p").stdout
    assert ("failed" in shown, "Without records" in shown) == (True, False)


@pytest.mark.parametrize("command", [("report",), ("problems", "p")])
def test_an_output_replaces_an_earlier_one_and_no_other_file(site, command):
    set_up(site, PEOPLE)
    site.run()
    data, output = site.home / "data/p/people.csv", site.home / "output"
    before = data.read_bytes()
    assert [site.cli(*command, "--output", path).returncode for path in (output, output, data)] == [0, 0, 2]
    assert data.read_bytes() == before
