"""A run stops if it would delete much of a table, except for the rows that a corrected built-in rule leaves out."""

import pytest

from detl.errors import Refused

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
