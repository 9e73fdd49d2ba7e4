"""What a link, made or undone, does to the CDM."""

import random
from datetime import date

import pytest

from achilles_tables import assert_same_as_full, refresh
from detl.authoring.tracing.trace_row import trace_row
from detl.errors import DetlError
from detl.operations.removal import remove_partner
from detl.project.folder import Project
from detl.state import history
from kept_quality import EVERY_CHECK, assert_same_as_a_scan, compare_gates
from research_network import ANN, RULES
from seeds import SEEDS
from site_under_test import assert_same_content

pytestmark = pytest.mark.long

BOB = {"given": "Bob", "family": "Ray", "born": "1970-05-06", "sex": "M"}
RELATIVES = """
rule relatives fact_relationship
PRIMARY people | people.id
domain_concept_id_1 = event_domain('people', people.id)
fact_id_1 = event_ref('people', people.id)
domain_concept_id_2 = event_domain('events', 'e' || people.id)
fact_id_2 = event_ref('events', 'e' || people.id)
relationship_concept_id = 0
"""


def test_precedence_decides_the_demographics_whichever_loads_first(new_network):
    given = {
        "north": {"a": {**ANN, "race": 8515, "died": "2021-01-01"}},
        "south": {"x": {**ANN, "sex": "", "died": "2021-02-02"}},
    }
    networks = [new_network(), new_network()]
    for network, order in zip(networks, (given, reversed(given)), strict=True):
        network.settings(precedence=["south", "north"])
        for partner in order:
            network.load(partner, given[partner])
    assert_same_content(*(network.site for network in networks))
    rows = "SELECT person_source_value, gender_concept_id, race_concept_id, death_date FROM person JOIN death USING (person_id)"
    assert network.site.query(rows) == [("x", 8532, 8515, date(2021, 2, 2))]

    network.site.write("detl.yaml", "linkage: {precedence: [north, sooth]}")
    with pytest.raises(DetlError, match=r'no partner "sooth"\. Did you mean "south"'):
        network.site.run("south")
    assert 'no partner "sooth"' in (checked := network.site.cli("check", "south")).stdout + checked.stderr
    assert checked.returncode == 1
    network.settings(precedence=["north"])
    network.site.run("south")
    assert network.site.query(rows) == [("a", 8532, 8515, date(2021, 1, 1))]


def test_a_later_link_moves_records_and_derived_rows_and_a_split_gives_the_ids_back(new_network):
    network = new_network(rules=RULES + RELATIVES)
    site = network.site
    for table in ("condition_occurrence", "condition_era", "observation_period", "death"):
        site.query(f"ALTER TABLE {table} ADD FOREIGN KEY (person_id) REFERENCES person")
    unknown, diagnosis = {"born": "1980-02-03"}, [("ea", "a", "44054006", "2020-01-01")]
    network.load("north", {"a": unknown}, diagnosis)
    covered = {"since": "2020-01-02", "until": "2020-12-31", "died": "2020-12-31"}
    network.load("south", {"x": ANN | covered}, [("ex", "x", "44054006", "2020-01-20")])
    own, ids, apart = network.person_ids(), site.ids(), site.query("SELECT * FROM condition_era ORDER BY person_id")

    network.load("north", {"a": ANN}, diagnosis)
    assert network.person_ids() == {"a": own["a"], "x": own["a"]}
    assert (
        site.column("SELECT person_id FROM death UNION ALL SELECT fact_id_1 FROM fact_relationship") == [own["a"]] * 3
    )
    eras = "SELECT condition_era_start_date, condition_era_end_date, condition_occurrence_count FROM condition_era"
    assert site.query(eras) == [(date(2020, 1, 1), date(2020, 1, 21), 2)]
    periods = "SELECT observation_period_start_date, observation_period_end_date FROM observation_period"
    assert site.query(periods) == [(date(2020, 1, 1), date(2020, 12, 31))]
    assert site.unverified("north") == site.unverified("south") == []
    with site.db() as db:
        assert "person" not in history.status(db, "south", 1).rows  # the shared one counts for north
        traced = trace_row(Project.open(site.home), None, db, "person", str(own["a"]))
    assert (traced.records[0].stored[0].id, traced.partner) == (own["a"], "north")
    assert "a patient of north, south" in traced.notes[0]

    network.load("north", {"a": unknown}, diagnosis)
    assert (network.person_ids(), site.ids()) == (own, ids)
    assert [row[1:6] for row in site.query("TABLE condition_era ORDER BY person_id")] == [row[1:6] for row in apart]
    assert site.column("SELECT fact_id_1 FROM fact_relationship ORDER BY 1") == sorted(own.values())


def test_verify_sees_a_linked_patients_changed_demographics(network):
    network.load("north", {"a": ANN}), network.load("south", {"x": ANN})
    network.deliver("south", {"x": {**ANN, "race": 8515}})
    assert network.site.unverified("south") == ["person"]


def test_removing_a_partner_leaves_the_others_as_if_it_had_never_been(new_network):
    network, alone = new_network(), new_network()
    site = network.site
    network.load("north", {"a": {**ANN, "died": "2021-01-01"}, "b": BOB})
    for each in (network, alone):
        each.load("south", {"x": ANN, "y": {"born": "1990-01-01"}})
    before = network.person_ids()
    assert 'never had a partner "nort". Did you mean "north"?' in site.cli("partner", "remove", "nort").stderr

    (site.home / "include/partners/north.yaml").unlink()
    site.write("detl.yaml", "small_cell_count: 0")
    done = site.cli("partner", "remove", "north")
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "Removed north.")
    assert_same_content(site, alone.site)
    assert site.value("SELECT to_regnamespace('detl_north')") is None
    assert site.count("detl.replaced_row") == site.count("detl.link") == 0
    assert site.value("SELECT count_value FROM results.achilles_results WHERE analysis_id = 1") == 2

    assert network.load("north", {"a": ANN, "b": BOB})["mode"] == "bulk"
    assert network.person_ids() == before


@pytest.mark.parametrize("seed", SEEDS)
def test_any_history_of_links_equals_one_load_of_its_end(new_network, monkeypatch, seed):
    gates, why_full = compare_gates(monkeypatch), []
    chance, daily, bulk = random.Random(seed), new_network(), new_network()
    partners = {name: {} for name in ("north", "south", "west")}
    choices = {
        "card": ["", "", "C1", "C2", "C3"],
        "ssn": ["", "", "999-10-2030", "999-10-2031"],
        "given": ["Ann", "Ann", "Amy"],
        "family": ["Lee", "Kim"],
        "born": ["1980-02-03", "1980-02-03", "1990-01-01"],
        "sex": ["F", "F", "F", ""],
        "home": ["", *["02118"] * 5],
        "race": ["", 8515, 8527],
        "died": ["", "", "2021-01-01", "2022-01-01"],
        "since": ["", "2019-01-01", "2020-03-01"],
    }
    for site, name in ((network.site, name) for network in (daily, bulk) for name in partners):
        site.partner(name)
    events, lines, order, links, own = {}, [], [], 0, {}

    def patient():
        partner = chance.choice(list(partners))
        return partner, f"{partner[0]}{chance.randrange(4)}"

    daily.accepts = bulk.accepts = ["split"]  # decisions may name patients who are still to come
    for step in range(14):
        name = chance.choice(list(partners))
        people = partners[name]
        for id_ in (f"{name[0]}{n}" for n in range(4) if chance.random() < 0.5):
            people[id_] = {"until": "2020-06-30", **{field: chance.choice(some) for field, some in choices.items()}}
            if chance.random() < 0.2:
                del people[id_]
        days = (f"2020-0{chance.randrange(1, 9)}-01" for _ in range(4))
        events[name] = [(f"e{n}", f"{name[0]}{n}", "44054006", day) for n, day in enumerate(days)]
        if chance.random() < 0.3:
            pair = {patient(), patient()}
            lines = [",".join([chance.choice(["link", "split"]), *min(pair), *max(pair)])] * (len(pair) - 1)
            order = chance.sample(list(partners), 2)
        daily.decide(*lines, precedence=order)
        listed = [id_ for id_ in people if step > 6 and chance.random() < 0.2]
        for network in (daily, bulk):
            network.site.write(f"{name}.csv", "\n".join(["patient", *listed]))
        daily.load(name, people, events[name], opt_out=f"{name}.csv", quality_gate=[EVERY_CHECK] if step % 2 else [])
        if step == 9:
            with daily.site.db() as db:
                remove_partner(Project.open(daily.site.home), db, name)
            partners[name] = {}
        links += daily.site.count("detl.link")
        for id_, person in daily.site.query("SELECT person_source_value, person_id FROM detl.person$given"):
            assert own.setdefault(id_, person) == person
        why_full.append(assert_same_as_a_scan(daily.site))
        if step > 7:
            refresh(daily.site)
    bulk.decide(*lines, precedence=order)
    for name in chance.sample(list(events), len(events)):
        bulk.load(name, partners[name], events[name], opt_out=f"{name}.csv")
    for network, name in ((network, name) for network in (daily, bulk) for name in events):
        network.load(name, partners[name], events[name], opt_out=f"{name}.csv")  # who is no longer covered returns
    assert all(gates) and why_full.count(None) > 6
    assert daily.persons() == bulk.persons()
    assert_same_content(daily.site, bulk.site)
    refresh(daily.site)
    assert_same_as_full(daily.site)
    if not links:
        pytest.skip("this seed links nobody")
