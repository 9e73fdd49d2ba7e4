"""What others do during a run: change its files and rules, run too, or read."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from detl.engine.extract.part_writer import PartWriter
from detl.errors import DetlError, PassingError, Refused
from detl.sources.folders import pieces
from fake_fhir import FakeFhir
from fake_partner import DAY, START, patient, small_partner, years
from ordeal import STATE, STEPS, assert_as_bulk, deliver, set_up, take_all, watched
from site_under_test import assert_same_content
from small_clinic import EVENTS, LAYOUT, PEOPLE, VISITS

pytestmark = pytest.mark.long

STATE_OF_ALL = f"SELECT ROW({STATE.removeprefix('SELECT ')})::text"
CHANGES = {
    "cut short": lambda text: text[: len(text) // 2],
    "emptied": lambda text: "",
    "rewritten at the same size": lambda text: text.replace("195", "196"),
    "grown": lambda text: text + "\n" + text,
    "removed": None,
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("kind", ["csv", "fhir-files"])
def test_a_file_that_changes_while_it_is_read_is_read_again(site, new_site, monkeypatch, kind, change):
    def write(site, year):
        if kind == "csv":
            set_up(site, year - 1950)
            return site.home / "data/p/people.csv"
        small_partner(site, kind)
        return site.write("data/p/all.ndjson", "\n".join(json.dumps(patient(f"p{n}", year)) for n in range(30)))

    def absorb(writer, recording):
        monkeypatch.setattr(PartWriter, "absorb", usual)
        path.write_text(CHANGES[change](path.read_text())) if CHANGES[change] else path.unlink()
        usual(writer, recording)

    write(site, 1950)
    site.run()
    path, before, usual = write(site, 1951), site.tables(), PartWriter.absorb
    monkeypatch.setattr(pieces, "PIECE", 200)
    monkeypatch.setattr("detl.sources.tables.csv_reader._LINES", 5)
    monkeypatch.setattr(PartWriter, "absorb", absorb)
    with pytest.raises(PassingError, match=rf"{path.name} (changed while it was read|cannot be read)"):
        site.run()
    assert site.tables() == before

    for each in (site, bulk := new_site()):
        write(each, 1951)
        each.run()
    assert site.query("SELECT year_of_birth, count(*) FROM person GROUP BY 1") == [(1951, 30)]
    assert_same_content(site, bulk)


def test_a_delivery_that_is_replaced_between_two_extract_tasks_is_not_mixed(site, new_site):
    set_up(site)
    take_all(site, STEPS[:2])
    deliver(site, 1)
    take_all(site, STEPS[2:-2])
    assert_as_bulk(site, new_site(), 1)


def edit(site):
    """One rule changes, one goes, one comes, and a code is mapped anew."""
    notes = EVENTS.replace("rule events", "rule again").replace("source_value = events.id", "source_value = 'again'")
    rules = PEOPLE.replace("people.born", "people.born + 5") + EVENTS + notes
    site.rules(rules.replace("visit_occurrence_id = ref(events.visit)", ""))
    site.write("include/mappings.csv", "source_vocabulary_id,source_code,target_concept_id\nSNOMED,59621000,201826")


@pytest.mark.parametrize("after", [1, 3, 5, 7, 8])
def test_rules_that_are_edited_in_the_middle_of_a_run_count_whole(site, new_site, after):
    set_up(site)
    site.run()
    deliver(site, 1)
    with watched(site):
        take_all(site, STEPS[:after])
        edit(site)
        take_all(site, [step for step in STEPS[after:-2] if step != ("compute", "visits")])
    set_up(bulk := new_site(), 1)
    edit(bulk)
    bulk.run()
    assert site.query("SELECT year_of_birth, count(*) FROM person GROUP BY 1") == [(1956, 30)]
    assert site.query("SELECT condition_concept_id, count(*) FROM condition_occurrence GROUP BY 1") == [(201826, 60)]
    assert_same_content(site, bulk)


def test_a_layout_that_is_edited_after_validate_stops_the_run_until_that_is_cleared(site, new_site):
    set_up(site)
    take_all(site, STEPS[:-3])
    site.layout(**{**LAYOUT, "people": "*id born:decimal"})
    with pytest.raises(DetlError, match="Clear this run from its validate task"):
        take_all(site, [("publish",)])
    assert site.count("person") == 0
    take_all(site, STEPS[4:-2])
    assert_as_bulk(site, new_site(), 0)


def test_a_sheet_that_is_half_saved_publishes_nothing(site, new_site):
    set_up(site)
    take_all(site, STEPS[:-3])
    sheet = site.home / "include/rules/own/rules.csv"
    sheet.write_text(sheet.read_text()[:-150])
    with pytest.raises(Refused):
        take_all(site, [("publish",)])
    site.rules(PEOPLE + VISITS + EVENTS)
    take_all(site, [("publish",)])
    assert_as_bulk(site, new_site(), 0)


def test_two_partners_and_a_backfill_at_once(site, new_site):
    def add_partners(site, day):
        small_partner(site, "fhir-server", url=server.url)
        (site.home / "include/rules/own").rename(site.home / "include/rules/tiny")
        site.partner("south", "tiny", {"type": "fhir-server", "url": server.url})
        set_up(site, day)

    with FakeFhir(START) as server:
        add_partners(site, 0)
        server.put(patient("a")), server.put(patient("gone"))
        site.run(), site.run("south")
        server.now += DAY
        server.put(patient("a", 1960)), server.delete("Patient", "gone")
        for back in (1, 2, 3):
            server.put(patient(f"late{back}"), START - 2 * back * DAY)
        deliver(site, 1)
        windows = [{"begin": START - 2 * n * DAY, "end": START - (2 * n - 1) * DAY} for n in (1, 2, 3)]
        with ThreadPoolExecutor(5) as pool:
            runs = [pool.submit(site.run, "south", **window) for window in (*windows, {})] + [pool.submit(site.run)]
        assert [run.result()["state"] for run in runs] == ["published"] * 5
        add_partners(bulk := new_site(), 1)
        bulk.run("south"), bulk.run()
    assert years(site).items() >= {"a": 1960, "late1": 1950, "late2": 1950, "late3": 1950, "p30": 1951}.items()
    assert site.value("SELECT max(watermark) FROM detl.run WHERE partner = 'south'") == server.now
    assert_same_content(site, bulk)


@pytest.mark.parametrize("first_day", [0, 1])
def test_a_reader_with_a_long_transaction_holds_nothing_up_and_keeps_its_view(site, new_site, first_day):
    for day in range(first_day):
        set_up(site, day)
        take_all(site, STEPS)
    set_up(site, first_day)
    name = site.url.rpartition("/")[2]
    with site.db() as reader, reader.transaction():
        site.query(f"ALTER DATABASE {name} SET lock_timeout = '5s'")
        reader.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        names = "SELECT schemaname || '.' || tablename FROM pg_tables WHERE schemaname IN ('cdm', 'results')"
        for table in reader.column(names):
            reader.run(f"SELECT count(*) FROM {table}")
        before = reader.value(STATE_OF_ALL)
        take_all(site, STEPS)
        deliver(site, 2)
        site.run(mode="bulk")
        take_all(site, STEPS)
        assert reader.value(STATE_OF_ALL) == before
    assert_as_bulk(site, new_site(), 2)
