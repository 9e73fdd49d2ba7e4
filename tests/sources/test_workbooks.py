"""xlsx files, as partner data and as the sheets of a rule set."""

import io
from datetime import date, datetime

import openpyxl
import pytest

from detl.errors import Refused
from detl.rules.sheets.layout import read_layout
from detl.rules.sheets.mappings import read_mappings
from detl.rules.sheets.sheet import read_sheet

HEADER = ["id", "name", "day", "cost"]


def workbook(*sheets, change=lambda book: None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    change(book)
    book.save(content := io.BytesIO())
    return content.getvalue()


@pytest.fixture
def read(read):
    return lambda content, **settings: read(content, "visits.xlsx", **settings)


@pytest.mark.parametrize("settings", [{}, {"decimal": ",", "date_format": "%d/%m/%Y"}])
def test_typed_cells_read_as_what_they_show(read, settings):
    rows = [
        [*HEADER, "seen_at", "urgent"],
        [1, "007", date(2024, 1, 2), 0.1 + 0.2, datetime(2024, 1, 2, 23, 59, 59), True],
        ["2", " José ", "2024-03-25", 12, None, False],
    ]
    found = read(workbook(rows), **settings)
    assert found.problems == []
    assert found.rows == [
        ("1", "007", "2024-01-02", "0.3", "2024-01-02T23:59:59", "t"),
        ("2", "José", "2024-03-25", "12", "", "f"),
    ]


def test_lines_are_the_sheets_own_and_an_error_cell_is_not_empty(read):
    rows = [[], [None, "Visits"], [None, *HEADER], [], [None, 1, "a", "#N/A"], [None, 2, "b", 45356, "#DIV/0!"]]
    assert read(workbook(rows)).places == [("error", 5, "day"), ("error", 6, "cost"), ("error", 6, "day")]
    assert read(workbook(rows[:5]), missing=["#N/A"]).rows == [("1", "a", "", "")]


def test_numbers_in_a_text_column_are_reported_once(read):
    content = workbook([HEADER, [1, "a"], [2, 1234], [3, 38.9]])
    found = read(content)
    assert ([row[1] for row in found.rows], found.places) == (["a", "1234", "38.9"], [("warning", 3, "name")])
    assert read(content, validation={"number_as_text": "off"}).problems == []


def test_leading_zeros_that_a_format_shows_are_read(read):
    formats = {"00000": 1234, "000\\-00\\-0000": 12345678, '00000"-"0000': 21180001, "000": 12345, "0000": "7"}

    def change(book):
        for line, format_ in enumerate(formats, 2):
            book.active.cell(line, 1).number_format = "000"
            book.active.cell(line, 2).number_format = format_

    found = read(workbook([HEADER, *enumerate(formats.values(), 1)], change=change))
    assert [row[1] for row in found.rows] == ["01234", "012-34-5678", "02118-0001", "12345", "7"]
    assert ([int(row[0]) for row in found.rows], found.problems) == ([1, 2, 3, 4, 5], [])


def test_a_fraction_keeps_the_leading_zeros_that_its_format_shows_and_all_its_digits(read):
    def change(book):
        for line in (2, 3):
            book.active.cell(line, 2).number_format = book.active.cell(line, 4).number_format = "000.0"

    found = read(workbook([HEADER, [1, 38.9, None, 38.9], [2, 8.45, None, 8.45]], change=change))
    assert [(row[1], float(row[3])) for row in found.rows] == [("038.9", 38.9), ("008.45", 8.45)]


def test_a_code_keeps_the_last_zeros_that_its_format_shows(read):
    cells = [(250.1, "000.00"), (250, "000.00"), (38.9, "000.0#"), (42, "000.##"), (17, "0.00")]

    def change(book):
        for line, (_, format_) in enumerate(cells, 2):
            book.active.cell(line, 1).number_format = "000.00"
            book.active.cell(line, 2).number_format = format_

    found = read(workbook([HEADER, *enumerate((value for value, _ in cells), 1)], change=change))
    assert [row[1] for row in found.rows] == ["250.10", "250.00", "038.9", "042", "17"]
    assert [int(row[0]) for row in found.rows] == [1, 2, 3, 4, 5]


def test_a_code_that_the_spreadsheet_rounded_is_refused(read):
    found = read(workbook([["id"], [12345678901234567]]), layout="table,column,type\nvisits,id,text")
    assert ("error", 2, "id") in found.places


def test_the_sheet_with_the_columns_is_read(read):
    notes, data = [["Read me"], ["name"]], [HEADER, [1]]
    found = read(workbook(notes, [], data))
    assert (found.rows, found.places) == ([("1", "", "", "")], [("warning", None, "")])
    assert "sheets 1 and 3 have the expected" in read(workbook(data, notes, [HEADER[:3]])).problems[0][3]
    hidden = workbook(data, [HEADER, [2]], change=lambda book: setattr(book.worksheets[1], "sheet_state", "hidden"))
    assert read(hidden).rows == found.rows


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (workbook([HEADER, [1]])[:-200], "damaged or cut short"),
        (b"id,name\n1,a\n", "not an xlsx workbook"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "has a password"),
        (workbook([HEADER]).replace(b"\x14\0\0\0\x08\0", b"\x14\0\0\0\x63\0"), "damaged"),
        (
            workbook([HEADER, [-1e12]], change=lambda book: setattr(book.active["A2"], "number_format", "[h]")),
            "huge number",
        ),
        (workbook([]), "the file is empty"),
        (workbook([[7, "Smith"]]), "is a header"),
        (workbook([HEADER, [1, "=A2"]]), "formula without a result"),
        (workbook([HEADER], change=lambda book: book.active.cell(1_000_000, 16_000, "x")), "spans more than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_workbook_that_cannot_be_read_is_refused_with_the_cause(read, content, cause):
    [(severity, _, _, message)] = read(content).problems
    assert severity == "error"
    assert cause in message


def test_a_layout_reads_as_its_csv_does(tmp_path):
    rows = [
        ["Our extract"],
        ["Table", "Column", "Type", "Length", "Key", "Min"],
        ["visits", "id", "varchar", 12, True],
        [None, "day", "date", None, None, date(1900, 3, 1)],
    ]

    def merge(book):
        book.active.merge_cells("A1:F1")
        book.active.merge_cells("A3:A4")

    (tmp_path / "l.xlsx").write_bytes(workbook(rows, change=merge))
    (tmp_path / "l.csv").write_text(
        "table,column,type,length,key,min\nvisits,id,varchar,12,yes\nvisits,day,date,,,1900-03-01"
    )
    assert read_layout(tmp_path / "l.xlsx", "l") == read_layout(tmp_path / "l.csv", "l")


def test_a_lookup_is_the_first_sheet(tmp_path):
    (path := tmp_path / "l.xlsx").write_bytes(workbook([["Code", "Concept"], ["01", 9202]], [["notes"]]))
    assert [(row.line, row.cells) for row in read_sheet(path, "l")] == [(2, {"code": "01", "concept": "9202"})]


@pytest.mark.parametrize(
    ("vocabulary", "code"),
    [("ICD9CM", 250.00), ("NDC", 2143380), ("own", 1.10), ("LOINC", date(8302, 2, 1)), ("SNOMED", 10939881000119105)],
)
def test_a_mapped_code_that_the_workbook_may_have_changed_is_refused(tmp_path, vocabulary, code):
    rows = [["source_vocabulary_id", "source_code", "target_concept_id"], ["SNOMED", 44054006, 1], ["NDC", "002", 2]]
    (path := tmp_path / "m.xlsx").write_bytes(workbook(rows))
    assert list(read_mappings(path, "m")) == [("SNOMED", "44054006"), ("NDC", "002")]
    path.write_bytes(workbook([*rows, [vocabulary, code, 3]]))
    with pytest.raises(Refused, match=r"line 4: .*Format the column as text"):
        read_mappings(path, "m")
