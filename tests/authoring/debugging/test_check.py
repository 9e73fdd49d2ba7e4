"""`detl check` on rules."""

import json

import pytest

from detl.authoring.checking.check import check
from detl.rules.sheets.ruleset import BUILT_IN, load_rule_set
from site_under_test import Site
from small_clinic import EVENTS, LAYOUT, PEOPLE, VISITS, deliver, set_up

LINE = 8  # of a row added to PEOPLE


@pytest.fixture(scope="module")
def no_vocabulary(_server):
    """Checks leave nothing behind, so they share a database."""
    url = _server.empty()
    _server.made.pop()
    return url


@pytest.fixture
def author(no_vocabulary, tmp_path):
    site = Site(tmp_path, no_vocabulary)
    site.partner()
    site.layout(**LAYOUT)
    return site


def checked(site, rules=None):
    if rules:
        site.rules(rules)
    with site.db() as db:
        return check(site.setup(), db)


def assert_problems(found, expected):
    assert [each.line for each in found.problems] == [line for line, _ in expected], found.problems
    for problem, (_, words) in zip(found.problems, expected, strict=True):
        assert words in problem.message


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_built_in_sets_pass_without_data_or_vocabulary(author, name):
    options = {rule.option for rule in load_rule_set(author.home, name).rules.values()} - {""}
    author.partner(rules=name, options=sorted(options))
    found = checked(author)
    assert (found.problems, found.incomplete) == ([], [])
    assert found.rules > 5


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("month_of_birth = people.bron", 'people has no column "bron". Did you mean "born"?'),
        ("month_of_birth = people.weight", "It has: id, born."),
        ("month_of_birth = bron", 'Did you mean "born"?'),
        ("gender_source_value = female", "single quotes"),
        ("month_of_birth = peple.born", 'no table "peple" at this point. Did you mean "people"?'),
        ("month_of_birth = visits.day", "Join it first"),
        ("month_of_brith = 1", 'Did you mean "month_of_birth"?'),
        ("month_of_birth = people.born +", "syntax error"),
        ("month_of_birth = CASE WHEN true THEN 1", "missing operator, comma or END"),
        ("month_of_birth = lenght(people.id)", 'no function lenght(). Did you mean "length"?'),
        ("race_source_concept_id = concpet('a', 'b')", 'Did you mean "concept"?'),
        ("race_source_concept_id = concept('a', people.code)", 'people has no column "code"'),
        ("month_of_birth = length(people.born)", "length(bigint) does not exist. Convert a value"),
        ("month_of_birth = max(people.born)", "To group rows"),
        ("month_of_birth = 1,5", "decimal point"),
        ("month_of_birth = 1, people.born", "has a comma"),
        ("month_of_birth = people.born.x", "FROM-clause entry"),
        ("month_of_birth = 1 / 0", "division by zero"),
        ("month_of_birth = 'May'", '"May"'),
        ("birth_datetime = ('2020-13-45')", "a constant of its type"),
        (f"race_source_value = '{'x' * 51}'", "at most 50 characters"),
        ("birth_datetime = people.born", "cannot cast type bigint to timestamp"),
        ("provider_id = ref(people.doctor)", 'no column "doctor"'),
        ("WHERE people.born = people.id", "operator does not exist: bigint = text"),
        ("WHERE people.born", "true or false"),
        ("ORDER to_json(people.id)", "ordering operator"),
        ("JOIN vists | true", 'Did you mean "visits"?'),
        ("JOIN visits | visits.person =", "syntax error"),
        ("JOIN . | true", 'syntax error near "."'),
        ("JOIN visits. | true", 'syntax error near "."'),
        ("JOIN visits AS v | v.persn = people.id", 'v has no column "persn". Did you mean "person"?'),
        ("JOIN visits | id = person", "Write its table before it"),
        ("JOIN hospital.wards | true", 'no table "hospital.wards"'),
        ("FULL JOIN visits | visits.person < people.id", "FULL JOIN is only supported"),
        ("VALUES people | 1", 'Did you mean "VALUE"?'),
    ],
)
def test_a_fault_is_named_once_with_its_line_and_a_suggestion(author, row, words):
    found = checked(author, f"{PEOPLE}{row}\nWHERE true")
    assert_problems(found, [(LINE, words)])
    assert (found.problems[0].file, found.problems[0].where[:11]) == ("own/rules.csv", "rule people")


def test_all_faults_of_all_rules_come_at_once(author):
    found = checked(
        author,
        """
        rule people person
        PRIMARY people | people.key
        JOIN visits | visits.who = people.id
        WHERE visits.day > 5
        gender_concept_id = NULL
        year_of_birth = people.bron
        race_concept_id = (0
        month_of_birth = extract(month FROM visits.day)
        day_of_birth = now()
        rule visits visit_ocurrence
        PRIMARY visits | visits.id
        person_id = ref(visits.person)
        visit_start_date = visits.dya
        """,
    )
    expected = [
        (2, 'no column "key"'),
        (2, "person requires ethnicity_concept_id."),
        (3, 'no column "who"'),
        (4, "date > integer"),
        (5, "every row would be rejected"),
        (6, '"born"'),
        (7, "brackets"),
        (9, "the data alone"),
        (10, 'Did you mean "visit_occurrence"?'),
        (12, 'Did you mean "day"?'),
    ]
    assert_problems(found, expected)


def test_a_missing_table_is_not_blamed_on_each_row_that_uses_it(author):
    rules = PEOPLE + "JOIN vists AS v | v.person = people.id\nday_of_birth = v.day\nmonth_of_birth = people.x"
    found = checked(author, rules + VISITS.replace("PRIMARY visits", "PRIMARY stays") + "visit_end = 1")
    assert_problems(found, [(8, '"vists"'), (10, '"x"'), (11, '"stays"'), (18, '"visit_end"')])
    assert found.incomplete == ["people", "visits"]


def test_a_rule_is_judged_by_the_types_that_other_rules_give_it(author):
    reader = "JOIN ages | ages.id = people.id\nWHERE ages.years > 1\nWHERE ages.id > 1\nWHERE ages.yaers > 1\n"
    writer = "rule ages ages\nPRIMARY people | people.id\nid = people.id\nyears = 2020 - people.born"
    expected = [(10, "text > integer"), (11, 'Did you mean "years"?')]
    assert_problems(checked(author, PEOPLE + reader + writer), expected)
    found = checked(author, PEOPLE + reader + writer.replace("born", "bron"))
    assert [each.line for each in found.problems] == [10, 11, 14]
    assert found.incomplete == ["people"]


def test_two_rules_must_give_a_column_types_that_convert(author):
    rules = (
        "rule a t\nPRIMARY visits | visits.id\nv = visits.day\nrule b t\nPRIMARY people | people.id\nv = people.born"
    )
    assert_problems(checked(author, rules), [(4, "cannot cast type bigint to date")])


def test_every_circle_is_named_at_a_line(author):
    found = checked(
        author,
        """
        rule one x
        PRIMARY y | y.v
        v = y.v
        rule two y
        PRIMARY x | x.v
        v = x.v
        rule own z
        PRIMARY z | z.v
        v = z.v
        rule left l
        PRIMARY people | people.id
        other = event_ref('right', people.id)
        rule right r
        PRIMARY people | people.id
        other = event_ref('left', people.id)
        """,
    )
    circles = [(2, "one, two, one"), (6, "own, own"), (9, "rule left, rule right, rule left")]
    assert_problems(found, [*circles, (9, "r gives its rows no id"), (11, "l gives its rows no id")])


def test_a_custom_rule_is_judged_whole(author):
    found = checked(author, "rule places location\nCUSTOM SELECT p.idd AS city FROM people p")
    assert_problems(found, [(2, 'p has no column "idd". Did you mean "id"?')])
    found = checked(author, "rule deaths death\nCUSTOM SELECT ref(id) AS person_id FROM people")
    assert_problems(found, [(2, "death requires death_date")])


def test_a_table_outside_the_cdm_is_judged_as_it_is(author):
    author.query("CREATE TABLE public.old (id int PRIMARY KEY, day date, name text NOT NULL, size int)")
    found = checked(author, "rule old public.old\nPRIMARY people | people.id\nday = people.born\nsise = 1")
    assert_problems(found, [(2, "requires name"), (3, "cannot cast"), (4, 'Did you mean "size"?')])


def test_a_dialect_and_text_staging_are_taken_into_account(author):
    rules = PEOPLE + "month_of_birth = LEN(people.id)\nWHERE people.born > 1900"
    author.partner(dialect="tsql")
    assert checked(author, rules).problems == []
    author.partner(staging="text")
    assert_problems(checked(author), [(8, "no function len()"), (9, "text > integer")])


def test_the_command_leaves_a_loaded_warehouse_as_it_is(site):
    set_up(site)
    site.run()
    state = "SELECT (SELECT count(*) FROM pg_class), (SELECT count(*) FROM pg_namespace), count(*) FROM detl.run"
    before = site.tables(), site.query(state)
    done = site.cli("check", "p")
    assert (done.returncode, done.stdout) == (0, "No problems in 3 rules.\n")
    site.rules(PEOPLE + "month_of_birth = people.bron" + EVENTS)
    done = site.cli("check", "p", "--json")
    (problem,) = json.loads(done.stdout)["problems"]
    assert (done.returncode, problem["line"], problem["place"]) == (1, LINE, "rule people, VALUE")
    assert (site.tables(), site.query(state)) == before


def test_a_sheet_that_cannot_be_read_is_a_problem_too(author):
    author.write("include/rules/own/rules.csv", "rule_order,target_table\n1,person")
    assert 'the column "map_type" is missing.' in [each.message for each in checked(author).problems]


def test_a_faulty_view_is_named_with_its_line_and_its_readers_wait(author):
    author.partner(source={"type": "fhir-files"})
    view = """
        {"resource": "Patient", "description": "a \\"quoted\\" word",
         "select": [{"column": [
           {"name": "id", "path": "id"},
           {"name": "born", "path": "birthdate"},
           {"name": "sex", "path": "gender.first("},
           {"name": "other",
            "path": "birthdate"}]}]}
    """
    author.write("include/rules/own/views/people.json", view)
    found = checked(author, PEOPLE)
    assert_problems(found, [(4, 'Did you mean "birthDate"?'), (5, "expected an element"), (7, 'column "other"')])
    assert {(each.file, each.where) for each in found.problems} == {("own/views/people.json", "view people")}
    assert found.incomplete == ["people"]


def test_what_would_run_and_load_nothing_is_a_problem(author):
    author.partner(quality_gate=["plausibleAfterBrith"])
    rules = (
        PEOPLE + "WHERE people.born <> NULL" + VISITS.replace("ref(visits.person)", "ref(visits.person, visits.day)")
    )
    assert_problems(checked(author, rules), [(None, "plausibleAfterBirth"), (LINE, "IS NOT NULL"), (10, "has 2 parts")])


def test_names_and_ids_that_the_vocabulary_lacks_are_warnings(site):
    people = PEOPLE.replace("gender_concept_id = 0", "gender_concept_id = concept('sex', people.id)")
    events = EVENTS.replace("coalesce(events.vocabulary, 'SNOMED')", "'Snomed'").replace("32817", "3281700")
    set_up(site, people + events)
    mappings = "source_vocabulary_id,source_code,target_concept_id\nsex,F,8532\nsex,F,8507"
    site.write("include/rules/own/mappings.csv", mappings)
    done = site.cli("check", "p", "--json")
    found = [(each["line"], each["message"]) for each in json.loads(done.stdout)["warnings"]]
    expected = [(3, "several targets"), (12, 'Did you mean "SNOMED"'), (14, "3281700")]
    assert (done.returncode, [line for line, _ in found]) == (0, [line for line, _ in expected])
    assert all(words in message for (_, message), (_, words) in zip(found, expected, strict=True))


def test_two_savings_of_one_sheet_are_refused(author):
    author.write("include/rules/own/layout.tsv", (author.home / "include/rules/own/layout.csv").read_text())
    assert_problems(checked(author, PEOPLE), [(None, "Keep one of the two")])


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("'Condition'", "'Conditon'", 'Did you mean "Condition"?'),
        ("'Condition'", "CASE WHEN events.code = '1' THEN 'Drug' ELSE 'Measurment' END", '"Measurement"?'),
        ("= events.day", "= make_date(extract(yaer from events.day)::int, 1, 1)", 'Did you mean "year"?'),
        ("= events.day", "= date_trunc('mnth', events.day)", 'Did you mean "month"?'),
    ],
)
def test_a_misspelt_domain_or_part_of_a_date_is_an_error(author, old, new, words):
    (problem,) = checked(author, (PEOPLE + VISITS + EVENTS).replace(old, new)).problems
    assert words in problem.message


@pytest.mark.parametrize(
    "row",
    [
        "type_concept_id = CASE WHEN events.code = '123' THEN 32817 ELSE 987654 END",
        "type_concept_id = coalesce(nullif(concept('SNOMED', events.code), 0), 987654)",
        "type_concept_id = 32817\nWHERE concept('SNOMED', events.code) NOT IN (201826, 987654)",
    ],
)
def test_an_unknown_concept_is_found_wherever_it_stands(site, row):
    set_up(site, PEOPLE + VISITS + EVENTS.replace("type_concept_id = 32817", row))
    assert [each.message for each in checked(site).warnings] == ["the vocabulary has no concept 987654."]


def test_a_rename_that_would_give_new_ids_is_warned_of(site):
    set_up(site)
    deliver(site, events="e,a,,44054006,2020-01-10")
    site.run()
    assert checked(site).warnings == []
    (warning,) = checked(site, PEOPLE + VISITS + EVENTS.replace("rule events", "rule diagnoses")).warnings
    assert "new ids" in warning.message


@pytest.mark.parametrize(("name", "is_refused"), [("rules2.csv", True), ("old/rules.xlsx", True), ("_old.csv", False)])
def test_a_sheet_that_nothing_reads_is_an_error(author, name, is_refused):
    author.rules(PEOPLE), author.write(f"include/rules/own/{name}", "a,b")
    done = author.cli("check", "p")
    assert (done.returncode, f"{name}: nothing reads" in done.stdout + done.stderr) == (is_refused, is_refused)


def test_the_constants_of_a_custom_rule_are_checked(site):
    columns = (
        "'Drg' AS domain_id, 987654 AS type_concept_id, 0 AS concept_id, day AS start_date, ref(person) AS person_id"
    )
    set_up(site, f"{PEOPLE}rule own stem\nCUSTOM SELECT {columns} FROM events")
    found = checked(site)
    assert ('"Drug"?' in str(found.problems), "987654" in str(found.warnings)) == (True, True)
