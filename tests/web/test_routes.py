"""Who may call each route under /detl/, and what it says of faults, on Airflow's real API server."""

import hashlib
import json
import re
import subprocess
import sys

import pytest

from shown_project import SETTINGS, shown_site
from small_lab import DIABETES
from web_server import serving

pytestmark = pytest.mark.airflow


@pytest.fixture(scope="module")
def site(_server, sample_vocabulary, tmp_path_factory):
    return shown_site(tmp_path_factory.mktemp("web"), _server.warehouse(sample_vocabulary))


@pytest.fixture(scope="module")
def server(site):
    with serving(site) as server:
        yield server


def test_lists_and_look_ups_are_rights_of_their_own(server, body):
    users = ("viewer", "only_north", "admin", "editor")
    assert [server.call(user, "cohorts/trial").status_code for user in users] == [403, 403, 200, 200]
    assert [server.call(user, "cohorts/trial/look-up", body).status_code for user in users] == [403, 403, 403, 200]
    assert ["trial" in server.call(user, "cohorts").text for user in users] == [True, False, True, True]


@pytest.fixture(scope="module")
def routes(tmp_path_factory):
    """All that the application has, as method and path. Importing it would set up an Airflow in this process."""
    script = "from detl.web.app import app\nfor path, ways in app.openapi()['paths'].items(): print('>', *ways, path)"
    home = {"AIRFLOW_HOME": str(tmp_path_factory.mktemp("routes"))}
    printed = subprocess.check_output([sys.executable, "-c", script], env=home, text=True)
    values = {"partner": "north", "run": 1, "rule": "results", "name": "detl.css", "cohort": "trial"}
    found = [(way, path.format(**values)) for way, path in re.findall(r"> (\w+) /(\S*)", printed)]
    assert len(found) > 15
    return found


@pytest.fixture
def body(server):
    """One that every write can read. None changes anything, but for a mapping that the next takes back."""
    state = re.search("data-state='(.*?)'", server.call("editor", "partners/north/editor").text)[1]
    unknown = dict.fromkeys(["name", "folder", "file", "table", "domain", "reason"], "unknown") | {"persons": "1"}
    unknown |= {"partner_1": "north", "partner_2": "south", "decision": "", "was": ""}
    unknown |= dict.fromkeys(["patient_1", "patient_2"], "0" * 32)
    return (
        json.loads(state) | unknown | {"vocabulary": "LAB", "code": "unused", "concept": DIABETES, "schedule": "@daily"}
    )


def statuses(server, user, routes, body, **headers):
    query = "?id=isRequired+person.person_id&text=a"
    return {
        p: server.call(user, p + query, body if way == "post" else None, **headers).status_code for way, p in routes
    }


def test_every_route_refuses_an_anonymous_caller(server, routes, body):
    refused = {path: status for path, status in statuses(server, "editor", routes, body).items() if status != 200}
    assert refused == dict.fromkeys(
        ["partners", "partners/north/source/files", "partners/north/source/concepts", "links/decide"], 404
    )
    routes = [*routes, ("get", "docs"), ("get", "openapi.json")]
    assert set(statuses(server, None, routes, body).values()) == {401}
    assert set(statuses(server, None, routes, body, Cookie="_token=forged").values()) == {401}


def test_every_write_refuses_a_viewer_and_another_origin(server, routes, body):
    of_editors = [f"partners/north/{name}" for name in ("editor", "source", "profile", "mapped")]
    writes = [route for route in routes if route[0] == "post"]
    refused = {path for path, status in statuses(server, "viewer", routes, body).items() if status != 200}
    lists = [f"cohorts/trial{name}" for name in ("", "/list.csv", "/list.json")]
    assert refused == {"new", "links", *lists, *of_editors, *(path for _, path in writes)}
    assert not any(f'{path}"' in server.call("viewer", "partners/north/rules").text for path in of_editors)
    assert set(statuses(server, "viewer", writes, body).values()) == {403}
    for origin in ("http://example.org", f"{server.url}0", "null", None):
        assert set(statuses(server, "editor", writes, body, Origin=origin).values()) == {403}


def test_a_user_sees_only_the_partners_whose_dags_they_may_read(server, routes, body, site):
    assert "south" in server.call("viewer", "").text
    assert "south" not in server.call("only_north", "").text
    of_south = [(way, path.replace("north", "south")) for way, path in routes if "north" in path]
    assert set(statuses(server, "only_north", of_south, body).values()) == {404}
    assert [server.call("only_north", path).status_code for path in ("partners/north/runs/2", "data")] == [404, 403]
    assert server.call("only_north", "partners/north/mappings", body | {"is_shared": True}).status_code == 403

    assert server.call("only_north", "partners/north/editor/save", body).ok
    site.partner("west")
    assert "Other partners have these rules" in server.call("only_north", "partners/north/editor/save", body).text
    (site.home / "include/partners/west.yaml").unlink()


def test_saving_is_off_until_the_project_turns_it_on(server, body, site):
    site.write("detl.yaml", "")
    try:
        paths = ("editor/save", "mappings", "mappings/remove", "source/settings", "source/files", "source/concepts")
        answers = [server.call("admin", path, body) for path in ("partners", *(f"partners/north/{x}" for x in paths))]
        assert [(each.status_code, "web_saving" in each.text) for each in answers] == [(403, True)] * 7
    finally:
        site.write("detl.yaml", SETTINGS)


def test_a_tasks_link_leads_to_its_run(server, site):
    name = site.value("SELECT name FROM detl.run WHERE id = 2")
    assert server.call("viewer", f"partners/south/dag-run?id={name}").url.endswith("/detl/partners/south/runs/2")


@pytest.mark.parametrize(
    ("path", "status", "text"),
    [
        ("partners/new", 200, "has not run yet"),
        ("partners/new/unmapped", 200, "No loaded row of new"),
        ("partners/new/editor", 200, "This sheet is built in"),
        ("partners/broken", 200, "broken.yaml (source.type)"),
        ("partners/broken/rules", 422, "broken.yaml (source.type)"),
        ("partners/north/rules/reslts", 404, "Did you mean"),
        ("partners/north/runs/99999999999999999999999", 404, "no run"),
        ("partners/north/runs/first", 400, "malformed"),
        ("partners/north/dag-run?id=%00", 400, "malformed"),
        ("partners/north/editor?sheet=../../detl.yaml", 404, "no such sheet"),
        ("static/..%2Fapp.py", 404, "Not found"),
    ],
)
def test_empty_and_faulty_things_are_explained(server, site, path, status, text):
    broken = site.write("include/partners/broken.yaml", "source: {type: cvs}\nrules: own")
    answer = server.call("editor", path, Accept="text/html")
    broken.unlink()
    assert (answer.status_code, text in answer.text) == (status, True)


def test_the_grid_library_is_the_one_that_its_makers_published(server):
    """The digest of tabulator-tables 6.3.1 in npm."""
    digest = hashlib.sha256(server.call("viewer", "static/tabulator-6.3.1.min.js").content).hexdigest()
    assert digest == "e952272c3b2afa4ebb60cef5db8cbe9cbaabaa52b50c3cd3d22993ca5215a6ff"
