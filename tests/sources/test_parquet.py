from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

import small_clinic
from detl.files.tabular import read_rows
from site_under_test import assert_same_content

pa = pytest.importorskip("pyarrow", reason='the extra "parquet" is not installed')
parquet = pytest.importorskip("pyarrow.parquet")


def write(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(pa.table(columns), path)
    return path


def test_it_gives_what_csv_gives_also_as_pandas_and_spark_write_it(site, new_site):
    small_clinic.set_up(text := new_site())
    small_clinic.deliver(text, people="1,1980 2,1990", visits="v,1,2020-01-02 w,2,2021-03-04")
    text.run()
    small_clinic.set_up(site)
    (folder := site.home / "data/p").joinpath("people.csv").unlink()
    write(folder / "People_2024-01-31.parquet", ID=[1, 2], born=[1980.0, 1990.0], __index_level_0__=[0, 1])
    for n, (id_, person, day) in enumerate((("v", 1, date(2020, 1, 2)), ("w", 2, datetime(2021, 3, 4)))):
        write(folder / f"visits.parquet/part-0000{n}-c000.snappy.parquet", id=[id_], person=[person], day=[day])
    (folder / "visits.parquet/_SUCCESS").touch()
    site.run()
    assert_same_content(site, text)


def test_typed_values_keep_their_digits_and_their_zone(tmp_path):
    columns = {
        "large": ([2**62 + 1], "4611686018427387905"),
        "id_of_pandas": ([12345678901234.0], "12345678901234"),
        "single": (pa.array([0.1], pa.float32()), "0.1"),
        "missing": ([float("nan")], ""),
        "exact": ([Decimal("1.50")], "1.50"),
        "zoned": (
            pa.array([datetime(2020, 1, 1, 23, tzinfo=UTC)], pa.timestamp("ns", "CET")),
            "2020-01-02 00:00:00+01:00",
        ),
        "category": (pa.array(["x"]).dictionary_encode(), "x"),
        "unread": ([[1, 2]], ""),
    }
    path = write(tmp_path / "t.parquet", **{name: values for name, (values, _) in columns.items()})
    assert [row for _, row in read_rows(path, {"zoned"})] == [list(columns), [text for _, text in columns.values()]]


def test_a_file_that_is_cut_off_or_has_lists_is_refused(site):
    small_clinic.set_up(site)
    (site.home / "data/p/people.csv").unlink()
    path = write(site.home / "data/p/people.parquet", id=["a"], born=[[1980]])
    for message in ("the column born holds list", "cut off or damaged"):
        done = site.cli("run", "p")
        assert done.returncode == 1 and message in done.stderr
        path.write_bytes(path.read_bytes()[:-20])
