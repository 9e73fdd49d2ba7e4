import csv
import json
import re
from collections import Counter

from small_clinic import PEOPLE
from small_lab import DIABETES, GLUCOSE, PLAIN, RESULTS, codes, listed, set_up

CALL = "concept(results.system, results.code)"


def test_only_loaded_rows_count_and_a_code_gets_its_usual_name(site):
    rows = [("A", "usual"), ("A", "usual"), ("A", "rare"), ("A", "filtered"), ("A", "waits", "", "LAB", "nobody")]
    rows += [("E11.9", "", "mg", "ICD10CM"), ("E119", "", "", "ICD10CM"), ("44054006", "", "", "SNOMED"), ""]
    set_up(site, *rows, rules=RESULTS + "WHERE results.description IS DISTINCT FROM 'filtered'")
    assert codes(site) == []
    site.run()
    assert codes(site) == [("LAB", "A", "usual", 3), ("ICD10CM", "E11.9", "", 2), ("UCUM", "mg", "", 1)]
    found = listed(site)
    assert [each.columns for each in found.codes[1:]] == [
        ("observation.observation_concept_id",),
        ("observation.unit_concept_id",),
    ]
    assert found.without_code == 1


def test_partners_add_up_and_decided_codes_leave_the_list(site):
    set_up(site, "A", "B", "C")
    set_up(site, ("A", "named"), "B", partner="q")
    site.run(), site.run("q")
    site.write("include/partners/p/mappings.csv", f"{PLAIN}LAB,B,0\nLAB,C,{DIABETES}")
    found = listed(site, "p", "q")
    assert [(each.code, each.name, each.rows, each.partners) for each in found.codes] == [
        ("A", "named", 2, ("p", "q")),
        ("B", "", 1, ("q",)),
    ]
    assert (found.on_purpose, found.waiting) == (1, 1)


def test_the_call_and_the_row_that_decide_are_listed(site):
    choice = (
        f"CASE WHEN results.unit IS NULL THEN {CALL} ELSE coalesce(nullif(concept('X', results.code), 0), {CALL}) END"
    )
    rules = RESULTS.replace(CALL, choice).replace("results.id\nd", "results.description\nd")
    rules = rules.replace("'UCUM', results.unit", "'UCUM', 'kg'") + "ORDER results.code DESC"
    set_up(site, ("A", "one"), ("B", "one"), ("C", "two", "kg"), rules=rules)
    site.run()
    assert codes(site) == [("LAB", "B", "one", 1), ("X", "C", "two", 1)]


def test_codes_from_a_list_of_columns_and_numbered_keys(site):
    rules = RESULTS.replace("results.id\nd", "results.person, occurrence()\nd").replace(CALL, "concept('DX', v.dx)")
    rules = rules.replace("source_value = results.id", "source_value = v.dx").replace("results.unit", "'kg'")
    rules += "JOIN (VALUES (results.code), (results.unit)) AS v (dx) | v.dx IS NOT NULL"
    set_up(site, ("A", "first", "B"), ("A", "first"), rules=rules)
    site.run()
    assert codes(site) == [("DX", "A", "first", 2), ("DX", "B", "", 1)]


def test_a_custom_rule_and_a_plain_join_fall_back_on_the_source_value(site):
    custom = """
        rule custom condition_occurrence
        CUSTOM SELECT ref(person) AS person_id, concept('DX', code) AS condition_concept_id, code AS condition_source_value, date '2020-01-01' AS condition_start_date, 32817 AS condition_type_concept_id, id AS stop_reason FROM results
    """
    joined = RESULTS.replace(CALL, "coalesce(m.target_concept_id, 0)").replace("= results.id", "= results.code")
    set_up(site, "A", "A", rules=f"{custom}{joined}LEFT JOIN source_to_concept_map AS m | m.source_code = results.code")
    site.run()
    assert codes(site) == [("", "A", "", 2), ("DX", "A", "", 2)]


def test_a_column_that_is_marked_as_an_identifier_gives_no_name(site):
    set_up(site, ("A", "Ann Marker"), rules=RESULTS + "WHERE results.description <> ''")
    site.run()
    layout = site.home / "include/rules/own/layout.csv"
    layout.write_text(layout.read_text().replace("description,text,,no", "description,text,,yes"))
    assert codes(site) == [("LAB", "A", "", 1)]


def test_text_that_is_shaped_like_an_identifier_is_not_listed(site):
    set_up(site, ("A", "call 555-123-4567"), ("123-45-6789", "Glucose"))
    site.run()
    assert (codes(site), listed(site).without_code) == ([("LAB", "A", "", 1)], 1)


def test_the_list_is_of_what_was_published_though_the_rules_changed_since(site):
    set_up(site, "A")
    site.run()
    set_up(site, "A", rules=RESULTS.replace(CALL, "concept('other', results.id)"))
    site.write("include/mappings.csv", f"{PLAIN}LAB,B,{DIABETES}")
    assert codes(site) == [("LAB", "A", "", 1)]


def test_fhir_gives_the_chosen_coding_with_its_display(site):
    def coded(*codings):
        return {
            "coding": [{"system": "urn:lab", "code": code, "display": f"name {code}", **more} for code, more in codings]
        }

    common = {"subject": {"reference": "Patient/1"}, "effectiveDateTime": "2020-01-01", "authoredOn": "2020-01-01"}
    resources = [
        {"resourceType": "Patient", "id": "1", "birthDate": "1980-01-01", "name": [{"family": "Marker"}]},
        {"resourceType": "Observation", "id": "1", "code": coded(("a", {}), ("b", {"userSelected": True})), **common},
        {"resourceType": "Observation", "id": "2", "code": {"text": "Itchy rash"}, **common},
        {"resourceType": "Observation", "id": "3", "code": {"text": "Ann Marker's rash"}, **common},
        {"resourceType": "Medication", "id": "m", "code": coded(("m", {}))},
        {
            "resourceType": "MedicationRequest",
            "id": "1",
            "medicationReference": {"reference": "Medication/m"},
            **common,
        },
        {"resourceType": "MedicationRequest", "id": "2", "medicationCodeableConcept": coded(("n", {})), **common},
    ]
    site.partner(rules="fhir-r4")
    site.write_ndjson("data/p/all.ndjson", resources)
    site.run()
    found = listed(site)
    assert [(each.vocabulary, each.code, each.name, each.domain) for each in found.codes] == [
        ("Observation text", "Itchy rash", "", "Observation"),
        ("urn:lab", "b", "name b", "Observation"),
        ("urn:lab", "m", "name m", "Drug"),
        ("urn:lab", "n", "name n", "Drug"),
    ]
    assert found.without_code == 1


def test_synthea_counts_are_those_of_its_files(site, shared_data):
    site.partner(rules="synthea-csv", source={"path": str(shared_data / "synthea-csv")})
    site.run()
    known = set(site.column("SELECT concept_code FROM concept WHERE vocabulary_id = 'RxNorm'"))
    with (shared_data / "synthea-csv/medications.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["CODE"] not in known]
    drugs = [each for each in listed(site).codes if (each.vocabulary, each.domain) == ("RxNorm", "Drug")]
    assert {each.code: each.rows for each in drugs} == Counter(row["CODE"] for row in rows) != {}
    assert {(each.code, each.name) for each in drugs} <= {(row["CODE"], row["DESCRIPTION"].strip()) for row in rows}


def test_a_drafted_partner_without_rules_does_not_hold_up_the_list_of_all(site):
    set_up(site, "A")
    site.run()
    site.write("data/new/things.csv", "colour,size\nred,large\n")
    assert site.cli("scaffold", site.home / "data/new").returncode == 0
    assert "has no rules" in site.cli("unmapped", "new").stderr
    done = site.cli("unmapped")
    assert (done.returncode, "Unmapped codes: 1." in done.stdout) == (0, True)


def test_a_rule_can_say_what_its_codes_name_and_specimen_are(site):
    site.partner()
    site.layout(people="*id born:integer", results="*id person system code unit a b c:integer")
    site.rules(PEOPLE + RESULTS.replace("source_value = results.id", "value_as_number = results.c"))
    sheet = site.home / "include/rules/own/rules.csv"
    about = "2,results,stem,name,ABOUT,,results.a\n2,results,stem,specimen,ABOUT,,upper(results.b)\n"
    sheet.write_text(sheet.read_text() + about)
    site.write("data/p/people.csv", "id,born\na,1980")
    results = (f"r{n},a,LAB,7,mg/dL,Glucose,blood,{n}" for n in range(91, 101))
    site.write("data/p/results.csv", "\n".join(["id,person,system,code,unit,a,b,c", *results]))
    site.run()
    (code,) = json.loads(site.cli("unmapped", "p", "--json").stdout)["codes"]
    assert (code["name"], code["specimen"], code["suggestions"][0]["concept_id"]) == ("Glucose", "BLOOD", GLUCOSE)
    assert re.findall(r"\d+", code["values"]) == ["95", "91", "99"]
