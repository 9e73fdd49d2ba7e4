import json

import pytest

from detl.terminology import laboratory
from detl.terminology.search import Search
from small_lab import DIABETES, GLUCOSE, SODIUM


def best(site, *questions):
    with site.db() as db:
        search = Search(db, "cdm")
        return [next((each.concept_id for each in search.find(**asked)), None) for asked in questions]


def test_names_codes_and_domains_lead_to_standard_concepts(site):
    cases = [
        ({"name": "DIABETES MELLITUS, type 2 (disorder)"}, DIABETES),
        ({"name": "blood sodium"}, SODIUM),
        ({"name": "Prediabetes"}, 37018196),  # not its namesake, which is not standard
        ({"name": "amlodipine 2.5 mg tablet"}, 19073094),
        ({"name": "Zucker", "code": "2339-0"}, GLUCOSE),
        ({"code": "15777000"}, 37018196),
        ({"code": "MG/DL", "domain": "Unit"}, 8840),
        ({"code": "f", "domain": "Gender"}, 8532),
        ({"name": "Pneumonia", "domain": "Observation", "any_domain": True}, 255848),
        ({"name": "Pneumonia", "domain": "Unit"}, None),
        ({"name": "Ward 5 lunch", "code": "161"}, None),  # RxNorm has that code by chance
        ({"name": "'; %s {x} \\"}, None),
        ({}, None),
    ]
    assert best(site, *(asked for asked, _ in cases)) == [concept for _, concept in cases]


def test_the_index_follows_the_vocabulary_and_holds_synonyms(site):
    assert best(site, {"name": "Zuckerkrankheit"}) == [None]
    site.query("INSERT INTO concept_synonym VALUES (%s, 'Zuckerkrankheit', 0)", [DIABETES])
    site.query("UPDATE concept SET concept_name = 'Natrium' WHERE concept_id = %s", [SODIUM])
    assert best(site, {"name": "Zuckerkrankheit"}, {"name": "natrium"}) == [DIABETES, SODIUM]


@pytest.mark.parametrize(("domain", "status", "found"), [("Measurement", 0, [GLUCOSE]), ("measurment", 2, [])])
def test_the_command_searches(site, domain, status, found):
    done = site.cli("concepts", "glucose blood", "--domain", domain, "--limit", 1, "--json")
    assert done.returncode == status
    if status:
        assert 'Did you mean "Measurement"?' in done.stderr
    else:
        assert [each["concept_id"] for each in json.loads(done.stdout)] == found


@pytest.mark.parametrize("text", ["glucose", "Gluc", str(GLUCOSE), "2339-0"])
def test_what_is_typed_is_found(site, text):
    assert json.loads(site.cli("concepts", text, "--json").stdout)[0]["concept_id"] == GLUCOSE


def test_unit_specimen_and_results_tell_tests_of_one_name_apart_and_no_unit_is_suggested(site):
    names = ["[Moles/volume] in Serum or Plasma", "[Presence] in Urine by Test strip", "[Mass/volume] in Urine"]
    for id_, name in enumerate(names, 1):
        site.query(
            "INSERT INTO concept SELECT %s, %s, domain_id, vocabulary_id, concept_class_id, 'S', %s, valid_start_date, "
            "valid_end_date FROM concept WHERE concept_id = %s",
            [id_, f"Glucose {name}", f"made{id_}", GLUCOSE],
        )
    tests = [("mg/dL", "Blood", True), ("mmol/L", "", True), ("", "Urine", False), ("mg/dL", "urine", True)]
    asked = ({"name": "GLU", "any_domain": True, "test": laboratory.Test(*each)} for each in tests)
    assert best(site, *asked) == [GLUCOSE, 1, 2, 3]
    assert best(site, {"name": "milligram per deciliter", "domain": "Measurement", "any_domain": True}) == [None]
