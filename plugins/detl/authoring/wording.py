"""What check, preview and trace found, as lines of text."""

from collections import Counter
from collections.abc import Iterator

from detl.authoring.checking.check import Checked
from detl.authoring.tracing.fates import Fate
from detl.authoring.tracing.preview import Preview
from detl.authoring.tracing.trace_check import Violators
from detl.authoring.tracing.trace_record import RecordTrace, Staged
from detl.authoring.tracing.trace_row import RowTrace
from detl.cohorts.definitions import FOLDER
from detl.errors import counted, place_in
from detl.reports import summary
from detl.state.provenance import Origin

_LONGEST_VALUE = 100


def checked(found: Checked) -> Iterator[str]:
    yield from (f"warning: {each}" for each in found.warnings)
    yield from map(str, found.problems)
    checked = {"rule": found.rules, "view": found.views, "cohort": found.cohorts}
    problems = _counted(len(found.problems), "problem")
    if not found.rules and len(found.problems) > sum(each.file.startswith(FOLDER) for each in found.problems):
        yield f"{problems}. The rules are checked once these files can be read."
        return
    things = " and ".join(_counted(count, what) for what, count in checked.items() if count)
    yield f"{problems} in {things or '0 rules'}."
    if found.incomplete:
        yield f"Some rows build on a faulty one, and are checked once it is mended, in: {', '.join(found.incomplete)}."


def preview(found: Preview) -> Iterator[str]:
    basis = "staging" if found.basis == "staging" else "the source"
    yield f"Rule {found.rule}, into {found.target}, from {basis}: {summary.counts(found.counts)}"
    yield from (f"  {count:,}: {reason}" for reason, count in found.reasons.items())
    if found.tables:
        yield f"Rows: {', '.join(f'{count:,} in {table}' for table, count in found.tables.items())}"
    for row in found.rows:
        yield ""
        yield f"{_origin(row.origin)}: {_fate(row, with_ids=False)}"
        width = max(map(len, row.values), default=0)
        yield from (f"  {column:{width}}  {_value(value)}" for column, value in row.values.items())
    if found.not_loaded:
        yield from ("", "Not loaded, the first of each kind")
        yield from (f"  {_origin(each.origin)}: {_fate(each)}" for each in found.not_loaded)


def row_trace(found: RowTrace) -> Iterator[str]:
    yield f"{found.table} {found.id}"
    if found.partner:
        yield f"  partner  {found.partner}"
    if found.rule:
        place = f", {found.rule_file} line {found.rule_line}" if found.rule_file else ""
        yield f"  rule     {found.rule}{place}"
    if found.run:
        published = f", published {found.published_at[:19]}Z" if found.published_at else ""
        yield f"  run      {found.run}{published}"
    for each in found.records:
        read = f", read by run {each.origin.run}" if each.origin else ""
        if each.outcome == "loaded":
            yield f"  source   {_origin(each.origin)}{read}"
        else:
            yield f"  beats    {_origin(each.origin)} ({each.outcome})"
    yield from found.notes


def record_trace(found: RecordTrace) -> Iterator[str]:
    for record in found.records:
        yield f"{_origin(record.origin)}, read by run {record.origin.run}"
        yield from (f"  {line}" for table in record.tables for line in _staged(table))
    yield from map(str, found.problems)


def _staged(found: Staged) -> Iterator[str]:
    if found.reason:
        yield f"{found.table}: {found.outcome}, as {found.reason}{_in_favour(found.winner)}"
        return
    is_read = found.fates or found.joined_by or found.unpublished
    yield f"{found.table}: staged" if is_read else f"{found.table}: staged, but no published rule reads it"
    for text, count in Counter(f"  rule {fate.rule}: {_fate(fate)}" for fate in found.fates).items():
        yield f"{text} ({count} rows)" if count > 1 else text
    yield from (f"  rule {name}: not published since staging or the rule changed" for name in found.unpublished)
    if found.joined_by:
        yield f"  joined or queried by: {', '.join(found.joined_by)}"


def _fate(fate: Fate, with_ids: bool = True) -> str:
    rows = [f"{each.table} {each.id}" if with_ids and each.id is not None else each.table for each in fate.stored]
    into = f" into {', '.join(rows)}" if rows else ""
    reason = f" ({fate.reason})" if fate.reason else ""
    return f"{fate.outcome}{into}{reason}{_in_favour(fate.winner)}"


def _in_favour(winner: Origin | None) -> str:
    return f"; {_origin(winner)} is used" if winner else ""


def _origin(origin: Origin | None) -> str:
    if not origin:
        return "a row of the rule's query"
    place = place_in(origin.file, origin.line)
    return f"{place} ({origin.resource})" if origin.resource else place


def _value(value: str | None) -> str:
    if value is None:
        return "NULL"
    return f"{value[:_LONGEST_VALUE]}... ({len(value):,} characters)" if len(value) > _LONGEST_VALUE else value


def _counted(number: int, noun: str) -> str:
    return counted(number, noun) if number else f"No {noun}s"


def violators(group: Violators) -> str:
    whose = f"{group.partner}, {f'rule {group.rule}' if group.rule else 'derived'}" if group.partner else "not detl's"
    since = f" since run {group.since}" if group.since else ""
    first = group.examples[0]
    place = f" from {place_in(first.file, first.line)}" if first.file else ""
    example = f", such as {group.table} {first.id}{place}" if first.id is not None else ""
    return f"{whose}: {counted(group.rows, 'row')}{since}{example}."
