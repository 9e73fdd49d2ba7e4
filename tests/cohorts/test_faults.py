"""A faulty definition is named with its place, changes nothing, and holds up nothing else."""

import json

from cohort_tables import define, members, persons, refresh
from research_network import ANN

ENTRY = {"CriteriaList": [{"ConditionOccurrence": {"CodesetId": 0}}], "ObservationWindow": {}}
SETS = [{"id": 0, "name": "Diabetes", "expression": {"items": [{"concept": {"CONCEPT_ID": 201826}}]}}]
SOUND = {"ConceptSets": SETS, "PrimaryCriteria": ENTRY}
RULE = {"name": "Prior", "expression": {"Type": "ALL", "CriteriaList": [{"Criteria": {"Deth": {}}}]}}
FAULTS = {
    "comma.json": ('{\n"a": 1,\n}', "comma.json line 3: not valid JSON"),
    "set.json": (json.dumps(SETS[0]["expression"]), "no cohort definition with PrimaryCriteria"),
    "deep.json": ("[" * 100_000, "no cohort definition"),
    "lacking.json": (
        json.dumps(SOUND).replace("201826", "999"),
        '(ConceptSets["Diabetes"].expression.items[0].concept): the vocabulary has no concept 999',
    ),
    "unset.json": (
        json.dumps(SOUND).replace('Id": 0', 'Id": 7'),
        "CriteriaList[0].ConditionOccurrence.CodesetId): there is no concept set 7",
    ),
    "kind.json": (
        json.dumps(SOUND | {"InclusionRules": [RULE]}),
        """(InclusionRules["Prior"]): Circe cannot read it: Could not resolve type id 'Deth'""",
    ),
    "window.json": (
        json.dumps(SOUND).replace("ObservationWindow", "x"),
        "(PrimaryCriteria): a part that Circe needs is missing",
    ),
    "column.sql": (
        "-- A note\nSELECT person_id\nFROM person WHERE yaer > 1",
        'column.sql line 3: column "yaer" does not exist',
    ),
    "concept.sql": (
        "SELECT person_id FROM measurement\nWHERE measurement_concept_id IN (3051825, 3051826)",
        "line 2: the vocabulary has no concept 3051826",
    ),
    "code.sql": (
        "SELECT person_id FROM person, concept WHERE concept_code = '2160-O'",
        'no concept with the code "2160-O"',
    ),
    "clock.sql": (
        "SELECT person_id FROM person\nWHERE birth_datetime < now()",
        "line 2: now gives another result each time",
    ),
    "nobody.sql": ("SELECT 1 AS id", "a whole number that is called person_id"),
    "more.sql": ("SELECT person_id, year_of_birth FROM person", '"year_of_birth" is of the type integer'),
    "empty.sql": ("-- to do", "one query"),
    "quote.sql": ("SELECT 'a", "not closed"),
    "two.sql": ("SELECT person_id FROM person;\nDELETE FROM person", "line 1: a cohort is one query"),
    "delete.sql": ("DELETE FROM death RETURNING person_id", "It can only read"),
    "within.sql": ("WITH d AS (DELETE FROM person RETURNING person_id) TABLE d", "data-modifying"),
    "locking.sql": ("SELECT person_id FROM person FOR UPDATE", "read-only transaction"),
    "setting.sql": (
        "SELECT person_id FROM person, set_config('statement_timeout', '0', false)",
        "set_config() is VOLATILE",
    ),
    "secret.sql": ("SELECT length(inner_key) AS person_id FROM detl.secret", "detl.secret is detl's own"),
    "staging.sql": ("SELECT length(card::text) AS person_id FROM detl_north.people", "detl_north.people is detl's own"),
    "twin.json": (json.dumps(SOUND), ""),
    "twin.sql": ("SELECT person_id FROM person", "the same name"),
    "export.txt": ("{}", "ends in .json or .sql"),
    "latin.sql": ("-- \udce4", "not text in UTF-8"),
}


def test_check_names_each_fault_and_a_run_loads_all_the_same(network):
    site = network.site
    define(site, "sound", SOUND)
    network.load("north", {"a": ANN})
    assert site.cli("check").stdout == "No problems in 1 cohort.\n"
    for name, (text, _) in FAULTS.items():
        (site.home / "include/cohorts" / name).write_bytes(text.encode(errors="surrogateescape"))
    checked = site.cli("check", "north")
    said = {name: "".join(line for line in checked.stdout.splitlines() if f"/{name}" in line) for name in FAULTS}
    assert {name: line for name, line in said.items() if FAULTS[name][1] not in line} == {}
    assert checked.returncode == 1

    network.deliver("north", {"a": ANN, "b": {"born": "1990-01-01"}})
    ran = site.cli("run", "north", "--skip-reports")
    assert (ran.returncode, "The load is published" in ran.stderr, "no concept 999" in ran.stderr) == (1, True, True)
    assert (persons(site, "sound"), site.count("results.detl_cohort"), site.cli("cohorts", "sound").returncode) == (
        "ab",
        2,
        0,
    )


def test_files_as_people_save_them(network):
    site, text = network.site, json.dumps(SOUND, indent="\t")
    files = {
        "Trial (phase 2).JSON": "\ufeff" + text.replace("\n", "\r\n"),
        "webapi.json": json.dumps({"name": "Diabetes", "expression": text}),
        "query.sql": "\ufeff/* 100% */ select Person_Id from CDM.Person -- all; of them\r\n;;\r\n-- done",
        "README.md": "Notes",
        "_draft.sql": "SELEC",
        "query.sql~": "SELEC",
    }
    for name, content in files.items():
        (site.home / "include/cohorts" / name).write_bytes(content.encode())
    network.load("north", {"a": ANN})
    assert {name: persons(site, name) for name in refresh(site)} == dict.fromkeys(
        ["Trial (phase 2)", "query", "webapi"], "a"
    )


def test_an_authors_text_stays_text(network):
    site, text = network.site, "o'x @cdm_database_schema. {a}?{b}; --"
    define(
        site,
        "c",
        {
            "PrimaryCriteria": ENTRY
            | {"CriteriaList": [{"ConditionOccurrence": {"StopReason": {"Text": text[:20], "Op": "contains"}}}]}
        },
    )
    define(
        site,
        "d",
        {
            "PrimaryCriteria": ENTRY
            | {"CriteriaList": [{"ConditionOccurrence": {"StopReason": {"Text": text[20:], "Op": "contains"}}}]}
        },
    )
    network.load("north", {"a": ANN, "b": {"born": "1990-01-01"}})
    for patient, part in (("a", text[:20]), ("b", text[20:])):
        site.query(
            "UPDATE condition_occurrence SET stop_reason = %s WHERE condition_source_value = %s", [part, patient]
        )
    refresh(site)
    assert (persons(site, "c"), persons(site, "d")) == ("a", "b")


def test_a_list_that_fails_stays_but_for_who_opts_out_and_quotes_no_value(network):
    site = network.site
    define(site, "c", "SELECT person_id FROM person WHERE year_of_birth < 2000 OR person_source_value::integer > 0")
    define(site, "writes", "SELECT person_id FROM person WHERE public.sneaky()")
    define(
        site,
        "backwards",
        "SELECT person_id, DATE '2020-02-01' cohort_start_date, DATE '2020-01-01' cohort_end_date FROM person",
    )
    site.query(
        "CREATE FUNCTION public.wipe() RETURNS boolean LANGUAGE sql AS 'DELETE FROM cdm.condition_era; SELECT true'"
    )
    site.query(
        "CREATE FUNCTION public.sneaky() RETURNS boolean STABLE LANGUAGE plpgsql AS 'BEGIN RETURN public.wipe(); END'"
    )
    people = {"a": ANN, "b": {"born": "1990-01-01"}}
    network.load("north", people)
    found = refresh(site)
    assert ("read-only" in found["writes"].error, site.count("condition_era")) == (True, 2)
    assert "with an end before that" in found["backwards"].error

    site.write("out.csv", "patient\nb")
    network.load("north", people | {"Zebulon": {"born": "2010-01-01"}}, opt_out="out.csv")
    error = refresh(site)["c"].error
    assert ("invalid text representation" in error, "Zebulon" in error, len(members(site, "c"))) == (True, False, 1)
    assert site.value("SELECT error FROM results.detl_cohort_definition WHERE cohort_definition_name = 'c'") == error
    assert "is not up to date" in site.cli("cohorts", "c", "--output", site.home / "c.csv").stderr
    assert not (site.home / "c.csv").exists()

    network.load("north", people | {"d": {"born": "1999-01-01"}}, opt_out="out.csv")
    assert (refresh(site)["c"].error, persons(site, "c")) == (None, "ad")


def test_a_slow_query_is_ended_and_not_tried_again_that_day(network):
    site = network.site
    site.write("detl.yaml", "cohorts: {time_limit: 2}")
    define(
        site,
        "a-slow",
        "SELECT person_id FROM person WHERE (SELECT count(*) FROM concept a, concept b, concept c, concept d, concept e) > 0",
    )
    define(site, "quick", "SELECT person_id FROM person")
    network.load("north", {"a": ANN})
    assert ("more than 2 seconds" in refresh(site)["a-slow"].error, persons(site, "quick")) == (True, "a")
    site.query("UPDATE detl.cohort SET error = 'as before' WHERE name = 'a-slow'")
    assert refresh(site)["a-slow"].error == "as before"
    define(site, "a-slow", "SELECT person_id FROM person")
    assert (refresh(site)["a-slow"].error, persons(site, "a-slow")) == (None, "a")
