"""What an operator does when things go wrong, and an author who follows the tutorial: in Chromium, with a scheduler."""

import csv
import json
import re
import shutil
import threading
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from detl.local.airflow import LocalAirflow
from detl.project.folder import Project
from detl.sample.hospital import Hospital
from detl.sample.insurer import CLAIMS_RULES
from detl.system.processes import wait_until
from fake_fhir import FakeFhir
from running_airflow import PATIENT_VIEW, clear, finished, started, tries
from small_clinic import EVENTS, LAYOUT, PEOPLE, deliver
from small_lab import GLUCOSE
from tutorial_in_browser import FILES, follow_tutorial

pytestmark = pytest.mark.airflow

EVERYONE = " ".join(f"p{n},1980" for n in range(200))


@pytest.fixture(scope="module")
def running(tmp_path_factory, sample_vocabulary):
    with started(tmp_path_factory.mktemp("operator") / "project", sample_vocabulary) as (site, api):
        site.layout(people=LAYOUT["people"], events=LAYOUT["events"])
        site.rules(PEOPLE + EVENTS)
        site.partner("north", schedule=None)
        deliver(site, "data/north", people=EVERYONE, events="")
        yield site, api


@pytest.fixture(scope="module")
def login(running):
    return LocalAirflow(Project.open(running[0].home)).login()


@pytest.fixture(scope="module")
def page(browser, login):
    """Signed in by way of a page's own address."""
    page, address = browser.new_page(viewport={"width": 1440, "height": 900}), f"{login.url}/detl/partners/north?a=b"
    page.goto(address)
    page.locator("[name=username]").fill(login.username)
    page.locator("[name=password]").fill(login.password)
    page.keyboard.press("Enter")
    expect(page).to_have_url(address)
    return page


@pytest.fixture
def look(page, login):
    def at(path=""):
        assert page.goto(f"{login.url}/detl/{path}").ok
        return page.locator("main")

    return at


@pytest.fixture
def state(look):
    """A partner's badges in the list, and the text of its notices."""

    def of(name):
        row = look().get_by_role("row").filter(has=look().page.get_by_role("link", name=name, exact=True))
        badges = row.locator(".badge").all_inner_texts()
        return badges, " ".join(look(f"partners/{name}").get_by_role("alert").all_inner_texts())

    return of


def test_signing_in_leads_back_and_back_works_in_the_frame(page, login):
    expect(page.get_by_role("heading", name="north")).to_be_visible()
    page.goto(login.url)
    page.get_by_role("link", name="D-ETL").click()
    frame = page.frame_locator("iframe")
    for name in ("north", "Rules"):
        frame.get_by_role("link", name=name, exact=True).click()
        expect(frame.locator("[aria-current]")).to_have_text("Runs" if name == "north" else name)
    for step, tab in (
        (page.go_back, "Runs"),
        (page.go_back, "Partners"),
        (page.go_forward, "Runs"),
        (page.reload, "Runs"),
    ):
        step()
        expect(frame.locator("[aria-current]")).to_have_text(tab)


def test_a_task_that_fails_before_or_after_the_load_is_shown_with_its_reason(running, state, look):
    (site, api), dag = running, "detl_north"
    api.wait_for_dag(dag)
    assert state("north")[0] == ["never run", "paused"]

    api.post("variables", {"key": "detl.north.watermark", "value": "12/01/2026"})
    run, _ = finished(api, dag)
    badges, said = state("north")
    assert (badges, '"12/01/2026"' in said, "clear the failed task" in said) == (["failed"], True, True)
    link = look("partners/north").get_by_role("link", name="Not begun")
    assert link.get_attribute("href") == f"/dags/{dag}/runs/{quote(run, safe='')}"

    api.patch("variables/detl.north.watermark", {"key": "detl.north.watermark", "value": ""})
    faulty = site.write("include/quality.csv", "check,threshold\nfatl,1")
    clear(api, dag, run, ["begin"])
    assert wait_until(lambda: tries(api, dag, run)["quality"][0] == "failed" == api.state(dag, run), 240, 1)
    badges, said = state("north")
    assert (badges, "The load is published" in said, "quality.csv line 2" in said) == (["failed"], True, True)
    assert "quality.csv line 2" in site.cli("status").stdout

    faulty.unlink()
    clear(api, dag, run, ["quality"])
    assert wait_until(lambda: api.state(dag, run) == "success", 240, 1)
    assert state("north") == (["published"], "")


def test_a_stopped_publish_goes_on_once_the_file_is_back_and_history_then_stays(running, state):
    (site, api), dag = running, "detl_north"
    site.run("north")
    deliver(site, "data/north", people=EVERYONE.partition(" p100,")[0])
    run, outcome = finished(api, dag)
    assert outcome == "failed"
    assert "people.csv: it had 200 records at the last publish, and now has 100." in state("north")[1]

    def again(task, **options):
        before = tries(api, dag, run)[task][1]
        clear(api, dag, run, [task], **options)
        assert wait_until(lambda: tries(api, dag, run)[task] == ("success", before + 1), 240, 1)
        assert api.wait(dag, run) == "success"

    def ledger():
        rows = "SELECT to_jsonb(t) - 'is_forgotten' FROM detl.{} AS t ORDER BY t"  # which any later change sets
        return [site.column(rows.format(name)) for name in ("run", "run_input", "run_rule")]

    deliver(site, "data/north", people=f"{EVERYONE} new,1990")
    again("publish")
    assert (site.count("person WHERE detl_partner = 'north'"), state("north")) == (201, (["published"], ""))

    before = ledger()
    deliver(site, "data/north", people=EVERYONE)
    for task in ("validate", "rule.people"):
        again(task, include_downstream=False)
    assert (ledger(), state("north")[0]) == (before, ["published"])

    again("validate")  # with all that follows it, as a run of its own
    assert (ledger()[0][:-1], site.count("person"), state("north")[0]) == (before[0], 200, ["published"])


def test_a_run_that_is_marked_failed_gives_way_and_a_backfill_takes_its_parameters(running, state, look, login):
    (site, api), dag = running, "detl_south"
    site.write("include/rules/tiny/views/people.json", json.dumps(PATIENT_VIEW))
    site.rules(PEOPLE, "tiny")
    site.partner("south", "tiny", source := {"type": "fhir-server", "connection": "south"}, schedule=None)
    assert finished(api, dag)[1] == "failed"
    assert 'connection "south"' in state("south")[1]

    is_asked, may_answer = threading.Event(), threading.Event()

    def hold(_):
        is_asked.set(), may_answer.wait(240)

    with FakeFhir(datetime.now(UTC) - timedelta(hours=1)) as server:
        api.post("connections", {"connection_id": "south", "conn_type": "fhir", "host": server.url})
        server.put({"resourceType": "Patient", "id": "a", "birthDate": "1980"})
        server.on("Patient", hold, after=1)  # the first asks for its time
        run = api.trigger(dag)
        assert is_asked.wait(240)
        assert state("south")[0] == ["running"]
        api.patch(f"dags/{dag}/dagRuns/{quote(run, safe='')}", {"state": "failed"})
        assert state("south")[0] == ["failed"]

        site.partner("south", "tiny", source, schedule="@yearly")  # whose run is the next
        assert wait_until(lambda: api.get(f"dags/{dag}/dagRuns", run_type="scheduled")["dag_runs"], 120, 1)
        runs = "SELECT state FROM detl.run WHERE partner = 'south' ORDER BY id"
        assert wait_until(lambda: site.column(runs) == ["failed", "published"], 240, 1)  # the lease lasts 600
        may_answer.set()

        page = look().page
        page.goto(f"{login.url}/dags/{dag}")
        page.get_by_role("button", name="Trigger").first.click()
        page.get_by_role("dialog").get_by_text("Backfill", exact=True).click()
        expect(page.get_by_text("Override parameters on existing runs", exact=True)).to_be_visible()
        expect(page.get_by_text('unless you tick "Override parameters on existing runs"')).to_be_visible()
        days = dict.fromkeys(("from_date", "to_date"), "2021-01-01T00:00:00Z")
        api.post("backfills", {"dag_id": dag, "dag_run_conf": {"mode": "bulk"}, **days})
        assert wait_until(lambda: site.column(runs)[2:] == ["published"], 240, 1)
    facts = look(f"partners/south/runs/{site.value('SELECT max(id) FROM detl.run')}").locator(".facts").inner_text()
    assert re.search(r"(?s)Mode\s+bulk.*Ended\s+20.*Read until\s+2022-01-01.*Started by\s+a backfill", facts)
    assert wait_until(lambda: state("south")[0] == ["published"], 60, 1)


def test_faults_records_set_aside_and_a_lost_file_are_shown(running, state):
    site, _ = running
    deliver(site, "data/east", people="a,1980 b,never c, d,1981 e,1982", events="")
    site.partner("east", validation={"type": "set aside"})
    site.run("east")
    badges, said = state("east")
    assert {"published", "set aside", "rejected"} <= {*badges}
    assert "1 record could not be read" in said and "1 row did not load" in said

    for settings, reason in (({"rules": "synthea"}, 'no rule set "synthea"'), ({"schedule": "every day"}, "a cron")):
        site.partner("east", **settings)
        badges, said = state("east")
        assert (badges[0], "published" in badges, reason in said) == ("faulty", False, True)

    (site.home / "include/partners/east.yaml").unlink()
    badges, said = state("east")
    assert (badges[0], "detl partner remove east" in said) == ("no file", True)
    assert site.cli("partner", "remove", "east", "--yes").returncode == 0
    assert "east" not in site.cli("status").stdout


def test_a_failed_check_leads_to_the_rule_and_the_line_and_small_counts_stay_hidden(running, look):
    site, _ = running
    days = ["2020-03-01"] * 7 + ["2020-01-01"] * 6
    events = [f"e{n},p{n},,44054006,{day}" for n, day in enumerate(days)]
    events += [f"m{n},p{n},,2339-0,2020-02-01,,LOINC" for n in range(6)] + ["x,p1,,44054006,1970-01-01"]
    deliver(site, "data/north", people=EVERYONE, events=" ".join(events))
    first = site.run("north")["run"]
    deliver(site, "data/west", people="a,1980", events="")
    site.partner("west", schedule=None)
    assert [site.cli("run", name).returncode for name in ("west", "north")] == [0, 0]

    main = look("data")
    main.get_by_role("figure", name="Rows in each month").get_by_text("Values").click()
    rows = main.get_by_role("figure", name="Rows in each month").get_by_role("row").all_inner_texts()
    assert [row.split("\t") for row in rows[1:]] == [
        ["2020-01", "6", "≤ 5"],
        ["2020-02", "≤ 5", "6"],
        ["2020-03", "7", "≤ 5"],
    ]

    failure = main.get_by_role("row", name="plausibleAfterBirth condition_occurrence.condition_start_date")
    expect(failure).to_contain_text("Check the birth dates")
    expect(failure).to_contain_text(f"north: 1, since run {first}")
    failure.get_by_role("link").first.click()
    expect(main.get_by_role("row").last).to_contain_text(
        re.compile(rf"north\s+events\s+1\s+run {first}.*events.csv line 21", re.S)
    )
    main.get_by_role("link", name="events").click()
    expect(main.get_by_role("heading", level=1)).to_contain_text("events")
    assert (
        f"north, rule events: 1 row since run {first}" in site.cli("quality", "--check", "plausibleAfterBirth").stdout
    )


def test_the_partners_rows_are_the_databases_and_add_up(running, look):
    site, _ = running
    shutil.copytree(CLAIMS_RULES, site.home / "include/rules/claims")
    Hospital(10).write_csv(site.home / "data/hospital"), Hospital(10).write_claims(site.home / "data/plan")
    for name, rules in (("hospital", "synthea-csv"), ("plan", "claims")):
        site.partner(name, rules, schedule=None, match=["ssn", "given_name", "family_name", "birth_date", "sex"])
        site.run(name)
    assert site.count("detl.link")
    owners = [row["detl_partner"] for rows in site.tables().values() for row in rows if row["detl_partner"]]
    shown = {
        cells[0].strip(): cells[-1]
        for cells in (row.split("\t") for row in look().locator("table").first.locator("tr").all_inner_texts())
    }
    assert {name: shown[name] for name in owners} == {name: f"{owners.count(name):,}" for name in owners}
    assert shown["Together"] == f"{len(owners):,}"
    assert "$" not in look("partners/plan").inner_text()


def test_the_tutorial_leads_from_a_folder_to_mapped_rows_in_the_browser_alone(running, page, login):
    site, api = running
    shutil.copytree(FILES, site.home / "data/riverside")
    site.write("detl.yaml", "web_saving: true")
    follow_tutorial(page, login, api)
    results = csv.DictReader((FILES / "lab_results.csv").read_text().splitlines())
    concepts = {"GLU": GLUCOSE, "A1C": 3004410}
    query = "SELECT measurement_concept_id, value_source_value::float FROM measurement WHERE detl_partner = 'riverside'"
    assert sorted(site.query(query)) == sorted((concepts[row["Test Code"]], float(row["Result"])) for row in results)
