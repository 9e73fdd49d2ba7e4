"""Which patients become one person."""

import csv
import json
import random
import re
import shutil
from collections import defaultdict
from itertools import combinations

import pytest

from detl.cdm.events import MATCH_FIELDS
from detl.errors import DetlError, Problem
from detl.model.rules import Decision
from detl.operations import deciding
from detl.project.folder import Project
from detl.sample.hospital import Hospital
from detl.sample.insurer import CLAIMS_RULES, Claim, write_members
from detl.state import link_report
from linked_population import registers, who
from research_network import ANN
from seeds import SEEDS

pytestmark = pytest.mark.long

NAMED = {name: ANN[name] for name in ("given", "family", "born", "sex")}
HOUSED = {**NAMED, "home": "02118"}
KATE = {**NAMED, "given": "Katharina", "family": "Schröder", "zip": "50667"}
TWIN = {**ANN, "given": "Amy"}
MAY_BE_A_TWIN = "a newborn without a name may be a twin"

# One patient at each of two partners, and the pass that links them or the doubt that is reported.
# None: no exact pass takes notice of them, and weights do not link them.
PAIRS = {
    "card": (ANN, {"card": " c17", "born": "1980-02-03"}, "member id"),
    "ssn": (ANN, {"ssn": "999102030", "born": "1980-02-03", "family": "Kim"}, "SSN"),
    "ssn without its zero": ({**ANN, "ssn": "012-34-5678"}, {"ssn": "12345678", "born": "1980-02-03"}, "SSN"),
    "name": (
        {**HOUSED, "given": "Zoë", "family": "O'Neß-Ørn"},
        {**HOUSED, "given": "ZOE", "family": "oness orn"},
        "name",
    ),
    "another script": ({**HOUSED, "family": "李"}, {**HOUSED, "family": "李", "home": "02118-1234"}, "name"),
    "one street": ({**NAMED, "home": "14 Elm Street, Apt 2"}, {**NAMED, "home": "14 ELM ST."}, "name"),
    "one further name": ({**NAMED, "further": "Luisa"}, {**NAMED, "further": "LUISA"}, "name"),
    "nothing else": (NAMED, NAMED, "they have nothing else in common"),
    "other homes": (HOUSED, {**NAMED, "home": "02119"}, "they have nothing else in common"),
    "no real home": ({**NAMED, "home": "99999"}, {**NAMED, "home": "99999"}, "they have nothing else in common"),
    "further names": ({**HOUSED, "further": "Luisa"}, {**HOUSED, "further": "Lena"}, "the further given names differ"),
    "further names in the first": (
        {**ANN, "given": "Ann Luisa"},
        {**ANN, "given": "Ann Elena"},
        "the further given names differ",
    ),
    "another initial": ({**ANN, "further": "Luisa"}, {**ANN, "further": "E."}, "the further given names differ"),
    "its initial": ({**ANN, "further": "Luisa"}, {**ANN, "further": "L."}, "member id"),
    "twins on one SSN": (ANN, {**TWIN, "card": ""}, "the given names differ"),
    "numbered twins": ({**HOUSED, "further": "1"}, {**HOUSED, "further": "2"}, "the further given names differ"),
    "no real address": (*[{**NAMED, "home": "none@none.com"}] * 2, "they have nothing else in common"),
    "birth order": ({**ANN, "order": 1}, {**ANN, "order": 2}, "the birth orders differ"),
    **{
        f"placeholder {given} {family}": (*[{**HOUSED, "given": given, "family": family}] * 2, None)
        for given, family in map(
            str.split, ("John Doe", "Ann Test", "REDACTED Lee", "Ann Unknown", "BG Lee", "Max Mustermann")
        )
    },
    "nickname": (ANN, {**ANN, "given": "Annie"}, "SSN"),
    "other characters": ({**ANN, "family": "李"}, {**NAMED, "family": "王"}, None),
    "ssn alone": (ANN, {"ssn": ANN["ssn"], "born": "1981-02-03"}, "a family name is missing"),
    "other sex": (ANN, {**NAMED, "sex": "M"}, None),
    "no sex": ({**NAMED, "sex": "U"}, {**NAMED, "sex": "U"}, None),
    "twins": (NAMED, {**NAMED, "given": "Amy"}, None),
    "newborns": ({**NAMED, "given": "Baby Girl"}, {**NAMED, "given": "BABYGIRL"}, None),
    "unknown birth date": ({**NAMED, "born": "1900-01-01"}, {**NAMED, "born": "1900-01-01"}, None),
    **{
        f"placeholder {value}": ({**NAMED, field: value}, {**NAMED, "given": "Amy", field: value}, None)
        for field, values in (("ssn", "999-99-9999 000-00-0000 123-45-6789 111111111"), ("card", "UNKNOWN 0000 99999"))
        for value in values.split()
    },
    "twins on one card": ({**ANN, "ssn": ""}, TWIN, "the given names differ"),
    "newborn twins on one card": (*[{**ANN, "ssn": "", "given": "Baby Girl"}] * 2, MAY_BE_A_TWIN),
    "a newborn and her named twin": ({**ANN, "ssn": "", "given": "Zwilling 2"}, TWIN, MAY_BE_A_TWIN),
    "a newborn with her SSN": ({**ANN, "given": "Baby Girl"}, ANN, "member id"),
    "a family's card": (ANN, {"card": "C-17", "born": "2010-01-01"}, "the birth dates differ"),
    "namesakes": (ANN, {**NAMED, "ssn": "999-47-8816"}, "the SSNs differ"),
    "namesakes with a card each": (ANN, {**NAMED, "card": "C-18"}, "the member ids differ"),
    "a new card": (ANN, {**ANN, "card": "C-18"}, "SSN"),
    "a slip in the SSN": (ANN, {**NAMED, "ssn": "999-10-2003"}, "weight"),
    "a slip in the family name": (KATE, {**KATE, "family": "Schrodre"}, "weight"),
    "a slip in the given name": (KATE, {**KATE, "given": "Katharnia"}, "weight"),
    "a slip in the birth date": (KATE, {**KATE, "born": "1980-02-08"}, "weight"),
    "day and month": (KATE, {**KATE, "born": "1980-03-02"}, "weight"),
    "swapped names": (KATE, {**KATE, "given": "Schröder", "family": "Katharina"}, "weight"),
    "an umlaut spelt out": (KATE, {**KATE, "family": "Schroeder"}, "weight"),
    "a double name": (KATE, {**KATE, "family": "Kim-Schroeder"}, "weight"),
    "a common nickname": ({**KATE, "given": "Margaret"}, {**KATE, "given": "Peggy"}, "weight"),
    "a new family name": (KATE, {**KATE, "family": "Kim"}, "weight"),
    "twins with like names": ({**KATE, "given": "Maria"}, {**KATE, "given": "Marie"}, "the given names differ"),
    "twins whose names rhyme": ({**KATE, "given": "Tamsin"}, {**KATE, "given": "Ramsin"}, "the given names differ"),
    "twins with rare names and the next SSN": (
        {**KATE, "given": "Zarela", "ssn": "999-10-2030"},
        {**KATE, "given": "Zarella", "ssn": "999-10-2031"},
        "the given names differ",
    ),
    "twins with like names on one card": (
        *({**KATE, "card": "C-9", "given": each} for each in ("Zarela", "Zarella")),
        "the given names differ",
    ),
    "mother and daughter on one card and SSN": (ANN, {**ANN, "born": "2008-11-25"}, "the birth dates differ"),
    "a wrong birth date": (ANN, {**ANN, "born": "1983-11-25"}, "weight"),
    "mother and daughter with one birthday": ({**KATE, "born": "1950-02-03"}, KATE, "the birth dates differ"),
}


def findings(network):
    with network.site.db() as db:
        return link_report.links(db, every=True).pairs


def test_each_pass_links_what_it_should_and_no_more(network):
    outcomes, loaded = {}, None
    for case, (one, other, end) in sorted(PAIRS.items(), key=lambda item: str(item[1][0])):
        if one != loaded:
            network.load("north", {"a": (loaded := one)})
        network.load("south", {"x": other})
        listed = (each for each in findings(network) if end or each.matched_by != "weight")
        found = [each.matched_by if each.is_linked else each.doubt for each in listed]
        outcomes[case] = (found, network.persons() == ["a+x"])
    passes = ("member id", "SSN", "name", "weight")
    expected = {case: ([end] * bool(end), end in passes) for case, (_, _, end) in PAIRS.items()}
    assert outcomes == expected


def test_a_year_of_birth_rules_a_link_out_even_if_the_date_is_not_matched(network):
    network.load("north", {"a": ANN}, match="member_id")
    network.load("south", {"x": {**ANN, "born": "2010-02-03"}}, match="member_id")
    assert [each.doubt for each in findings(network)] == ["the birth dates differ"]


def test_namesakes_are_linked_if_the_project_says_so(network):
    network.load("north", {"a": NAMED}), network.load("south", {"x": NAMED})
    network.settings(link_namesakes=True)
    network.site.run("north")
    assert network.persons() == ["a+x"]


def test_weights_alone_decide_if_the_project_says_so(network):
    network.load("north", {"a": ANN}), network.load("south", {"x": {**ANN, "born": "2008-11-25"}})
    network.settings(family_checks=False)
    network.site.run("north")
    assert network.persons() == ["a+x"]


def test_the_twin_check_is_a_setting(network):
    network.load("north", {"a": ANN}), network.load("south", {"x": {**ANN, "given": "Annie"}})
    assert [(each.is_linked, each.doubt) for each in findings(network)] == [(True, "the given names differ")]
    network.settings(twin_check=["member id", "SSN"])
    network.site.run("north")
    assert network.persons() == ["a", "x"]


def test_twins_at_both_partners_find_their_own(network):
    shared = {"ssn": "999-55-4444"}
    network.load("north", {"a": ANN | shared, "b": TWIN | shared})
    network.load("south", {"x": TWIN | shared, "y": ANN | shared})
    assert network.persons() == ["a+y", "b+x"]
    assert [each.doubt for each in findings(network)] == [None, None]


@pytest.mark.parametrize("sisters", ["north", "south"])
def test_a_short_name_does_not_link_a_twin_whose_sister_has_the_card(network, sisters):
    short = {**KATE, "given": "Zay"}
    lists = {"north": {"a": {**short, "card": "C-9"}}, "south": {"x": short}}
    for partner, patients in lists.items():
        network.load(partner, patients)
    assert network.persons() == ["a+x"]
    network.load(sisters, {**lists[sisters], "y": {**KATE, "given": "Zarela", "card": "C-9"}})
    assert network.persons() == ["a", "x", "y"]
    assert "twins may have one short name" in [each.doubt for each in findings(network)]
    network.load(sisters, lists[sisters])
    assert network.persons() == ["a+x"]


def test_an_ambiguous_match_is_reported_and_decided_in_the_report(network):
    site = network.site
    network.load("north", {"a": ANN, "b": ANN})
    report = network.load("south", {"x": ANN})
    assert network.persons() == ["a", "b", "x"]
    assert "new matches in doubt: 2" in report["problems"][-1]["message"]
    assert site.run("south")["problems"] == []
    assert "not linked by member id, as more than one patient fits" in site.cli("links").stdout

    sheet = site.home / "links.csv"
    assert site.cli("links", "--output", sheet).returncode == 0
    assert not any(value in sheet.read_text() for value in (ANN["card"], ANN["ssn"], "Lee"))
    rows = list(csv.DictReader(sheet.read_text("utf-8-sig").splitlines()))
    (chosen,) = (row for row in rows if row["source_1"] == "people.csv line 3")
    chosen["decision"] = "Link"
    with sheet.open("w", newline="") as file:
        csv.writer(file, delimiter=";").writerows([rows[0], *(row.values() for row in rows)])
    network.settings(decisions="links.csv")
    site.run("north")
    assert network.persons() == ["a", "b+x"]
    assert json.loads(site.cli("links", "--json").stdout)["passes"] == {"decision": 1}
    assert "may hold decisions" in site.cli("links", "--output", sheet).stderr


def test_decisions_override_the_passes_until_they_are_taken_back(network):
    network.load("north", {"a": ANN, "b": {"born": "1950-01-01"}, "c": {"born": "1951-01-01"}})
    network.load("south", {"x": ANN, "y": {"born": "1999-01-01"}})
    before = network.person_ids()
    network.decide("split,north,a,south,x", "link,south,y,north,b", "link,north,b,north,c", "link,south,z,north,a")
    problems = network.site.run("south")["problems"]
    assert network.persons() == ["a", "b+c+y", "x"]
    assert [(each["line"], each["place"]) for each in problems if each["severity"] == "warning"] == [(5, "patient_1")]
    network.decide()
    network.site.run("south")
    assert network.person_ids() == before


def warned(report):
    return [(each["line"], each["place"]) for each in report["problems"] if each["severity"] == "warning"]


@pytest.mark.parametrize(("keys", "place"), [("north,a,south,xx", "patient_2"), ("north,x,south,a", "patient_1")])
def test_a_mistyped_split_stops_the_run_that_would_link_its_patients(network, keys, place):
    network.load("north", {"a": ANN}), network.load("south", {})
    network.decide(f"split,{keys}")
    assert warned(network.site.run("north")) == [(2, place)]
    with pytest.raises(DetlError, match=rf"line 2 \({place}\): no patient has had this key.*--accept split"):
        network.load("south", {"x": ANN})
    assert network.persons() == ["a"]
    network.decide("split,north,a,south,x")
    assert (warned(network.site.run("south")), network.persons()) == ([], ["a", "x"])


def test_a_mistyped_split_of_a_link_that_stands_stops_any_partners_run_until_it_is_accepted(network):
    network.load("north", {"a": ANN}), network.load("south", {"x": ANN})
    network.decide("split,north,a,south,xx")
    for partner in ("north", "south"):
        with pytest.raises(DetlError, match="--accept split"):
            network.site.run(partner)
    network.site.run("north", accept=["split"])
    assert (warned(network.site.run("south")), network.persons()) == ([(2, "patient_2")], ["a+x"])


def test_a_mistyped_split_does_not_keep_another_partner_from_being_removed(network):
    (
        network.load("north", {"a": ANN}),
        network.load("south", {"x": ANN}),
        network.load("west", {"w": {"born": "1950-01-01"}}),
    )
    network.decide("split,north,a,south,xx")
    assert network.site.cli("partner", "remove", "west", "--yes").returncode == 0
    assert network.persons() == ["a+x"]


@pytest.mark.parametrize(
    ("word", "more", "persons"),
    [("split", "", 2), ("split", "link,north,a,south,y", 1), ("link", "", 1), ("link", "split,north,a,south,y", 2)],
)
@pytest.mark.parametrize("was_loaded", [True, False])
def test_a_decision_follows_a_merge_unless_another_says_otherwise(site, was_loaded, word, more, persons):
    def deliver(partner, *patients):
        ssn = {"system": "http://hl7.org/fhir/sid/us-ssn", "value": "999-10-2030"}
        same = {"resourceType": "Patient", "gender": "female", "birthDate": "1980-02-03", "identifier": [ssn]}
        site.write_ndjson(f"data/{partner}/Patient.ndjson", [same | each for each in patients])
        site.run(partner)

    for partner in ("north", "south"):
        site.partner(partner, rules="fhir-r4", match=["ssn", "birth_date"] if word == "split" else [])
    sheet = f"decision,partner_1,patient_1,partner_2,patient_2\n{word},north,a,south,x\n"
    site.write("include/link_decisions.csv", sheet)
    deliver("north", {"id": "a"})
    if was_loaded:
        deliver("south", {"id": "x"})
    site.write("include/link_decisions.csv", sheet + more)
    merged = {"id": "x", "active": False, "link": [{"type": "replaced-by", "other": {"reference": "Patient/y"}}]}
    deliver("south", merged, {"id": "y"})
    assert site.count("person") == persons


def test_a_split_waits_without_a_stop_for_a_patient_who_has_left_or_is_to_come(network):
    others = {f"o{number}": {"born": f"195{number}-01-01"} for number in range(9)}
    network.load("north", {"a": ANN, "b": {"born": "1950-01-01"}})
    network.load("south", {"x": ANN, "y": {"born": "1999-01-01"}, **others})
    network.decide("split,north,a,south,y", "split,north,b,south,later")
    network.load("south", {"x": ANN, **others})
    assert warned(network.site.run("north")) == [(3, "patient_2")]
    assert "a+x" in network.persons()


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["merge,north,secret,south,x"], r"links.csv line 2 \(decision\): expected link, split"),
        (["link,north,secret,south,"], r"line 2 \(patient_2\): the cell is empty"),
        (["link,north,a,north,b", "link,north,b,north,secret", "split,north,secret,north,a"], "line 4: this splits"),
    ],
)
def test_faulty_decisions_are_refused_by_line(network, lines, message):
    network.decide(*lines)
    with pytest.raises(DetlError, match=message) as error:
        network.load("north", dict.fromkeys(("a", "b", "secret"), ANN))
    assert "secret" not in str(error.value)
    assert network.site.count("person") == 0


def test_only_declared_fields_are_stored_and_used(network):
    network.load("north", {"a": ANN}, match=["ssn", "birth_date"])
    network.load("south", {"x": {**ANN, "ssn": ""}})
    network.load("west", {"q": ANN}, match=[])
    assert network.persons() == ["a", "q", "x"]
    assert [each for each in network.site.holding(ANN["ssn"]) if "people" in each] == ["detl_north.people"]
    assert [each for each in network.site.holding(r"\mC-17\M") if "people" in each] == ["detl_south.people"]
    assert network.site.column("SELECT ssn ~ '^[0-9a-f]{32}$' FROM detl.linkage$given WHERE ssn IS NOT NULL") == [True]


@pytest.mark.parametrize(
    ("match", "rules", "message"),
    [
        (["snn"], "own", 'unknown field "snn". Did you mean "ssn"'),
        (["ssn"], "own", "no pass can match by these"),
        (["member_id"], "synpuf", 'member_id under `match`, but no rule of "synpuf" gives it'),
    ],
)
def test_match_fields_that_cannot_work_are_refused(network, match, rules, message):
    network.site.partner(rules=rules, match=match)
    with pytest.raises(DetlError, match=message):
        network.site.run()


def test_a_population_with_twins_and_placeholders_gets_no_false_link(site):
    shutil.copytree(CLAIMS_RULES, site.home / "include/rules/claims")
    lists = registers(3000, ("north", "south", "plan"))
    for name, members in lists.items():
        claims = (Claim(m.member_no, m.member_no, m.covered_from, "SNOMED", m.member_no) for m in members)
        write_members(site.home / "data" / name, members, claims)
        site.partner(name, "claims", match=list(MATCH_FIELDS), skip_scan="source_value")
        site.run(name)
    person = dict(site.query("SELECT condition_source_value, person_id FROM condition_occurrence"))
    everyone = [member for members in lists.values() for member in members]
    assert len(person) == len(everyone)

    def pairs(key):
        groups = defaultdict(list)
        for member in everyone:
            groups[key(member)].append(member.member_no)
        return {pair for group in groups.values() for pair in combinations(group, 2)}

    found, true = pairs(lambda m: person[m.member_no]), pairs(lambda m: who(m.member_no))
    assert found - true == set()
    assert len(found) > 0.75 * len(true)
    assert len(pairs(lambda m: (m.card_no.upper() or m, m.born)) - true) > 20  # twins on one card
    assert len(pairs(lambda m: m.ssn or m) - true) > 1000


def test_the_built_in_sets_link_csv_fhir_and_claims(site):
    hospital, fields = Hospital(6), list(MATCH_FIELDS)
    shutil.copytree(CLAIMS_RULES, site.home / "include/rules/claims")
    hospital.write_csv(site.home / "data/a"), hospital.write_fhir(site.home / "data/b")
    members = hospital.write_claims(site.home / "data/c")
    for name, rules in (("a", "synthea-csv"), ("b", "fhir-r4"), ("c", "claims")):
        site.partner(name, rules, match=fields)
        site.run(name)
    patients = sum(each["resourceType"] == "Patient" for each in hospital.resources())
    assert site.count("person") == patients
    with site.db() as db:
        assert link_report.links(db).patients == {"a": patients, "b": patients, "c": members}


@pytest.mark.parametrize("seed", SEEDS)
def test_links_and_doubts_depend_on_the_data_alone(new_network, seed):
    """Few names, so that values keep crossing the counts at which their weights change and their keys get crowded."""
    chance, daily, bulk = random.Random(seed), new_network(), new_network()
    choices = {
        "given": ["Katharina", "Katharnia", "Kathi", "Zarela", "Zarella"],
        "family": ["Schröder", "Schroder", "Schrodre", "Kim"],
        "born": [f"1980-{month:02}-{day:02}" for month in (2, 3, 11) for day in (2, 3, 25)],
        "zip": ["", "50667", "80331", "20095"],
        "ssn": [
            "",
            "",
            "999-55-4444",
            *(f"999-{chance.randrange(10, 99)}-{chance.randrange(1000, 9999)}" for _ in "123456"),
        ],
        "sex": "F",
    }
    state = {"north": {}, "south": {}, "west": {}}
    for _ in range(9):
        people = state[name := chance.choice(list(state))]
        for id_ in (f"{name}{n}" for n in chance.sample(range(30), 12)):
            people[id_] = {field: chance.choice(values) for field, values in choices.items()}
            if chance.random() < 0.25:
                del people[id_]
        daily.load(name, people, accept=["rejected"])
    for name, people in reversed(state.items()):
        if people:
            bulk.load(name, people)

    def found(network):
        pairs = findings(network)
        return {frozenset((p.patient_1, p.patient_2)): (p.finding, p.weight, p.agreement) for p in pairs}

    assert found(daily) == found(bulk) != {}
    assert daily.persons() == bulk.persons()
    counts = "SELECT key, holders FROM detl.link_count ORDER BY 1"
    assert daily.site.query(counts) == bulk.site.query(counts)


def test_an_opt_out_covers_a_patient_whom_only_weights_link(network):
    network.load("south", {"x": {**KATE, "family": "Schrodre"}, "y": ANN})
    network.site.write("out.csv", "patient\na")
    network.load("north", {"a": KATE, "b": {"born": "1950-01-01"}}, opt_out="out.csv")
    assert network.persons() == ["b", "y"]


def test_deciding_keeps_the_rest_of_a_sheet_and_refuses_what_is_stale_or_contradictory(network):
    network.load("north", {"a": ANN, "b": TWIN}), network.load("south", {"x": KATE})
    network.settings(decisions="links.csv")
    kept = "\ufeffNote;Decision;partner_1;patient_1;partner_2;patient_2\r\nasked;link;north;a;north;b\r\n"
    (sheet := network.site.home / "links.csv").write_bytes(f"{kept};link;south;x;north;a".encode())

    def decide(word, was, *patients):
        pair = Decision(word == "link", patients, Problem("", None, ""))
        with network.site.db() as db:
            deciding.decide(db, Project.open(network.site.home), pair, word, was, "someone")

    with pytest.raises(DetlError, match="would split two patients that other decisions link"):
        decide("split", "", ("north", "b"), ("south", "x"))
    with pytest.raises(DetlError, match="decided meanwhile"):
        decide("split", "", ("north", "a"), ("south", "x"))
    decide("split", "link", ("north", "a"), ("south", "x"))
    assert re.fullmatch(f"{kept};split;north;[-0-9a-f]+;south;[-0-9a-f]+\r\n", sheet.read_bytes().decode())
    network.site.run("south")
    assert network.persons() == ["a+b", "x"]
