"""The files of a rule set, read into values."""

import csv
import json
from collections import Counter

import pytest

from detl.errors import DetlError
from detl.rules.sheets.layout import read_layout
from detl.rules.sheets.rule import read_rules, shape_faults
from detl.rules.sheets.ruleset import load_rule_set

HEADER = "rule_order,rule_description,target_table,target_column,map_type,map_order,source_table,source_value\n"
RULES = HEADER + "1,Sites,care_site,,PRIMARY,1,sites,sites.id\n1,,,care_site_name,VALUE,2,,sites.name\n"
LAYOUT = "table,column,type,length,key,references,delete_flag\n"
MAPPINGS = "source_vocabulary_id,source_code,target_concept_id,invalid_reason\n"
VIEW = json.dumps({"name": "patient", "resource": "Patient", "select": []})


@pytest.fixture
def load(tmp_path):
    def load(files):
        for name, text in {"rules.csv": RULES, **files}.items():
            (path := tmp_path / "include/rules/own" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_rule_set(tmp_path, "own")

    return load


def test_rositas_rules_are_read_row_for_row(shared_data):
    path = shared_data / "rosita/vt-medicaid-etl-rules-2013-09-17.csv"
    with path.open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["rule_order"]]
    rules = read_rules(path, path.name)
    assert len(rules) == 39
    assert Counter(
        (rule.name, rule.target_table, row.type, row.value) for rule in rules for row in rule.rows
    ) == Counter(
        (row["rule_order"], row["target_table"].lower(), row["map_type"], row["source_value"].strip()) for row in rows
    )
    assert [fault for rule in rules for fault in shape_faults(rule)] == []


def test_rositas_layout_is_read_column_for_column(shared_data):
    path = shared_data / "rosita/vt-medicaid-spec-2013-09-17.csv"
    rows = [line.lower().split("|") for line in path.read_text(encoding="utf-8").splitlines() if "|" in line]
    assert [
        [table.name, *map(str, (c.name, c.type, c.length, c.precision, c.scale)), str(c.required).lower()]
        for table in read_layout(path, path.name).values()
        for c in table.columns
    ] == [[cell.strip() for cell in row] for row in rows if row[0] != "table"]


def test_the_papers_table_2_is_one_rule_with_straight_quotes(shared_data):
    (rule,) = read_rules(shared_data / "rosita/paper-table-2.tsv", "table")
    assert (rule.name, rule.description, rule.target_table) == ("1", "Medical_claims to Care_site", "care_site")
    assert [row.type for row in rule.rows] == ["PRIMARY", "JOIN", "WHERE", *["VALUE"] * 9]
    assert rule.rows[2].value.endswith(" in ('1', '2')")
    assert rule.rows[3].value.count("'-'") == 2


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("a\u00a0||\u00a0'b\u00a0c'", "a || 'b\u00a0c'"),
        ("\u201cName\u201d || \u2018x\u2019", "\"Name\" || 'x'"),
        ("'Crohn\u2019s' || '\\d@%?'", "'Crohn\u2019s' || '\\d@%?'"),
    ],
)
def test_typography_is_undone_only_outside_literals(load, typed, meant):
    assert load({"rules.csv": RULES.replace("sites.name", typed)}).rules["1"].rows[1].value == meant


def test_rows_are_grouped_and_ordered_by_number(load):
    rows = "10,,b,,left outer join,10,t,x\n2.0,,a,,PRIMARY,1,t,y\n10,,,,Primary,9,t,z\n"
    rules = load({"rules.csv": HEADER + rows}).rules
    assert [(name, [row.type for row in rule.rows]) for name, rule in rules.items()] == [
        ("2", ["PRIMARY"]),
        ("10", ["PRIMARY", "LEFT JOIN"]),
    ]


def test_a_lone_custom_row_joins_the_rule_of_the_same_description(load):
    (rule,) = load({"rules.csv": RULES + "2,Sites,care_site,,CUSTOM,1,,SELECT 1\n"}).rules.values()
    assert [row.type for row in rule.rows] == ["PRIMARY", "VALUE", "CUSTOM"]


def test_mappings_are_read_as_a_spreadsheet_saves_them(load):
    rows = "LAB,007,12.0,\nLAB,007,11,\nLAB,old,13,D\nICD10CM,E11.9,14,\n"
    mappings = load({"Mappings.CSV": "\ufeff" + (MAPPINGS + rows).replace(",", ";")}).mappings
    assert {key: found.targets for key, found in mappings.items()} == {
        ("LAB", "007"): (11, 12),
        ("ICD10CM", "E119"): (14,),
    }


def test_a_lookup_is_text_under_its_headings(load):
    lookup = load({"lookups/Visit Kinds.csv": "\nKind;Concept ID;\n007;a, b;\nx;;\n"}).lookups["visit_kinds"]
    assert (list(lookup.columns), lookup.rows) == (["kind", "concept_id"], (("007", "a, b"), ("x", None)))


def test_accents_name_the_same_table_however_they_are_stored(load):
    layout = load({"layout.csv": LAYOUT + "Fälle,a,text\nFa\u0308lle,b,text\n"}).layout
    assert {name: len(table.columns) for name, table in layout.items()} == {"fälle": 2}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"rules.csv": RULES + "x,,a,,VALUE,1,,1"}, 'own/rules.csv line 4: rule_order is "x"'),
        ({"rules.csv": RULES + "1,,person,,VALUE,3,,1"}, 'line 4 (rule 1): target_table is "person" here'),
        ({"rules.csv": RULES + "1,,,a,VALUE,3,,left(a, 1)"}, "line 4: this row has more cells than the header"),
        ({"rules.csv": RULES.replace("map_type", "kind")}, 'line 1: the column "map_type" is missing'),
        ({"rules.csv": RULES.replace("map_order", "map_ordr")}, 'Did you mean "map_order"?'),
        ({"rules.csv": RULES.replace("Sites", "é").encode("cp1252")}, "own/rules.csv: the file is not UTF-8"),
        ({"rules.csv": HEADER}, "has no rules"),
        ({"rules/more.csv": RULES}, "own/rules.csv line 2 has a rule of this name already"),
        ({"layout.csv": LAYOUT + "t,a,strng"}, 'line 2 (t.a): unknown type "strng"'),
        ({"layout.csv": LAYOUT + "t,a,varchar,many"}, 'line 2 (t.a): length is "many"'),
        ({"layout.csv": LAYOUT + "t,a,text\nt,A,text"}, "line 3 (t.a): the table has this column already"),
        ({"layout.csv": LAYOUT + "t,id,text\nu,b,text,,,t.idd"}, 'Did you mean "t.id"?'),
        ({"layout.csv": LAYOUT + "t,gone,text,,,,yes"}, "needs a key"),
        ({"mappings.csv": MAPPINGS + "LAB,a,2147483648,"}, "mappings.csv line 2: a concept id"),
        ({"mappings.csv": MAPPINGS + "LAB,,1,"}, "line 2: a mapping needs"),
        ({"lookups/a.csv": "Our codes,\ncode,name\n1,b"}, "The header must be the first line"),
        ({"lookups/a.csv": "code,name\n1,b\0"}, "a.csv line 2: this row holds a NUL"),
        ({"views/a.json": '{\n"name": "a",\n}'}, "not valid JSON"),
        ({"views/a.json": '{"where": [], "where": []}'}, 'the key "where" twice'),
        ({"views/a.json": "[" * 100_000}, "a.json: not valid JSON"),
        ({"views/a.json": VIEW, "views/b.json": VIEW}, 'b.json: own/views/a.json has a view named "patient"'),
        ({"ruleset.yaml": "extends: fhir-r5"}, 'Did you mean "fhir-r4"?'),
        ({"ruleset.yaml": "extends: own"}, "extends itself"),
        ({"ruleset.yaml": "dialect: db2"}, "(dialect): Input should be 'postgres', 'tsql', 'oracle' or 'mysql'"),
        ({"ruleset.yaml": "extend: synpuf"}, 'Did you mean "extends"?'),
        ({"lookups/code_systems.csv": "system,vocabulary\na,X\na,Y"}, "line 3: line 2 has this system already"),
        ({"lookups/code_systems.csv": "system,name\na,X"}, 'the column "vocabulary" is missing'),
    ],
)
def test_a_faulty_file_is_refused_with_place_and_cause(load, files, message):
    with pytest.raises(DetlError) as caught:
        load(files)
    assert message in str(caught.value)


def test_the_faults_of_all_files_come_at_once(load):
    with pytest.raises(DetlError) as caught:
        load({"rules.csv": "", "layout.csv": LAYOUT + "t,a,x\nt,b,y", "views/a.json": "{"})
    assert [each.file for each in caught.value.problems] == [
        f"own/{name}" for name in ("rules.csv", "layout.csv", "layout.csv", "views/a.json")
    ]


@pytest.mark.parametrize(
    ("cell", "advice"),
    [
        *((cell, "decimal point") for cell in ("1,5", "32,817", "1.234,5")),
        *((cell, "bare date") for cell in ("2020-01-31", "1/31/2020", "31/01/2020")),
        *((cell, "leading zeros") for cell in ("0010", "038.9")),
        *((cell, None) for cell in ("0", "0.5", "('0010')", "'2020-01-31'", "1/2", "2020 - 1 - 31")),
    ],
)
def test_a_constant_that_sql_would_misread_is_refused(load, cell, advice):
    (rule,) = load({"rules.csv": RULES.replace("sites.name", f'"{cell}"')}).rules.values()
    assert [(fault.line, advice in fault.message) for fault in shape_faults(rule)] == [(3, True)] * bool(advice)
