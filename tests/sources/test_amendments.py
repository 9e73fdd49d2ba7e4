"""Of a large snapshot that is written anew only the rows that differ are staged. All else is as if it were read whole."""

import random

import pytest

from detl.authoring.tracing.trace_record import trace_line
from detl.errors import Refused
from detl.sources.tables import amending
from seeds import SEEDS
from site_under_test import assert_same_content
from small_clinic import PEOPLE

NOTES = """
rule notes observation
PRIMARY notes | notes.person, notes.day, occurrence()
WHERE notes.amount IS DISTINCT FROM 0
person_id = ref(notes.person)
observation_concept_id = 0
observation_date = notes.day
observation_type_concept_id = 0
value_as_number = notes.amount
rule latest measurement
PRIMARY notes | notes.person
person_id = ref(notes.person)
measurement_concept_id = 0
measurement_date = coalesce(notes.day, '2020-01-01')
measurement_type_concept_id = 0
value_as_number = notes.amount
"""
LAYOUT = """
table,column,type,key,references,delete_flag,identifier
people,id,text,yes,,,no
people,born,integer,,,,no
people,gone,boolean,,,yes,no
notes,person,text,,people.id,,no
notes,day,date,,,,no
notes,amount,integer,,,,no
notes,remark,text,,,,no
"""
HEADERS = {"people": "id,born,gone", "notes": "person,day,amount,remark"}
SETTINGS = {"validation": "loose", "max_unreadable": 1, "max_deletes": 1, "opt_out": "out.csv"}


@pytest.fixture(autouse=True)
def _small_pieces(monkeypatch):
    monkeypatch.setattr("detl.sources.folders.pieces.PIECE", -1)
    monkeypatch.setattr("detl.sources.tables.csv_reader._LINES", 25)


def set_up(site, rules=PEOPLE + NOTES, **settings):
    site.write("include/rules/own/layout.csv", LAYOUT)
    site.rules(rules)
    site.write("out.csv", "patient")
    site.partner(**{**SETTINGS, "extract_date": "2024-01-01", **settings})


def deliver(site, **tables):
    for name, rows in tables.items():
        site.write(f"data/p/{name}.csv", "").write_text("\n".join([HEADERS[name], *rows, ""]))


def notes(count):
    return [f"a,2020-01-01,{number}," for number in range(1, count + 1)]


def amended(site):
    return site.column("SELECT path FROM detl.part WHERE amends IS NOT NULL AND run = (SELECT max(id) FROM detl.run)")


def amounts_by_line(site):
    return site.query("SELECT detl.line_of(_record, _line), amount FROM detl_p.notes ORDER BY _record")


def outcome(site):
    """What a user sees of a run, and the staged rows in their order."""
    try:
        report = site.run()
    except Refused as refusal:
        return refusal.problems
    rows = "SELECT detl.line_of(_record, _line), to_jsonb(t) - '_record' - '_line' FROM detl_p.{} t ORDER BY _record"
    staged = [site.query(rows.format(name)) for name in ("people", '"people$shadow"', "notes")]
    said = site.query("SELECT path, counts FROM detl.part ORDER BY path")
    remnants = site.count("detl.remnant")
    return [report[name] for name in ("problems", "inputs", "rules", "tables", "rejections")], staged, said, remnants


class History:
    def __init__(self, chance):
        self.chance = chance
        self.tables = {"people": [self.person(n) for n in range(60)], "notes": [self.note() for _ in range(200)]}

    def person(self, number=None):
        pick = self.chance.choice
        born = pick([*range(1950, 1990), "", "soon"])
        return f"p{self.chance.randrange(70) if number is None else number},{born},{pick(['no'] * 20 + ['yes'])}"

    def note(self):
        pick = self.chance.choice
        usual = f"p{self.chance.randrange(62)},{pick(['2020-01-01'] * 9 + ['2020-02-02', ''])},{pick(range(9))},"
        odd = ["", HEADERS["notes"], "Total,,7,", ",,,", usual[:-1], f"{usual},more", f'{usual}"a, b" ', f"{usual}rare"]
        if hasattr(self, "tables"):  # a cell that holds a line which is also a row
            odd.append(f'{usual}"one, two\n{pick(self.tables["notes"]).partition(chr(34))[0]}\nthree"')
        return pick(odd) if self.chance.random() < 0.1 else usual

    def change(self):
        name = self.chance.choice(["people", "notes", "notes"])
        rows, new = self.tables[name], self.person if name == "people" else self.note
        place, count = self.chance.choice([0, len(rows), *range(len(rows))]), self.chance.choice([1, 1, 1, 2, 20])
        kind = self.chance.choice(["insert", "insert", "delete", "update", "move"])
        taken, rows[place : place + count * (kind != "insert")] = rows[place : place + count], []
        if kind == "move":
            place = self.chance.randint(0, len(rows))
        rows[place:place] = taken if kind == "move" else [new() for _ in range(count * (kind != "delete"))]


@pytest.mark.long
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("staging", ["typed", "text"])
def test_any_edits_give_what_reading_whole_gives(new_site, monkeypatch, seed, staging):
    monkeypatch.setattr("detl.sources.tables.alignment._SPACING", 4)
    monkeypatch.setattr("detl.sources.tables.alignment._NEAR", 8)
    monkeypatch.setattr("detl.sources.tables.alignment._LOST", 3)
    chance, site, whole, times = random.Random(f"{seed}{staging}"), new_site(), new_site(), 0
    history, rules = History(chance), PEOPLE + NOTES
    if staging == "text":
        rules = rules.replace("notes.amount", "nullif(notes.amount, '')::int").replace(
            "= people.born", "= nullif(people.born, '')"
        )
        rules = rules.replace("= notes.day", "= nullif(notes.day, '')").replace(
            "(notes.day,", "(nullif(notes.day, ''),"
        )
    whole.take_key_of(site)
    for each in (site, whole):
        set_up(each, rules, staging=staging, accept=["rejected", "waiting", "missing-column", "shared-id"])
    for day in range(8):
        listed = ["patient", *(f"p{number}" for number in range(min(day, 9 - day) * 2))]
        found = []
        for each, share in ((site, 10), (whole, -1)):
            monkeypatch.setattr(amending, "MOST_CHANGED", share)
            each.write("out.csv", "\n".join(listed))
            deliver(each, **history.tables)
            found.append(outcome(each))
        assert found[0] == found[1]
        assert_same_content(site, whole)
        times += len(amended(site))
        for _ in range(chance.randint(3, 8)):
            history.change()
    assert times > 2  # whatever the seed, files were amended
    assert site.unverified() == []
    if times <= 6:
        pytest.skip("this seed amends too few files")


def test_rows_that_move_keep_their_records_and_are_traced_to_their_lines(site):
    set_up(site)
    deliver(site, people=["a,1980,no"], notes=(rows := notes(100)))
    site.run()
    before = site.column("SELECT _record FROM detl_p.notes WHERE amount BETWEEN 60 AND 90 ORDER BY 1")

    rows[50:51], rows[:0] = [], ["a,2020-01-01,500,", "a,,501,"]
    deliver(site, notes=rows)
    assert [each["line"] for each in site.run()["rejections"]] == [3]
    assert site.column("SELECT _record FROM detl_p.notes WHERE amount BETWEEN 60 AND 90 ORDER BY 1") == before
    assert amounts_by_line(site) == [(line, int(row.split(",")[2])) for line, row in enumerate(rows, 2)]
    assert site.column("SELECT value_as_number FROM observation ORDER BY detl_occurrence")[:3] == [500, 1, 2]

    deliver(site, notes=["a,2020-01-01,502,", *rows])
    assert [each["line"] for each in site.run()["rejections"]] == [4]
    with site.db() as db:
        (record,) = trace_line(site.setup(), db, "notes.csv", 14).records
    assert record.origin.line == 14
    assert site.value(f"SELECT amount FROM detl_p.notes WHERE _record = {record.origin.record}") == 10


def test_a_file_that_is_mostly_new_or_has_an_error_is_read_whole(site):
    set_up(site, validation="strict")
    deliver(site, people=["a,1980,no"], notes=notes(100))
    site.run()
    deliver(site, notes=[*notes(50), "a,soon,1,", *notes(100)[50:]])
    with pytest.raises(Refused, match=r"notes.csv line 52 \(day\)"):
        site.run()
    deliver(site, notes=notes(100)[::-1])
    site.run()
    assert (amended(site), amounts_by_line(site)[0]) == ([], (2, 100))
    assert site.count("detl.part_lines WHERE part NOT IN (SELECT id FROM detl.part)") == 0


def test_a_column_that_loses_its_few_values_stops_the_run_and_the_delivery_can_be_taken_back(site):
    rows = [f"a,2020-01-01,{number if number % 10 == 5 else ''}," for number in range(150)]
    set_up(site)
    deliver(site, people=["a,1980,no"], notes=rows)
    site.run()
    before = site.tables()
    deliver(site, notes=["a,2020-01-01,,"] * 150)
    with pytest.raises(Refused, match="had 15 values and now has none"):
        site.run()
    deliver(site, notes=rows)
    site.run()
    assert site.tables() == before

    deliver(site, notes=[*rows, "a,2020-01-01,,"])
    site.run()
    assert (amended(site), site.count("observation")) == (["notes.csv"], 151)


def test_a_rule_that_reads_the_line_gets_the_present_one(site):
    set_up(site)
    deliver(site, people=["a,1980,no"], notes=notes(100))
    site.run()
    for rows in (notes(100)[1:], notes(100)[1:], notes(100)[2:]):
        deliver(site, notes=rows)
        site.run()
        site.rules(PEOPLE + NOTES.replace("value_as_number = notes.amount", "value_as_number = notes.amount - _line"))
    assert site.column("SELECT DISTINCT value_as_number FROM observation") == [1]


@pytest.mark.parametrize(("count", "blank"), [(60, 0), (60, 3), (60, 4), (49, 0), (49, 60), (50, 0)])
def test_totals_are_no_records_wherever_the_pieces_end(site, monkeypatch, count, blank):
    monkeypatch.setattr(amending, "MOST_CHANGED", 10)
    set_up(site)
    for first in (0, 1):
        rows = [f"a,2020-01-01,{first},", *notes(count)[1:], "Total,,7,", "Count,,8,", *[",,,"] * blank]
        deliver(site, people=["a,1980,no"], notes=rows)
        site.run()
        assert amounts_by_line(site) == list(enumerate([first, *range(2, count + 1)], 2))
    assert amended(site) == ["notes.csv"]


@pytest.mark.parametrize("more", [[], ["q,1980,no"]])
def test_a_row_that_an_appended_file_replaced_returns_with_the_next_snapshot(site, more):
    set_up(site)
    deliver(site, people=(people := [f"p{number},1980,no" for number in range(100)]), notes=[])
    site.run()
    (site.home / "data/p/people.csv").unlink()
    later = site.write("data/p/people_2.csv", f"{HEADERS['people']}\np5,1990,no")
    set_up(site, source={"delivery": "append"})
    site.run()

    later.unlink()
    set_up(site)
    deliver(site, people=[*people, *more])
    site.run(allow_deletes=True)
    assert site.column("SELECT year_of_birth FROM person") == [1980] * (100 + len(more))


def test_a_tables_only_file_is_amended_under_a_new_name(site):
    set_up(site)
    deliver(site, people=["a,1980,no"])
    for day, rows in enumerate((notes(100), notes(101)[3:], notes(101)[3:]), 1):
        deliver(site, notes=rows)
        for old in (site.home / "data/p").glob("notes_*"):
            old.unlink()
        (site.home / "data/p/notes.csv").rename(site.home / f"data/p/notes_2024-01-0{day}.csv")
        site.run()
        assert amended(site) == [f"notes_2024-01-0{day}.csv"] * (day > 1)
        assert amounts_by_line(site) == [(line, int(row.split(",")[2])) for line, row in enumerate(rows, 2)]
    assert site.unverified() == []


def test_a_rule_that_fails_names_the_rows_present_line(site):
    set_up(site)
    for rows in (notes(100), notes(100)[3:]):
        deliver(site, people=["a,1980,no"], notes=rows)
        site.run()
    site.rules(PEOPLE + NOTES.replace("= notes.amount", "= 1 / (notes.amount - 50)", 1))
    with pytest.raises(Refused, match=r"notes\.csv line 48\b"):
        site.run()


def test_a_rule_that_reads_the_files_name_sees_the_new_one_in_all_rows(site):
    set_up(site, PEOPLE + NOTES.replace("= notes.amount", "= substring(_file FROM '[0-9]{4}')::integer", 1))
    deliver(site, people=["a,1980,no"], notes=notes(100))
    file = site.home / "data/p/notes.csv"
    for year in (2023, 2024):
        file = file.rename(file.with_name(f"notes_{year}-01-01.csv"))
        site.run()
        assert site.column("SELECT value_as_number FROM observation") == [year] * 100
