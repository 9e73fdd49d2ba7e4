"""Why the records that give a rule no row give none. Counts are keyed by the WHERE row's number, as text."""

from collections import Counter
from collections.abc import Mapping

import psycopg

from detl.db.session import is_passing
from detl.db.sql import template
from detl.db.temporary import KeyTable
from detl.engine.runs.run import Run
from detl.model.partner_tables import left_out_table, work_table
from detl.model.rules import CompiledRule

NO_PARTNER = "a JOIN finds no row"
UNTOLD = "a JOIN or a WHERE row drops it"  # under the number -1

_UNUSED = KeyTable("unused", _record="bigint")


def replace(run: Run, rule: CompiledRule, records: int, *, is_all: bool) -> Counter[str]:
    """`records` is their number."""
    table = run.own(left_out_table(rule.name))
    run.db.run(f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} (_record bigint, _condition integer)")
    return _add(run, rule, "true", is_all=is_all) if records > 0 else Counter()


def update(run: Run, rule: CompiledRule, among: str, counts: Counter[str], records: int) -> Counter[str]:
    """From the former counts to those of so many records, of which only some have changed."""
    if counts:
        counts = counts - _counted(run, f"DELETE FROM {run.own(left_out_table(rule.name))} WHERE {among}")
    return counts + _add(run, rule, among) if records != counts.total() else counts


def reason(rule: CompiledRule, number: int) -> str:
    return (NO_PARTNER, *rule.reasons, UNTOLD)[number]


def reasons(rule: CompiledRule, counts: Mapping[str, int]) -> Counter[str]:
    found: Counter[str] = Counter()
    for number, count in counts.items():
        found[reason(rule, int(number))] += count
    return found


def _add(run: Run, rule: CompiledRule, among: str, *, is_all: bool = False) -> Counter[str]:
    assert rule.primary
    table, work = run.own(left_out_table(rule.name)), run.own(work_table(rule.name))
    # A table of their own, since the planner may take them for a few when they are most.
    unused = _UNUSED.fill(run.db, template("compute/unused", primary=run.own(rule.primary), work=work, among=among))
    if not unused.rows:
        return Counter()

    def added(failed: str) -> Counter[str]:
        return _counted(run, template("compute/left_out", table=table, unused=unused, failed=failed))

    try:
        with run.db.transaction():
            return added(_failed_conditions(rule, "true" if is_all else f"_record IN (TABLE {unused})"))
    except psycopg.Error as error:
        if is_passing(error):
            raise
        # The rule ran, so a later condition or a join spared these rows the one that fails here.
        return added(f"SELECT _record, -1 AS _condition FROM {unused}")


def _failed_conditions(rule: CompiledRule, among: str) -> str:
    if not (query := rule.queries.failed_condition):
        return "SELECT 0::bigint AS _record, 0 AS _condition WHERE false"
    return query.for_records(among) if rule.is_incremental else query.text()


def _counted(run: Run, change: str) -> Counter[str]:
    query = f"WITH changed AS ({change} RETURNING _condition) SELECT _condition::text, count(*) FROM changed GROUP BY 1"
    return Counter(dict(run.db.all(query)))
