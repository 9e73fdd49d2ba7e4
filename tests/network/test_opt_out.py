"""Patients who opt out are kept out and erased."""

import random
import re

import pytest

from achilles_tables import assert_same_as_full, refresh
from detl.errors import DetlError
from detl.sample.hospital import Hospital
from detl.state.ledger import OUTCOMES, Ledgers
from fake_fhir import FakeFhir
from research_network import ANN, RULES
from seeds import SEEDS
from site_under_test import assert_same_content
from small_clinic import PEOPLE

pytestmark = pytest.mark.long

ZED = {"given": "Zedekiah", "family": "Zedson", "born": "1911-11-11", "sex": "M", "died": "2021-01-01"}
OF_ZED = "zed|1911"
BY_FLAG = """
rule refusals opt_out
PRIMARY people | people.id
WHERE people.race = 0
patient = people.id
"""


def listing(site, *patients):
    site.write("out.csv", "\n".join(["Patient", *patients]))
    return {"opt_out": "out.csv"}


def consent(patient, **changes):
    return {
        **{"resourceType": "Consent", "id": "c", "status": "active", "patient": patient},
        **{"scope": {"coding": [{"code": "research"}]}, "provision": {"type": "deny"}, **changes},
    }


def assert_accounted(report):
    for counts in (report["rules"][name] for name in ("people", "events")):
        assert counts["records"] == sum(counts[outcome] for outcome in OUTCOMES)


@pytest.mark.parametrize(("key", "typed"), [("001234", "1234"), ("1234", "01234.0"), ("ZED7", "zed7")])
def test_a_key_that_is_nearly_a_patients_stops_the_run(network, key, typed):
    with pytest.raises(DetlError, match=r"out.csv line 3: no patient has this key.*--accept opt-out") as error:
        network.load("north", {"a": ANN, key: ZED}, **listing(network.site, "77", typed))
    assert (network.site.count("person"), typed in str(error.value)) == (0, False)
    listing(network.site, typed, key)
    network.site.run("north")
    assert network.persons() == ["a"]


def test_a_key_that_is_nearly_a_fhir_patients_number_stops_unless_it_is_accepted(site):
    site.partner(rules="fhir-r4", **listing(site, "1234"))
    patient = {"resourceType": "Patient", "id": "a", "birthDate": "1970", "identifier": [{"value": "001234"}]}
    site.write_ndjson("data/p/all.ndjson", [patient])
    with pytest.raises(DetlError, match="leading zeros"):
        site.run()
    site.run(accept=["opt-out"])
    assert site.count("person") == 1


def test_a_listed_patient_is_erased_stays_out_and_returns_with_the_same_id(network):
    site, people = network.site, {"a": ANN, "zed": ZED}
    network.load("north", people, **listing(site))
    before = network.person_ids()
    refresh(site)
    assert len(site.holding(OF_ZED)) > 5

    listing(site, "zed", "nobody")
    report = site.run("north")
    assert (network.persons(), site.holding("zed|1911-11")) == (["a"], [])
    assert site.count("detl.replaced_row") == 0
    assert [report["rules"]["events"][name] for name in ("records", "filtered", "reasons")] == [
        *(2, 1, {"the patient has opted out": 1})
    ]
    assert [each["message"][:37] for each in report["problems"]] == ["no patient has had the key on line 3."]
    assert "erased" in refresh(site).why_full
    assert_same_as_full(site)

    for request in ({}, {"mode": "bulk"}):
        network.deliver("north", {**people, "b": {"born": "1999-01-01", "race": len(request)}}, opt_out="out.csv")
        report = site.run("north", **request)
        assert_accounted(report)
        assert report["rules"]["people"]["records"] == 3
        assert (network.persons(), site.holding("zed|1911-11")) == (["a", "b"], [])
    assert site.unverified("north") == []

    listing(site, "nobody")
    assert site.run("north")["mode"] == "bulk"
    assert network.person_ids()["zed"] == before["zed"]
    assert site.run("north")["mode"] == "incremental"


def test_a_rule_fills_the_list_and_only_what_it_reads_is_kept(new_network):
    network = new_network(rules=RULES + BY_FLAG)
    site = network.site
    network.load("north", {"a": ANN, "z": ZED})
    for _ in range(2):
        assert_accounted(network.load("north", {"a": ANN, "z": {**ZED, "race": 0}}))
        assert (network.persons(), site.holding("zed|1911-11")) == (["a"], [])
        assert site.column("SELECT person FROM detl_north.events") == ["a"]
    network.load("north", {"a": ANN, "z": ZED})
    assert network.persons() == ["a", "z"]


def test_older_versions_filtered_rows_and_what_hangs_on_them_go_too(site):
    site.write(
        "include/rules/own/layout.csv",
        "table,column,type,key,references\npeople,id,text,yes,\npeople,mother,text,,people.id\npeople,note,text,,\n"
        "stays,id,text,yes,\nstays,who,text,,\nstays,note,text,,\nlines,stay,text,,stays.id\nlines,note,text,,\n"
        "homes,resident,text,,\nhomes,note,text,,",
    )
    site.rules("""
        rule people person
        PRIMARY people | people.id
        LEFT JOIN homes | homes.resident = people.id
        gender_concept_id = 0
        year_of_birth = 1980
        race_concept_id = 0
        ethnicity_concept_id = 0
        rule stays specimen
        PRIMARY stays | stays.id
        WHERE stays.id <> 's2'
        person_id = ref(stays.who)
        specimen_concept_id = 0
        specimen_type_concept_id = 0
        specimen_date = '2020-01-01'
    """)
    site.write("data/p/people.csv", "id,mother,note\nz,,ERASE\nz,,ERASE too\nchild,z,KEEP")
    site.write("data/p/stays.csv", "id,who,note\ns1,z,ERASE\ns2,z,ERASE\ns3,child,KEEP")
    site.write("data/p/lines.csv", "stay,note\ns1,ERASE\ns2,ERASE\ns3,KEEP")
    site.write("data/p/homes.csv", "resident,note\nz,ERASE\nchild,KEEP")
    site.partner(**listing(site, "z"))
    site.run()
    assert (site.count("person"), site.count("specimen")) == (1, 1)
    assert site.holding("ERASE( too)?\\M") == []
    assert site.holding("KEEP\\M") == [f"detl_p.{name}" for name in ("homes", "lines", "people", "stays")]


def test_a_publish_that_is_refused_erases_nothing(network):
    site, people = network.site, {f"p{n}": {"born": "1980-01-01"} for n in range(100)}
    network.load("north", people, **listing(site))
    listing(site, *list(people)[:30])
    with pytest.raises(DetlError, match="30 of 100 in person"):
        site.run("north")
    assert site.count("detl_north.people") == site.count("person") == 100
    site.run("north", allow_deletes=True)
    assert site.count("detl_north.people") == site.count("person") == 70


@pytest.mark.parametrize("order", ["north south list", "list north south", "south list north"])
def test_an_opt_out_covers_the_person_at_all_partners(network, order):
    site, bob = network.site, {"born": "1950-01-01"}
    settings = listing(site)
    for step in order.split():
        if step == "south":
            network.load("south", {"x": ANN | ZED, "y": bob})
        elif step == "north":
            network.load("north", {"a": ANN | ZED}, **settings)
        else:
            listing(site, "a")
    site.run("north")
    assert (network.persons(), site.count("death"), site.count("observation_period")) == (["y"], 0, 1)
    with site.db() as db:
        assert [Ledgers(db, name).held_rows()["condition_occurrence"] for name in ("north", "south")] == [0, 1]
    site.run("south")
    assert (site.holding("zed|1911-11"), site.unverified("south"), site.unverified("north")) == ([], [], [])

    network.settings(share_opt_outs=False)
    site.run("south")
    assert network.persons() == ["x", "y"]
    network.settings()
    listing(site)
    site.run("north"), site.run("south")
    assert network.persons() == ["a+x", "y"]


def test_a_second_registration_does_not_end_a_shared_opt_out(network):
    network.load("north", {"a": ANN}, **listing(network.site, "a"))
    for people in ({"x": ANN}, {"x": ANN, "y": ANN}):
        network.load("south", people)
        assert network.persons() == []


def test_the_costs_and_visits_of_a_covered_patient_go_with_them(new_site):
    site, without, hospital = new_site(), new_site(), Hospital(3)
    for each in (site, without):
        hospital.write_csv(each.home / "data/a"), hospital.write_fhir(each.home / "data/b")
        each.partner("b", "fhir-r4", match=["ssn", "birth_date"], **listing(each))
        each.partner("a", "synthea-csv", match=["ssn", "birth_date"])
    site.run("a"), site.run("b")
    for each in (site, without):
        listing(each, hospital.patient_id(0))
        each.run("b", allow_deletes=True)
    without.run("a")
    for table in ("person", "cost", "visit_occurrence", "drug_era", "payer_plan_period"):
        assert (table, site.count(table)) == (table, without.count(table))
    site.run("a")
    assert_same_content(site, without)


def test_verify_does_not_take_the_warehouses_word_for_who_is_out(network):
    site = network.site
    network.load("north", {"a": ANN, "z": ZED}, **listing(site, "z"))
    listing(site)
    assert "person" in site.unverified("north")


def test_a_merge_in_another_table_is_followed_and_let_go(site):
    site.layout(people="*id born:integer", merges="*old new")
    site.rules(
        PEOPLE + "LEFT JOIN merges | merges.old = people.id\nLEFT JOIN merges AS m | m.new = people.id\n"
        "WHERE merges.old IS NULL\n_keys = ARRAY[m.old]"
    )
    site.write("data/p/people.csv", "id,born\nx,1901\ny,1902\nk,1903")
    site.partner(**listing(site, "x"))
    for merges, expected in (("x,y", ["k"]), ("q,r", ["k", "y"]), ("x,k", ["y"])):
        site.write("data/p/merges.csv", f"old,new\n{merges}")
        site.run()
        assert site.column("SELECT person_source_value FROM person ORDER BY 1") == expected


def test_what_the_source_deleted_is_gone_once_achilles_has_seen_it(site):
    patient = {"resourceType": "Patient", "id": "a", "birthDate": "1970"}
    event = {"resourceType": "Condition", "id": "c", "subject": {"reference": "Patient/a"}, "onsetDateTime": "2020"}
    delete = {"resourceType": "Bundle", "entry": [{"request": {"method": "DELETE", "url": "Condition/c"}}]}
    site.partner(rules="fhir-r4", source={"delivery": "append"})
    versions = [event | {"code": {"coding": [{"code": code}]}} for code in ("SECRET1", "SECRET2")]
    for number, resources in enumerate([[patient, versions[0]], [versions[1]], [delete]]):
        site.write_ndjson(f"data/p/{number}.ndjson", resources)
        assert site.cli("run", "p").returncode == 0
        assert [bool(site.holding(f"SECRET{n}")) for n in (1, 2)] == [number == 0, number == 1]


@pytest.mark.parametrize("delivery", ["snapshot", "append"])
@pytest.mark.parametrize("seed", SEEDS)
def test_any_history_of_merges_and_opt_outs_keeps_out_exactly_those_named(site, seed, delivery):
    chance, ids, state = random.Random(seed), "abcdef", {}
    site.partner(rules="fhir-r4", lineage="clear", source={"delivery": delivery}, opt_out="out.csv")
    for day in range(4):
        changes = []
        for id_ in chance.sample(ids, 2 if day else 5):
            other, kind = chance.choice(ids), chance.choice(["replaced-by", "replaces", None, None, None])
            state[id_] = {
                **{"resourceType": "Patient", "id": id_, "birthDate": "1970"},
                "identifier": [{"system": "s", "value": f"{id_}{n}"} for n in chance.sample("123", 2)]
                + [{"value": "shared"}],
                "link": [{"type": kind, "other": {"reference": f"Patient/{other}"}}] if kind and other != id_ else [],
            }
            if chance.random() < 0.15:
                del state[id_]
            changes.append(
                state.get(id_)
                or {"resourceType": "Bundle", "entry": [{"request": {"method": "DELETE", "url": f"Patient/{id_}"}}]}
            )
        events = [
            {
                "resourceType": "Condition",
                "id": id_,
                "subject": {"reference": f"Patient/{id_}"},
                "onsetDateTime": "2020",
            }
            for id_ in ids
        ]
        if delivery == "append":
            site.write_ndjson(f"data/p/{day}.ndjson", [*changes, {"resourceType": "Basic", "id": str(day)}])
        for id_ in ids if delivery == "snapshot" else ():
            site.write_ndjson(f"data/p/{id_}.ndjson", [state.get(id_) or {"resourceType": "Basic", "id": id_}])
        site.write_ndjson("data/p/0-events.ndjson", events)
        if not day % 3:
            listed = [chance.choice(ids) + ending for ending in ("", chance.choice("123"))]
            listing(site, *listed)
        site.run(allow_deletes=True, accept=["waiting"])

        out = {*listed, *(id_ for id_, each in state.items() if any(n["value"] in listed for n in each["identifier"]))}
        merges = [{id_, link["other"]["reference"][-1]} for id_, each in state.items() for link in each["link"]]
        for pair in merges * len(ids):
            out |= pair if pair & out else set()
        assert set(site.column("SELECT id FROM detl_p.condition")) == set(ids) - out
        assert set(site.column("SELECT id FROM detl_p.patient")) == state.keys() - out
        assert state.keys() - out <= set(site.column("SELECT substr(fhir_logical_id, 5) FROM condition_occurrence"))
    assert site.unverified() == []


def test_heidelbergs_patients_go_by_their_latest_broad_consent(site, shared_data):
    site.partner(
        rules="fhir-mii", options="consent", lineage="clear", source={"path": str(shared_data / "mii-heidelberg")}
    )
    site.run()
    loaded = site.column("SELECT person_source_value FROM person")
    # The first has consented again. The other has a refusal and a consent of one day.
    assert (len(loaded), "0001736293" in loaded, "0003165490" in loaded) == (3, True, False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "cannot be read"),
        ("secret\nother", "line 1: .* header"),
        ("patient,x\n,1", "line 2"),
    ],
)
def test_a_list_that_cannot_be_trusted_stops_the_run(network, text, message):
    if text:
        network.site.write("out.csv", text)
    with pytest.raises(DetlError, match=message) as error:
        network.load("north", {"secret": ANN}, opt_out="out.csv")
    assert "secret" not in str(error.value)
    assert network.site.holding("secret\\M,") == []


@pytest.mark.parametrize("named_by", ["record number", "consent", "consent by identifier"])
def test_a_fhir_patient_goes_from_every_view(new_site, named_by):
    site, without, resources = new_site(), new_site(), list(Hospital(3).resources())
    patient = next(each for each in resources if each["resourceType"] == "Patient")
    id_, number = patient["id"], patient["identifier"][0]
    theirs = [each["id"] for each in resources if id_ in str(each)]
    without.partner(rules="fhir-r4")
    without.write_ndjson("data/p/all.ndjson", [each for each in resources if each["id"] not in theirs])
    without.run()

    site.partner(rules="fhir-r4", options="consent", source={"delivery": "append"}, **listing(site))
    site.write_ndjson("data/p/1.ndjson", resources)
    site.run()
    if "consent" in named_by:
        reference = {"identifier": number} if "identifier" in named_by else {"reference": f"Patient/{id_}"}
        site.write_ndjson("data/p/2.ndjson", [consent(reference)])
    else:
        listing(site, f"Patient/{id_}" if named_by == "id" else number["value"])
    for again in ([], [each for each in resources if each["id"] in theirs and each is not patient]):
        site.write_ndjson(f"data/p/3-{len(again)}.ndjson", again)
        site.run(allow_deletes=True)
        assert_same_content(site, without)
        left = site.holding("|".join([*theirs, number["value"]]))
        assert [table for table in left if not re.search("opt_out|research_consent|refusal", table)] == []


def test_a_consent_that_is_taken_back_on_a_server_brings_the_patient_back(site):
    resources = list(Hospital(2).resources())
    reference = {"reference": f"Patient/{Hospital(2).patient_id(0)}"}
    with FakeFhir(Hospital(2).now) as server:
        for each in resources:
            server.put(each)
        site.partner(rules="fhir-r4", options="consent", source={"type": "fhir-server", "url": server.url})
        site.run()
        before = site.content()
        for status, persons in (("active", 1), ("inactive", 2)):
            server.put(consent(reference, status=status))
            site.run(allow_deletes=True), site.run()
            assert site.count("person") == persons
    assert site.content() == before


@pytest.mark.parametrize("seed", SEEDS)
def test_any_history_of_the_list_equals_a_load_without_those_on_it(new_network, seed):
    chance, daily, bulk, ids = random.Random(seed), new_network(), new_network(), "abcdef"
    for _ in range(8):
        people = {id_: {"born": f"198{chance.randrange(3)}-01-01"} for id_ in ids if chance.random() < 0.8}
        events = [(f"e{n}", chance.choice(ids), "44054006", "2020-01-01") for n in range(12)]
        out = chance.sample(ids, chance.randrange(3))
        assert_accounted(daily.load("north", people, events, **listing(daily.site, *out)))
        staged = daily.site.column("SELECT id FROM detl_north.people UNION SELECT person FROM detl_north.events")
        assert not set(staged) & set(out)
        bulk.load("north", {id_: row for id_, row in people.items() if id_ not in out}, events)
        assert_same_content(daily.site, bulk.site)


@pytest.mark.parametrize("was_loaded", [False, True])
def test_a_record_number_in_the_place_of_the_key_stops(site, was_loaded):
    site.partner(opt_out="out.csv"), site.layout(people="*id born:integer mrn!"), site.rules(PEOPLE)
    site.write("data/p/people.csv", "id,born,mrn\n" + "".join(f"p{n},1980,773499{n}\n" for n in range(9)))
    if was_loaded:
        site.write("out.csv", "patient\n"), site.run()
    site.write("out.csv", "patient\np0\n7734991\n")
    with pytest.raises(DetlError, match=r"out.csv line 3: no patient has this key, but one has it as another"):
        site.run()
    site.write("out.csv", "patient\np0\np1\n7734000\n")
    site.run()
    assert site.count("person") == 7


def test_one_record_number_among_strangers_stops_until_it_is_accepted(site):
    site.partner(opt_out="out.csv"), site.layout(people="*id born:integer mrn!"), site.rules(PEOPLE)
    site.write("data/p/people.csv", "id,born,mrn\na,1980,7734991\nb,1980,7734992\n")
    listing(site, "7734991", "5555", "5556")
    for _ in range(2):
        with pytest.raises(DetlError, match=r"out.csv line 2: no patient has this key, but one has it as another"):
            site.run()
    site.run(accept=["opt-out"]), site.run(), site.run(mode="bulk")
    assert site.count("person") == 2
    listing(site, "7734991", "7734992")
    with pytest.raises(DetlError, match=r"unchanged.\nout.csv line 3"):
        site.run()


def test_a_split_of_a_patient_who_was_never_loaded_for_an_opt_out_is_not_mistyped(network):
    out = listing(network.site, "b", "y")
    network.load("north", {"a": ANN, "b": {"born": "1950-01-01"}}, **out)
    network.decide("split,north,b,south,y")
    network.load("south", {"x": ANN, "y": {"born": "1950-01-01"}}, **out)
    assert network.persons() == ["a+x"]


@pytest.mark.parametrize("order", ["south north out", "out south", "north south out south"])
def test_an_opt_out_follows_a_manual_link_to_a_patient_who_was_merged(site, order):
    patient = {"resourceType": "Patient", "birthDate": "1980-02-03"}
    merged = {"id": "x", "active": False, "link": [{"type": "replaced-by", "other": {"reference": "Patient/y"}}]}
    site.write_ndjson("data/north/a.ndjson", [patient | {"id": "a"}])
    site.write_ndjson("data/south/a.ndjson", [patient | each for each in (merged, {"id": "y"}, {"id": "z"})])
    site.partner("north", rules="fhir-r4", opt_out="out.csv"), site.partner("south", rules="fhir-r4")
    site.write("include/link_decisions.csv", "decision,partner_1,patient_1,partner_2,patient_2\nlink,north,a,south,x")
    site.write("out.csv", "patient\n")
    for step in [*order.split(), "north", "south"]:
        if step == "out":
            site.write("out.csv", "patient\na\n")
        site.run("north" if step == "out" else step, allow_deletes=True)
        if step == "out" and order.startswith(("south", "north")):
            assert site.count("person") == 1
    assert site.column("SELECT detl_partner FROM person") == ["south"]
