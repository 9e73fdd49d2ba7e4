"""The HTML report, read back from its text. What is expected is counted in the rows that the tests put in."""

import random
import re
from collections import Counter
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

import pytest

from detl.db.session import connect
from detl.errors import DetlError
from detl.project.folder import Project
from detl.reports.page.figures import Cell, SmallCells
from detl.reports.page.rendering import render
from detl.reports.quality.choosing import project_checks
from plain_cdm import copy_of, lasting_site
from small_clinic import PEOPLE, deliver, set_up

MARKUP = """<script>alert(1)</script><img src="x">{{ 7 * 7 }} &amp; '"""
NAMES = {1: "Female", 2: "Male", 3: "Rare gender", 4: "White", 5: "Rare disease", 6: "Asthma", 7: "Gout", 8: MARKUP}

# Forty persons: gender, race, year of birth. The first six have died.
PERSONS = [(1 if n < 22 else 2 if n < 38 else 3, 4 if n < 30 else 0, 1955 if n < 10 else 1975) for n in range(40)]
# Person, concept, day, source value. The rare disease has many rows but two persons, and alone has rows in July.
CONDITIONS = [
    *((n % 20, 6, "2020-01-10", "a") for n in range(50)),
    *((n, 8, "2020-03-10", "b") for n in range(30)),
    *((n, 7, "2020-04-10", "c") for n in range(8)),
    *((n % 2, 5, "2020-07-10", "d") for n in range(37)),
    *((n, 0, "2020-01-20", f"unknown {n % 7}") for n in range(25)),
]
# One person has all unmapped drugs, one all mapped observations, and three have all measurements.
DRUGS = [*((n, 6, "2020-01-10", "a") for n in range(12)), *((0, 0, "2020-01-10", f"x{n}") for n in range(19))]
OBSERVATIONS = [*((n, 0, "2020-01-10", "a") for n in range(20)), *[(0, 6, "2020-01-10", "b")] * 13]
MEASUREMENTS = [(n % 3, 0, "2020-01-10", "a") for n in range(43)]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.html, self.builder = html, TreeBuilder()
        self.feed(html)
        self.root = self.builder.close()

    def handle_starttag(self, tag, attributes):
        self.builder.start(tag, dict(attributes))
        if tag == "meta":
            self.builder.end(tag)

    def handle_endtag(self, tag):
        assert self.builder.end(tag).tag == tag

    def handle_data(self, data):
        self.builder.data(data)

    def section(self, name):
        return self.root.find(f".//section[@id='{name}']")

    def figure(self, section, title):
        (found,) = (each for each in self.section(section).iter("figure") if each[0].text.strip() == title)
        return found


def text(element):
    return " ".join(" ".join(element.itertext()).split())


def rows(element):
    """The cells that hold text, by each row's heading."""
    found = (row for row in element.iter("tr") if row[0].get("scope") == "row")
    return {" ".join(row[0].text.split()): list(filter(None, map(text, row[1:]))) for row in found}


def bars(figure):
    return {label: int(count) for label, count in (each.text.split(": ") for each in figure.iter("title"))}


def rendered(site, **settings):
    project = Project.open(site.home)
    with connect(site.url) as db:
        return Page(render(db, project.settings.model_copy(update=settings), project_checks(project)))


def insert(site, table, columns, values):
    places = ", ".join([f"({', '.join(['%s'] * len(values[0]))})"] * len(values))
    site.query(f"INSERT INTO {table} ({columns}) VALUES {places}", [cell for row in values for cell in row])


@pytest.fixture(scope="module")
def clinic(_server, tmp_path_factory):
    with lasting_site(_server, tmp_path_factory.mktemp("clinic")) as site:
        insert(site, "concept", "concept_id, concept_name", [(0, "None"), *NAMES.items()])
        insert(site, "cdm_source", "cdm_source_name, vocabulary_version", [(f"</title>{MARKUP}", "<b>v5</b>")])
        persons = [(n, *each) for n, each in enumerate(PERSONS)]
        insert(site, "person", "person_id, gender_concept_id, race_concept_id, year_of_birth", persons)
        insert(site, "death", "person_id, death_date", [(n, "2021-01-01") for n in range(6)])
        for table, start, values in (
            ("condition_occurrence", "condition_start", CONDITIONS),
            ("drug_exposure", "drug_exposure_start", DRUGS),
            ("observation", "observation", OBSERVATIONS),
            ("measurement", "measurement", MEASUREMENTS),
        ):
            prefix = table.partition("_")[0]
            insert(site, table, f"person_id, {prefix}_concept_id, {start}_date, {prefix}_source_value", values)
        yield site


@pytest.fixture(scope="module")
def whole(clinic):
    return rendered(clinic, small_cell_count=0)


@pytest.fixture(scope="module")
def guarded(clinic, tmp_path_factory):
    """As the command writes it, with the default small cell count of 5."""
    path = tmp_path_factory.mktemp("report") / "our report.html"
    done = clinic.cli("report", "-o", path)
    assert (done.returncode, str(path) in done.stdout) == (0, True)
    return Page(path.read_text(encoding="utf-8"))


def test_the_population_is_counted(whole):
    assert text(whole.root.find(".//dl")).startswith("Persons 40 Visits and events shown 257 ")
    assert bars(whole.figure("population", "Decade of birth")) == {"1950s": 10, "1970s": 30}
    assert list(rows(whole.figure("population", "Gender")).items()) == [
        ("Female (1)", ["22"]),
        ("Male (2)", ["16"]),
        ("Rare gender (3)", ["2"]),
    ]
    assert rows(whole.figure("population", "Race")) == {"White (4)": ["30"], "Unmapped (0)": ["10"]}
    assert rows(whole.figure("population", "Deaths")) == {"No death recorded": ["34"], "Died": ["6"]}


def test_density_concepts_and_mapping_are_counted(whole):
    density = whole.figure("density", "condition_occurrence")
    assert bars(density) == Counter(day[:7] for _, _, day, _ in CONDITIONS)
    heights = [float(each.get("height")) for each in density.iter("rect")]
    assert [height / max(heights) for height in heights] == pytest.approx([1, 30 / 75, 8 / 75, 37 / 75], abs=0.001)
    counts = Counter(concept for _, concept, _, _ in CONDITIONS if concept)
    assert list(rows(whole.figure("concepts", "condition_occurrence")).items()) == [
        *((f"{NAMES[concept]} ({concept})", [str(count)]) for concept, count in counts.most_common()),
        ("Other, unmapped or suppressed", ["25"]),
    ]
    assert rows(whole.section("mapping")) == {
        "condition_occurrence": ["30", "150", "83.3%", "25", "11", "7"],
        "drug_exposure": ["12", "31", "38.7%", "19", "20", "19"],
        "measurement": ["3", "43", "0%", "43", "1", "1"],
        "observation": ["20", "33", "39.4%", "20", "2", "1"],
    }


def test_failed_checks_are_listed_and_add_up(whole):
    categories, failed = (rows(table) for table in whole.section("quality").iter("table"))
    unmapped = failed["standardConceptRecordCompleteness drug_exposure.drug_concept_id"]
    assert unmapped == ["convention", "19", "31", "61.3%", "5%"]
    assert failed["isRequired person.ethnicity_concept_id"] == ["fatal", "40", "40", "100%", "0%"]
    assert sum(int(counts[1]) for counts in categories.values()) == len(failed)
    fatal = sum(cells[0] == "fatal" for cells in failed.values())
    assert text(whole.root.find(".//dl")).endswith(f"Failed checks {len(failed)} Of those, fatal {fatal}")


def test_a_small_group_is_withheld_with_the_next_smallest(guarded):
    assert "Rare" not in guarded.html
    assert rows(guarded.figure("population", "Gender")) == {"Female (1)": ["22"], "Other or suppressed": ["18"]}
    assert rows(guarded.figure("population", "Deaths"))["Died"] == ["6"]
    assert rows(guarded.figure("concepts", "condition_occurrence")) == {
        "Asthma (6)": ["50"],
        f"{MARKUP} (8)": ["30"],
        "Other, unmapped or suppressed": ["70"],
    }
    density = guarded.figure("density", "condition_occurrence")
    assert bars(density) == {"2020-01": 75, "2020-03": 30}
    assert "Not drawn: 45" in text(density) and "2020-07" not in guarded.html


def test_many_rows_of_few_persons_are_withheld_in_every_section(guarded):
    assert rows(guarded.section("mapping")) == {
        "condition_occurrence": ["30", "150", "83.3%", "25", "11", "7"],
        "drug_exposure": ["12", "31", "suppressed"],
        "observation": ["20", "33", "suppressed"],
    }
    failed = rows(guarded.section("quality"))
    for place in ("drug_exposure.drug_concept_id", "observation.observation_concept_id"):
        assert failed[f"standardConceptRecordCompleteness {place}"] == ["convention", "suppressed", "5%"]
    assert failed["isRequired cdm_source.cdm_holder"] == ["fatal", "suppressed", "0%"]
    assert failed["standardConceptRecordCompleteness condition_occurrence.condition_concept_id"][1:3] == ["25", "150"]
    assert {cells[1] for name, cells in failed.items() if " measurement." in name} == {"suppressed"}
    assert rows(guarded.figure("concepts", "drug_exposure")) == {"Other, unmapped or suppressed": ["31"]}


@pytest.mark.parametrize("seed", range(3))
def test_neither_a_shown_cell_nor_the_rest_is_small(seed):
    chance = random.Random(seed)
    for _ in range(300):
        owners = [set(chance.sample(range(14), chance.randint(1, 12))) for _ in range(chance.randint(1, 5))]
        shown = SmallCells(5).shown(Cell(key, 2 * len(each), len(each)) for key, each in enumerate(owners))
        rest = set().union(*(each for key, each in enumerate(owners) if key not in {cell.key for cell in shown}))
        assert all(cell.persons > 5 for cell in shown)
        assert not shown or not 0 < len(rest) <= 5
        assert len(shown) >= sum(len(each) > 5 for each in owners) - 1


def test_text_from_the_data_stays_text_and_the_page_needs_nothing_else(guarded):
    assert guarded.root.find(".//h1").text == f"</title>{MARKUP}"
    assert "<b>v5</b>" in text(guarded.root.find(".//header"))
    elements = list(guarded.root.iter())
    assert {"script", "img", "b", "link", "iframe", "object"}.isdisjoint(each.tag for each in elements)
    links = [value for each in elements for name, value in each.items() if name.endswith(("href", "src"))]
    assert links == [f"#{each.get('id')}" for each in guarded.root.iter("section")]
    assert not re.search(r"url\(|@import|https?:", guarded.html)
    assert "unknown 1" not in guarded.html  # a source value


def test_a_long_history_is_drawn_by_year_and_a_wild_date_is_left_out(clinic, databases, tmp_path):
    site = copy_of(clinic, databases, tmp_path)
    for concept, day in {8: "2005-05-05", 7: "9999-12-31"}.items():
        site.query(
            "UPDATE condition_occurrence SET condition_start_date = %s WHERE condition_concept_id = %s", [day, concept]
        )
    density = rendered(site).figure("density", "condition_occurrence")
    assert (bars(density), "Not drawn: 8" in text(density)) == ({"2005": 30, "2020": 112}, True)


def test_an_empty_or_partial_cdm_has_a_report(databases, tmp_path):
    with lasting_site(databases, tmp_path, "5.3") as site:
        site.query("DROP TABLE death, concept, cdm_source; ALTER TABLE measurement DROP measurement_date")
        found = rendered(site)
    assert "too few persons" in text(found.section("population"))
    assert rows(found.section("quality"))["cdmTable death"][0] == "fatal"
    assert "No run of detl is on record" in text(found.section("runs"))


def test_the_last_published_run_is_shown_with_what_it_changed(site):
    def people(numbers, year):
        return " ".join(f"person{n},{year}" for n in numbers)

    set_up(site, f"{PEOPLE}WHERE people.born > 1900")
    deliver(site, people=people(range(20), 1980))
    site.run()
    deliver(site, people=f"{people(range(2, 9), 1981)} {people(range(9, 28), 1980)} old,1800")
    second = site.run()["run"]
    deliver(site, people="a,secret")
    with pytest.raises(DetlError, match=r"people\.csv"):
        site.run()
    found = rendered(site)
    runs, changes, outcomes = found.section("runs").iter("table")
    assert [cells[1:] for cells in rows(runs).values()] == [
        ["incremental", "failed"],
        ["incremental", "published"],
        ["bulk", "published"],
    ]
    assert text(changes).startswith(f"Rows that run {second} changed Table Created Updated Deleted")
    assert rows(changes)["person"] == ["8", "7", "≤ 5"]
    counts = dict(zip(map(text, outcomes[0][1:]), rows(outcomes)["people"], strict=True))
    assert (counts["Loaded"], counts["Filtered"], counts["Rejected"]) == ("26", "≤ 5", "0")
    assert "people.csv" not in found.html and "person10" not in found.html
