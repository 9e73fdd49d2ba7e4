"""Brings charts up to a day by replaying their edits."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from random import Random

from detl.sample.care import new_chart
from detl.sample.chart import Chart, ChartRecord
from detl.sample.edits import Editor
from detl.sample.plan import Edit, Plan

Before = dict[str, ChartRecord]


def all_charts(plan: Plan, day: int) -> Iterator[Chart]:
    histories = plan.histories(day)
    for number in range(plan.population(day)):
        yield _replay(plan, number, histories.get(number, ()))[1]


def edited_charts(plan: Plan, day: int) -> Iterator[tuple[Before, Chart]]:
    """The charts edited on a day, each with the records it showed the day before."""
    histories = plan.histories(day)
    for number in sorted({edit.patient for edit in plan.edits(day)}):
        yield _replay(plan, number, histories[number])


def _replay(plan: Plan, number: int, history: Sequence[Edit]) -> tuple[Before, Chart]:
    chart = new_chart(plan.seed, number)
    before: Before = {}
    for day, edits in groupby(history, lambda edit: edit.day):
        before = chart.records() if number < plan.population(day - 1) else {}
        editor = Editor(chart, Random(f"{plan.seed}/{number}/{day}"), day, plan.population(day))
        for edit in edits:
            editor.apply(edit.kind)
        # Found by comparing, so no edit can forget to mark a record, or mark one that it left as it was.
        chart.changed_on.update({key: day for key, record in chart.records().items() if before.get(key) != record})
    return before, chart
