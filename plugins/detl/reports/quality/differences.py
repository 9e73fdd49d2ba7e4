"""What some runs add to the counts: the rows that they affect count -1 as they were, and +1 as they are.

A row is affected if a run wrote it, or if a lookup now says something else about it. Ids are put into the statements as
constants, which the planner can size and hash whatever statistics and indexes a table has.
"""

from collections.abc import Iterable, Iterator, Sequence

from detl.db.session import Db
from detl.db.sql import ident, literal, template
from detl.reports.following import Changes
from detl.reports.quality.measures import Lookup
from detl.reports.quality.scans import Scan, Totals, hits_and_misses
from detl.reports.reading import FoundCdm

Ids = Sequence[int]


class Differences:
    """`kept` are the totals before the changes. With a partner, they and the differences are those of its rows."""

    def __init__(self, db: Db, cdm: FoundCdm, changes: Changes, kept: Totals, partner: str | None = None) -> None:
        self.db, self.cdm, self.changes, self.kept, self.partner = db, cdm, changes, kept, partner
        self.persons: Ids = db.column(changes.persons)
        self._found: dict[str, tuple[Ids, Ids]] = {}

    def queries(self, scans: Iterable[Scan]) -> Iterator[str]:
        for scan in scans:
            if rows := self._affected(scan):
                yield scan.query(rows, self._joins(scan.lookups, rows), self.partner, "t.detl_sign")

    def _affected(self, scan: Scan) -> str | None:
        """A FROM item."""
        ids: dict[str, set[int]] = {}
        for lookup in scan.lookups:
            # Most columns have no index. None of a table's rows need be searched for a new id if all have found theirs.
            counts = [self.kept[each.name] for each in hits_and_misses(scan.table, lookup)]
            for count, differing in zip(counts, self._differing(lookup) if any(counts) else (), strict=False):
                if count and differing:
                    ids.setdefault(lookup.column, set()).update(differing)
        name, sides = ident(self.cdm.schema, scan.table), []
        if scan.table in self.changes.written:
            sides += [f"SELECT *, 1 AS detl_sign FROM ({self._new_rows(scan.table)}) AS r"]
            sides += [f"SELECT *, -1 FROM ({self.changes.old_rows(scan.table)}) AS r"]
        if ids:
            is_named = " OR ".join(_is_among(column, each) for column, each in ids.items())
            others = f"FROM {name} WHERE ({is_named}) AND {self.changes.is_new} IS NOT TRUE"
            sides += [f"SELECT *, unnest(ARRAY[-1, 1]) AS detl_sign {others}"]
        return f"({' UNION ALL '.join(sides)})" if sides else None

    def _differing(self, lookup: Lookup) -> tuple[Ids, Ids]:
        """The ids for which it found something and now finds another thing or nothing, and those that are new."""
        if not (tables := self.changes.written.intersection(lookup.tables)):
            return (), ()
        if lookup.query not in self._found:
            ids = self.persons
            if lookup.key != "person_id":
                sides = (rows(table) for table in tables for rows in (self._new_rows, self.changes.old_rows))
                ids = self.db.column(" UNION ".join(f"SELECT {lookup.key} FROM ({each}) AS r" for each in sides))
            parts = {"before": self._before(lookup, ids), "after": self._after(lookup, ids)}
            self._found[lookup.query] = self.db.one(template("reports/quality/differing", **parts))
        return self._found[lookup.query]

    def _joins(self, lookups: Sequence[Lookup], rows: str) -> Iterator[str]:
        """Each row is joined to the tables as they were, or as they are. Only the ids that the rows name are read."""
        if not lookups:
            return
        columns = list(dict.fromkeys(each.column for each in lookups))
        lists = ", ".join(f"array_agg(DISTINCT {column}) AS {column}" for column in columns)
        named = dict(zip(columns, self.db.one(f"SELECT {lists} FROM {rows} AS t"), strict=True))
        for lookup in lookups:
            ids = named[lookup.column] or ()
            if ids and any(self._differing(lookup)):
                before, after = self._before(lookup, ids), self._after(lookup, ids)
                both = f"SELECT *, -1 AS sign FROM ({before}) AS r UNION ALL SELECT *, 1 FROM ({after}) AS r"
                yield f"{lookup.join(both)} AND {lookup.alias}.sign = t.detl_sign"
            else:
                yield lookup.join(self._after(lookup, ids))

    def _new_rows(self, table: str) -> str:
        whose = _is_among("person_id", self.persons) if self.cdm.has(table, "person_id") else "true"
        return f"SELECT * FROM {ident(self.cdm.schema, table)} WHERE {whose} AND {self.changes.is_new}"

    def _before(self, lookup: Lookup, ids: Ids) -> str:
        def rows(table: str) -> str:
            found = f"SELECT * FROM {ident(self.cdm.schema, table)}"
            if table in self.changes.written:
                found += f" WHERE {self.changes.is_new} IS NOT TRUE UNION ALL {self.changes.old_rows(table)}"
            return f"(SELECT * FROM ({found}) AS r WHERE {_is_among(lookup.key, ids)})"

        return lookup.select(rows)

    def _after(self, lookup: Lookup, ids: Ids) -> str:
        is_wanted = _is_among(lookup.key, ids)
        return lookup.select(lambda table: f"(SELECT * FROM {ident(self.cdm.schema, table)} WHERE {is_wanted})")


def _is_among(column: str, ids: Iterable[object]) -> str:
    """The constants have no type, so that they take the column's. Otherwise they would not be hashed."""
    listed = [id_ for id_ in ids if id_ is not None]
    if listed and not isinstance(listed[0], int):  # a cost's domain
        return f"{column} IN ({', '.join(literal(str(each)) for each in listed)})"
    return f"{column} = ANY('{{{','.join(map(str, listed))}}}')" if listed else "false"
