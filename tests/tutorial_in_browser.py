"""The steps of docs/tutorial.md from its second on, with mouse and keyboard."""

import re
from pathlib import Path

from playwright.sync_api import expect

from detl.system.processes import wait_until
from web_server import follow

FILES = Path(__file__).parents[1] / "docs" / "tutorial"
DAG = "detl_riverside"


def follow_tutorial(page, login, api):
    """The API is only asked whether Airflow is ready."""
    manual, frame, keys = FILES.with_suffix(".md").read_text(), page.frame_locator("iframe"), page.keyboard
    printed = iter(re.findall(r"```text\n(.*?)```", manual, re.DOTALL))

    def control(role, name, within=frame):
        assert f"**{name}**" in manual
        return within.get_by_role(role, name=name, exact=True)

    def enter(*names):
        page.goto(login.url)
        control("link", "D-ETL", page).click()
        follow(frame, *names)

    def load(runs):
        api.wait_for_dag(DAG)
        frame.get_by_role("link", name="DAG ↗").click()
        for place in (page, page.get_by_role("dialog")):
            place.locator("button").filter(has_text=re.compile(r"^\s*Trigger$")).click()
        assert wait_until(lambda: len(api.get(f"dags/{DAG}/dagRuns", state="success")["dag_runs"]) == runs, 240, 1)
        enter("riverside")

    def pick(words, concept):
        frame.get_by_role("dialog").get_by_role("searchbox").fill(words)
        frame.get_by_role("radio", name=concept).first.check()
        control("button", "Save mapping").click()
        expect(row("GLU")).to_contain_text("The next run applies it.")

    def row(name):
        return frame.get_by_role("row", name=name)

    enter("Add a partner")
    frame.get_by_label("Folder").select_option("data/riverside")
    frame.get_by_label("Name").fill("riverside")
    control("button", "Add").click()
    expect(frame.locator("#draft")).to_contain_text(next(printed))
    control("combobox", "Date format").fill("%m/%d/%Y")
    control("textbox", "Time zone").fill("America/Chicago")
    control("button", "Save settings").click()
    expect(frame.get_by_role("status")).to_contain_text("Saved")
    control("link", "Profile").click()
    expect(frame.locator("main")).to_contain_text(next(printed))

    control("link", "Rules").click()
    control("link", "Edit").click()
    expect(frame.locator("#status")).to_have_text("No errors")
    frame.locator("#rule").select_option(label="40 lab_results")
    control("button", "Add row").click()
    cells = frame.locator(".tabulator-row[data-mark=error], .tabulator-row:has-text('value_source_value')")
    cells = cells.first.locator(".tabulator-cell")
    for field, text in (("4", "value_source_value"), ("7", "lab_results.reslt"), ("7", "lab_results.result")):
        cells.and_(frame.locator(f'[tabulator-field="{field}"]')).click()
        keys.type(f"{text}\n")
        if "reslt" in text:
            expect(frame.locator("#problems")).to_contain_text('Did you mean "result"?')
    expect(frame.locator("#status")).to_have_text("No errors · not saved")
    control("button", "Preview rule").click()
    expect(frame.locator("#sample").get_by_role("cell", name="142", exact=True)).to_have_count(2)
    control("button", "Review and save").click()
    control("button", "Save").click()
    expect(frame.locator("#status")).to_contain_text("Saved")

    load(1)
    control("link", "Unmapped codes").click()
    expect(row("GLU")).to_contain_text("mg/dL")
    control("button", "Accept", row("A1C")).click()
    expect(row("A1C")).to_contain_text("The next run applies it.")
    control("button", "Find concept", row("GLU")).click()
    pick("sodium", "Sodium")
    control("link", "Mappings").click()
    expect(row("GLU")).to_contain_text(re.compile(f"Sodium.*{login.username}, 20", re.DOTALL))
    control("button", "Change", row("GLU")).click()
    pick("glucose", "3000483")

    load(2)
    control("link", "Unmapped codes").click()
    expect(frame.locator("main")).to_contain_text("No loaded row of riverside")
    control("link", "Rules").click()
    control("combobox", "What fills").fill("measurement.value_as_number")
    keys.press("Enter")
    expect(frame.locator("main")).to_contain_text(next(printed))
    control("link", "Rules").click()
    with page.expect_download() as download:
        control("link", "Download the specification").click()
    assert "value_source_value" in Path(download.value.path()).read_text()
