"""A run stops if it would delete much of a table, except for the rows that a corrected built-in rule leaves out."""

import pytest

from detl.errors import Refused
from detl.pipeline import starting, steps
from small_clinic import PEOPLE, deliver

PATIENT = {"resourceType": "Patient", "id": "a", "birthDate": "1980-01-01"}


def resources(type_, count, **more):
    code = {"coding": [{"system": "http://snomed.info/sct", "code": "44054006"}]}
    own = {"resourceType": type_, "subject": {"reference": "Patient/a"}, "code": code, **more}
    return [{"id": str(number), **own} for number in range(count)]


def test_a_corrected_rule_excuses_no_loss_in_another_table(site):
    def deliver(status, visits):
        conditions = resources(
            "Condition", 120, onsetDateTime="2020-01-01", verificationStatus={"coding": [{"code": status}]}
        )
        encounters = resources("Encounter", visits, status="finished", period={"start": "2020-01-01"})
        site.write_ndjson("data/p/all.ndjson", [PATIENT, *conditions, *encounters])
        return site.run()

    site.partner(rules="fhir-r4")
    deliver("confirmed", 100)
    # As if the release that published them had known no reason to leave a row out.
    rules = """SELECT jsonb_agg(r || '{"reasons": []}') FROM jsonb_array_elements(rules) AS r"""
    site.query(f"UPDATE detl.plan SET digest = NULL, rules = ({rules})")
    with pytest.raises(Refused, match=r"rows: 50 of 100 in visit_occurrence\. "):
        deliver("refuted", 50)
    assert deliver("refuted", 100)["tables"]["condition_occurrence"]["deleted"] == 120


def test_a_failed_publish_reads_the_source_again_and_cannot_skip_a_refusal(site):
    def again():
        with site.db() as db:
            setup = site.setup()
            run = starting.resume(setup, db, site.value("SELECT name FROM detl.run ORDER BY id DESC LIMIT 1"))
            steps.catch_up(setup, run, "publish")
            steps.publish(setup, run)

    people = [f"p{n},1980" for n in range(120)]
    site.layout(people="*id born:integer"), site.rules(PEOPLE), site.partner()
    deliver(site, people=" ".join(people))
    site.run()
    (file := site.home / "data/p/people.csv").rename(file.with_name("people_2.csv")).write_text("id,born\np0,1980")
    with pytest.raises(
        Refused, match=r"people\.csv: it had 120 records at the last publish, and is gone, and new files have 1"
    ):
        site.run()
    file.with_name("people_2.csv").write_text("id,born\np0,never")
    for _ in range(2):
        with pytest.raises(Refused, match="The delivery has 1 error"):
            again()
    file.with_name("people_2.csv").write_text("\n".join(["id,born", *people[1:]]))
    again()
    assert (site.count("person"), site.count("detl.run"), site.count("detl.left_part")) == (119, 2, 0)
