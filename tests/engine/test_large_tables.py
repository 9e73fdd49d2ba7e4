"""Once a partner's tables are large, a change is found in them through indexes."""

import hashlib
import shutil

import pytest

from detl.cdm.events import MATCH_FIELDS
from detl.errors import Refused
from detl.sample.hospital import Hospital
from detl.sample.insurer import CLAIMS_RULES, Claim, write_members
from detl.system.processes import wait_until
from linked_population import registers
from small_clinic import EVENTS, PEOPLE, deliver

pytestmark = pytest.mark.long

OTHERS = "pg_stat_activity WHERE datname = current_database() AND application_name = 'detl'"


def test_the_first_day_builds_no_index_and_scans_no_large_table(site):
    hospital = Hospital(400, churn=0.005)
    hospital.write_fhir(site.home / "data/p/day-0000")
    site.write("detl.yaml", "workers: 2")
    site.partner(rules="fhir-r4", accept=["waiting"])
    site.run()
    large = "relkind = 'r' AND reltuples > 15000 AND relnamespace::regnamespace::text IN ('cdm', 'detl_p')"
    indexes = f"SELECT indexrelid FROM pg_index JOIN pg_class ON oid = indrelid WHERE {large} ORDER BY 1"
    before = site.column(indexes)
    assert wait_until(lambda: not site.count(OTHERS), 30)
    site.query("SELECT pg_stat_reset()")

    hospital.next_day().write_fhir_changes(site.home / "data/p")
    assert any(site.run()["tables"]["measurement"].values())
    assert wait_until(lambda: not site.count(OTHERS), 30)
    read = dict(site.query(f"SELECT relname, pg_stat_get_tuples_returned(oid) FROM pg_class WHERE {large}"))
    assert {"observation", "measurement"} <= set(read)
    assert ({name: rows for name, rows in read.items() if rows > 100}, site.column(indexes)) == ({}, before)
    assert site.unverified() == []


@pytest.fixture
def clinic(site):
    site.write("detl.yaml", "workers: 2")
    site.layout(people="*id born:integer", events="*id person visit code day:date until:date vocabulary")
    site.rules(PEOPLE + EVENTS + "LEFT JOIN people | people.id = events.visit")
    site.partner()
    return lambda *visits: deliver(
        site,
        people="a,1980",
        events="\n".join(f"{number},a,{each},44054006,2020-01-01" for number, each in enumerate(visits)),
    )


@pytest.mark.parametrize("is_first", [True, False])
def test_a_joined_value_may_be_longer_than_an_index_takes(site, clinic, is_first):
    long = [hashlib.shake_128(bytes(n)).hexdigest(3000) for n in range(2)]
    clinic(*range(6000), *(long[:1] if is_first else ()))
    site.run()
    clinic(*range(6000), *long)
    site.run()
    assert site.count("condition_occurrence") == 6002
    assert site.count("pg_indexes WHERE tablename = 'events' AND indexdef LIKE '%hash (visit)%'") == 1


def test_a_publish_that_is_refused_while_indexes_are_built_can_be_repeated(site, clinic):
    clinic(*range(20000))
    site.run()
    site.rules(PEOPLE + EVENTS + "WHERE events.id LIKE '1%'")
    with pytest.raises(Refused, match="8,889 of 20,000"):
        site.run()
    assert site.count("condition_occurrence") == 20000
    site.run(allow_deletes=True)
    assert site.count("condition_occurrence") == 11111


def test_a_rule_is_computed_whole_only_if_much_has_changed(site, clinic):
    def run(changed):
        clinic(*range(1, changed + 1), *[0] * (9000 - changed))
        site.run()
        return site.column("SELECT version = replaced FROM detl.work WHERE rule = 'events'")

    ids = "SELECT condition_source_value, condition_occurrence_id FROM condition_occurrence ORDER BY 1"
    run(0)
    before = site.query(ids)
    assert (run(6000), run(6010)) == ([True], [False])
    assert (len(before), site.query(ids)) == (9000, before)
    assert site.unverified() == []


def test_a_first_load_does_not_scan_the_marks_once_for_each_patient(site):
    shutil.copytree(CLAIMS_RULES, site.home / "include/rules/claims")
    members = registers(1000, ("north", "south", "plan"))["plan"]
    claims = (Claim(m.member_no, m.member_no, m.covered_from, "SNOMED", m.member_no) for m in members)
    write_members(site.home / "data/p", members, claims)
    site.partner(rules="claims", match=list(MATCH_FIELDS), skip_scan="source_value")
    site.run()
    assert wait_until(lambda: not site.count(OTHERS), 30)
    assert 0 < site.query("""SELECT pg_stat_get_numscans('detl_p."marks$"'::regclass)""")[0][0] < len(members) / 2
