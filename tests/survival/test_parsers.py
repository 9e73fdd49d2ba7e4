"""Damaged rules, layouts and paths give a result or one of detl's errors, never a crash. The damage is seeded."""

import csv
import io
import json
import random
import re
from collections import Counter

import pytest

from detl.engine.extract.part_writer import Recording
from detl.errors import DetlError
from detl.fhir.definition import ViewError, read_definition
from detl.fhir.fhirpath.path_check import path_faults
from detl.fhir.views import RowError, compile_view
from detl.sample.hospital import Hospital
from detl.system.resources import INCLUDE
from seeds import SEEDS
from site_under_test import Site

pytestmark = pytest.mark.filterwarnings("error::SyntaxWarning")

ODD = [
    *"'\"`()[]{},.;:|\\%$@*-+/=<>&!?#\0\n\t \u00a0\u2019²٣İß",
    "",
    "--",
    "/*",
    "$$",
    "::",
    "1e999",
    "9" * 5000,
    "(" * 400,
]
SQL = [
    *(
        "select",
        "from",
        "as",
        "null",
        "over",
        "values",
        "lateral",
        "with",
        "union",
        "case",
        "order by",
        "desc",
        "_file",
    ),
    *("ref(", "ref()", "concept(", "event_ref(", "occurrence()", "pseudonym()", "(select 1)", "t.*", "a.b.c.d"),
    *(
        "PRIMARY",
        "JOIN",
        "FULL JOIN",
        "CUSTOM",
        "ORDER",
        "WHERE",
        "VALUE",
        "stem",
        "linkage",
        "opt_out",
        "_key",
        "_keys",
    ),
    "(" * 300 + "1" + ")" * 300,
    " + ".join(["1"] * 1500),
]
LAYOUT = [
    "yes",
    "decimal",
    "date",
    "varchar",
    "-1",
    "0",
    "1.5",
    "nan",
    "[a-",
    "a{99999999999}",
    "0000-01-01",
    "patients.id",
]
PATH = [
    *(
        "$this",
        "%rowIndex",
        "%x",
        ".where(",
        ".ofType(",
        ".first()",
        ".matches('(')",
        " div ",
        " is ",
        " in ",
        " and ",
        "{}",
    ),
    *(
        "@2020",
        "@T10",
        ".substring(1)",
        ".toInteger()",
        ".join()",
        "[0]",
        ".extension(",
        "iif(",
        ".getText()",
        "'\\ud800'",
    ),
    ".a" * 2000,
]


def damaged(chance, text, words, others):
    parts = re.findall(r"\w+|\W", text) or [""]
    for _ in range(chance.choice([1, 1, 1, 2, 4])):
        at, new = chance.randrange(len(parts)), chance.choice(chance.choice([ODD, words, words, others, parts]))
        parts[at : at + chance.choice([0, 1, 1, 3, 99])] = [new]
    return "".join(parts)


def rows_of(path):
    return list(csv.reader(io.StringIO(path.read_text())))


def write_damaged(chance, path, rows, words):
    rows, cells = [list(row) for row in rows], [cell for row in rows for cell in row]
    row = chance.choice(rows[1:])
    at = chance.choice([-1, -1, -2, chance.randrange(len(row))] if words is SQL else range(len(row)))
    row[at] = damaged(chance, row[at], words, cells)
    csv.writer(sheet := io.StringIO()).writerows(rows)
    text = sheet.getvalue()
    path.write_text(damaged(chance, text, words, cells) if chance.random() < 0.1 else text)


def outcome(attempt, errors, given):
    try:
        attempt()
    except errors as error:
        assert str(error).strip()
        return "refused"
    except Exception as error:
        error.add_note(f"For: {given()[:2000]!r}")
        raise
    return "taken"


@pytest.mark.parametrize("seed", SEEDS)
def test_rules(tmp_path, seed):
    chance, site, outcomes = random.Random(seed), Site(tmp_path, ""), Counter()
    sheets = sorted((INCLUDE / "rules/synthea-csv").glob("rules/*.csv")) or [INCLUDE / "rules/synthea-csv/rules.csv"]
    site.write("include/rules/own/layout.csv", (INCLUDE / "rules/synthea-csv/layout.csv").read_text())
    path = site.write("include/rules/own/rules.csv", "")
    for _ in range(200):
        site.partner(dialect=chance.choice(["postgres"] * 4 + ["tsql", "oracle", "mysql"]))
        header, *rows = rows_of(chance.choice(sheets))
        order = chance.choice(rows)[0]
        write_damaged(chance, path, [header, *(row for row in rows if row[0] == order)], SQL)
        outcomes[outcome(lambda: (p := site.setup()).plan.all() and p.tables, DetlError, path.read_text)] += 1
    assert min(outcomes["taken"], outcomes["refused"]) > 10


@pytest.mark.parametrize(
    "value", [" + ".join(["a.id"] * 1500), "zip3(" * 400 + "a.id" + ")" * 400], ids=["chain", "calls"]
)
def test_an_expression_that_is_too_deep_to_follow_is_refused_each_time(tmp_path, value):
    (site := Site(tmp_path, "")).partner()
    site.layout(a="!id")
    site.rules(f"rule r own.other\nPRIMARY a | a.id\nv = {value}")
    plan = site.setup().plan
    for _ in range(2):
        with pytest.raises(DetlError, match="too deeply"):
            plan.all()


@pytest.mark.parametrize("seed", SEEDS)
def test_layouts(tmp_path, seed):
    def read():
        source = site.setup().source
        for feed in source.feeds.values():
            source.plain_reader(feed).read(data, Recording(0))

    chance, site, outcomes = random.Random(seed), Site(tmp_path, ""), Counter()
    header = "table,column,type,length,precision,scale,required,key,references,delete_flag,allowed,pattern,min,max,also_named,file_pattern"
    rows = [
        "t,id,varchar,5,,,yes,yes,,,,[a-z]+,,,key,t*.csv",
        't,n,decimal,,5,2,,,,,"1,2.5",,0,10,,',
        "t,day,date,,,,,,t.id,,,,1900-01-01,2100-01-01,,",
        "t,gone,boolean,,,,,,,yes,,,,,,",
    ]
    site.partner()
    site.rules("rule r other\nPRIMARY t | t.id\nv = t.n")
    data, path = (
        site.write("t.csv", "id,n,day,gone\na,2.5,2020-01-01,\nb,1e5,soon,x"),
        site.home / "include/rules/own/layout.csv",
    )
    for _ in range(300):
        write_damaged(chance, path, list(csv.reader([header, *rows])), LAYOUT)
        outcomes[outcome(read, DetlError, path.read_text)] += 1
    assert min(outcomes["taken"], outcomes["refused"]) > 10


@pytest.mark.parametrize("seed", SEEDS)
def test_paths(seed):
    def evaluate():
        view = {"resource": type_, "select": [{"column": [{"name": "c", "path": path, "collection": True}]}]}
        rows = compile_view(view).rows
        path_faults(read_definition(view))
        for resource in chance.sample(resources, 10):
            rows(resource)

    chance, resources, outcomes = random.Random(seed), list(Hospital(2).resources()), Counter()
    views = [path.read_text() for path in sorted(INCLUDE.glob("rules/*/views/*.json"))]
    paths = [
        (json.loads(view)["resource"], json.loads(path))
        for view in views
        for path in re.findall(r'"path": (".*?(?<!\\)")', view)
    ]
    for _ in range(1000):
        type_, path = chance.choice(paths)
        path = damaged(chance, path, PATH, [text for _, text in paths])
        outcomes[outcome(evaluate, (ViewError, RowError), path.__str__)] += 1
    assert min(outcomes["taken"], outcomes["refused"]) > 50
