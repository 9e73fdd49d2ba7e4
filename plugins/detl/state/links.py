"""detl.link has the patients who share a person, detl.link_pair what matching found, detl.link_decision the sheet."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from detl.db.session import Db
from detl.db.sql import template
from detl.db.temporary import Temp, TempTable
from detl.state.link_index import CROWD

LINKS = "detl.link"  # for statements that join it: own_id, partner and person_id

_CHANGED = TempTable("rematched", own_id="bigint")
_TIES = TempTable("link_ties", own_id="bigint", other_id="bigint")
_REACHED = TempTable("reached", own_id="bigint")
_NEW_LINKS = TempTable("links", own_id="bigint", partner="text", person_id="bigint")
_NEW_PAIRS = TempTable(
    "link_pairs",
    own_id="bigint",
    other_id="bigint",
    is_linked="boolean",
    matched_by="text",
    doubt="text",
    weight="real",
    agreement="jsonb",
)
_DECISIONS = TempTable("decisions", own_id="bigint", other_id="bigint", is_link="boolean")
_MOVES = TempTable(
    "moves",
    own_id="bigint",
    partner="text",
    former="bigint",
    person_id="bigint",
    was_linked="boolean",
    is_linked="boolean",
)

Pair = tuple[int, int]  # of own ids, the smaller one first
_Rows = Iterable[Sequence[object]]


@dataclass(frozen=True)
class Relinked:
    moves: Temp  # the patients whose person changes
    linked: int
    unlinked: int
    new_doubts: int


def are_possible(db: Db) -> bool:
    """Whether any patient has values to match by, or has been matched."""
    return any(map(db.has_rows, ("detl.linkage$given", "detl.link_pair", "detl.link_count")))


def paired_patients() -> str:
    """A query for their own ids."""
    return "SELECT unnest(ARRAY[own_id, other_id]) FROM detl.link_pair"


def persons_of(patients: Temp) -> str:
    """A query for their persons. Their own ids are among these, since each may have been a person, or be one again."""
    linked = f"SELECT person_id FROM detl.link WHERE own_id IN (TABLE {patients})"
    return f"SELECT own_id AS person_id FROM {patients} UNION {linked}"


def changed(db: Db, patients: Temp, *, is_all: bool) -> Temp:
    """Each of them once, or else all patients."""
    every = f" UNION SELECT person_id FROM detl.linkage$given UNION {paired_patients()}" * is_all
    return _CHANGED.fill(db, f"SELECT DISTINCT own_id FROM {patients}{every}")


def seeds(db: Db, patients: Temp, counts: Temp, decided: Mapping[Pair, bool]) -> list[int]:
    """The patients to match anew, after these and these counts have changed. Stores the decisions."""
    decisions = _DECISIONS.create(db)
    decisions.copy((*pair, is_link) for pair, is_link in decided.items())
    found = db.column(template("state/link_seeds", patients=patients, counts=counts, decisions=decisions, crowd=CROWD))
    if found:
        db.run(f"DELETE FROM detl.link_decision; INSERT INTO detl.link_decision TABLE {decisions}")
    return found


class Relinking:
    """Collects what was found anew for some patients, and then stores it in the place of what they had."""

    def __init__(self, db: Db) -> None:
        self._db = db
        tables = {"reached": _REACHED, "ties": _TIES, "links": _NEW_LINKS, "pairs": _NEW_PAIRS}
        self._tables = {name: table.create(db) for name, table in tables.items()}

    def add(self, patients: Iterable[int], ties: Iterable[Pair], links: _Rows, pairs: _Rows) -> None:
        """`links` and `pairs` are rows of detl.link and of detl.link_pair."""
        for table, rows in zip(self._tables.values(), (zip(patients), ties, links, pairs), strict=True):
            table.copy(rows)

    def store(self) -> Relinked:
        db, tables = self._db, self._tables
        db.run(f"ANALYZE {', '.join(map(str, tables.values()))}")
        moves = _MOVES.fill(db, template("state/link_moves", **tables))
        counts = db.one(template("state/link_news", moves=moves, **tables))
        db.run(template("state/link_store", moves=moves, **tables))
        return Relinked(moves, *counts)
