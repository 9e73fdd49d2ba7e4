"""Values that would be false are left out of a row, and counted, whatever the rule set."""

import pytest

from small_clinic import EVENTS, PEOPLE, VISITS, deliver, set_up
from small_lab import DIABETES, GLUCOSE, PLAIN, SODIUM

ASKED = 43054909  # of the domain Observation


def reasons(report, rule):
    return report["rules"][rule]["reasons"]


def test_references_that_find_nothing_or_another_persons_row(site):
    set_up(site, PEOPLE + VISITS + "preceding_visit_occurrence_id = ref('va')" + EVENTS)
    day = "2020-01-01"
    deliver(
        site,
        visits=f"va,a,{day} vb,b,{day}",
        events=f"own,a,va,x,{day} theirs,a,vb,x,{day} none,a,v,x,{day} no,a,,x,{day}",
    )
    linked = "SELECT condition_source_value FROM condition_occurrence WHERE visit_occurrence_id IS NOT NULL"
    done = site.cli("run", "p", "--skip-reports")
    assert site.column(linked) == ["own"]
    assert site.column("SELECT visit_source_value FROM visit_occurrence WHERE preceding_visit_occurrence_id > 0") == [
        "va"
    ]
    assert "1: visit_occurrence_id is left out: it names no loaded row" in done.stdout
    assert "1: visit_occurrence_id is left out: it names a row of another person" in done.stdout
    assert "1: preceding_visit_occurrence_id is left out: it names a row of another person" in done.stdout
    assert "left out of loaded rows: 3." in done.stdout

    deliver(site, visits=f"va,b,{day} vb,a,{day} v,a,{day}")
    report = site.run()
    assert sorted(site.column(linked)) == ["none", "theirs"]
    assert (report["rules"]["events"]["loaded"], report["rules"]["events"]["omitted"]) == (4, 1)
    assert site.unverified() == []


def test_a_join_that_fans_out_loses_the_values_that_differ_until_an_order_chooses(site):
    joined = EVENTS.replace("events.code)", "terms.code)") + "JOIN terms | terms.id = events.code\n"
    set_up(site, PEOPLE + joined, {"terms": "id code"})
    deliver(site, events="twice,a,,t1,2020-01-01 alike,a,,t2,2020-01-01")
    site.write("data/p/terms.csv", "id,code\nt1,44054006\nt1,59621000\nt2,44054006\nt2,44054006")
    concepts = "SELECT condition_source_value, condition_concept_id FROM condition_occurrence"
    report = site.run()
    assert dict(site.query(concepts)) == {"twice": 0, "alike": DIABETES}
    assert (report["rules"]["events"]["loaded"], report["rules"]["events"]["conflict"]) == (2, 1)
    assert [(each["file"], each["line"]) for each in report["problems"] if "JOIN" in each["message"]] == [
        ("events.csv", 2)
    ]

    site.rules(PEOPLE + joined + "ORDER terms.code")
    assert site.run()["rules"]["events"]["conflict"] == 0
    assert dict(site.query(concepts)) == {"twice": DIABETES, "alike": DIABETES}


def test_a_disputed_answer_does_not_affirm_and_a_disputed_operator_takes_its_number_with_it(site):
    values = """
    JOIN answers | answers.event = events.id
    value_as_string = answers.answer
    value_as_number = answers.number
    operator_concept_id = CASE answers.sign WHEN '<' THEN 4171756 END
    """
    set_up(site, PEOPLE + EVENTS + values, {"answers": "event answer sign number:integer"})
    deliver(site, events=" ".join(f"{each},a,,44054006,2020-01-01" for each in ("yes", "both", "blank", "less")))
    rows = "yes,yes,, yes,yes,, both,yes,, both,no,, blank,,, blank,no,, less,,<,5 less,,,5"
    site.write("data/p/answers.csv", "\n".join(["event,answer,sign,number", *rows.split()]))
    site.run()
    assert site.column("SELECT condition_source_value FROM condition_occurrence") == ["yes"]
    found = site.query("SELECT observation_source_value, value_as_string, value_as_number FROM observation ORDER BY 1")
    assert found == [("blank", None, None), ("both", None, None), ("less", None, None)]


@pytest.mark.parametrize(("value", "is_denied"), [(2100000777, True), (4198190, False)])
def test_a_code_that_is_mapped_to_a_finding_and_an_answer_is_judged_by_that_answer(site, value, is_denied):
    set_up(site)
    header = "concept_id,concept_name,domain_id,vocabulary_id,concept_code,standard_concept"
    site.write("include/concepts.csv", f"{header}\n2100000777,Absent,Observation,Ours,absent,S\n")
    rows = f"Local,DM,{DIABETES},APPROVED,MAPS_TO\nLocal,DM,{value},APPROVED,MAPS_TO_VALUE\n"
    site.write("include/mappings.csv", f"ADD_INFO:vocabulary,sourceCode,conceptId,mappingStatus,mappingType\n{rows}")
    deliver(site, events="e,a,,DM,2020-01-01,,Local")
    site.run()
    assert site.count("condition_occurrence") == (not is_denied)
    assert site.column("SELECT value_as_concept_id FROM observation") == [value] * is_denied


@pytest.mark.parametrize("by_rule", [False, True])
@pytest.mark.parametrize(("code", "affirms"), [("24484000", True), ("373067005", False)])  # severe, and no
def test_an_answers_concept_affirms_by_its_code(site, by_rule, code, affirms):
    set_up(site, PEOPLE + EVENTS + "value_as_concept_id = 77" * by_rule)
    row = "77, 'x', 'Meas Value', 'SNOMED', 'x', 'S', %s, '1970-01-01', '2099-12-31'"
    site.query(f"INSERT INTO concept VALUES ({row})", [code])
    rows = f"Local,DM,{DIABETES},APPROVED,MAPS_TO\n" + "Local,DM,77,APPROVED,MAPS_TO_VALUE\n" * (not by_rule)
    site.write("include/mappings.csv", f"ADD_INFO:vocabulary,sourceCode,conceptId,mappingStatus,mappingType\n{rows}")
    deliver(site, events="e,a,,DM,2020-01-01,,Local")
    site.run()
    assert site.column("SELECT condition_concept_id FROM condition_occurrence") == [DIABETES] * affirms
    assert site.column("SELECT value_as_concept_id FROM observation") == [77] * (not affirms)


def results(site, rows, more=""):
    rule = """
    rule results stem
    PRIMARY results | results.id
    domain_id = 'Measurement'
    person_id = ref('a')
    concept_id = concept('lab', results.code)
    source_value = results.id
    type_concept_id = 32817
    start_date = date '2020-01-01'
    value_as_number = result_number(results.value)
    operator_concept_id = result_operator(results.value)
    range_low = 1
    """
    set_up(site, PEOPLE + rule + more, {"results": "*id code value"})
    site.write("data/p/results.csv", "\n".join(["id,code,value", *rows]))
    site.write(
        "include/mappings.csv", f"{PLAIN}lab,asked,{ASKED}\nlab,ill,{DIABETES}\nlab,two,{GLUCOSE}\nlab,two,{SODIUM}"
    )


def test_routing_changes_no_values_meaning_and_counts_what_it_loses(site):
    results(site, ["bound,asked,<0.1", "exact,asked,3", "some,ill,7.5", "none,ill,0"])
    report = site.run()
    observed = (
        "SELECT observation_source_value, observation_concept_id, value_as_number, value_as_string FROM observation"
    )
    assert sorted(site.query(observed)) == [
        ("bound", ASKED, None, "<0.1"),
        ("exact", ASKED, 3, None),
        ("none", 0, 0, None),
    ]
    assert site.column("SELECT condition_source_value FROM condition_occurrence") == ["some"]
    assert reasons(report, "results") == {
        "value_as_number is left out: observation has no column for its operator": 1,
        "range_low is left out: observation has no such column": 3,
        "value_as_number is left out: condition_occurrence has no such column": 1,
        "range_low is left out: condition_occurrence has no such column": 1,
        "concept_id is left out: the value does not affirm it, so the row is an observation": 1,
    }


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("<0.2", ("4171756", "0.2", None)),
        (" ≥ 60 mL/min", ("4171755", "60", "mL/min")),
        ("=<1,5", ("4171754", "1.5", None)),
        (">.5%", ("4172704", "0.5", "%")),
        ("-3", (None, "-3", None)),
        ("> 4.5e3 /uL ", ("4172704", "4500", "/uL")),
        ("0,125", (None, "0.125", None)),
        *((text, (None, None, None)) for text in ("9" * 31, "5e100", "< <5", "a5", "5 abcdefg/l", "--5", "")),
        *((text, (None, None, None)) for text in ("<1:40", ">1,250", "120/80", "3+", "5-10", "<5 or so", "2 Jan")),
    ],
)
def test_typed_results(site, text, parts):
    query = "SELECT detl.result_operator(%(t)s)::text, detl.result_number(%(t)s)::text, detl.result_unit(%(t)s)"
    assert site.query(query, {"t": text}) == [parts]


def test_each_row_of_a_code_is_linked_and_only_the_first_has_the_cost(site):
    others = """
    rule links fact_relationship
    PRIMARY results | results.id
    domain_concept_id_1 = event_domain('results', results.id)
    fact_id_1 = event_ref('results', results.id)
    domain_concept_id_2 = event_domain('people', 'a')
    fact_id_2 = event_ref('people', 'a')
    relationship_concept_id = 0
    rule costs cost
    PRIMARY results | results.id
    cost_event_id = event_ref('results', results.id)
    cost_domain_id = event_domain('results', results.id)
    cost_type_concept_id = 0
    """
    results(site, ["r,two,1"], others)
    links = "SELECT domain_concept_id_1, fact_id_1 FROM fact_relationship"
    rows = "SELECT 21, measurement_id FROM measurement UNION ALL SELECT 27, observation_id FROM observation"
    for targets in ([GLUCOSE, SODIUM], [GLUCOSE, SODIUM, ASKED], [SODIUM]):
        site.write("include/mappings.csv", PLAIN + "\n".join(f"lab,two,{target}" for target in targets))
        site.run()
        assert sorted(site.query(links)) == sorted(site.query(rows))
        assert (site.count("fact_relationship"), site.count("cost"), site.unverified()) == (len(targets), 1, [])


def test_only_if_and_an_amended_value(site):
    results(site, ["kept,two,1", "dropped,two,2"])
    rules = site.home / "include/rules/own/rules.csv"
    rules.write_text(rules.read_text() + "2,,stem,range_low,only if,,results.id = 'kept'\n")
    lows = "SELECT DISTINCT measurement_source_value, range_low FROM measurement"
    assert reasons(site.run(), "results") == {"range_low is left out: fails results.id = 'kept'": 1}
    assert dict(site.query(lows)) == {"kept": 1, "dropped": None}

    site.write("include/rules/ours/ruleset.yaml", "extends: own")
    site.rules("rule results stem\nrange_low = 2", "ours")
    site.partner(rules="ours")
    site.run()
    assert dict(site.query(lows)) == {"kept": 2, "dropped": 2}


def test_no_row_ends_before_it_starts_and_a_reversal_is_rejected(site):
    reversal = "days_supply = CASE events.id WHEN 'undone' THEN -30 END"
    set_up(site, PEOPLE + VISITS.replace("end_date = visits.day", "end_date = visits.day - 1") + EVENTS + reversal)
    events = "ill,a,,44054006,2020-03-10,2020-03-02 drug,a,,314076,2020-03-10,2020-03-02,RxNorm undone,a,,314076,2020-03-10,,RxNorm"
    deliver(site, visits="v,a,2020-03-10", events=events)
    report = site.run()
    ends = (
        "condition_end_date FROM condition_occurrence",
        "drug_exposure_end_date FROM drug_exposure",
        "visit_end_date FROM visit_occurrence",
    )
    assert [str(site.value(f"SELECT {end}")) for end in ends] == ["None", "2020-03-10", "2020-03-10"]
    assert reasons(report, "events") == {
        "end_date is left out: it is before the start": 2,
        "days_supply is negative": 1,
    }
