"""The pages under /detl/, in Chromium, on Airflow's real API server."""

import csv
import io
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from research_network import ANN, Network
from shown_project import FORMULA, MARKUP, PATIENTS, shown_site
from small_lab import GLUCOSE, events
from web_server import follow, serving

pytestmark = pytest.mark.airflow

SHEET = "own/rules.csv"


@pytest.fixture(scope="module")
def site(_server, sample_vocabulary, tmp_path_factory):
    return shown_site(tmp_path_factory.mktemp("web"), _server.warehouse(sample_vocabulary))


@pytest.fixture(scope="module")
def server(site):
    with serving(site) as server:
        yield server


@pytest.fixture(scope="module")
def signed_in(browser, server):
    """An editor's tab of Airflow, after the login form."""
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    page.goto(server.url)
    page.locator("[name=username]").fill("editor")
    page.locator("[name=password]").fill(server.passwords["editor"])
    page.keyboard.press("Enter")
    page.get_by_role("link", name="D-ETL").click()
    return page


@pytest.fixture
def page(signed_in, server):
    """No script may fail, run a partner's text, or ask another host."""
    faults, asked = [], []
    signed_in.on("pageerror", lambda error: faults.append(error))
    signed_in.on("request", lambda request: asked.append(request.url))
    yield signed_in
    assert faults == [url for url in asked if not url.removeprefix("blob:").startswith(server.url)] == []
    assert not signed_in.frames[-1].evaluate("window.hacked || document.querySelector('main img, main b')")


@pytest.fixture
def frame(page):
    frame = page.frame_locator("iframe")
    follow(frame, "Partners")
    return frame


@pytest.fixture
def sheet(site, page):
    path = site.home / "include/rules" / SHEET
    before = path.read_bytes()
    yield path
    path.chmod(0o644)
    path.write_bytes(before)
    page.evaluate("sessionStorage.clear()")


def downloaded(page, control):
    with page.expect_download() as download:
        control.click()
    return Path(download.value.path()).read_bytes()


def open_editor(frame, cell):
    follow(frame, "north", "Rules", "results", "Edit and preview")
    expect(frame.locator("#status")).to_have_text("No errors")
    frame.locator(".tabulator-cell").get_by_text(cell, exact=True).click()


def test_an_operator_finds_the_line_that_failed_validation(page, frame):
    expect(frame.get_by_role("row", name="south")).to_contain_text("failed")
    expect(frame.get_by_role("row", name="new")).to_contain_text("never run")
    expect(frame.get_by_role("row", name="measurement")).to_contain_text("< 0.1%")
    follow(frame, "south")
    expect(frame.get_by_role("img", name="Rows changed by each run").locator("rect")).to_have_count(1)
    follow(frame, "Run 3")
    file = f"{FORMULA.removesuffix('.csv')}/patients.csv"
    cells = frame.get_by_role("row", name="birthdate").get_by_role("cell")
    expect(cells).to_have_text(["error", file, "3", "birthdate", re.compile("not a date")])
    report = downloaded(page, frame.get_by_role("link", name="Download the report")).decode("utf-8-sig")
    assert [f"'{file}", "3", "birthdate", "error"] in [row[:4] for row in csv.reader(io.StringIO(report))]

    follow(frame, "Runs", "Run 2")
    expect(frame.locator("#rule-patients td.n").nth(1)).to_have_text(str(PATIENTS))
    follow(frame, "patients")
    expect(frame.locator("svg")).to_contain_text("year_of_birth")
    expect(frame.locator("#sql .k").first).to_have_text("SELECT")


def test_an_author_breaks_mends_previews_and_saves_a_rule_by_keyboard(page, frame, sheet):
    before, keys = sheet.read_text(), page.keyboard
    open_editor(frame, "concept('UCUM', results.unit)")
    keys.press("ArrowUp")
    keys.type("results.descriptoin")
    expect(frame.locator("#live")).to_contain_text('no column "descriptoin". Did you mean "description"?')
    expect(frame.locator("[data-mark=error]")).to_contain_text("source_value")
    keys.press("Enter")
    keys.press("Control+s")
    frame.get_by_role("button", name="Save", exact=True).click()
    expect(frame.locator("#refusal")).to_contain_text("This would break the rules of north")
    assert sheet.read_text() == before
    keys.press("Escape")

    keys.type("desc")
    expect(frame.locator("#completions li")).to_have_text(["results.description"])
    keys.press("Tab")
    keys.press("Enter")
    expect(frame.locator("#status")).to_have_text("No errors · not saved")
    expect(frame.locator("[data-mark=error]")).to_have_count(0)
    keys.press("Control+Enter")
    expect(frame.locator("#sample")).to_contain_text("3 rows of rule results")
    expect(frame.locator("#sample td").get_by_text(MARKUP)).to_have_count(1)

    keys.press("Alt+Enter")
    for key in ("ArrowLeft", "ArrowLeft", "w", "Enter", "Tab"):
        keys.press(key)
    expect(frame.locator(".tabulator-cell").get_by_text("WHERE")).to_have_count(1)
    keys.press("Control+z")
    keys.press("Control+z")
    keys.press("Control+s")
    expect(frame.locator("#difference .removed")).to_have_text([re.compile(r"source_value,VALUE,,results\.id$")])
    expect(frame.locator("#difference .added")).to_have_text([re.compile(r",results\.description$")])
    frame.get_by_role("button", name="Save", exact=True).click()
    expect(frame.locator("#status")).to_contain_text("Saved")
    assert sheet.read_text() == before.replace("VALUE,,results.id\n", "VALUE,,results.description\n")


def test_a_check_that_a_save_overtakes_is_ignored(page, frame, sheet):
    open_editor(frame, "32817")
    held = []
    page.route("**/editor/check", lambda route: held.append(route))
    try:
        with page.expect_request("**/editor/check"):
            page.keyboard.type("32856")
        page.keyboard.press("Enter")
        frame.get_by_role("button", name="Review and save").click()
        frame.get_by_role("button", name="Save", exact=True).click()
        expect(frame.locator("#status")).to_contain_text("Saved")
        with page.expect_request("**/editor/check"):  # the next, sent once the late answer is dealt with
            held.pop().continue_()
        expect(frame.locator("#outdated")).to_be_hidden()
    finally:
        page.unroute("**/editor/check")
    expect(frame.locator("#status")).to_have_text("No errors · Saved. The next run applies it.")


def test_an_edit_outlasts_the_page_and_gives_way_to_someone_elses(page, frame, sheet):
    open_editor(frame, "32817")
    page.keyboard.type("32856\n")
    expect(frame.locator("#status")).to_have_text("No errors · not saved")
    sheet.write_text(theirs := sheet.read_text().replace("32817", "32827"))
    follow(frame, "Rules", "Edit")
    expect(frame.locator("#restored")).to_be_visible()
    expect(frame.locator("#outdated")).to_be_visible()
    frame.get_by_role("button", name="Review and save").click()
    frame.get_by_role("button", name="Save", exact=True).click()
    expect(frame.locator("#refusal")).to_contain_text("so nothing was saved")
    assert sheet.read_text() == theirs
    page.keyboard.press("Escape")


def test_rows_are_pasted_as_a_spreadsheet_copies_them_and_one_undo_takes_them_back(page, frame, sheet):
    def paste(text):
        script = """(grid, text) => {
            const clipboardData = new DataTransfer();
            clipboardData.setData("text/plain", text);
            grid.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true, cancelable: true }));
        }"""
        frame.locator("#grid").evaluate(script, text)

    def offered():
        page.keyboard.press("Control+s")
        content = downloaded(page, frame.locator("#download")).decode()
        frame.get_by_role("button", name="Go on editing").click()
        return list(csv.reader(io.StringIO(content, newline="")))

    *kept, last = csv.reader(sheet.read_text().splitlines())
    open_editor(frame, "32817")
    paste("32856\r\n")
    assert offered() == [*kept[:-1], [*kept[-1][:-1], "32856"], last]
    frame.locator(".tabulator-cell").get_by_text("start_date", exact=True).click()
    paste('end_date\tVALUE\t\t"a\n""b"""\r\nquantity\tVALUE\t\t1\r\n')
    assert offered()[-2:] == [
        [*last[:3], "end_date", "VALUE", "", 'a\n"b"'],
        ["", "", "", "quantity", "VALUE", "", "1"],
    ]
    frame.get_by_role("button", name="Undo").click()
    assert offered()[-1] == last


def test_a_keyword_is_not_completed_to_a_column_and_a_stale_preview_says_so(page, frame, sheet):
    open_editor(frame, "32817")
    page.keyboard.press("Control+Enter")
    expect(frame.locator("#sample")).to_contain_text("3 rows")
    page.keyboard.type("CASE WHEN true THEN 32817 END\n")
    expect(frame.locator(".tabulator-cell").get_by_text("CASE WHEN true THEN 32817 END", exact=True)).to_be_visible()
    expect(frame.locator("#stale")).to_be_visible()


def test_a_read_only_sheet_is_offered_for_download(page, frame, sheet):
    sheet.chmod(0o444)
    open_editor(frame, "32817")
    page.keyboard.type("32856\n")
    frame.get_by_role("button", name="Review and download").click()
    expect(frame.get_by_role("dialog")).to_contain_text("read-only")
    expect(frame.locator("#save")).to_have_count(0)
    assert downloaded(page, frame.locator("#download")) == sheet.read_bytes().replace(b"32817", b"32856")
    page.keyboard.press("Escape")


def test_a_code_is_mapped_and_the_next_run_moves_its_rows(page, frame, site):
    follow(frame, "north", "Unmapped codes")
    expect(frame.locator("#codes tr code")).to_have_text(["GLU", "=X"])
    expect(frame.get_by_role("row", name="=X")).to_contain_text(MARKUP)
    assert b"\n'=X," in downloaded(page, frame.get_by_role("link", name="Download for Usagi"))
    frame.get_by_role("row", name="GLU LAB").get_by_role("button", name="Find concept").click()
    frame.get_by_role("searchbox").fill("glucose blood")
    frame.get_by_role("radio", name=str(GLUCOSE)).check()
    frame.get_by_role("button", name="Save mapping").click()
    expect(frame.get_by_role("row", name="GLU LAB")).to_contain_text("Saved to include/partners/north/mappings.csv")
    follow(frame, "Mappings")
    expect(frame.get_by_role("row", name="GLU Glucose")).to_contain_text("editor, 20")
    assert site.cli("run", "north").returncode == 0
    assert events(site, "north")[:2] == [("r0", "measurement", GLUCOSE), ("r1", "measurement", GLUCOSE)]


def test_the_data_page_draws_achilles_and_quality_in_both_themes(page, frame, site):
    follow(frame, "Data")
    expect(frame.locator(".facts")).to_contain_text(re.compile(rf"Persons\s*{PATIENTS + 1}\b"))
    women = site.count("person WHERE gender_concept_id = 8532")
    gender = frame.get_by_role("figure", name="Gender")
    expect(gender.get_by_role("row", name="8532").get_by_role("cell").last).to_have_text(str(women))
    checked = site.count("detl.run_quality")
    runs = frame.get_by_role("img", name="Failed checks after each run").locator(".label")
    expect(runs).to_have_count(checked)
    expect(frame.locator("#quality")).to_contain_text("standardConceptRecordCompleteness")

    def ink():
        return runs.first.evaluate("text => getComputedStyle(text).fill")

    light = ink()
    page.evaluate("localStorage.setItem('theme', 'dark')")
    expect(frame.locator("html")).to_have_attribute("data-theme", "dark")
    assert ink() != light


def test_a_nurse_reads_a_list_and_finds_the_patient(page, frame, site):
    women = site.column("SELECT person_id FROM person WHERE gender_concept_id = 8532 ORDER BY 1")
    follow(frame, "Cohorts", "trial")
    expect(frame.get_by_role("figure").get_by_role("row")).to_have_text(
        [re.compile(f"{PATIENTS + 1}$"), re.compile(f"onerror.*{len(women)}$")]
    )
    expect(frame.locator("#members th[scope=row]")).to_have_text(list(map(str, women)))
    expect(frame.locator("#misses th[scope=row]")).to_have_count(PATIENTS + 1 - len(women))
    expect(frame.locator("#moves tr").nth(1)).to_contain_text("entered")
    listed = csv.DictReader(io.StringIO(downloaded(page, frame.get_by_role("link", name="Download CSV")).decode()))
    assert [int(row["person_id"]) for row in listed] == women
    frame.get_by_label("Persons").fill(", ".join(map(str, women)))
    frame.get_by_label("Reason").fill(MARKUP)
    frame.get_by_role("button", name="Look up").click()
    for row in csv.DictReader((site.home / "data/south/patients.csv").open()):
        if row["GENDER"] == "F":
            expect(frame.get_by_role("status")).to_contain_text(f"at south: patient {row['Id']}")
    assert site.query("SELECT who, why, person_ids FROM detl.look_up") == [("editor", MARKUP, women)]


def test_a_pair_in_doubt_is_linked_undone_and_split(page, frame, site):
    network = Network(site, name="network")
    twins = {"east": {"a": {**ANN, "ssn": ""}}, "west": {"x": {**ANN, "given": "Amy", "family": "Leeb"}}}
    for name, people in twins.items():
        network.load(name, people)

    def click(table, button, word):
        frame.locator(table).get_by_role("button", name=button).click()
        expect(frame.locator(f"{table} .word")).to_have_text(word)

    try:
        follow(frame, "Links")
        expect(frame.locator("#pairs .badge")).to_have_text(["agree", "differ", "near", "agree", "agree"])
        expect(frame.locator("#pairs")).to_contain_text("people.csv line 2")
        assert not re.search("Ann|Amy|Lee|C-17", frame.locator("main").inner_html())
        click("#pairs", "Split", "split")
        expect(frame.locator("#decided .word")).to_have_text("split")
        click("#decided", "Undo", "")
        expect(frame.locator("#pairs .word")).to_have_text("")
        click("#pairs", "Link", "link")
        expect(frame.locator("#decided .word")).to_have_text("link")
        site.run("east")
        assert site.count("detl.link") == 2
        follow(frame, "Links")
        click("#decided", "Undo", "")
        click("#decided", "Split", "split")
        site.run("east")
        assert site.count("detl.link") == site.count("detl.link_pair") == 0
        (row,) = csv.DictReader((site.home / "include/link_decisions.csv").open())
        assert (row["decision"], row["decided_by"]) == ("split", "editor")
    finally:
        (site.home / "include/link_decisions.csv").unlink(missing_ok=True)
        for name in twins:
            assert site.cli("partner", "remove", name).returncode == 0
            (site.home / f"include/partners/{name}.yaml").unlink(missing_ok=True)
