import threading

import pytest

from detl.sample.hospital import Hospital
from site_under_test import assert_same_content
from small_clinic import deliver, set_up

TABLES = ("person", "visit_occurrence", "condition_occurrence", "observation_period", "condition_era")


@pytest.mark.long
def test_runs_that_update_every_record_take_no_id(site):
    set_up(site)
    largest = []
    for number in range(11):
        day, code = f"{1900 + number}-01-01", ("44054006", "59621000")[number % 2]
        deliver(
            site,
            people=f"a,{1700 + number} b,{1750 + number}",
            visits=f"v,a,{day} w,b,{day}",
            events=f"e,a,v,{code},{day} f,b,w,{code},{day}",
        )
        changes = site.run()["tables"]
        assert [changes[table]["updated" if number else "created"] for table in TABLES] == [2] * len(TABLES)
        if number in (0, 10):
            largest.append([site.value(f"SELECT max({table}_id) FROM {table}") for table in TABLES])
    assert largest == [[2] * len(TABLES)] * 2


def test_a_bulk_reload_keeps_ids_and_neither_blocks_nor_misleads_a_reader(site):
    def load(year, count):
        deliver(
            site,
            people=" ".join(f"{n},{year}" for n in range(count)),
            visits=" ".join(f"{n},{n},{year}-01-01" for n in range(count)),
        )
        site.run(mode="bulk")

    set_up(site)
    load(1980, 50)
    ids, seen, done = site.ids(), set(), threading.Event()
    state = "SELECT count(*), max(year_of_birth), (SELECT count(*) FROM cdm.observation_period) n FROM cdm.person"

    def poll():
        while not done.wait(0.005):
            seen.update(site.query(state))

    with site.db() as reader, reader.transaction():
        reader.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        assert reader.one(state) == (50, 1980, 50)
        (poller := threading.Thread(target=poll)).start()
        try:
            load(1990, 60)
        finally:
            done.set()
            poller.join()
        assert reader.one(state) == (50, 1980, 50)
    assert seen | set(site.query(state)) == {(50, 1980, 50), (60, 1990, 60)}
    assert ids.items() < site.ids().items()


def test_the_result_does_not_depend_on_the_hosts_or_the_servers_settings(new_site):
    plain, odd = new_site(), new_site()
    for site in (plain, odd):
        site.partner(rules="synthea-csv", timezone="Asia/Tokyo")
        Hospital(5).write_csv(site.home / "data/p")
    plain.run()
    options = "-c TimeZone=America/Lima -c DateStyle=German -c standard_conforming_strings=off -c extra_float_digits=-5"
    assert odd.process("run", "p", TZ="Pacific/Kiritimati", LC_ALL="C", PGOPTIONS=options).returncode == 0
    assert_same_content(odd, plain)
