"""detl.scope: what each scope was last published from, and where its rows went."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from psycopg.types.json import Jsonb

from detl.db.sql import literal
from detl.state.owner import OfPartner

TableName = tuple[str, str]  # a table's schema and name


class SetAside(NamedTuple):
    """A number of a rule's rows that were not loaded, or that lost a value."""

    rule: str
    outcome: str
    reason: str | None
    rows: int


@dataclass(frozen=True)
class ScopeState:
    fingerprint: str
    inputs: Mapping[str, int] = field(default_factory=dict)  # the versions of its rules' work tables
    tables: Sequence[TableName] = ()  # those that may hold its rows
    set_aside: Sequence[SetAside] = ()


class Scopes(OfPartner):
    def all(self) -> dict[str, ScopeState]:
        rows = self.db.all("SELECT * FROM detl.scope WHERE partner = %s", [self.partner])
        return {
            row.name: ScopeState(
                row.fingerprint, row.inputs, tuple(map(tuple, row.tables)), tuple(map(SetAside._make, row.set_aside))
            )
            for row in rows
        }

    def tables(self, scope: str) -> list[TableName]:
        found = self.db.value("SELECT tables FROM detl.scope WHERE partner = %s AND name = %s", [self.partner, scope])
        return sorted(map(tuple, found or ()))

    def published_versions(self) -> dict[str, int]:
        """By rule, the version of its work table that was last published."""
        query = (
            "SELECT key, max(value::bigint) FROM detl.scope, jsonb_each_text(inputs) WHERE partner = %s GROUP BY key"
        )
        return dict(self.db.all(query, [self.partner]))

    def others_filling(self, table: TableName) -> str:
        """A query for the other partners whose rules fill the table."""
        fills = literal(json.dumps([table]))
        return f"SELECT partner FROM detl.scope WHERE tables @> {fills} AND partner <> {literal(self.partner)}"

    def save(self, scope: str, state: ScopeState) -> None:
        self.db.run(
            "INSERT INTO detl.scope VALUES (%s, %s, %s, %s, %s, %s) ON CONFLICT (partner, name) DO UPDATE SET "
            "(fingerprint, inputs, tables, set_aside) = "
            "(excluded.fingerprint, excluded.inputs, excluded.tables, excluded.set_aside)",
            [self.partner, scope, state.fingerprint, *map(Jsonb, (state.inputs, state.tables, state.set_aside))],
        )

    def distrust(self, scope: str | None = None) -> None:
        """Has the next publish compare all of its rows with the CDM. By default those of all scopes."""
        update = "UPDATE detl.scope SET fingerprint = '' WHERE partner = %s AND name = coalesce(%s, name)"
        self.db.run(update, [self.partner, scope])

    def delete(self, scope: str) -> None:
        self.db.run("DELETE FROM detl.scope WHERE partner = %s AND name = %s", [self.partner, scope])
