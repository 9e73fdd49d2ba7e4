"""The quick way for lines of NDJSON gives what the general way gives, byte for byte."""

import json
import random
import re
from copy import deepcopy
from dataclasses import replace
from decimal import Decimal

import msgspec
import pytest

from detl.engine.extract.part_writer import Recording
from detl.errors import DetlError
from detl.fhir.views import compile_view
from detl.rules.sheets.ruleset import RuleSet, ViewFile, load_rule_set
from detl.sample.hospital import Hospital
from detl.sources.resources import shapes
from detl.sources.resources.entry_keys import Naming
from detl.sources.resources.fhir_entries import NotFhir, read_entries
from detl.sources.resources.flat_views import flat_views
from detl.sources.resources.flattening import Flattener, Flattening
from detl.sources.resources.ndjson import Lines
from public_folders import FHIR_FOLDERS
from seeds import SEEDS

encode = msgspec.json.Encoder(decimal_format="number").encode

ODD_VALUES = [
    *(None, "", [], {}, [None], [[]], True, 0, 10**20, Decimal("1.10"), Decimal("1e400"), "x", "a\tb\\c\r\n{}", "\0"),
    *("2020", "2020-02-30", "9999-12-31T23:59:59.5-12:00", "x" * 501, ["a", "b"], {"coding": [{"code": "c"}] * 30}),
    *({"reference": url} for url in ("https://a.example/Patient/1", "Patient?identifier=s|1", "#x", "urn:uuid:1")),
    {"modifierExtension": [{"url": "u"}]},
]
ODD_NAMES = [
    "implicitRules",
    "modifierExtension",
    "valueString",
    "value",
    "_status",
    "component",
    "focus",
    "id",
    "meta",
]
ODD_BYTES = [
    b'"',
    b"\\",
    b",",
    b"}",
    b" ",
    b"\r",
    b"\x01",
    b"\\ud800",
    b"\\u0045",
    b"NaN",
    b"\xef\xbb\xbf",
    b"1e999999",
]
RESOURCE = {
    "resourceType": "Observation",
    "id": "o",
    "status": "final",
    "_status": {"extension": [{"url": "u", "valueCode": "s"}]},
    "_issued": {"extension": [{"url": "u", "valueCode": "i"}]},
    "code": {"text": "c"},
    "valueString": "v",
    "subject": {"reference": "Patient/p"},
    "component": [{"code": {"text": "d"}, "valueInteger": 1}, {"code": {"text": "e"}}],
    "contained": [{"resourceType": "Observation", "status": "inner"}],
}
PATHS = [
    *("Observation.status", "Patient.status", "ofType(Observation).status", "$this.code.text", "%resource.value"),
    *("status.extension('u').value", "issued.extension.url", "value.ofType(string)", "value is string", "count()"),
    *(
        "iif(focus.exists(), status, code.text)",
        "iif(focus.empty(), status, code.text)",
        "focus.iif(true, %resource.id)",
    ),
    *("where(focus.empty() or value.exists()).status", "where(status = 'final').combine(component).code.text"),
    *("($this | contained).status", "union(contained).last().status", "contained.combine(%resource).first().status"),
    *(
        "component.select(iif(value.exists(), %resource.status, code.text))",
        "component.where(value = 2).exists(%resource.id)",
    ),
    *(
        "select($this).subject.getReferenceKey()",
        "$this = %resource",
        "focus.exists() and status = 'x'",
        "all(code.exists())",
    ),
    *("component[%resource.component.count() - 1].code.text", "%resource.getResourceKey()", "focus.join(status)"),
]


@pytest.fixture(autouse=True)
def _every_shape_is_common(monkeypatch):
    monkeypatch.setattr(shapes, "COMMON", 1)


def assert_same(rule_set, lines, timezone=None, servers=()):
    """Returns how many of the lines went the general way."""

    def read(unusual):
        flattener, found = Flattener(how), []
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(shapes.Shapes, "unusual", unusual)
            for start in range(0, len(lines), 200):
                text = b"\n".join(lines[start : start + 200]).decode(errors="surrogateescape")
                flattener.read([Lines(text, start + 1)], writer := Recording(start))
                found.append((writer.calls, writer.counts, writer.seen, writer.has_stopped, sorted(writer.rows)))
        return found

    def quickly(*arguments):
        for line in quick(*arguments):
            left.append(line)
            yield line

    views = {name: [(each.table, each.definition) for each in of] for name, of in flat_views(rule_set).items()}
    how, quick, left = Flattening(views, Naming(b"key", servers, True), timezone, "off"), shapes.Shapes.unusual, []
    for ours, expected in zip(read(quickly), read(lambda _, piece, __: piece.numbered()), strict=True):
        assert ours == expected
    return len(left)


def of_view(view):
    return RuleSet(views={"v": ViewFile("v.json", view)})


def damaged(chance, resource):
    resource = deepcopy(resource)
    holder, name = resource, chance.choice([*resource, *ODD_NAMES])
    while name in (holder if type(holder) is dict else [name]) and holder[name] and chance.random() < 0.6:
        if type(inner := holder[name]) not in (dict, list):
            break
        holder, name = inner, chance.choice(list(inner if type(inner) is dict else range(len(inner))))
    holder[name] = deepcopy(chance.choice(ODD_VALUES))
    line = encode(resource)
    if chance.random() < 0.2:
        at = chance.randrange(len(line))
        line = (
            line[:at].decode(errors="ignore").encode()
            + chance.choice(ODD_BYTES)
            + line[at:].lstrip(bytes(range(128, 192)))
        )
    return line.replace(b"modifierE", b"modifier\\u0045") if chance.random() < 0.3 else line


@pytest.mark.parametrize(("folder", "rules"), FHIR_FOLDERS.items())
def test_the_public_data(shared_data, tmp_path, folder, rules):
    lines = []
    for path in sorted(path for path in (shared_data / folder).rglob("*") if path.is_file()):
        try:
            lines += [encode(each.resource) for each in read_entries(path) if getattr(each, "resource", None)]
        except NotFhir:
            continue
    assert assert_same(load_rule_set(tmp_path, rules), lines, "Europe/Berlin") < len(lines) / 2


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("servers", [(), ("https://b.example",)])
def test_damaged_resources(tmp_path, seed, servers):
    chance = random.Random(seed)
    resources = [*Hospital(3).resources(), *({"resourceType": "Claim", "id": "c", "use": "claim"},) * 30]
    lines = [
        damaged(chance, each) for each in sorted(chance.choices(resources, k=4000), key=lambda r: r["resourceType"])
    ]
    lines[1000:1000] = [b"", b"[]", b"{}", b'{"resourceType":"Bundle","id":"b"}', b'{"resourceType":"x","id":"b"}']
    assert 500 < assert_same(load_rule_set(tmp_path, "fhir-r4"), lines, servers=servers) < 3000


@pytest.mark.parametrize("type_", [b"Observation", b"Claim"])
def test_bytes_that_are_not_utf_8_stop_the_file_though_no_view_reads_them(tmp_path, type_):
    lines = [b'{"resourceType":"%s","id":"a","language":"%s"}' % (type_, each) for each in (b"a", b"b", b"\xe4", b"c")]
    assert assert_same(load_rule_set(tmp_path, "fhir-r4"), lines) in (1, 2)


def test_a_server_is_noted_for_each_piece(tmp_path):
    line = encode({**RESOURCE, "subject": {"reference": "https://a.example/Patient/p"}})
    assert assert_same(load_rule_set(tmp_path, "fhir-r4"), [line] * 600) == 3


@pytest.mark.parametrize("path", PATHS)
def test_a_path_gets_all_the_elements_that_it_reads(path):
    column = {"name": "c", "path": path, "collection": True}
    selects = [{"column": [column]}, {"forEach": "combine(component)", "column": [{**column, "name": "d"}]}]
    lines = [encode(RESOURCE)]
    lines += [encode({name: value for name, value in RESOURCE.items() if name != gone}) for gone in list(RESOURCE)[2:]]
    lines += [lines[0][: found.end()] + b"2" + lines[0][found.end() :] for found in re.finditer(b':"', lines[0])][1:]
    for select in selects:
        assert assert_same(of_view({"resource": "Observation", "select": [select]}), lines) == 0


def test_the_views_of_the_sql_on_fhir_suite(shared_data):
    """As another type, since patients always go the general way."""
    left = lines = 0
    for path in sorted((shared_data / "sql-on-fhir-tests").glob("*.json")):
        suite = json.loads(re.sub(rb"\bPatient\b", b"Person", path.read_bytes()), parse_float=Decimal)
        for case in suite["tests"]:
            try:
                compile_view(case["view"])
                rule_set = of_view(case["view"])
                flat_views(rule_set)
            except DetlError:
                continue
            left += assert_same(rule_set, [encode(each) for each in suite["resources"]] * 2)
            lines += 2 * len(suite["resources"])
    assert left < lines / 4


def test_views_of_one_type_keep_their_own_constants():
    def view(value):
        column = {"name": "c", "path": "status & %mark"}
        return {
            "resource": "Observation",
            "constant": [{"name": "mark", "valueString": value}],
            "select": [{"column": [column]}],
        }

    rule_set = replace(RuleSet(), views={name: ViewFile(name, view(name)) for name in "ab"})
    assert assert_same(rule_set, [encode(RESOURCE)] * 2) == 0
