"""One CSV file against its layout, without a database."""

import csv
import gzip
import io
import tracemalloc

import pytest

from detl.files.tabular import read_rows
from detl.sources.tables import records

CLEAN = 'id,name,day,cost\n1,José,2024-01-02,12.50\n2,"Lee, Ann",2024-03-25,\n'
ROWS = [("1", "José", "2024-01-02", "12.50"), ("2", "Lee, Ann", "2024-03-25", "")]


def saved(**dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(csv.reader(io.StringIO(CLEAN)))
    return text.getvalue()


SAVINGS = {
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": saved(),
    "CR": saved(lineterminator="\r"),
    "semicolons": saved(delimiter=";"),
    "tabs": saved(delimiter="\t"),
    "bars": saved(delimiter="|"),
    "all quoted": saved(quoting=csv.QUOTE_ALL),
    "no last line end": CLEAN.rstrip(),
    "title": "Visits of March\nExported,today\n\n" + CLEAN,
    "sep line": "sep=;\n" + saved(delimiter=";"),
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "separator ends every line": CLEAN.replace("\n", ",\n"),
    "separator ends every row": CLEAN.replace("50\n", "50,\n").replace("25,\n", "25,,\n"),
    "spaces": CLEAN.replace("1,José,", " 1 , José ,").replace(',"Lee', ', "Lee'),
    "spaces after quotes": saved(quoting=csv.QUOTE_ALL).replace('",', '"  ,').replace('"\r', '" \r'),
    "headings in words": CLEAN.replace("id,name,day", "ID, Name ,DAY:"),
    "wrapped heading": CLEAN.replace("id,name,", 'id,"Na\nme",'),
    "other name, with separate accents": CLEAN.replace("name", "Gro\u0308ße"),
    "joined files": CLEAN.replace("50\n", "50\n\ufeffid,name,day,cost\n"),
    "other order": 'cost,day,name,id\n12.50,2024-01-02,José,1\n,2024-03-25,"Lee, Ann",2\n',
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_file_reads_the_same_however_it_was_saved(read, saving):
    found = read(SAVINGS[saving])
    assert (found.rows, found.problems) == (ROWS, [])


def test_spaces_after_a_quote_inside_a_cell_stay(read):
    found = read('id,name,day,cost\n1,"a ""b"" ,\n""" ,,\n')
    assert (found.rows, found.problems) == ([("1", 'a "b" ,\\n"', "", "")], [])


@pytest.mark.parametrize("row", ["Total,,,12.50", ",Summe:,,12.50", "Grand Total,,,12.50\n,,,\n", "(2 rows affected)"])
def test_a_trailing_total_is_named_and_not_read(read, row):
    found = read(CLEAN + row)
    assert (found.rows, found.places) == (ROWS, [("warning", 4, "")])
    assert "total" in found.problems[0][3]


def test_an_average_beside_a_total_is_not_read(read):
    found = read(CLEAN + "Total (2 rows),,,12.50\nAverage,,,6.25")
    assert (found.rows, found.places) == (ROWS, [("warning", 4, ""), ("warning", 5, "")])


def test_a_last_record_that_has_such_a_word_is_read(read):
    assert read(CLEAN + "3,Total,,1").rows == [*ROWS, ("3", "Total", "", "1")]
    assert read("name,id,day,cost\nSum,3,,1").rows == [("3", "Sum", "", "1")]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_read_only_when_named(read, encoding):
    assert read(CLEAN.encode(encoding), encoding=encoding).rows == ROWS
    assert "`source.encoding`" in read(CLEAN.encode(encoding)).problems[0][3]


def test_utf16_of_plain_letters_is_not_taken_for_utf8(read):
    assert "not UTF-8" in read("id,name,day,cost\n".encode("utf-16-le")).problems[0][3]


def test_gzip_is_read_and_a_cut_one_refused(read):
    assert read(gzip.compress(CLEAN.encode()), "visits.csv.gz").rows == ROWS
    assert "cut short" in read(gzip.compress(CLEAN.encode())[:-9], "visits.csv.gz").problems[0][3]


def one_cell(read, column, cell, **settings):
    names = dict.fromkeys(["id", "name", "day", "cost"], "") | {"id": "1", column: cell}
    csv.writer(text := io.StringIO()).writerows([names, names.values()])
    found = read(text.getvalue(), **settings)
    return found.rows and found.rows[0][list(names).index(column)], found.problems


@pytest.mark.parametrize(
    ("column", "cell", "settings", "expected"),
    [
        *[
            ("day", cell, {}, "2024-03-05")
            for cell in ("20240305", "2024/3/5", "5.3.2024", "05MAR2024", "5 March 2024", "Mar 5, 2024")
        ],
        ("day", "2024-03-05 00:00:00.000", {}, "2024-03-05"),
        ("day", "03/05/2024", {"date_format": "%m/%d/%Y"}, "2024-03-05"),
        ("day", "03/05/2024", {"date_format": "%d/%m/%Y"}, "2024-05-03"),
        ("day", "03/05/2024", {"date_format": "%m/%d/%Y %H:%M"}, "2024-03-05"),
        ("day", "2024-03-05", {"date_format": "%m/%d/%Y %H:%M"}, "2024-03-05"),
        ("day", "2024-03-05T23:30:00Z", {"timezone": "Europe/Berlin"}, "2024-03-06"),
        ("seen_at", "3/5/2024 1:05 PM", {"date_format": "%m/%d/%Y"}, "2024-03-05T13:05:00"),
        ("seen_at", "2024/03/05 12:05 am", {}, "2024-03-05T00:05:00"),
        ("seen_at", "05MAR2024:13:05:09", {}, "2024-03-05T13:05:09"),
        ("seen_at", "20240305130509", {}, "2024-03-05T13:05:09"),
        ("seen_at", "202403051305-0500", {}, "2024-03-05T13:05:00"),
        ("seen_at", "2024-07-01T12:00:00Z", {"timezone": "America/Denver"}, "2024-07-01T06:00:00"),
        ("seen_at", "2024-01-01T12:00:00Z", {"timezone": "America/Denver"}, "2024-01-01T05:00:00"),
        ("seen_at", "2024-01-01T12:00:00", {"timezone": "America/Denver"}, "2024-01-01T12:00:00"),
        ("seen_at", "9999-12-31T23:59:59Z", {"timezone": "Asia/Tokyo"}, "9999-12-31T23:59:59"),
        ("cost", "-9999.99", {}, "-9999.99"),
        ("cost", "\u221212.5", {}, "-12.5"),
        ("units", "\u22123", {}, "-3"),
        ("cost", "1.5E+02", {}, "1.5E+02"),
        ("cost", "12,5", {"decimal": ","}, "12.5"),
        ("cost", "NA", {"missing": ["NA"]}, ""),
        ("name", "NA", {}, "NA"),
        ("name", "twelve chars", {}, "twelve chars"),
        ("name", "é" * 12, {}, "é" * 12),
        ("units", "12.0", {}, "12"),
        ("units", "12,00", {"decimal": ","}, "12"),
        ("cost", "1,250.25", {}, "1250.25"),
        ("cost", "-1.250,25", {"decimal": ","}, "-1250.25"),
        ("cost", "1 250,25", {"decimal": ","}, "1250.25"),
        ("cost", "1'250.25", {}, "1250.25"),
        ("units", "1,250,000", {}, "1250000"),
        ("seen_at", "Mar  5 2024  1:30PM", {}, "2024-03-05T13:30:00"),
        ("seen_at", "03/05/2024 01:30 PM", {"date_format": "%m/%d/%Y %H:%M %p"}, "2024-03-05T13:30:00"),
        ("day", "5. März 2024", {}, "2024-03-05"),
        ("urgent", "TRUE", {}, "t"),
        ("urgent", "N", {}, "f"),
    ],
)
def test_a_cell_is_understood(read, column, cell, settings, expected):
    assert one_cell(read, column, cell, **settings) == (expected, [])


@pytest.mark.parametrize(
    ("column", "cell", "settings", "cause"),
    [
        ("day", "2023-02-29", {}, "not a date"),
        ("day", "0000-00-00", {}, "not a date"),
        ("day", "03/05/2024", {}, "`source.date_format`"),
        ("day", "45356", {}, "spreadsheet's day number"),
        ("day", "1704110400000", {}, "not a date"),
        ("day", "25.03.2024", {"date_format": "%m.%d.%Y"}, '"%m.%d.%Y"'),
        ("day", "soon", {"date_format": "%m/%d/%Y %H:%M"}, "not a date"),
        ("cost", "NaN", {}, "`source.missing`"),
        ("cost", "12,5", {}, '`source.decimal: ","`'),
        ("cost", "12.5", {"decimal": ","}, '`source.decimal: "."`'),
        ("cost", "1,234", {}, "thousands separator is read only"),
        ("cost", "12,34.50", {}, "not a number"),
        ("cost", "1.234,50", {}, '`source.decimal: ","`'),
        ("seen_at", "2024-03-05 13:30 AM", {}, "not a date"),
        ("seen_at", "2024-03-05 25:00 PM", {}, "not a date"),
        ("seen_at", "2024-03-05 13.30", {}, "not a date"),
        ("seen_at", "03/05/2024 13:30 AM", {"date_format": "%m/%d/%Y %H:%M %p"}, "not a date"),
        ("day", "5 Decades 2020", {}, "not a date"),
        ("day", "Marble 5, 2020", {}, "not a date"),
        ("cost", "(12.50)", {}, "its - in front"),
        ("units", "12-", {}, "its - in front"),
        ("units", "\uff11\uff12", {}, "plain digits"),
        ("cost", "10000", {}, "more than the 4 digits"),
        ("cost", "1e400", {}, "more than the 4 digits"),
        ("units", "1,000", {}, "thousands separator"),
        ("units", "1.000", {"decimal": ","}, "thousands separator"),
        ("units", "1.5", {}, "not a whole number"),
        ("units", "9" * 19, {}, "not a whole number"),
        ("name", "thirteen char", {}, "13 characters, and the layout allows 12"),
        ("name", "Ann\0", {}, "NUL"),
        ("urgent", "maybe", {}, "not true or false"),
    ],
)
def test_a_bad_cell_is_refused_with_its_cause_and_without_its_value(read, column, cell, settings, cause):
    value, [(*place, message)] = one_cell(read, column, cell, **settings)
    unstorable = cell in ("0000-00-00", "9" * 19, "Ann\0")  # these cost one record at every level
    assert (value, place) == ([], ["set aside" if unstorable else "error", 2, column])
    assert cause in message
    assert cell not in message or set(cell) <= set("0-")


def test_a_missing_word_counts_as_a_missing_required_value(read):
    assert read("id,name,day,cost\nNULL,a,,\n", missing=["NULL"]).places == [("error", 2, "id")]


def test_lines_are_the_files_own_across_titles_blanks_breaks_and_batches(read, monkeypatch):
    monkeypatch.setattr(records, "_BATCH", 2)
    found = read('Title\nid,name,day,cost\n\n1,"a\nb",x,\n2,,,\n\n,c,,\n4,,,x\n')
    assert found.places == [("error", 4, "day"), ("error", 8, "id"), ("error", 9, "cost")]


def test_errors_above_an_open_quote_are_reported_with_it(read):
    assert read('id,name,day,cost\n1,a,x,\n2,"b,,\n3,c,,\n').places == [("error", 2, "day"), ("error", 3, "")]


@pytest.mark.parametrize("row", ["3,Lee,,,5", "3,Lee,,,", "3,Lee"])
def test_a_row_of_another_width_is_refused(read, row):
    assert read(f"{CLEAN}{row}\n").places == [("error", 4, "")]


def test_columns_that_are_lacking_unknown_or_nameless_are_reported(read):
    found = read(",id,name,day,remark\n0,1,a,,b\n")
    assert found.places == [("warning", 1, "cost"), ("warning", 1, "remark"), ("warning", 1, "column 1")]
    assert read("name,day,cost\na,,\n").places == [("error", 1, "id")]
    assert read("id,name,day,cost,Day\n").places == [("error", 1, "day")]


@pytest.mark.parametrize(
    "content", ["7,Smith,1950-01-02,5\n", "7,Smith,day,5\n8,Smith,night,5\n", "Smith,day\n", "7,Smith,,5\n" + CLEAN]
)
def test_a_file_without_a_header_on_top_is_refused_and_not_quoted(read, content):
    found = read(content)
    assert found.severities["error"]
    assert "Smith" not in str(found.problems)


def test_a_header_alone_is_an_empty_table_but_an_empty_file_is_an_error(read):
    found = read("id,name,day,cost\n")
    assert (dict(found.counts), found.problems) == ({"visits": 0}, [])
    assert "the file is empty" in read("\n").problems[0][3]


def test_memory_does_not_grow_with_the_file(tmp_path):
    (path := tmp_path / "big.csv").write_text("id,note\n" + f"1,{'x' * 1000}\n" * 10_000)
    tracemalloc.start()
    count = sum(1 for _ in read_rows(path, ["id", "note"]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 10_001
    assert peak < path.stat().st_size / 10


def test_stray_quotes_that_swallow_rows_are_refused(read):
    text = 'id,day,cost,name\n1,,,a\n2,,,"b\n3,,,c\n4,,,d"\n5,,,e\n'
    found = read(text, validation={"preset": "loose", "length": "off"})
    assert found.places == [("error", 3, "")]
    assert "line 5" in found.problems[0][3]
    assert len(read(text, validation={"stray_quote": "off", "length": "off"}).rows) == 3
    assert read('id,day,cost,name\n1,,,"a\nb, c, d, e"\n').problems == []


def test_a_two_digit_year_needs_its_century(read):
    text = "id,name,day,cost\n1,,3/1/45,\n2,,2/29/00,\n3,,3/1/30,\n4,,3/1/31,\n"
    assert '"%m/%d/%y"' in read(text).problems[0][3]
    assert "is %y" in read(text, date_format="%m/%d/%Y").problems[0][3]
    with pytest.raises(ValueError, match="latest_year"):
        read(text, date_format="%m/%d/%y")
    days = [row[2] for row in read(text, date_format="%m/%d/%y", latest_year=2030).rows]
    assert days == ["1945-03-01", "2000-02-29", "2030-03-01", "1931-03-01"]
