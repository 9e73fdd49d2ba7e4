"""Keys that many records give alike, as a town's residents give its row. One more or fewer changes only a count."""

from detl.db.sql import literal, template
from detl.db.temporary import TempTable
from detl.engine.compute import picking
from detl.engine.publish.set_aside import Entries
from detl.engine.runs.run import Run
from detl.model.partner_tables import SET_ASIDE, touched_table, work_table
from detl.model.rules import CompiledRule
from detl.state.parts import PARTS

_UNEVEN = {"conflict", "alternative", "rejected", "waiting"}
_COPIES = TempTable("copies", _key="uuid", _record="bigint", _line="bigint", twin="bigint", is_there="boolean")


def settle(run: Run, rule: CompiledRule, entries: Entries) -> None:
    """Such keys then no longer count as touched, so that their rows are not all ranked again.

    The record that gave the row stays its giver. That changes nothing while no two rows of a key differ, and all load.
    """
    outcomes = {each.outcome for each in entries.counts() if each.rule == rule.name}
    if "duplicate" not in outcomes or outcomes & _UNEVEN or rule.numbered or rule.fills:
        return
    touched, duplicates = run.own(touched_table(rule.name)), f"rule = {literal(rule.name)} AND outcome = 'duplicate'"
    query = template(
        "publish/copies",
        touched=touched,
        work=run.own(work_table(rule.name)),
        set_aside=run.own(SET_ASIDE),
        parts=PARTS,
        duplicates=duplicates,
        content=picking.content(rule),
        delivery=picking.delivery(rule),
    )
    with run.db.for_few_rows():
        if (copies := _COPIES.fill(run.db, query)).rows:
            entries.exchange_copies(copies, duplicates)
            run.db.run(f"DELETE FROM {touched} WHERE _key IN (SELECT _key FROM {copies})")
