"""Tokens that a partner makes in the place of its patients' identifiers."""

import csv
import random
import re
import shutil

import pytest

from detl.cdm.events import MATCH_FIELDS
from detl.db.connections import Connection
from detl.errors import DetlError
from detl.model.tokens import FIELDS, token
from detl.sample.hospital import Hospital
from detl.state.pseudonym_key import blocks
from research_network import ANN, SECRET
from seeds import SEEDS

COLUMNS = dict(zip(FIELDS, ("card", "ssn", "given", "further", "family", "zip", "home"), strict=True))
KATE = {"given": "Katharina", "family": "Schröder", "born": "1980-02-03", "sex": "F", "zip": "50667"}
BILL = {"given": "William", "family": "Okafor", "born": "1955-06-07", "sex": "M", "home": "14 Elm Street"}
NORTH = {"a": ANN, "b": KATE, "c": BILL, "d": {**KATE, "given": "Maria", "born": "2001-01-05"}}
SOUTH = {
    "w": {**ANN, "card": "", "family": "Kim"},
    "x": {**KATE, "family": "Schrodre"},
    "y": {**BILL, "given": "Bill", "home": "14 ELM ST."},
    "z": {**KATE, "given": "Marie", "born": "2001-01-05"},
}
WORDS = [
    "Ann",
    "Müller",
    "Mueller",
    "O'Neß",
    "Ørn",
    "van",
    "der",
    "Bill",
    "Chris",
    "Baby",
    "Girl",
    "Twin",
    "Doe",
    "Test",
    "李",
    "Иван",
    "Jr",
    "L.",
    "x",
    "14",
    "Elm",
    "Street",
    "Hauptstraße",
    "Apt",
    "#2",
    "a@b.org",
    "999-10-2030",
    "12345678",
    "000-00-0000",
    "02118",
    "02118-1234",
    "99999",
    "C-17",
    "(617) 555-0134",
    "Zoë",
    "Æsa",
    "North",
]


def tokenize(site, source, target, kept="id", secret=SECRET, columns=COLUMNS):
    fields = (f"--field={field}={column}" for field, column in columns.items())
    return site.cli(
        "tokens", source, target, "--secret-file", site.write("secret", secret + "\n"), *fields, "--keep", kept
    )


def deliver_tokens(network, partner, people, secret=SECRET, **settings):
    network.deliver(partner, people, **settings)
    folder = network.site.home / "data" / partner
    done = tokenize(
        network.site, folder / "people.csv", copies := folder.with_name("copies"), "id,born,sex,order", secret
    )
    assert done.returncode == 0, done.stderr
    (copies / "people.csv").replace(folder / "people.csv")
    copies.rmdir()


def share_secret(network, secret=SECRET, name="network"):
    network.site.connections[name] = Connection(name, "generic", password=secret)
    network.settings(secret_connection=name)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_token_has_the_facts_that_the_warehouse_makes_of_the_value(site, seed):
    chance, key = random.Random(seed), blocks(SECRET.encode())
    query = "SELECT detl.match_facts(%s::text[], NULL, NULL, %s::text[], 'k', 'k', %s::bytea, %s::bytea)"

    def facts(db, row, *key):
        order = ("member_id", "ssn", "given_name", "family_name", "postal_code", "further_names")
        return set(db.value(query, [[row.get(name) for name in order], [row.get("contact")], *key]) or ())

    with site.db() as db:
        for _ in range(600):
            field, cell = (
                chance.choice(FIELDS),
                chance.choice(" -").join(chance.sample(WORDS, chance.choice((1, 1, 2, 3)))),
            )
            row = {field: cell, **({"contact": cell} if field == "postal_code" else {})}
            made = facts(db, {field: token(field, cell, SECRET.encode())}, None, None)
            expected = facts(db, row, *key) - facts(db, row, None, None)
            assert {each for each in made if not each.startswith("secret ")} == expected, row


@pytest.mark.parametrize("north_has_names", [False, True])
def test_tokens_link_as_names_do(network, north_has_names):
    if north_has_names:
        network.load("north", NORTH)
        share_secret(network)
    else:
        deliver_tokens(network, "north", NORTH)
    deliver_tokens(network, "south", SOUTH)
    text = (network.site.home / "data/south/people.csv").read_text()
    assert not re.search(r"Kim|Schrodre|Bill|Marie|ELM|999-10|50667\b", text)
    network.site.run("south"), network.site.run("north")
    assert network.persons() == ["a+w", "b+x", "c+y", "d", "z"]
    assert network.site.holding(SECRET) == []


def test_a_wrong_secret_and_a_changed_one_are_noticed(network):
    site = network.site
    network.load("north", NORTH)
    deliver_tokens(network, "south", SOUTH, secret=SECRET.upper())
    with pytest.raises(DetlError, match="some patients have tokens and others names"):
        site.run("south")
    share_secret(network)
    with pytest.raises(DetlError, match="not made under the secret"):
        site.run("south")
    share_secret(network, SECRET.upper())
    with pytest.raises(DetlError, match="is not the one that patients were matched under"):
        site.run("north")
    share_secret(network, SECRET.upper(), "renewed")
    site.run("north"), site.run("south")
    assert network.persons() == ["a+w", "b+x", "c+y", "d", "z"]


def test_a_field_that_only_one_partner_replaces_is_noticed(network):
    deliver_tokens(network, "north", {"a": ANN})
    network.site.run("north")
    network.deliver("south", {"x": {"card": ANN["card"], "born": ANN["born"]}})
    with pytest.raises(DetlError, match="some patients have member_id as a token and others in clear"):
        network.site.run("south")


def test_rows_may_all_end_in_a_spare_separator(site):
    def sent(name, rows):
        options = ("--secret-file", site.write("secret", SECRET), "--keep", "id", "--field", "family_name=last")
        site.cli("tokens", site.write(f"{name}.csv", f"id,last\n{rows}"), site.home / name, *options)
        return [path.read_text() for path in site.home.glob(f"{name}/*")]

    assert sent("spare", "1,Quixby,\n2,Orzel,\n") == sent("clean", "1,Quixby\n2,Orzel\n") != []
    assert sent("short", "1,Quixby,\n2,Orzel,\nVasko,\n") == []


def test_an_opt_out_holds_while_partners_turn_to_tokens_and_change_the_secret(network):
    site, south = network.site, {"x": KATE, "y": BILL}
    site.write("out.csv", "patient\nb")
    network.load("north", {"a": ANN, "b": KATE}, opt_out="out.csv"), network.load("south", south)
    for name, secret in (("first", SECRET), ("second", SECRET.upper())):
        share_secret(network, secret, name)
        deliver_tokens(network, "south", south, secret)
        for partner in ("south", "north", "south") if name == "first" else ["south"]:
            site.run(partner)
            assert network.persons() == ["a", "y"]
        deliver_tokens(network, "north", {"a": ANN, "b": KATE}, secret, opt_out="out.csv")
        site.run("north", accept=["secret"])
        assert network.persons() == ["a", "y"]


def test_a_built_in_set_loads_tokens_with_the_same_places(site):
    Hospital(4).write_csv(clear := site.home / "data/a")
    columns = {"ssn": "SSN", "given_name": "FIRST", "family_name": "LAST"}
    (folder := site.home / "data/b").parent.mkdir(exist_ok=True)
    shutil.copytree(clear, folder)
    kept = "Id,BIRTHDATE,DEATHDATE,GENDER,RACE,ETHNICITY,CITY,STATE,COUNTY"
    done = tokenize(
        site, clear / "patients.csv", site.home / "out", kept=kept, columns=columns | {"postal_code": "ZIP"}
    )
    assert "as --keep does not name them: DRIVERS, PASSPORT" in done.stdout, done.stderr
    given, sent = (list(csv.DictReader((each / "patients.csv").open())) for each in (clear, site.home / "out"))
    assert [row["BIRTHDATE"] for row in sent] == [row["BIRTHDATE"] for row in given]
    assert all(row["ADDRESS"] for row in given) and not any(row["ADDRESS"] or row["LAT"] for row in sent)
    shutil.copy(site.home / "out/patients.csv", folder)
    site.connections["n"] = Connection("n", "generic", password=SECRET)
    site.write("detl.yaml", "linkage: {secret_connection: n}")
    for name in "ab":
        site.partner(name, "synthea-csv", match=[each for each in MATCH_FIELDS if each != "member_id"])
        site.run(name)
    assert site.count("detl.link") == 2 * site.count("person") > 0
    zips = "SELECT zip FROM location WHERE detl_rule = 'homes' AND detl_partner = %s ORDER BY 1"
    assert site.column(zips, ["a"]) == site.column(zips, ["b"]) != []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,given\n1,Quimby,Lee", "line 2: the row has 3 cells"),
        ("1,Quimby", "is a header with the expected column names"),
        ('id,given,note\n1,Ann,"a\n2,Quimby,b\n3,Quimby,c"', "a quote is not closed"),
        ("id,given\n1,detl1.secret-00", "has tokens already"),
    ],
)
def test_a_file_that_could_let_a_name_through_gives_no_copy(site, text, message):
    done = tokenize(site, site.write("in/people.csv", text), site.home / "out", columns={"given_name": "given"})
    assert (done.returncode, (site.home / "out").exists()) == (1, False)
    assert message in done.stderr and "Quimby" not in done.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"family": "Quimby"}', "holds no FHIR resource"),
        ('{"resourceType": "Patient"}\n{"Quimby', "line 2: this is not"),
    ],
)
def test_json_that_could_let_a_name_through_gives_no_copy(site, text, message):
    done = tokenize(site, site.write("in/people.ndjson", text), site.home / "out", columns={})
    assert (done.returncode, (site.home / "out").exists()) == (1, False)
    assert message in done.stderr and "Quimby" not in done.stderr
