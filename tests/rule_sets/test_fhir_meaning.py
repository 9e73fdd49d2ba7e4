"""What the FHIR sets' cases cannot show: changes over time, and sets that extend them."""

import json
import random

import pytest

from detl.system.resources import INCLUDE
from seeds import SEEDS
from small_lab import DIABETES, listed

PATIENT = {"resourceType": "Patient", "id": "a", "birthDate": "1970", "gender": "female"}
OF_HER = {"subject": {"reference": "Patient/a"}}


def coded(code, system="http://loinc.org"):
    return {"coding": [{"system": system, "code": code}]}


def deliver(site, *resources):
    site.write_ndjson("data/p/all.ndjson", [PATIENT, *resources])
    return site.run()


@pytest.mark.long
@pytest.mark.parametrize("seed", SEEDS)
def test_components_keep_their_ids_wherever_they_move(site, seed):
    """A new code in the place of one that is gone is a correction, which keeps the id within its table."""
    chance, codes, ids, used = random.Random(seed), [], {}, set()
    site.partner(rules="fhir-r4")
    for _ in range(8):
        earlier = codes
        codes = chance.sample(["8480-6", "8462-4", "8867-4", "8310-5", "72166-2"], chance.randint(2, 5))
        parts = [{"code": coded(code), "valueInteger": chance.randint(1, 9)} for code in codes]
        deliver(
            site,
            {"resourceType": "Observation", "id": "o", **OF_HER, "effectiveDateTime": "2020-01-01", "component": parts},
        )
        rows = site.query(
            "SELECT measurement_source_value, measurement_id, value_as_number FROM measurement UNION ALL "
            "SELECT observation_source_value, -observation_id, value_as_number FROM observation"
        )
        assert sorted((code, value) for code, _, value in rows) == sorted(
            (c, p["valueInteger"]) for c, p in zip(codes, parts, strict=True)
        )
        before, ids = ids, {code: id_ for code, id_, _ in rows}
        for was, code in zip(earlier, codes, strict=False):
            if was not in codes and code not in earlier and "72166-2" not in (was, code):
                before[code] = before[was]
        assert all(id_ == before[code] if code in before else id_ not in used for code, id_ in ids.items())
        used.update(ids.values())
    assert site.unverified() == []


def test_a_modifier_extension_keeps_a_resource_out_until_the_set_declares_it(site):
    modified = {"modifierExtension": [{"url": "urn:site:x", "valueBoolean": True}]}
    ill = {
        "resourceType": "Condition",
        "id": "c",
        **OF_HER,
        "onsetDateTime": "2020",
        "code": coded("44054006", "SNOMED"),
    }
    refusal = {
        "status": "active",
        "scope": coded("research"),
        "provision": {"type": "deny"},
        "patient": {"reference": "Patient/b"},
    }
    site.write("include/rules/ours/ruleset.yaml", "extends: fhir-r4")
    site.partner(rules="ours", source={"type": "fhir-files", "delivery": "append"}, options=["consent"])
    others = [{**PATIENT, "id": "b"}, {"resourceType": "Consent", "id": "no", **refusal, **modified}]
    report = deliver(site, {**ill, **modified}, *others)
    assert report["rules"]["condition"]["reasons"] == {
        "it has a modifier extension that the rule set does not declare": 1
    }
    assert (site.count("condition_occurrence"), site.count("person")) == (0, 1)

    (site.home / "data/p/all.ndjson").unlink()
    site.write("include/rules/ours/lookups/modifier_extensions.csv", "url\nurn:site:x")
    site.run()
    assert site.column("SELECT condition_concept_id FROM condition_occurrence") == [DIABETES]


def test_a_vendors_visit_class_is_listed_with_its_system_and_name_and_can_be_mapped(site):
    vendor = {"system": "urn:oid:1.2.3", "code": "4", "display": "Support"}
    site.partner(rules="fhir-r4")
    deliver(
        site, {"resourceType": "Encounter", "id": "e", **OF_HER, "class": vendor, "period": {"start": "2020-01-01"}}
    )
    assert [(each.vocabulary, each.code, each.name) for each in listed(site).codes] == [tuple(vendor.values())]
    assert site.cli("map", "urn:oid:1.2.3", "4", 9202).returncode == 0
    site.run()
    assert site.column("SELECT visit_concept_id FROM visit_occurrence") == [9202]


def test_a_copy_of_a_view_inherits_the_columns_that_it_lacks(site):
    view = json.loads((INCLUDE / "rules/fhir-r4/views/observation.json").read_text())
    view["select"][0]["column"] = [each for each in view["select"][0]["column"] if each["name"] != "is_of_another"]
    view["select"][1]["select"] = view["select"][1]["select"][:2]  # without the loops over interpretations and ranges
    site.write("include/rules/ours/ruleset.yaml", "extends: fhir-r4")
    site.write("include/rules/ours/views/observation.json", json.dumps(view))
    site.partner(rules="ours", source={"type": "fhir-files"})
    pulse = {"resourceType": "Observation", **OF_HER, "code": coded("8867-4"), "effectiveDateTime": "2020-01-01"}
    deliver(site, {**pulse, "id": "hers", "valueInteger": 70}, {**pulse, "id": "its", "focus": [{"display": "Fetus"}]})
    assert site.column("SELECT value_as_number FROM measurement") == [70]
