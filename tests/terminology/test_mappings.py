import json
import re
from datetime import timedelta

import pytest

from detl.errors import DetlError, Refused
from detl.model.windows import Request
from detl.pipeline import starting, steps
from detl.project.folder import Project
from detl.rules.sheets.mappings import read_mappings
from detl.terminology.saving import Change, save_mapping
from small_lab import COLONOSCOPY, DIABETES, GLUCOSE, HYPERTENSION, PLAIN, SODIUM, events, set_up

USAGI = "sourceCode,sourceName,ADD_INFO:vocabulary,mappingStatus,conceptId,mappingType\n"
NOT_STANDARD = 40316773


def read(tmp_path, text):
    (path := tmp_path / "mappings.csv").write_text(text, encoding="utf-8")
    warnings = []
    found = read_mappings(path, path.name, warnings.append)
    return {code: (each.targets, each.values) for (_, code), each in found.items()}, [each.line for each in warnings]


def test_only_approved_rows_of_usagis_work_count(tmp_path):
    rows = [
        "two,,L,APPROVED,2,MAPS_TO",
        "two,,L,APPROVED,1,EVENT",
        "two,,L,APPROVED,3,MAPS_TO_VALUE",
        "two,,L,APPROVED,4,MAPS_TO_UNIT",
        "none,,L,APPROVED,0,MAPS_TO",
        "open,,L,UNCHECKED,5,MAPS_TO",
        "doubt,,L,FLAGGED,6,MAPS_TO",
        r'"a\"b\\","5\", wide",L,APPROVED,7,MAPS_TO',
        "'-1,,L,APPROVED,8,MAPS_TO",
        "two,,L,APPROVED,9,MAPS_TO_VALUE",
    ]
    expected = {"two": ((1, 2), (3, 9)), "none": ((0,), ()), 'a"b\\': ((7,), ()), "-1": ((8,), ())}
    assert read(tmp_path, USAGI + "\n".join(rows)) == (expected, [5])


@pytest.mark.parametrize("name", [r'"5\", wide"', '"5"", wide"'])
def test_source_to_concept_map_rows_are_read_as_usagi_and_spreadsheets_quote_them(tmp_path, name):
    header = (
        "source_code,source_concept_id,source_vocabulary_id,source_code_description,target_concept_id,"
        "target_vocabulary_id,valid_start_date,valid_end_date,invalid_reason"
    )
    rows = f"a,0,L,{name},1,SNOMED,1970-01-01,2099-12-31,\nb,0,L,,2,SNOMED,1970-01-01,2099-12-31,D"
    assert read(tmp_path, f"{header}\n{rows}") == ({"a": ((1,), ())}, [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sourceCode,sourceName,mappingStatus,conceptId\na,,APPROVED,1", '"ADD_INFO:vocabulary" is missing'),
        (f"{USAGI}a,,,APPROVED,1,MAPS_TO", "line 2: a mapping needs both"),
        (f"{USAGI}a,,L,APROVED,1,MAPS_TO", 'line 2: .*Did you mean "APPROVED"'),
        (f"{PLAIN}L,a,1\nL,b,x", "line 3: a concept id is a whole number"),
        (f"invalid_reason,{PLAIN}NULL,L,a,1", "line 2: invalid_reason is D, U or empty"),
        (f"{PLAIN}L,1.09399E+16,1", "line 2: a spreadsheet has rounded"),
    ],
)
def test_a_faulty_file_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(Refused, match=message):
        read(tmp_path, text)


def test_a_partners_mappings_go_before_the_rule_sets_and_those_before_the_shared(site):
    set_up(site, "A", "B", "C")
    set_up(site, "A", "B", "C", partner="q")
    site.write("include/mappings.csv", PLAIN + "".join(f"LAB,{code},{GLUCOSE}\n" for code in "ABC"))
    site.write("include/rules/own/mappings.csv", f"{PLAIN}LAB,B,{DIABETES}\nLAB,C,{DIABETES}")
    site.write(
        "include/partners/p/mappings.csv",
        f"{USAGI}C,,LAB,APPROVED,1340204,MAPS_TO\nC,,LAB,APPROVED,{COLONOSCOPY},MAPS_TO_VALUE",
    )
    site.run(), site.run("q")
    assert [concept for *_, concept in events(site)] == [GLUCOSE, DIABETES, 1340204]
    assert [concept for *_, concept in events(site, "q")] == [GLUCOSE, DIABETES, DIABETES]
    assert site.column("SELECT value_as_concept_id FROM observation") == [COLONOSCOPY]
    assert site.cli("verify", "p").returncode == 0


def test_a_target_that_is_missing_or_not_standard_is_refused_by_line(site):
    set_up(site, "A")
    file = "include/partners/p/mappings.csv"
    site.write(file, f"{PLAIN}LAB,A,{SODIUM}\nLAB,B,123\nLAB,C,{NOT_STANDARD}")
    done = site.cli("check", "p", "--json")
    problems = json.loads(done.stdout)["problems"]
    assert (done.returncode, [(each["file"], each["line"]) for each in problems]) == (1, [(file, 3), (file, 4)])
    assert "no concept 123" in problems[0]["message"]
    assert "not standard. It maps to 37018196 (Prediabetes)" in problems[1]["message"]
    with pytest.raises(Refused, match=r"mappings\.csv line 3"):
        site.run()
    assert site.count("detl.part") == 0


def test_a_target_that_stops_being_standard_during_a_run_is_refused_at_publish(site):
    set_up(site, "A")
    site.write("include/mappings.csv", f"{PLAIN}LAB,A,{SODIUM}")
    setup = site.setup()
    with site.db() as db:
        run = starting.begin(setup, db, "first", Request(), timedelta(0))
        steps.validate(setup, run)
        site.query("UPDATE concept SET standard_concept = NULL WHERE concept_id = %s", [SODIUM])
        with pytest.raises(Refused, match=f"line 2: concept {SODIUM} is not standard"):
            steps.publish(setup, run)
    assert site.count("person") == 0


def test_saving_replaces_one_codes_rows_in_the_files_own_form(site):
    def save(code, *concepts):
        with site.db() as db:
            save_mapping(db, Project.open(site.home), Change(None, "L", code, "ann"), concepts)
        return re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d UTC|\d{13}", "NOW", path.read_bytes().decode())

    path = site.home / "include/mappings.csv"
    assert save("=a,b", SODIUM) == f'{PLAIN.strip()},saved_by,saved_at\nL,"\'=a,b",{SODIUM},ann,NOW\n'
    head = "\ufeffsource_code;source_vocabulary_id;target_concept_id;note\r\n"
    path.write_bytes(f'{head}a;L;1;"two\r\nlines"\r\nb;L;2;kept\r\na;L;3;'.encode())
    assert save("a", 0) == f"{head.rstrip()};saved_by;saved_at\r\nb;L;2;kept\r\na;L;0;;ann;NOW\r\n"
    site.write("include/mappings.csv", USAGI + r'a,"5\", wide",L,UNCHECKED,1,MAPS_TO')
    rows = (rf'a,"5\", wide",L,APPROVED,{concept},MAPS_TO,ann,NOW' + "\n" for concept in (DIABETES, HYPERTENSION))
    assert save("a", HYPERTENSION, DIABETES) == USAGI.strip() + ",statusSetBy,statusSetOn\n" + "".join(rows)
    saved = path.read_bytes().decode()
    for code, concept, message in (("a", NOT_STANDARD, "is not standard"), ("a\nb", SODIUM, "on one line")):
        with pytest.raises(DetlError, match=message):
            save(code, concept)
    assert (path.read_bytes().decode(), list(path.parent.glob(".mappings*"))) == (saved, [])
