"""The ids of one resource type: those that staging has, those just read, and those that a server lists."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from detl.db.sql import literal
from detl.db.temporary import TempTable
from detl.engine.runs.run import Run
from detl.model.feeds import StagedTable
from detl.model.partner_tables import incoming, shadow

_BATCH = 10_000
_LISTED = TempTable("listed_ids$", _id="text", _updated="timestamptz", _version="text")
_NONE = "SELECT NULL::text AS _id WHERE false"


class StagedIds:
    """Any one view of the type will do, since each has a row or a marker for every resource."""

    def __init__(self, run: Run, table: StagedTable) -> None:
        self._db = run.db
        self._rows, self._shadow, self._new = (
            run.own(n) for n in (table.name, shadow(table.name), incoming(table.name))
        )
        self._listed = _LISTED.create(run.db, lasts=True)

    def add_listed(self, versions: Iterable[tuple[str, datetime | None, str | None]]) -> None:
        self._listed.copy(
            (id_, updated, version if version and version.isprintable() else None)
            for id_, updated, version in versions
            if id_.isprintable()
        )

    def read(self) -> Iterator[str]:
        return self._stream(self._incoming("true"))

    def unread(self) -> Iterator[str]:
        return self._stream(f"({self._staged()}) EXCEPT {self._incoming('true')}")

    def unlisted(self) -> Iterator[str]:
        return self._stream(f"({self._alive()}) EXCEPT SELECT _id FROM {self._listed}")

    def missed(self, before: datetime) -> Iterator[str]:
        """Listed but unknown, or listed in a version from before that time that is newer or has an unknown id."""
        query = f"SELECT _id FROM {self._listed} EXCEPT ({self._alive()})"
        if tables := [name for name in (self._rows, self._shadow, self._new) if self._db.exists(name)]:
            known = " UNION ALL ".join(f"SELECT _id, _updated, _version FROM {name}" for name in tables)
            query += (
                f" UNION SELECT _id FROM {self._listed} "
                "JOIN (SELECT _id, max(_updated) AS _known, array_agg(_version) AS _versions "
                f"FROM ({known}) AS k GROUP BY _id) AS k USING (_id) "
                f"WHERE (_updated > _known OR _version <> ALL(array_remove(_versions, NULL)) AND _version IS NOT NULL) "
                f"AND (_updated < {literal(before.isoformat())} OR _updated IS NULL)"
            )
        return self._stream(query)

    def _incoming(self, condition: str) -> str:
        return f"SELECT _id FROM {self._new} WHERE {condition}" if self._db.exists(self._new) else _NONE

    def _staged(self) -> str:
        if not self._db.exists(self._shadow):
            return _NONE
        return (
            f"SELECT _id FROM {self._shadow} EXCEPT SELECT _id FROM {self._shadow} WHERE _gone = 'deleted' "
            f"UNION SELECT _id FROM {self._rows}"
        )

    def _alive(self) -> str:
        deleted = self._incoming("_gone = 'deleted'")
        return f"{self._staged()} UNION {self._incoming('true')} EXCEPT {deleted}"

    def _stream(self, query: str) -> Iterator[str]:
        """The cursor outlives the transactions in which the caller stores parts."""
        with self._db.connection.cursor("ids", withhold=True) as cursor:
            cursor.execute(query)
            while rows := cursor.fetchmany(_BATCH):
                yield from (row[0] for row in rows)
