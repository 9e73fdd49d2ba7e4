"""detl.link_key has the keys by which patients are found, and detl.link_count how many patients have each."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

from detl.db.session import Db
from detl.db.sql import template
from detl.db.temporary import Temp, TempTable

CROWD = 20  # a value that more patients share is a placeholder

_MAY_STAY_CLEAR = ("member_id", "postal_code")  # beside the tokens of names
_KEYS = TempTable("match_keys", key="bigint", own_id="bigint", kind='"char"', partner="text")
_COUNTS = TempTable("match_counts", key="bigint", kind='"char"')


@dataclass(frozen=True)
class Facts:
    """One of the rows by which a patient is matched."""

    own_id: int
    partner: str
    facts: Sequence[str | None]


@dataclass(frozen=True)
class Population:
    db: Db
    rows: str  # a query for Facts
    keys: str = "detl.link_key"
    counts: str = "detl.link_count"

    @classmethod
    def loaded(cls, db: Db, facts: str) -> Self:
        """`facts` is their expression."""
        given = "detl.person$given AS p LEFT JOIN detl.linkage$given USING (person_id)"
        clear = ", ".join(f"CASE WHEN {name} IS NOT NULL THEN 'clear {name}' END" for name in _MAY_STAY_CLEAR)
        facts = f"{facts} || array_remove(ARRAY[{clear}], NULL)"
        return cls(db, f"SELECT p.person_id AS own_id, p.detl_partner AS partner, {facts} AS facts FROM {given}")

    @classmethod
    def of(cls, db: Db, patients: Temp) -> Self:
        """With an index of its own, until the transaction ends."""
        rows = f"SELECT id AS own_id, partner, facts FROM {patients}"
        keys = _KEYS.fill(db, template("state/link_keys", patients=rows))
        counts = _COUNTS.fill(db, f"SELECT key, count(*) AS holders, kind FROM {keys} GROUP BY key, kind")
        for table, column in ((patients, "id"), (keys, "key"), (keys, "own_id"), (counts, "key")):
            db.run(f"CREATE INDEX ON {table} ({column})")
        return cls(db, rows, str(keys), str(counts))

    def reindex(self, patients: Temp) -> Temp:
        """Of the loaded ones. Returns the keys whose counts change."""
        db = self.db
        rows = f"SELECT * FROM ({self.rows}) AS rows WHERE own_id IN (TABLE {patients})"
        keys = _KEYS.fill(db, template("state/link_keys", patients=rows))
        counts = _COUNTS.fill(db, template("state/link_recount", keys=keys, patients=patients))
        db.run(template("state/link_index", keys=keys, patients=patients, counts=counts))
        return counts

    def is_empty(self) -> bool:
        return not self.db.has_rows(self.counts)

    def size(self) -> int:
        """How many patients have values to match by."""
        return self.holders(["everyone"]).get("everyone", 0)

    def partly_tokens(self) -> list[str]:
        """The fields that some patients have as tokens, and others in clear."""
        counts = self.holders([f"{form} {name}" for form in ("clear", "any") for name in _MAY_STAY_CLEAR])
        return [name for name in _MAY_STAY_CLEAR if 0 < counts.get(f"clear {name}", 0) < counts.get(f"any {name}", 0)]

    def holders(self, facts: Collection[str]) -> dict[str, int]:
        count = f"SELECT holders FROM {self.counts} WHERE key = hashtextextended(fact, 0) OFFSET 0"
        query = f"SELECT fact, holders FROM unnest(%s::text[]) AS fact, LATERAL ({count}) AS counted"
        return dict(self.db.all(query, [list(facts)]))

    def sharers(self, patients: Collection[int]) -> list[tuple[int, int, bool]]:
        """Each of them with each whom they must be compared with, and whether for an exact pass."""
        query = template("state/link_sharers", keys=self.keys, counts=self.counts, crowd=CROWD)
        return [tuple(row) for row in self.db.all(query, [list(patients)])]

    def facts(self, patients: Collection[int]) -> list[Facts]:
        one = f"SELECT * FROM ({self.rows}) AS rows WHERE own_id = asked OFFSET 0"
        query = f"SELECT found.* FROM unnest(%s::bigint[]) AS asked, LATERAL ({one}) AS found"
        return self.db.rows(Facts, query, [list(patients)])

    def secrets(self, patients: Temp | None = None) -> set[int]:
        """The keys of those that tokens were made under. Names in clear, which no secret covers, count as one."""
        where = f"{self.keys} WHERE own_id IN (TABLE {patients}) AND" if patients else f"{self.counts} WHERE"
        return set(self.db.column(f"SELECT DISTINCT key FROM {where} kind = 's'"))
