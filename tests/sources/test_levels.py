"""Each check at each of its levels, and the limits that a layout can set. No database."""

import pytest

from detl.errors import Refused

LAYOUT = """table,column,type,length,precision,scale,required,key,allowed,pattern,min,max
visits,id,integer,,,,,yes,,,,
visits,sex,varchar,3,,,yes,,"F, M, ""a,b"", male",,,
visits,zip,text,,,,,,,[0-9]{5},,
visits,at,timestamp,,,,,,,,1900-01-01,2030-12-31
visits,dose,decimal,,4,1,,,,,0,99.5
visits,stage,integer,,,,,,"1,2,3",,,
"""
HEADER, GOOD = "id,sex,zip,at,dose,stage\n", "1,F,,,,\n"
# By check: a row that fails it alone, where, and what is loaded if that is let through.
BAD = {
    "length": ("2,male,,,,", "sex", ("2", "male", "", "", "", "")),
    "required": ("2,,,,,", "sex", ("2", "", "", "", "", "")),
    "allowed": ("2,f,,,,", "sex", ("2", "f", "", "", "", "")),
    "pattern": ("2,F,123456,,,", "zip", ("2", "F", "123456", "", "", "")),
    "range": ("2,F,,,99.6,", "dose", ("2", "F", "", "", "99.6", "")),
    "extra_cells": ("2,F,,,,,x", "", ("2", "F", "", "", "", "")),
    "missing_cells": ("2,F", "", ("2", "F", "", "", "", "")),
}
FIRST = ("1", "F", "", "", "", "")


@pytest.mark.parametrize("check", BAD)
def test_a_row_check_refuses_sets_aside_warns_or_is_off(read, check):
    row, place, loaded = BAD[check]
    for level, rows in {"error": [], "set aside": [FIRST], "warning": [FIRST, loaded], "off": [FIRST, loaded]}.items():
        found = read(HEADER + GOOD + row + "\n", layout=LAYOUT, validation={check: level})
        assert (found.rows, found.places) == (rows, [(level, 3, place)] * (level != "off"))


def test_a_file_that_ends_in_the_middle_of_a_row_is_refused(read):
    rows = "".join(f"{number},F,,,12.5,1\n" for number in range(1, 9))
    severity, line, _, message = read(HEADER + rows + "9,F,,,1", layout=LAYOUT).problems[-1]
    assert (severity, line) == ("error", 10)
    assert "ends in the middle of this row" in message
    assert read(HEADER + rows + "9,F,,,12.5,1", layout=LAYOUT).problems == []


@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_row_with_a_comma_too_many_is_refused_though_its_last_cell_is_empty(read, place):
    rows = ["1,F,,,,\n", "2,F,,,,\n"]
    spare = read(HEADER + "".join(rows).replace("\n", ",\n"), layout=LAYOUT)
    assert (len(spare.rows), spare.problems) == (2, [])
    rows.insert(place, "3,F,,,1,2,\n")  # a dose of 1,2
    found = read(HEADER + "".join(rows), layout=LAYOUT)
    assert (found.rows, found.places) == ([], [("error", place + 2, "")])


def test_a_files_only_row_is_refused_if_it_has_a_comma_too_many(read):
    found = read(HEADER + "3,F,,,1,2,\n", layout=LAYOUT)
    assert (found.rows, found.places) == ([], [("error", 2, "")])
    assert "`source.spare_separators: 1`" in found.problems[0][3]


def test_a_files_only_row_may_end_in_the_spare_separators_that_are_stated_and_no_more(read):
    found = read(HEADER + "1,F,,,,,\n", layout=LAYOUT, spare_separators=1)
    assert (found.rows, found.problems) == ([FIRST], [])
    for shifted in ("3,F,,,1,2,,\n", "3,F,,,1,2,3\n"):
        assert read(HEADER + shifted, layout=LAYOUT, spare_separators=1).places == [("error", 2, "")]
    assert read(HEADER + "1,F,,,,,\n2,F,,,1,\n3,F,,,,,\n", layout=LAYOUT, spare_separators=1).rows == []


@pytest.mark.parametrize("lost", [[5], [5, 6], [2, 9, 30]])
def test_a_row_that_has_lost_a_cell_does_not_load_in_the_wrong_columns(read, lost):
    rows = [f"{number},F,,,{'3' if number % 2 else ''},{'1' if number % 3 else ''}\n" for number in range(2, 40)]
    for line in lost:
        rows[line - 2] = f"{line},F,,,2\n"  # the stage would be a dose
    found = read(HEADER + "".join(rows), layout=LAYOUT)
    assert found.places == [("error", line, "") for line in lost]
    assert "validation.missing_cells" in found.problems[0][3]
    found = read(HEADER + "".join(rows), layout=LAYOUT, validation={"preset": "loose"})
    assert [int(row[0]) for row in found.rows] == [line for line in range(2, 40) if line not in lost]


def test_short_rows_are_refused_however_many_they_are(read):
    rows = "1,F,,,1.5,1\n2,F,,,2\n3,F,,,3\n4,F,,,2.5,1\n"
    assert read(HEADER + rows, layout=LAYOUT).places == [("error", 3, ""), ("error", 4, "")]


def test_a_file_that_is_said_to_leave_out_empty_last_cells_loads_as_a_clean_one(read):
    clean = [f"{line},F,,,{'3' if line % 2 else ''},{'1' if line < 9 else ''}" for line in range(2, 40)]
    short = "\n".join(row.rstrip(",") for row in clean)
    found = read(HEADER + short, layout=LAYOUT, validation={"missing_cells": "off"})
    assert found.rows == read(HEADER + "\n".join(clean), layout=LAYOUT).rows and len(found.rows) == 38


def test_a_last_row_may_be_as_short_as_others(read):
    found = read(HEADER + "1,F\n2,F", layout=LAYOUT, validation={"missing_cells": "warning"})
    assert [row[0] for row in found.rows] == ["1", "2"]


@pytest.mark.parametrize(
    ("check", "content", "place"),
    [
        ("unknown_column", "id,sex,zip,at,dose,stage,x\n", "x"),
        ("missing_column", "id,sex,zip,at,dose\n", "stage"),
    ],
)
def test_a_header_check_refuses_warns_or_is_off(read, check, content, place):
    for level in ("error", "warning", "off"):
        assert read(content, layout=LAYOUT, validation={check: level}).places == [(level, 1, place)] * (level != "off")


def test_values_at_the_limits_pass(read):
    rows = '1,"a,b",01234,1900-01-01,0,01\n2,M,,2030-12-31 23:59,"99,50",3\n'
    assert read(HEADER + rows, layout=LAYOUT, decimal=",").problems == []
    found = read(HEADER + "1,M,,1899-12-31 23:59,-0.1,4\n2,M,,2031-01-01,,\n", layout=LAYOUT)
    assert found.places == [("error", 2, "at"), ("error", 2, "dose"), ("error", 2, "stage"), ("error", 3, "at")]


@pytest.mark.parametrize("day", ["01.01.1900", "1900/1/1", "1 Jan 1900", "1900-01-01 00:00:00"])
def test_a_limit_may_be_a_day_as_a_spreadsheet_saved_it(read, day):
    found = read(HEADER + "1,M,,1900-01-01,,\n2,M,,1899-12-31,,\n", layout=LAYOUT.replace("1900-01-01", day))
    assert found.places == [("error", 3, "at")]


def test_a_row_with_several_faults_is_set_aside_once_and_keeps_its_key(read):
    found = read(HEADER + "2,Secret,Secret,Secret,,\n", layout=LAYOUT, validation="loose")
    assert [place for *_, place in found.places] == ["at", "sex", "sex", "zip"]
    assert (found.severities["set aside"], found.gone, found.keyless) == (1, [("2",)], 0)
    assert "Secret" not in str(found.problems)


@pytest.mark.parametrize("row", [",F,,,,", "x,F,,,,", "1,2,F,,,,3"])
def test_a_row_without_a_trustworthy_key_displaces_nothing(read, row):
    checks = {"preset": "loose", "required": "off", "type": "warning"}
    found = read(HEADER + GOOD + row, layout=LAYOUT, validation=checks)
    assert (found.rows, found.gone, found.keyless) == ([FIRST], [], 1)


def test_an_unreadable_cell_is_emptied_only_with_a_warning_that_says_so(read):
    found = read(HEADER + "1,F,,soon,,\n", layout=LAYOUT, validation={"type": "warning"})
    assert (found.rows, found.places) == ([FIRST], [("warning", 2, "at")])
    assert "counts as empty" in found.problems[0][3]


@pytest.mark.parametrize("level", ["warning", "off"])
def test_text_staging_can_keep_an_unreadable_cell(read, level):
    found = read(HEADER + "1,F,,a\\b,much,\n", layout=LAYOUT, validation={"type": level}, staging="text")
    assert found.rows == [("1", "F", "", "a\\\\b", "much", "")]
    assert found.places == [("warning", 2, "at"), ("warning", 2, "dose")] * (level != "off")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("text,,[0-9,,", "not a regular expression"),
        ("text,,[[:digit:]]+,,", "ambiguous"),
        ("text,,,1,", "for numbers and dates"),
        ("date,,,01/02/2020,", "a day such as"),
        ('decimal,,,"1,5",', "a number such as"),
        ("integer,,,10,9", "min is above max"),
        ("integer,a,,,", "Expected numbers"),
        ("date,a,,,", "for text and numbers"),
    ],
)
def test_a_wrong_limit_in_the_layout_is_refused(read, row, message):
    with pytest.raises(Refused, match=rf"line 2 \(visits.id\): .*{message}"):
        read("", layout=f"table,column,type,allowed values,pattern,minimum,maximum\nvisits,id,{row}")
