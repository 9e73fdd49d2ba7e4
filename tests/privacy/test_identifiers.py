"""No rule may carry a marked column into the CDM."""

import json

import pytest

from detl.authoring.checking.check import check
from detl.authoring.tracing.rerun import rerun
from detl.errors import DetlError, Refused
from detl.rules.sheets.marks import unmarked_lookalikes
from detl.rules.sheets.ruleset import BUILT_IN, load_rule_set
from detl.sample.hospital import Hospital

PERSON = """
rule people person
PRIMARY people | people.id
gender_concept_id = 0
year_of_birth = people.born
race_concept_id = 0
ethnicity_concept_id = 0
"""
COPY = """
rule copy extra
PRIMARY people | people.id
id = people.id
label = {}
"""
THROUGH = "LEFT JOIN extra | extra.id = people.id\nrace_source_value = {}"
CUSTOM = (
    "rule people person\nCUSTOM SELECT 0 AS gender_concept_id, born AS year_of_birth, 0 AS race_concept_id, "
    "0 AS ethnicity_concept_id, {} AS race_source_value FROM {}"
)


def value(text):
    return f"{PERSON}race_source_value = {text}"


LEAKS = {
    "plain": value("people.ssn"),
    "unqualified": value("SSN"),
    "part": value("right(people.ssn, 4)"),
    "unkeyed hash": value("md5(people.ssn)"),
    "beside its pseudonym": value("pseudonym(people.ssn) || people.ssn"),
    "a branch": value("CASE WHEN people.born > 0 THEN people.ssn END"),
    "whole row": value("people::text"),
    "whole row as JSON": value("to_jsonb(people) ->> 'ssn'"),
    "star": value("ROW(people.*)::text"),
    "function in a column's place": value("people.to_json::text"),
    "sub-query": value("(SELECT max(p.ssn) FROM people AS p)"),
    "query as text": value("query_to_xml('SELECT 1', true, true, '')::text"),
    "lateral": f"{PERSON}JOIN (VALUES (people.ssn)) AS v (x) | true\nrace_source_value = v.x",
    "unnest": f"{PERSON}JOIN unnest(ARRAY[people.ssn]) AS u (x) | true\nrace_source_value = x",
    "joined by equality": f"{PERSON}LEFT JOIN cards | cards.number = people.ssn\nrace_source_value = cards.number",
    "intermediate": COPY.format("upper(people.ssn)") + PERSON + THROUGH.format("extra.label"),
    "intermediate's row": COPY.format("people.ssn") + PERSON + THROUGH.format("extra::text"),
    "custom": CUSTOM.format("ssn", "people"),
    "custom, renamed": CUSTOM.format("x", "(SELECT born, ssn FROM people) AS q (born, x)"),
    "custom, star": CUSTOM.format("ssn", "(WITH w AS (SELECT * FROM people) SELECT * FROM w) AS q"),
    "custom, union": CUSTOM.format("x", "(SELECT born, 'a' AS x FROM people UNION SELECT born, ssn FROM people) AS q"),
    "custom, row": CUSTOM.format("row_to_json(p)::text", "people AS p"),
    "table of the site's": PERSON + COPY.format("people.ssn").replace("extra", "share.extra"),
}
HARMLESS = {
    "pseudonym": value("left(pseudonym(people.ssn), 20)"),
    "zip3": value("zip3(people.zip)"),
    "condition": value("CASE WHEN people.ssn IS NULL THEN 'none' ELSE 'some' END"),
    "filter": value("'x'") + "\nWHERE people.ssn <> ''\nORDER people.zip",
    "intermediate's other column": COPY.format("people.ssn") + PERSON + THROUGH.format("extra.id"),
    "hashed on the way": COPY.format("pseudonym(people.ssn)") + PERSON + THROUGH.format("extra.label"),
    "custom": CUSTOM.format("pseudonym(ssn)", "(SELECT * FROM people) AS q"),
}


@pytest.fixture
def clinic(site):
    site.partner()
    site.layout(people="*id born:integer ssn! zip! phone!", cards="number")
    site.write("data/p/people.csv", "id,born,ssn,zip,phone\na,1980,SECRET-1,02118,SECRET-2")
    return site


def checked(site):
    with site.db() as db:
        return check(site.setup(), db)


def write(site, rules):
    site.rules(rules.replace("share.extra", "extra"))
    if "share.extra" in rules:
        path = site.home / "include/rules/own/rules.csv"
        header, *lines = path.read_text().splitlines()
        path.write_text("\n".join([f"{header},target_schema", *(f"{x},{'share' * (',extra,' in x)}" for x in lines)]))


def test_check_and_run_refuse_every_way_into_the_cdm(clinic):
    for case, rules in LEAKS.items():
        write(clinic, rules)
        assert [case for each in checked(clinic).problems if "a patient's identifier" in each.message] == [case]
        with pytest.raises(Refused, match=r"rules.csv line \d+ .*would publish a patient's identifier"):
            clinic.run()
    assert clinic.holding("SECRET") == []


def test_what_only_decides_or_is_hashed_passes(clinic):
    for case, rules in HARMLESS.items():
        write(clinic, rules)
        assert (case, checked(clinic).problems) == (case, [])
        clinic.run()
        assert clinic.count("person") == 1
        assert [table for table in clinic.holding("SECRET-|02118") if not table.startswith("detl_p.")] == []


def test_the_partner_file_can_allow_one_by_name(clinic):
    clinic.rules(value("people.zip") + "\nperson_source_value = people.ssn")
    clinic.partner(allow_identifiers=["people.zip", "people.sn"])
    messages = [each.message for each in checked(clinic).problems]
    assert "in person.person_source_value: people.ssn." in messages[0]
    assert 'Did you mean "people.ssn"' in messages[1]
    clinic.partner(allow_identifiers="people.zip", lineage="clear")
    clinic.run()
    assert clinic.query("SELECT race_source_value, person_source_value FROM person") == [("02118", "SECRET-1")]


def test_a_table_in_the_cdms_schema_is_no_private_one(clinic):
    clinic.query("CREATE TABLE extra (id text, label text)")
    clinic.rules(PERSON + COPY.format("people.ssn"))
    assert "identifier in extra.label" in checked(clinic).problems[0].message
    with pytest.raises(Refused, match=r"identifier in extra\.label"):
        clinic.run()
    assert clinic.count("extra") == 0


def test_one_rule_alone_cannot_feed_an_identifier_to_those_that_stay(clinic):
    rest = PERSON + THROUGH.format("extra.label")
    clinic.rules(COPY.format("pseudonym(people.ssn)") + rest)
    clinic.run()
    clinic.rules(COPY.format("people.ssn") + rest)
    with clinic.db() as db, pytest.raises(DetlError, match=r"now puts an identifier into extra\.label"):
        rerun(clinic.setup(), db, ["copy"])
    assert "cdm.person" not in clinic.holding("SECRET")


def test_an_identifier_that_nothing_needs_is_not_stored(clinic):
    clinic.rules(value("pseudonym(people.ssn) || 'phone'") + "\nLEFT JOIN cards | cards.number = 'x'")
    clinic.run()
    assert (clinic.holding("SECRET-1"), clinic.holding("SECRET-2")) == (["detl_p.people"], [])


@pytest.mark.parametrize("rules", ["synthea-csv", "fhir-r4"])
@pytest.mark.long
def test_the_built_in_sets_store_names_only_for_the_linkage(site, rules):
    hospital = Hospital(2)
    (hospital.write_csv if "csv" in rules else hospital.write_fhir)(site.home / "data/p")
    patient = next(each for each in hospital.resources() if each["resourceType"] == "Patient")
    name, ssn = patient["name"][0]["given"][0], patient["identifier"][1]["value"]
    staging = "detl_p.patients" if "csv" in rules else "detl_p.patient"
    for match, expected in (([], ([], [])), (["ssn", "birth_date"], ([], [staging])), ([], ([], []))):
        site.partner(rules=rules, match=match)
        site.run()
        assert (site.holding(name), site.holding(ssn)) == expected


def test_an_unmarked_column_that_looks_like_one_gets_a_warning(clinic):
    layout = "table,column,type,identifier\npeople,id,text,\npeople,born,integer,\npeople,ssn,text,\npeople,zip,text,no"
    clinic.write("include/rules/own/layout.csv", layout + "\npeople,phone,text,yes")
    clinic.rules(PERSON)
    assert [(each.line, each.where) for each in checked(clinic).warnings] == [(4, "people.ssn")]
    assert [(each["severity"], each["place"]) for each in clinic.run()["problems"]] == [("warning", "people.ssn")]


def test_a_plain_identifier_is_withheld_until_it_is_marked_as_none(site):
    def loaded(mark):
        names = ("id", "mrn", "last_name", "zip", "race_name")
        layout = ["table,column,type,identifier", "people,born,integer,", *(f"people,{n},text,{mark}" for n in names)]
        site.write("include/rules/own/layout.csv", "\n".join(layout))
        site.run()
        return site.query(f"SELECT {', '.join(targets)} FROM person")

    targets = {"person_source_value": "mrn", "gender_source_value": "last_name", "ethnicity_source_value": "zip"}
    targets["race_source_value"] = "race_name"
    site.partner()
    site.rules(PERSON + "".join(f"{target} = people.{column}\n" for target, column in targets.items()))
    site.write("data/p/people.csv", "id,born,mrn,last_name,zip,race_name\na,1980,773,Quixby,02118,Asian\n")
    assert loaded("") == [(None, None, None, "Asian")]
    assert loaded("no") == [("773", "Quixby", "02118", "Asian")]


@pytest.mark.parametrize(
    ("number", "name", "kept"),
    [
        *(("patient_id", "last_name", None), ("member_id", "lname", None), ("medicare_no", "name_last", None)),
        *((each, "last_name", "7734991") for each in ("international_normalized_ratio", "mbi_score", "visus_sin")),
    ],
)
def test_an_unmarked_number_is_withheld_if_the_extract_has_names_and_so_no_pseudonyms(site, number, name, kept):
    def loaded(mark, *more):
        layout = ["table,column,type,identifier", "people,id,text,", "people,born,integer,", *more]
        site.write("include/rules/own/layout.csv", "\n".join([*layout, f"people,{number},text,{mark}"]))
        site.run()
        return site.column("SELECT person_source_value FROM person")

    site.partner()
    site.rules(f"{PERSON}person_source_value = people.{number}")
    site.write("data/p/people.csv", f"id,born,{number},{name}\na,1980,7734991,Quixby\n")
    assert loaded("") == ["7734991"]
    assert loaded("", f"people,{name},text,yes") == [kept]
    assert loaded("no", f"people,{name},text,yes") == ["7734991"]


def test_an_untagged_name_in_a_view_of_patients_is_withheld(site):
    columns = [{"name": "id", "path": "gender"}, {"name": "born", "path": "1980", "type": "integer"}]
    view = {"resource": "Patient", "select": [{"column": [*columns, {"name": "called", "path": "name.family"}]}]}
    site.write("include/rules/own/views/people.json", json.dumps(view))
    site.partner(source={"type": "fhir-files"})
    site.rules(value("people.called"))
    patient = {"resourceType": "Patient", "id": "a", "gender": "male", "name": [{"family": "Quixby"}]}
    site.write_ndjson("data/p/all.ndjson", [patient])
    site.run()
    assert site.column("SELECT race_source_value FROM person") == [None]


def test_views_mark_theirs_with_a_tag(site):
    def view(**tag):
        columns = [{"name": "id", "path": "gender"}, {"name": "born", "path": "1980", "type": "integer"}]
        columns.append({"name": "called", "path": "name.family.first()", **tag})
        site.write(
            "include/rules/own/views/people.json", json.dumps({"resource": "Patient", "select": [{"column": columns}]})
        )
        found = checked(site)
        return [each.where for each in found.warnings], [each.line for each in found.problems]

    site.partner(source={"type": "fhir-files"})
    site.rules(value("people.called"))
    assert view() == (["people.called"], [])
    assert view(tag=[{"name": "identifier", "value": "yes"}]) == ([], [7])
    assert view(tag=[{"name": "identifier", "value": "no"}]) == ([], [])


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_built_in_sets_leave_no_lookalike_unmarked(tmp_path, name):
    assert list(unmarked_lookalikes(load_rule_set(tmp_path, name))) == []
