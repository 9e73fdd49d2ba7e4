"""Deliveries that stop before their publish, and the ways on from there."""

import os
import shutil

import pytest

from detl.errors import DetlError
from small_clinic import EVENTS as EVENT_RULE
from small_clinic import PEOPLE, deliver, set_up

EVENTS = "e,a,,44054006,2020-01-01 f,b,,59621000,2020-02-01"
HEADER = "id,person,visit,code,day,until,vocabulary\n"
DIABETES, HYPERTENSION = 201826, 320128


def conditions(site):
    return site.query("SELECT condition_source_value, condition_concept_id FROM condition_occurrence ORDER BY 1")


def stopped(site, *said):
    """The run fails with these words, changes nothing, and does so again."""
    before = site.tables()
    for _ in range(2):
        with pytest.raises(DetlError) as error:
            site.run()
        assert [text for text in said if text not in str(error.value)] == [], error.value
    assert site.tables() == before


def accepted(site, kind):
    result = site.cli("run", "p", "--accept", kind)
    assert result.returncode == 0, result.stderr
    assert site.run()["tables"] == {}  # what has passed once needs no flag again


def events(count, person="a", day="2020-01-01", start=0):
    return " ".join(f"x{n},{person.format(n)},,44054006,{day}" for n in range(start, start + count))


@pytest.fixture
def clinic(site):
    set_up(site)
    deliver(site, events=EVENTS)
    site.run()
    return site


@pytest.fixture
def inbox(site):
    set_up(site, source={"delivery": "append"})
    deliver(site, events=EVENTS)
    site.run()
    return site


def test_a_renamed_column_stops_until_the_layout_knows_it(clinic):
    ids = clinic.ids()
    clinic.write("data/p/events.csv", HEADER.replace("code", "snomed") + "e,a,,59621000,2020-01-01,,")
    stopped(clinic, "events.csv (code)", "renamed", "also_named", "--accept missing-column")
    assert "events.csv" in clinic.column("SELECT file FROM detl.run_problem WHERE severity = 'error'")
    layout = clinic.home / "include/rules/own/layout.csv"
    lines = [f"{line},{'snomed' * (',code,' in line)}" for line in layout.read_text().splitlines()]
    layout.write_text("\n".join([f"{lines[0]}also_named", *lines[1:]]))
    clinic.run()
    assert conditions(clinic) == [("e", HYPERTENSION)]
    assert clinic.ids().items() <= ids.items()


def test_a_renamed_column_of_a_condition_stops_the_first_load_too(site):
    set_up(site, PEOPLE + EVENT_RULE + "WHERE events.vocabulary IS DISTINCT FROM 'void'")
    for key in "de":
        site.write("data/p/events.csv", HEADER.replace("vocabulary", "state") + f"{key},a,,59621000,2020-01-01,,void\n")
        stopped(site, "events.csv (vocabulary)", "decides what is loaded", "also_named")
    accepted(site, "missing-column")
    site.write("data/p/events.csv", HEADER.replace("vocabulary", "state") + "f,a,,59621000,2020-01-01,,\n")
    site.run()
    assert conditions(site) == [("f", HYPERTENSION)]


def test_a_renamed_column_of_a_condition_stops_when_its_file_first_has_rows(site):
    set_up(site, PEOPLE + EVENT_RULE + "WHERE events.vocabulary IS DISTINCT FROM 'void'")
    site.write("data/p/events.csv", header := HEADER.replace("vocabulary", "state"))
    site.run()
    site.write("data/p/events.csv", header + "d,a,,59621000,2020-01-01,,void\n")
    stopped(site, "events.csv (vocabulary)", "decides what is loaded")


def test_a_renamed_delete_flag_stops_though_it_never_had_a_value(site):
    set_up(site, PEOPLE, source={"delivery": "append"})
    columns = ["table,column,type,key,delete_flag", "people,id,text,yes,", "people,born,integer,,"]
    site.write("include/rules/own/layout.csv", "\n".join([*columns, "people,deleted,boolean,,yes"]))
    site.run()
    site.write("data/p/2024-01-02/people.csv", "id,born,is_deleted\na,1980,1\nc,2000,1\n")
    stopped(site, "people.csv (deleted)", "--accept missing-column")
    site.write("data/p/2024-01-02/people.csv", "id,born,deleted\na,1980,1\nc,2000,1\n")
    site.run()
    assert site.column("SELECT person_source_value FROM person") == ["b"]


@pytest.mark.parametrize(
    ("other", "is_stranger"),
    [("2015,M,,", True), ("2015,F,Kim,Zoe", True), ("1951,F,Lee,Ann", False), ("1950,F,Kim,Zoe", False)],
)
def test_two_patients_with_one_key_stop(site, other, is_stranger):
    set_up(site, PEOPLE, layout={"people": "*id born:integer sex family! given!"})
    site.write("data/p/people.csv", f"id,born,sex,family,given\na,1950,F,Lee,Ann\nb,1990,M,,\na,{other}\n")
    if is_stranger:
        stopped(site, "people.csv line 2 (id): people.csv line 4 seems to be another patient")
        accepted(site, "shared-id")
    site.run()
    assert site.column("SELECT year_of_birth FROM person ORDER BY person_source_value") == [int(other[:4]), 1990]


@pytest.mark.parametrize(("later", "stops"), [("e,b f,b", True), ("e,b f,b g,a g,a", True), ("e,b", False)])
def test_events_whose_keys_repeat_for_other_patients_stop(site, later, stops):
    set_up(site)
    site.write("data/p/people.csv", "id,born\na,1950\nb,1960\n")
    rows = (f"{each},59621000,2020-01-01\n" for each in f"e,a f,a g,a {later}".split())
    site.write("data/p/events.csv", "id,person,code,day\n" + "".join(rows))
    if stops:
        stopped(site, "events.csv line 2 (id): events.csv line 5 has this key for another patient")
        accepted(site, "shared-id")
    site.run()
    assert site.count("condition_occurrence") == 3


def test_one_visit_key_of_two_patients_stops_if_other_rows_get_their_patient_from_it(site):
    joined = EVENT_RULE.replace("ref(events.person)", "ref(visits.person)")
    set_up(site, PEOPLE + joined.replace("domain_id", "JOIN visits | visits.id = events.visit\ndomain_id", 1))
    deliver(site, visits="v,a,2020-01-01 w,a,2020-01-02 v,b,2020-01-01", events="e,a,v,44054006,2020-01-01")
    stopped(site, "visits.csv line 2 (id): visits.csv line 4 has this key for another patient")


@pytest.mark.parametrize(("day", "code", "stops"), [("2020-01-02", 59621000, True), ("2020-01-01", 44054006, False)])
def test_appended_keys_that_start_anew_stop_and_a_merge_of_two_patients_does_not(site, day, code, stops):
    set_up(site, source={"delivery": "append"})
    deliver(site, "data/p/2020-01-01", events=events(10))
    site.run()
    deliver(site, "data/p/2020-01-02", events=events(10, "b", day).replace("44054006", str(code)))
    if stops:
        stopped(site, "has this key for another patient", "So it is for 9 more")
        accepted(site, "shared-id")
    site.run()
    assert (
        site.column("SELECT person_source_value FROM condition_occurrence JOIN person USING (person_id)") == ["b"] * 10
    )


@pytest.mark.parametrize(("count", "day", "stops"), [(10, "02", True), (50, "02", False), (10, "01", False)])
def test_a_key_that_drops_much_of_a_snapshot_stops(site, count, day, stops):
    set_up(site)
    deliver(site, events=f"{events(count)} {events(10, day=f'2020-01-{day}')}")
    if stops:
        stopped(site, "events.csv (id): 10 of its 20 rows would give way")
        accepted(site, "shared-id")
    site.run()
    assert site.count("condition_occurrence") == count


def test_events_that_move_to_another_patient_within_an_appended_file_pass(site):
    set_up(site, source={"delivery": "append"})
    deliver(site, "data/p/2020-01-01", events=f"{events(3)} {events(3, 'b')}")
    site.run()
    found = site.column("SELECT person_source_value FROM condition_occurrence JOIN person USING (person_id)")
    assert found == ["b"] * 3


def test_a_bulk_run_does_not_add_up_the_clashes_of_its_deliveries(site):
    set_up(site, source={"delivery": "append"})
    for key, day in (("e", "2020-01-01"), ("f", "2020-01-02")):
        deliver(site, f"data/p/{day}", events=f"{key},a,,44054006,{day} {key},b,,59621000,{day}")
        site.run()
    site.run(mode="bulk")
    assert conditions(site) == [("e", HYPERTENSION), ("f", HYPERTENSION)]


def test_an_emergency_patient_who_is_identified_is_no_other_patient(site):
    layout = {"people": "*id born:integer sex family! given!"}
    set_up(site, PEOPLE, layout=layout, source={"delivery": "append"})
    site.write("data/p/people.csv", "id,born,sex,family,given\na,1900,U,Doe,John\na,1971,M,Weber,Carl\n")
    site.run()
    assert site.column("SELECT year_of_birth FROM person") == [1971]


def test_a_moved_event_passes_if_its_rule_only_joins_other_tables(site):
    set_up(site, f"{PEOPLE}{EVENT_RULE}LEFT JOIN people | people.id = events.person")
    deliver(site, events=f"{events(3)} {events(1, 'b')}")
    site.run()
    assert site.count("condition_occurrence") == 3


def test_a_merge_passes_though_it_changes_columns_that_no_rule_loads(site):
    set_up(
        site,
        layout={"events": "*id person visit code day:date until:date vocabulary at by why"},
        source={"delivery": "append"},
    )
    for day, person in enumerate("ab", 1):
        deliver(site, f"data/p/2020-01-0{day}")
        rows = "".join(f"{each},,,{day},{day},{day}\n" for each in events(10, person).split())
        site.write(f"data/p/2020-01-0{day}/events.csv", HEADER.replace("\n", ",at,by,why\n") + rows)
        site.run()
    assert site.column(
        "SELECT DISTINCT person_source_value FROM condition_occurrence JOIN person USING (person_id)"
    ) == ["b"]


@pytest.mark.parametrize("request_", [("DELETE", "Patient?identifier=urn:mrn|7"), ("PATCH", "Patient/a")])
def test_an_appended_change_that_cannot_be_applied_stops(site, request_):
    site.partner(rules="fhir-r4", source={"delivery": "append"})
    site.write_ndjson("data/p/2024-01-01/a.ndjson", [{"resourceType": "Patient", "id": "a", "birthDate": "1980"}])
    site.run()
    entry = {"request": dict(zip(("method", "url"), request_, strict=True))}
    site.write_ndjson("data/p/2024-01-02/a.ndjson", [{"resourceType": "Bundle", "type": "batch", "entry": [entry]}])
    stopped(site, "of the type Patient may stay as it was")
    accepted(site, "unapplied")


def test_a_renamed_result_stops_a_first_load_since_it_may_deny_its_finding(site):
    set_up(site, f"{PEOPLE}{EVENT_RULE}value_source_value = events.vocabulary")
    deliver(site)
    site.write("data/p/events.csv", HEADER.replace("vocabulary", "response") + "e,a,,44054006,2020-01-01,,no\n")
    stopped(site, "events.csv (vocabulary)", "renamed")


def test_a_renamed_column_stops_a_first_load_if_another_file_fills_it(site):
    set_up(site)
    deliver(site, events=EVENTS)
    site.write("data/p/events_2.csv", HEADER.replace("code", "snomed") + "g,a,,44054006,2020-01-01,,\n")
    stopped(site, "events_2.csv (code)", "renamed")


def test_a_missing_column_can_be_accepted(clinic):
    clinic.write("data/p/events.csv", "id,person,day\ne,a,2020-01-01\nf,b,2020-02-01")
    accepted(clinic, "missing-column")
    assert conditions(clinic) == [("e", 0), ("f", 0)]


def test_a_column_that_never_had_a_value_may_go(clinic):
    clinic.write("data/p/events.csv", "id,person,code,day\ne,a,59621000,2020-01-01\nf,b,59621000,2020-02-01")
    clinic.run()
    assert conditions(clinic) == [("e", HYPERTENSION), ("f", HYPERTENSION)]


def test_an_appended_file_that_lacks_a_column_stops(inbox):
    inbox.write("data/p/events_2.csv", "id,person,day\ne,a,2020-01-01")
    stopped(inbox, "events_2.csv (code)", "--accept missing-column")
    (inbox.home / "data/p/events_2.csv").unlink()
    assert inbox.run()["tables"] == {}


def test_a_column_that_lost_all_its_values_stops(clinic):
    deliver(clinic, events=events(12))
    clinic.run()
    deliver(clinic, events=events(12).replace("44054006", ""))
    stopped(clinic, "events.csv (code)", "had 12 values and now has none")


def test_an_appended_file_that_blanks_a_column_stops(inbox):
    deliver(inbox, "data/p/day2", events=events(12))
    inbox.run()
    deliver(inbox, "data/p/day3", events=events(12).replace("44054006", ""))
    stopped(inbox, "day3/events.csv (code)", "now has none")


@pytest.mark.parametrize(("rows", "said"), [(events(12).replace("44054006", ""), "(code)"), ("", "had 12 records")])
def test_one_of_a_tables_files_that_fails_stops(clinic, rows, said):
    deliver(clinic, "data/p/south", events=events(12))
    clinic.run()
    deliver(clinic, "data/p/south", events=rows)
    deliver(clinic, events=EVENTS.replace("2020", "2021"))
    stopped(clinic, "south/events.csv", said)


@pytest.mark.parametrize(
    ("newest", "other"),
    [
        ("events_2024-02-01.csv", "backup_2023/events_2023-06-01.csv"),
        ("events_2024-01-05T1700.csv", "events_2024-01-05T0900.csv"),
        ("events.csv", "archive/2023/events.csv"),
        ("events_01.01.24.csv", "events_31.12.23.csv"),
    ],
)
def test_the_newest_file_counts_or_the_doubt_is_named(site, newest, other):
    set_up(site, source={"newest_only": True})
    site.write(f"data/p/{newest}", HEADER + "new,a,,44054006,2020-01-01,,")
    site.write(f"data/p/{other}", HEADER + "old,a,,44054006,2020-01-01,,")
    if "2024" in newest:
        site.run()
        assert conditions(site) == [("new", DIABETES)]
    else:
        stopped(site, "Either", newest, other)


@pytest.mark.parametrize("content", [None, HEADER], ids=["no file", "no rows"])
def test_a_small_table_that_goes_stops(clinic, content):
    path = clinic.home / "data/p/events.csv"
    path.write_text(content) if content else path.unlink()
    stopped(clinic, "events.csv", "events had 2 records and now has none", "--accept empty-table")
    deliver(clinic, events=EVENTS)
    assert clinic.run()["tables"] == {}
    path.unlink()
    accepted(clinic, "empty-table")
    assert conditions(clinic) == []


@pytest.mark.parametrize(
    "name",
    [
        "events-2024-02-01.csv",
        "2024-02-01_events.csv",
        "20240201 Events.csv",
        "2024-02-01T10-30-00Z_events.csv",
        "events_v2.csv",
        "new/events.csv",
    ],
)
def test_rival_snapshots_stop_until_the_newest_counts(clinic, name):
    os.utime(clinic.home / "data/p/events.csv", (0, 0))
    clinic.write(f"data/p/{name}", HEADER + "e,a,,59621000,2020-01-01,,")
    stopped(clinic, name, "events.csv", "source.newest_only", "source.ignore", "--accept rival-files")
    clinic.partner(source={"newest_only": True})
    report = clinic.run()
    assert conditions(clinic) == [("e", HYPERTENSION)]
    assert [each["file"] for each in report["problems"] if "newer file" in each["message"]] == ["events.csv"]


@pytest.mark.parametrize("pattern", ["events.csv", "EVENTS.*"])
def test_an_ignored_file_is_not_read(clinic, pattern):
    clinic.write("data/p/events-2024-02-01.csv", HEADER + "e,a,,59621000,2020-01-01,,")
    clinic.partner(source={"ignore": [pattern]})
    clinic.run()
    assert conditions(clinic) == [("e", HYPERTENSION)]


@pytest.mark.parametrize("name", ["events (1).csv", "Copy of events.csv", "events_old.csv", "backup/events.csv"])
@pytest.mark.parametrize("key", ["*id", "id"])
def test_a_copy_stops(site, name, key):
    set_up(site, layout={"events": f"{key} person visit code day:date until:date vocabulary"})
    deliver(site, events=EVENTS)
    site.write(f"data/p/{name}", (site.home / "data/p/events.csv").read_text())
    stopped(site, name, "is a copy of")


def test_rival_snapshots_of_a_table_without_a_key_stop(site):
    set_up(site, layout={"events": "id person visit code day:date until:date vocabulary"})
    deliver(site, "data/p/january", events=events(5))
    deliver(site, "data/p/february", events=events(6))
    stopped(site, "january/events.csv", "february/events.csv")


def test_the_parts_of_one_table_load_together(clinic):
    (clinic.home / "data/p/events.csv").unlink()
    for year in (2019, 2020):
        clinic.write(f"data/p/events_{year}.csv", f"{HEADER}e{year},a,,44054006,{year}-01-01,,")
    clinic.run()
    assert conditions(clinic) == [("e2019", DIABETES), ("e2020", DIABETES)]


@pytest.mark.parametrize("name", ["events_detail.csv", "eventsummary.csv", "events-dictionary-2024.csv"])
def test_a_file_that_only_starts_like_a_table_is_not_read(clinic, name):
    clinic.write(f"data/p/{name}", "id,person,dose,route\ne,a,5,oral")
    report = clinic.run()
    assert (report["tables"], [each["file"] for each in report["problems"]]) == ({}, [name])


def test_mostly_rejected_persons_stop(site):
    set_up(site)
    deliver(site, people="a,1980 b, c, d,")
    stopped(site, "people.csv", "3 of 4 new persons are rejected", "year_of_birth", "--accept rejected")
    accepted(site, "rejected")
    assert site.count("person") == 1


def test_a_day_of_mostly_rejected_events_stops_and_is_taken_back(inbox):
    deliver(inbox, "data/p/day2", events=events(20))
    inbox.run()
    deliver(inbox, "data/p/day3", events="e,a,,44054006 y,a,,44054006 z,a,,44054006")
    stopped(inbox, "day3/events.csv", "3 of 3 new events are rejected")
    shutil.rmtree(inbox.home / "data/p/day3")
    report = inbox.run()
    assert report["tables"] == {}
    assert any("taken back" in each["message"] for each in report["problems"])


@pytest.mark.parametrize(
    ("person", "cause"), [("A", "differ from loaded ones only in case"), ("mrn{}", "named by another key")]
)
def test_events_that_find_no_person_stop(site, person, cause):
    set_up(site)
    deliver(site, events=events(3, person))
    stopped(site, "events.csv", "3 of 3 new events name a patient who is not loaded", cause, "--accept waiting")
    deliver(site, events=events(3))
    site.run()
    assert len(conditions(site)) == 3


def test_events_that_come_before_any_person_wait_and_the_summary_says_so(site):
    set_up(site, source={"delivery": "append"})
    (site.home / "data/p/people.csv").unlink()
    deliver(site, events=EVENTS)
    result = site.cli("run", "p")
    assert (result.returncode, conditions(site)) == (0, [])
    assert "their patient is not: 2. They load with the patient." in result.stdout
    deliver(site, people="a,1980 b,1990")
    site.run()
    assert conditions(site) == [("e", DIABETES), ("f", HYPERTENSION)]


def test_a_new_patients_events_may_come_first(inbox):
    deliver(inbox, "data/p/day2", events=events(15, "c"))
    assert inbox.run()["rules"]["events"]["waiting"] == 15


def test_the_partner_file_accepts_a_kind_for_every_run(site):
    set_up(site, accept=["waiting"])
    deliver(site, events=events(3, "A"))
    report = site.run()
    assert any("name a patient who is not loaded" in each["message"] for each in report["problems"])
    assert site.count("person") == 2
