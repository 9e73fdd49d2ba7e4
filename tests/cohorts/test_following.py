"""A list follows whatever happens, and says who moved and why."""

import json

from cohort_tables import define, members, persons, refresh
from research_network import ANN

DIABETES, HYPERTENSION, ANEMIA = "44054006", "59621000", "271737000"
BOB, CY = {"born": "1990-01-01"}, {"born": "2012-06-01"}
HAS = "EXISTS (SELECT FROM cdm.condition_occurrence c WHERE c.person_id = p.person_id AND condition_concept_id = {})"
BOTH = f"""
SELECT person_id, DATE '2020-01-01' AS cohort_start_date, {HAS.format(320128)} AS "Hypertension", year_of_birth < 2000 AS "Adult"
FROM person AS p WHERE {HAS.format(201826)};
"""
DESCENDANTS = {
    "ConceptSets": [
        {"id": 0, "expression": {"items": [{"concept": {"CONCEPT_ID": 320128}, "includeDescendants": True}]}}
    ],
    "PrimaryCriteria": {"CriteriaList": [{"ConditionOccurrence": {"CodesetId": 0}}], "ObservationWindow": {}},
}


def events(**codes):
    return [(f"{who}{code}", who, code, "2020-01-01") for who, each in codes.items() for code in each]


def moves(site, name, run):
    listed = json.loads(site.cli("cohorts", name, "--json").stdout)["moves"]
    return [(m["person_id"], m["has_entered"], m["criterion"]) for m in listed if m["run"] == run["run"]]


def test_links_splits_deletes_and_opt_outs(network):
    site, north = network.site, {"a": ANN, "b": BOB, "c": CY}
    define(site, "both", BOTH)
    network.load("north", north, events(a=[DIABETES], b=[DIABETES, HYPERTENSION], c=[DIABETES]))
    assert (refresh(site)["both"].why_whole, persons(site, "both")) == ("it is new", "b")
    a, b, c = (network.person_ids()[name] for name in "abc")
    listed = json.loads(site.cli("cohorts", "both", "--json").stdout)
    assert [(step["criterion"], step["persons"]) for step in listed["summary"]["funnel"]] == [
        ("Entry criteria", 3),
        ("Hypertension", 1),
        ("Adult", 1),
    ]
    assert listed["near_misses"] == {str(a): "Hypertension"}

    linking = network.load("south", {"x": ANN}, events(x=[HYPERTENSION]))
    assert (refresh(site)["both"].why_whole, persons(site, "both")) == (None, "ab")
    assert moves(site, "both", linking) == [(a, True, 'meets "Hypertension"')]

    network.decide("split,north,a,south,x")
    splitting = site.run("south")
    assert (refresh(site)["both"].why_whole, persons(site, "both")) == (None, "b")
    assert moves(site, "both", splitting) == [(a, False, 'fails "Hypertension"')]

    north["c"] = BOB
    changing = network.load("north", north, events(a=[DIABETES], b=[HYPERTENSION], c=[DIABETES, HYPERTENSION]))
    assert (refresh(site)["both"].persons, persons(site, "both")) == (2, "c")
    assert moves(site, "both", changing) == [
        (c, True, 'meets "Hypertension", "Adult"'),
        (b, False, "fails the entry criteria"),
    ]

    site.write("out.csv", "patient\nb\nc")
    leaving = network.load("north", north, events(a=[DIABETES], b=[HYPERTENSION], c=[DIABETES]), opt_out="out.csv")
    assert (refresh(site)["both"].why_whole, members(site, "both")) == (None, [])
    assert moves(site, "both", leaving) == [(None, False, "no longer in the CDM")]
    for table in ("cohort_move", "cohort_person"):
        assert site.column(f"SELECT DISTINCT person_id FROM detl.{table} WHERE person_id IS NOT NULL") == [a]


def test_days_vocabulary_definitions_and_edits_by_hand(network):
    site = network.site
    define(site, "grown", "SELECT person_id FROM person WHERE extract(year FROM current_date) - year_of_birth >= 18")
    define(
        site,
        "oldest",
        "SELECT person_id, DATE '2020-01-01' cohort_start_date FROM person ORDER BY year_of_birth LIMIT 1",
    )
    define(site, "pressure", DESCENDANTS)
    people, found = {"b": BOB, "c": CY}, events(b=[HYPERTENSION], c=[ANEMIA])

    def now():
        outcomes = refresh(site)
        return {name: (persons(site, name), bool(each.why_whole)) for name, each in outcomes.items()}

    network.load("north", people, found, extract_date="2029-12-31")
    assert now() == {"grown": ("b", True), "oldest": ("b", True), "pressure": ("b", True)}
    assert now() == {"grown": ("b", False), "oldest": ("b", False), "pressure": ("b", False)}
    network.load("north", people, found, extract_date="2030-01-01")
    assert now() == {"grown": ("bc", True), "oldest": ("b", False), "pressure": ("b", False)}
    assert {str(day) for row in members(site, "grown") for day in row[1:]} == {"2030-01-01"}
    network.load("north", people | {"a": ANN}, found, extract_date="2030-01-01")
    assert now() == {"grown": ("abc", False), "oldest": ("a", True), "pressure": ("b", False)}

    site.query("INSERT INTO concept_ancestor VALUES (320128, 439777, 1, 1)")
    assert now()["pressure"] == ("bc", True)
    site.query("DELETE FROM condition_occurrence WHERE condition_concept_id = 320128")
    assert now()["pressure"] == ("c", True)
    site.query("TRUNCATE results.detl_cohort")
    assert now()["pressure"] == ("c", True)
    site.query("DROP TABLE results.detl_cohort")
    assert now()["pressure"] == ("c", True)

    ids = dict(site.query("SELECT name, id FROM detl.cohort"))
    define(site, "grown", "SELECT person_id FROM person WHERE year_of_birth > 2000")
    (site.home / "include/cohorts/pressure.json").unlink()
    assert now() == {"grown": ("c", True), "oldest": ("a", False)}
    assert site.column(
        "SELECT DISTINCT criterion FROM detl.cohort_move WHERE NOT has_entered AND cohort = %s", [ids["grown"]]
    ) == ["the definition changed"]
    assert site.count(f"results.detl_cohort WHERE cohort_definition_id = {ids['pressure']}") == 0
    define(site, "pressure", DESCENDANTS)
    assert (now()["pressure"], dict(site.query("SELECT name, id FROM detl.cohort"))) == (("c", True), ids)


def test_runs_that_no_refresh_followed_and_a_removed_partner(network):
    site = network.site
    define(site, "all", "SELECT person_id FROM person")
    network.load("north", {"a": ANN})
    refresh(site)
    network.load("north", {"a": ANN, "b": BOB})
    network.load("north", {"a": ANN, "b": BOB, "c": CY})
    network.deliver("south", {"y": BOB})
    assert "The cohort all" in site.cli("run", "south", "--skip-reports").stdout
    assert persons(site, "all") == "abcy"
    assert site.cli("partner", "remove", "north").returncode == 0
    assert len(members(site, "all")) == 1


def test_a_table_of_ones_own_and_each_partners_extract_date(network):
    site = network.site
    site.query("CREATE TABLE public.enrolled (person_id integer)")
    define(site, "free", "SELECT person_id FROM person EXCEPT SELECT person_id FROM enrolled")
    define(
        site,
        "dated",
        "SELECT person_id, extract_date(detl_partner) AS cohort_start_date, extract_date() AS cohort_end_date FROM person",
    )
    network.load("north", {"a": ANN}, extract_date="2024-01-01")
    network.load("south", {"y": BOB}, extract_date="2024-03-01")
    refresh(site)
    site.query("INSERT INTO public.enrolled SELECT person_id FROM person WHERE person_source_value = 'a'")
    assert (refresh(site)["free"].why_whole, persons(site, "free")) == ("it uses public.enrolled", "y")
    assert [tuple(map(str, row[1:])) for row in members(site, "dated")] == [
        ("2024-01-01", "2024-03-01"),
        ("2024-03-01",) * 2,
    ]


def test_times_in_a_cohort_that_overlap_become_one(network):
    spans = "(VALUES ('2020-01-01', '2020-01-10'), ('2020-01-05', '2020-01-20'), ('2020-01-21', NULL)) AS v (s, e)"
    define(
        network.site,
        "c",
        f"SELECT person_id AS subject_id, s::date cohort_start_date, e::date cohort_end_date FROM person, {spans}",
    )
    network.load("north", {"a": ANN})
    refresh(network.site)
    assert [tuple(map(str, row[1:])) for row in members(network.site, "c")] == [
        ("2020-01-01", "2020-01-20"),
        ("2020-01-21",) * 2,
    ]
