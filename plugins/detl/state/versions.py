"""detl.staged and detl.work: the versions of staging, intermediate and work tables.

Each change gives a table the next version. A reader notes the versions that it saw, and can follow the changes since
then unless the table was replaced.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from psycopg.types.json import Jsonb

from detl.state.owner import OfPartner


@dataclass(frozen=True)
class Version:
    fingerprint: str  # of the definition that made the table
    version: int
    replaced: int  # the version at which it was last made anew
    inputs: Mapping[str, int]  # the versions that it was made from
    records: int


@dataclass(frozen=True)
class StagedState(Version):
    shadowed: Mapping[str, int]  # the records that rules do not see, by outcome


@dataclass(frozen=True)
class WorkState(Version):
    row_count: int
    kept: int  # the rows that no WHERE row drops
    left_out: Mapping[str, int]  # the records that give no row, by the number of the WHERE row


def can_follow(seen: Mapping[str, int], states: Mapping[str, Version]) -> bool:
    """Whether the pending rows or touched keys lead from the versions seen to these."""
    return set(seen) == set(states) and all(seen[name] >= state.replaced for name, state in states.items())


def versions(states: Mapping[str, Version]) -> dict[str, int]:
    return {name: state.version for name, state in states.items()}


_VERSION = "fingerprint, version, replaced, inputs, records"


class Staged(OfPartner):
    def __getitem__(self, table: str) -> StagedState:
        return self.of([table])[table]

    def get(self, table: str) -> StagedState | None:
        return self.of([table]).get(table)

    def of(self, tables: Iterable[str] | None = None) -> dict[str, StagedState]:
        """Those of them that exist. By default all."""
        query = (
            f"SELECT name, {_VERSION}, shadowed FROM detl.staged WHERE partner = %s AND coalesce(name = ANY(%s), true)"
        )
        rows = self.db.all(query, [self.partner, None if tables is None else list(tables)])
        return {name: StagedState(*rest) for name, *rest in rows}

    def save(
        self,
        table: str,
        fingerprint: str,
        *,
        replaced: bool,
        records: int,
        shadowed: Mapping[str, int] | None = None,
        inputs: Mapping[str, int] | None = None,
    ) -> None:
        self.db.run(
            "INSERT INTO detl.staged SELECT %s, %s, %s, next, next, %s, %s, %s FROM nextval('detl.version') AS next "
            "ON CONFLICT (partner, name) DO UPDATE SET fingerprint = excluded.fingerprint, version = excluded.version, "
            "replaced = CASE WHEN %s THEN excluded.version ELSE staged.replaced END, "
            "records = excluded.records, shadowed = excluded.shadowed, inputs = excluded.inputs",
            [self.partner, table, fingerprint, records, Jsonb(shadowed or {}), Jsonb(inputs or {}), replaced],
        )

    def set_shadowed(self, table: str, shadowed: Mapping[str, int]) -> None:
        update = "UPDATE detl.staged SET shadowed = %s WHERE partner = %s AND name = %s"
        self.db.run(update, [Jsonb(shadowed), self.partner, table])

    def distrust_others(self, tables: Collection[str]) -> None:
        """The tables that the rule set no longer has miss what is staged from now on."""
        update = "UPDATE detl.staged SET fingerprint = '' WHERE partner = %s AND name <> ALL(%s)"
        self.db.run(update, [self.partner, list(tables)])

    def delete_others(self, tables: Collection[str]) -> list[str]:
        others = "DELETE FROM detl.staged WHERE partner = %s AND name <> ALL(%s) RETURNING name"
        return self.db.column(others, [self.partner, list(tables)])


class Work(OfPartner):
    def __getitem__(self, rule: str) -> WorkState:
        return self.of([rule])[rule]

    def get(self, rule: str) -> WorkState | None:
        return self.of([rule]).get(rule)

    def of(self, rules: Iterable[str] | None = None) -> dict[str, WorkState]:
        """Those of them that have been computed. By default all."""
        query = (
            f"SELECT rule, {_VERSION}, row_count, kept, left_out FROM detl.work "
            "WHERE partner = %s AND coalesce(rule = ANY(%s), true)"
        )
        rows = self.db.all(query, [self.partner, None if rules is None else list(rules)])
        return {rule: WorkState(*rest) for rule, *rest in rows}

    def next_version(self) -> int:
        return int(self.db.value("SELECT nextval('detl.version')"))

    def save(self, rule: str, state: WorkState) -> None:
        columns = f"{_VERSION}, row_count, kept, left_out"
        made = (state.fingerprint, Jsonb(state.inputs), state.version, state.replaced)
        self.db.run(
            "INSERT INTO detl.work VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s, %s) ON CONFLICT (partner, rule) "
            f"DO UPDATE SET ({columns}) = (SELECT {columns} FROM (SELECT excluded.*) AS new)",
            [self.partner, rule, *made, state.row_count, state.kept, state.records, Jsonb(state.left_out)],
        )

    def distrust(self, rule: str) -> None:
        """Has the rule computed whole, and all of its rows compared with the target."""
        self.db.run("UPDATE detl.work SET fingerprint = '' WHERE partner = %s AND rule = %s", [self.partner, rule])

    def delete(self, rule: str) -> None:
        self.db.run("DELETE FROM detl.work WHERE partner = %s AND rule = %s", [self.partner, rule])
