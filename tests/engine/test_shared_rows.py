"""Rows that many records give, or that any patient's name bears on, follow a change without a look at all records."""

import random
from collections import Counter

import pytest

from detl.pipeline import steps
from seeds import SEEDS
from small_clinic import PEOPLE

DOCTORS = """
rule doctors provider
PRIMARY claims | claims.doctor
WHERE claims.name <> 'void'
provider_source_value = claims.doctor
provider_name = claims.name
"""
NOTED = """SELECT record, xmin::text FROM detl_p."set_aside$" WHERE outcome = 'duplicate'"""
GIVEN, FAMILY = ["Zebulon", "Wanda", "Orzel"], ["Quixby", "Marker", "Orzel", "Tamsett"]


def deliver(site, files):
    for number, rows in files.items():
        site.write(f"data/p/claims_{number}.csv", "\n".join(["id,doctor,name", *map(",".join, rows)]))
    return site.run(allow_deletes=True)["rules"]["doctors"]


@pytest.fixture
def claims_site(site):
    site.layout(people="*id born:integer", claims="*id doctor name")
    site.rules(PEOPLE + DOCTORS)
    site.partner()
    site.write("data/p/people.csv", "id,born\na,1980")
    return site


def test_a_duplicate_that_comes_or_goes_leaves_the_others_alone(claims_site):
    site, claims = claims_site, [(f"{n}", "d", "Dr One") for n in range(50)]
    deliver(site, {1: claims[:45]})
    before = set(site.query(NOTED))
    assert deliver(site, {2: claims[45:]})["duplicate"] == len(site.query(NOTED)) == 49
    assert len(before) == 44 and before < set(site.query(NOTED))
    assert deliver(site, {2: []})["duplicate"] == 44
    assert set(site.query(NOTED)) == before


@pytest.mark.parametrize("seed", SEEDS)
def test_any_history_of_records_that_share_keys_is_counted_and_decided_as_in_one_load(claims_site, seed):
    site, chance = claims_site, random.Random(seed)
    files = {n: [(f"{n}-{row}", chance.choice("xy"), "Dr One") for row in range(2)] for n in range(8)}
    for _ in range(12):
        number, names = chance.randrange(10), chance.choices(["Dr One", "Dr Two", "void"], [14, 1, 1], k=2)
        files[number] = [(f"{number}-{row}", chance.choice("xyz"), names[row]) for row in range(chance.randrange(3))]
        counts = deliver(site, files)
        rows = [(doctor, name) for number in sorted(files) for _, doctor, name in files[number] if name != "void"]
        last = dict(rows)
        alike = sum(last[doctor] == name for doctor, name in rows)
        assert dict(site.query("SELECT provider_source_value, provider_name FROM provider")) == last
        expected = {"loaded": len(last), "duplicate": alike - len(last), "conflict": len(rows) - alike}
        assert {name: counts[name] for name in expected} == expected
        staged = "SELECT _record FROM detl_p.claims"
        assert site.count(f"({NOTED} AND record IN ({staged})) AS n") == expected["duplicate"]


@pytest.mark.parametrize("seed", SEEDS)
def test_any_history_withholds_the_names_that_are_a_patients_now(site, seed):
    chance, people = random.Random(seed), {"Patient": {}, "Practitioner": {}}
    site.partner(rules="fhir-r4")
    for day in range(10):
        for _ in range(chance.randint(1, 2) if day else 12):
            kind = chance.choices(list(people), [3, 1])[0]
            id_, given = f"{chance.randrange(8)}", chance.choice(GIVEN)
            family = chance.choice([each for each in FAMILY if each != given])
            people[kind][id_] = given, family, chance.choice(["Quixby", "Acworth"])
            if chance.random() < 0.2 and id_ != "0":
                del people[kind][id_]
        for kind, of_kind in people.items():
            for id_ in map(str, range(8)):
                site.write_ndjson(
                    f"data/p/{kind}-{id_}.ndjson", [resource(kind, id_, *of_kind[id_])] if id_ in of_kind else []
                )
        site.run(allow_deletes=True)
        patients = people["Patient"].values()
        names = [{given, family} for given, family, _ in patients]
        shown = [
            None if {given, family} in names else f"{given} {family}"
            for given, family, _ in people["Practitioner"].values()
        ]
        assert Counter(site.column("SELECT provider_name FROM provider")) == Counter(shown)
        towns = {town for _, family, town in patients if family != town}
        assert set(site.column("SELECT city FROM location WHERE city IS NOT NULL")) == towns


def resource(kind, id_, given, family, town):
    own = {"birthDate": "1970", "address": [{"city": town, "state": "NH"}]} if kind == "Patient" else {}
    return {"resourceType": kind, "id": id_, "name": [{"given": [given], "family": family}], **own}


def test_erased_patients_who_change_places_are_noticed(site):
    """Their files' numbers add up to the same before and after."""
    names = dict(
        enumerate(
            ["Anna Berg", "Bodo Lark", "Cora Dietz", "Dirk Ebert", "Wanda Marker", "Fred Gosch", "Zebulon Quixby"], 1
        )
    )
    site.partner(rules="fhir-r4", opt_out="out.csv")
    site.write_ndjson("data/p/0.ndjson", [resource("Practitioner", f"d{n}", *names[n].split(), "") for n in (5, 7)])
    for present, out, shown in (({1, 2, 3, 4, 5, 6}, (5, 6), 7), ({1, 2, 3, 4, 7}, (4, 5, 6, 7), 5)):
        site.write("out.csv", "\n".join(["patient", *(f"p{n}" for n in out)]))
        for n in present:
            site.write_ndjson(f"data/p/{n}.ndjson", [resource("Patient", f"p{n}", *names[n].split(), "Acworth")])
        for n in names.keys() - present:
            (site.home / f"data/p/{n}.ndjson").unlink(missing_ok=True)
        site.run(allow_deletes=True)
        assert site.column("SELECT provider_name FROM provider WHERE provider_name IS NOT NULL") == [names[shown]]


def test_a_session_keeps_no_temporary_table_that_would_hide_a_sites_own(claims_site):
    deliver(claims_site, {1: [("1", "d", "Dr One")]})
    claims_site.write("data/p/claims_2.csv", "id,doctor,name\n2,e,Dr Two")
    with claims_site.db() as db:
        steps.run_all(claims_site.setup(), db)
        kept = db.column("SELECT relname FROM pg_class WHERE relnamespace = pg_my_temp_schema()")
    assert kept and all(name.endswith("$") for name in kept)


def test_of_equal_records_that_are_rejected_the_last_is_named(claims_site):
    claims_site.rules(PEOPLE + DOCTORS + "year_of_birth = CASE claims.doctor WHEN 'd' THEN 1e12 END")
    deliver(claims_site, {1: [(f"{n}", doctor, "Dr One") for n, doctor in enumerate("ddxy")]})
    claims_site.write("data/p/claims_2.csv", "id,doctor,name\n5,d,Dr One")
    assert [(each["file"], each["line"]) for each in claims_site.run()["rejections"]] == [("claims_2.csv", 2)]
