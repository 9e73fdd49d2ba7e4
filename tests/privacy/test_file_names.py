"""A file that may be named after its patient is shown by a label."""

import json
import re
from unittest.mock import Mock

import pytest

from detl.errors import DetlError
from detl.files.file_names import may_name_a_patient
from detl.pipeline import starting, steps
from detl.sources.folders import folder
from small_clinic import PEOPLE, deliver, set_up


def patient(id_, born="1970"):
    return {"resourceType": "Patient", "id": id_, "birthDate": born}


@pytest.mark.parametrize(
    ("name", "may"),
    [
        *(
            (name, True)
            for name in ("Zebulon12_Quixby3.json", "quixby/all.ndjson", "7734991.json", "patient-17.json", "li.json")
        ),
        *(
            (name, False)
            for name in ("MedicationRequest.001.ndjson", "2024-01-31/day9 (1).json.gz", "january/labs_2024.csv")
        ),
    ],
)
def test_a_name_is_judged_by_its_words(name, may):
    assert may_name_a_patient(name) == may


def test_no_message_names_the_file_and_a_command_leads_to_it(site):
    site.partner(rules="fhir-r4", source={"ignore": "*.pdf"})
    site.write_ndjson("data/p/mercy.ndjson", [*map(patient, "abc"), patient("d", "never")])
    site.write_ndjson("data/p/Quixby/Ann.ndjson", [patient("e", None), patient("f", "never")])
    site.write("data/p/Quixby letter.pdf", "")
    cut = site.write(
        "data/p/Quixby_Zebulon.json", json.dumps({"resourceType": "Bundle", "entry": [{"resource": patient("g")}]})[:-9]
    )
    refused = site.cli("run", "p")
    label = re.search(r"file-\w+\.json", refused.stderr)[0]
    assert "`detl file p LABEL`" in refused.stderr
    assert site.cli("file", "p", label).stdout == f"{cut}\n"
    assert site.cli("file", "p", "file-0000000000").returncode == 2

    profile = site.cli("profile", "p")
    assert site.cli("file", "p", re.search(r"file-no-\d+", profile.stdout)[0]).stdout == f"{cut}\n"

    said = [refused, profile, site.cli("problems", "p"), site.cli("status", "p")]
    cut.unlink()
    said += [site.cli(command, "p") for command in ("run", "problems", "status", "check", "verify")]
    text = "".join(each.stdout + each.stderr for each in said)
    assert "Quixby" not in text
    assert "mercy.ndjson line 4" in text
    assert site.holding("quixby") == ["detl.part"]


def test_a_table_in_a_patients_folder_is_labelled_and_one_of_several_patients_is_not(site):
    set_up(site)
    deliver(site, "data/p/Quixby", events="e1,a,,1,")
    deliver(site, "data/p/mercy", events="e2,a,,1, e3,b,,1,")
    files = {each["file"] for each in site.run(accept=["rejected"])["rejections"]}
    assert {re.sub(r"-\w+", "", each) for each in files} == {"file.csv", "mercy/events.csv"}
    deliver(site, "data/p/Marker", events="e4,b,,1,never")
    assert "Marker" not in site.cli("run", "p").stderr


def test_a_look_for_news_leaves_a_fault_in_the_folder_to_the_step_that_hides_names(site, monkeypatch):
    set_up(site, PEOPLE)
    deliver(site, people="a,1980")
    site.run()
    monkeypatch.setattr(folder, "list_files", Mock(side_effect=DetlError("Quixby.csv cannot be read.")))
    with site.db() as db:
        setup = site.setup()
        assert steps.has_news(setup, starting.resume(setup, db, site.value("SELECT name FROM detl.run")))
