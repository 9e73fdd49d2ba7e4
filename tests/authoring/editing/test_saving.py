"""Saving a sheet: beside another author, after a lost reply, and as changes to a built-in one."""

import csv
import random

import pytest

from detl.authoring.editing import drafts
from detl.authoring.editing.merging import merged
from detl.authoring.editing.sheets import Sheet
from detl.errors import EditedMeanwhile, Refused
from detl.rules.sheets.ruleset import rule_sheets
from detl.sample.hospital import Hospital
from small_clinic import set_up


def opened(site, holding=""):
    """The first sheet with that text, and a function that saves it with one cell's text replaced."""
    site.write("detl.yaml", "web_saving: true")
    files = rule_sheets(site.home, site.setup().partner.rules)
    sheet = next(sheet for sheet in map(Sheet, files) if holding in str(sheet.rows))
    version, bases = sheet.version, [sheet.rows]

    def save(old, new):
        bases.append([[new if cell == old else cell for cell in row] for row in bases[-1]])
        with site.db() as db:
            return drafts.save(site.setup(), db, sheet.file, drafts.Edited(bases[-1], version, bases[:-1]))

    return save


@pytest.mark.parametrize("seed", range(20))
def test_changes_to_different_rows_are_all_kept(seed):
    chance, base = random.Random(seed), [[str(n), "a"] for n in range(12)]
    sides = {"mine": [], "theirs": [], "both": []}
    for n, row in enumerate(base):
        who = chance.choice(["mine", "theirs"])
        changed = chance.choice([[], [[row[0], who]], [row, [f"new {n}", who]]]) if n % 2 else [row]
        for side, rows in sides.items():
            rows += changed if side in (who, "both") else [row]
    assert merged(base, sides["mine"], sides["theirs"]) == sides["both"]


def test_two_authors_both_save_unless_they_changed_one_row(site):
    set_up(site)
    path = site.home / "include/rules/own/rules.csv"
    before, (ann, bob, eve) = path.read_text(), (opened(site) for _ in range(3))
    ann("9202", "9201"), bob("32827", "32817")
    with pytest.raises(EditedMeanwhile):
        eve("9202", "9203")
    assert path.read_text() == before.replace("9202", "9201").replace("32827", "32817")


def test_a_save_whose_reply_was_lost_is_not_taken_for_someone_elses(site):
    set_up(site)
    path = site.home / "include/rules/own/rules.csv"
    before, ann = path.read_text(), opened(site)
    ann("9202", "9201"), opened(site)("32827", "32817"), ann("9201", "9203")
    assert path.read_text() == before.replace("9202", "9203").replace("32827", "32817")


def test_a_change_to_a_built_in_rule_makes_a_set_that_holds_only_that(site):
    Hospital(3).write_csv(site.home / "data/p")
    file = site.write(
        "include/partners/p.yaml", "# ours\nsource: {type: csv, path: data/p}\nrules: synthea-csv  # kept\n"
    )
    site.partner("q", "synthea-csv")
    site.run()
    ids, old = site.ids(), "extract(year FROM patients.birthdate)"
    assert opened(site, old)(old, "1900") == "p/rules/changes.csv"
    assert file.read_text() == '# ours\nsource: {type: csv, path: data/p}\nrules: "p"  # kept\n'
    (stored,) = csv.DictReader((site.home / "include/rules/p/rules/changes.csv").read_text().splitlines())
    assert (stored["target_column"], stored["source_value"]) == ("year_of_birth", "1900")
    site.run()
    assert (site.column("SELECT DISTINCT year_of_birth FROM person"), site.ids()) == ([1900], ids)
    assert site.setup("q").partner.rules == "synthea-csv"


def test_a_layout_is_saved_unless_that_breaks_a_rule(site):
    set_up(site)
    opened(site, "identifier")("integer", "decimal")
    assert site.setup().plan.names.rule_set.layout["people"].columns[1].type == "decimal"
    with pytest.raises(Refused, match="would break the rules of p"):
        opened(site, "identifier")("born", "year")
