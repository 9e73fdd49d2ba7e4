"""Where the pages' charts put their marks."""

from xml.etree import ElementTree

import jinja2
import pytest

from detl.web.charts import axes


def drawn(kind, series):
    """On an axis that is 100 pixels high."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("detl.reports.page"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["number"] = "{:,}".format
    macros = environment.get_template("charts.html").module
    return ElementTree.fromstring(macros.plot("Title", series, height=100, **axes(kind, series)))


def bars(chart, *attributes):
    return {each[0].text: tuple(each.get(name) for name in attributes) for each in chart.iter("rect")}


def test_a_missing_year_leaves_a_gap():
    chart = drawn("years", {"persons": {"1950": 10, "1953": 5}})
    assert bars(chart, "x", "height") == {"1950: 10": ("2.00%", "100.0"), "1953: 5": ("77.00%", "50.0")}


def test_months_are_in_order_whichever_series_has_them():
    chart = drawn("months", {"a": {"2020-02": 4}, "b": {"2019-11": 1, "2020-02": 2}})
    assert [{*each.get("points").split()} for each in chart.iter("polyline")] == [
        {"87.50,0.0"},
        {"12.50,75.0"},  # no line crosses the months that are missing
        {"87.50,50.0"},
    ]
    assert list(bars(chart)) == ["2019-11\nb: 1", "2020-02\na: 4\nb: 2"]


def test_failures_are_stacked():
    chart = drawn("failures", {"fatal": {"#1": 1}, "convention": {"#1": 3}})
    assert bars(chart, "y", "height") == {"#1, fatal: 1": ("75.0", "25.0"), "#1, convention: 3": ("0.0", "75.0")}


def test_one_changed_row_shows_beside_many():
    chart = drawn("changes", {"created": {"#1": 100}, "updated": {"#1": 1}, "deleted": {"#1": 0}})
    assert bars(chart, "height") == {"#1, created: 100": ("100.0",), "#1, updated: 1": ("20.0",)}


@pytest.mark.parametrize("kind", ["changes", "failures"])
def test_a_chart_of_zeros_has_no_bar(kind):
    assert bars(drawn(kind, {"a": {"#1": 0}})) == {}


@pytest.mark.parametrize(("most", "ticks"), [(1, [1]), (9, [2, 4, 6, 8, 10]), (1234, [500, 1000, 1500])])
def test_ticks_are_round_and_reach_the_largest_count(most, ticks):
    assert axes("trend", {"a": {"#1": most}})["ticks"] == ticks
