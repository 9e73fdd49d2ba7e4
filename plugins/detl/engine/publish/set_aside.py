"""The partner's table of each row of a rule that is not in its target, of each value that a row lost, and why."""

from collections import Counter

from detl.db.sql import literal, template
from detl.db.temporary import Temp
from detl.engine.publish.scopes import Scope
from detl.engine.runs.run import Run
from detl.model.partner_tables import SET_ASIDE
from detl.model.rules import OPTED_OUT
from detl.state.published_scopes import SetAside

# `is_beaten`: by another row of its own rule.
_COLUMNS = (
    "scope text, rule text, _key uuid, occurrence integer, n integer, record bigint, line bigint, outcome text, "
    "reason text, is_beaten boolean"
)


def create(run: Run) -> None:
    run.db.run(f"CREATE TABLE IF NOT EXISTS {run.own(SET_ASIDE)} ({_COLUMNS})")


class Entries:
    """A scope's. They are counted as they come and go, since a scope may have one for each of its rows."""

    def __init__(self, run: Run, scope: Scope) -> None:
        self._db, self._table, self._scope = run.db, run.own(SET_ASIDE), scope
        self._counts = Counter({each[:3]: each.rows for each in (scope.state.set_aside if scope.state else ())})

    def counts(self) -> list[SetAside]:
        return [SetAside(*kind, rows) for kind, rows in sorted((+self._counts).items(), key=str)]

    def clear(self, among: str) -> None:
        delete = f"DELETE FROM {self._table} WHERE scope = {literal(self._scope.name)} AND {among}"
        self._counts.subtract(self._counted(delete))
        if among == "true":
            self._counts.clear()

    def add(self, resolved: Temp, *, any_unloaded: bool, any_omitted: bool) -> None:
        """The flags spare a pass over the rows."""
        if any_unloaded or any_omitted:
            flags = {"any_unloaded": any_unloaded, "any_omitted": any_omitted}
            self._insert("publish/set_aside", resolved=resolved, opted_out=literal(OPTED_OUT), **flags)

    def exchange_copies(self, copies: Temp, duplicates: str) -> None:
        self.clear(f"{duplicates} AND (_key, record) IN (SELECT _key, _record FROM {copies})")
        self._insert("publish/set_aside_copies", copies=copies, duplicates=duplicates)

    def add_withheld(self, withheld: Temp) -> None:
        self._insert("publish/set_aside_withheld", withheld=withheld)

    def _insert(self, name: str, **parts: object) -> None:
        own = {"table": self._table, "scope": literal(self._scope.name), "rule": self._scope.rule_of_row}
        self._counts.update(self._counted(template(name, **own, **parts)))

    def _counted(self, change: str) -> dict[tuple[str, str, str | None], int]:
        counts = "SELECT rule, outcome, reason, count(*) AS rows FROM changed WHERE n = 1 GROUP BY 1, 2, 3"
        query = f"WITH changed AS ({change} RETURNING rule, outcome, reason, n) {counts}"
        return {each[:3]: each.rows for each in self._db.rows(SetAside, query)}
