"""Keys and foreign keys. Hashes of the columns that may be one are compared on disk."""

import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations, product
from typing import NamedTuple

from detl.authoring.drafting.survey import Column, Table
from detl.authoring.drafting.tally import MARKERS, hashed
from detl.rules.sheets import wording
from detl.rules.sheets.wording import is_named_for, says

Candidate = tuple[str, tuple[str, ...]]  # a table and columns

_ROLES = (wording.PATIENT_ID, wording.VISIT_ID, wording.PROVIDER_ID, wording.SITE_ID)
_PLAIN_ID = "^(id|uuid|guid|key|row id)$"
_KEY_TYPES = ("varchar", "text", "integer")
_FOUND = 0.8  # of a foreign key's values, since real files have orphans


class KeyStore:
    def __init__(self) -> None:
        self._database = sqlite3.connect("")  # no name: a file that deletes itself
        self._database.execute(
            "CREATE TABLE seen (candidate, hash, file, PRIMARY KEY (candidate, hash, file)) WITHOUT ROWID"
        )
        self.numbers: dict[Candidate, int] = {}

    def add(self, candidate: Candidate, file: int, columns: Mapping[str, Sequence[str]]) -> None:
        number = self.numbers.setdefault(candidate, len(self.numbers))
        rows = set(zip(*(columns[name] for name in candidate[1]), strict=True))
        hashes = sorted(hashed("\0".join(row)) for row in rows if all(row) and MARKERS.isdisjoint(row))
        self._database.executemany("INSERT OR IGNORE INTO seen VALUES (?, ?, ?)", ((number, h, file) for h in hashes))

    def distinct(self, candidate: Candidate, *, per_file: bool = False) -> int:
        query = f"SELECT count({'*' if per_file else 'DISTINCT hash'}) FROM seen WHERE candidate = ?"
        return int(self._database.execute(query, [self.numbers.get(candidate)]).fetchone()[0])

    def found(self, child: Column, parent: Candidate) -> float:
        """The share of a column's values that are the parent's too, judged by some that their hashes pick."""
        hashes = child.tally.hashes[:200]
        query = f"SELECT count(DISTINCT hash) FROM seen WHERE candidate = ? AND hash IN ({','.join('?' * len(hashes))})"
        (count,) = self._database.execute(query, [self.numbers.get(parent), *hashes]).fetchone()
        return float(count / (len(hashes) or 1))

    def close(self) -> None:
        self._database.close()


def candidates(table: Table, tables: Sequence[Table]) -> list[tuple[str, ...]]:
    """By their names: single columns, then an id with a line number, and a code with its version."""
    names = list(table.columns)
    numbers = [name for name in names if says(name, wording.SEQUENCE)]
    ids = [
        name
        for name in names
        if name not in numbers
        and (name == names[0] or says(name, wording.ID, *_ROLES) or any(is_named_for(name, t.name) for t in tables))
    ]
    versions = [name for name in names if says(name, wording.VERSION)] if _is_list(table) else []
    codes = [name for name in names if says(name, wording.CODE) and name not in versions][: bool(versions)]
    pairs = [*product(ids[:3], numbers[:2]), *product(codes, versions[:1])]
    return [*((name,) for name in dict.fromkeys([*ids, *codes])), *pairs]


def _is_list(table: Table) -> bool:
    """Whether it may be a dictionary."""
    return not any(says(name, wording.PATIENT_ID, wording.VISIT_ID) for name in table.columns)


def holds_what_it_names(column: str, table: str) -> bool:
    """As the table `stays` does for encounter_id."""
    return any(says(column, id_) and says(table, name) for id_, name in wording.TABLES_OF_IDS)


class _Link(NamedTuple):
    strength: tuple[bool, float]  # whether the names agree, and how well the parent fits
    child: Table
    column: Column
    parent: Table
    key: str


def settle_keys(tables: Sequence[Table], people: Table | None, store: KeyStore) -> None:
    """A wrong key would hide rows from the rules, so being unique in these files is not enough."""
    parents = sorted(tables, key=lambda table: (table is not people, not says(table.name, wording.VISITS), -table.rows))
    unique = {table: _unique(table, table is people, store) for table in parents}
    patients = [(name,) for name in (people.columns if people else ()) if says(name, wording.PATIENT_ID)][:1]
    links = [
        link
        for parent in parents
        for key in dict.fromkeys([*unique[parent], *(patients if parent is people else ())])
        if len(key) == 1 and _may_be_referred(parent, key[0], parent is people)
        for link in _links(parent, key[0], tables, parent is people, store)
    ]
    links.sort(key=lambda link: link.strength, reverse=True)
    for parent in parents:
        referred = Counter[tuple[str, ...]](
            (link.key,) for link in links if link.parent is parent and not link.column.references
        )
        # A column that points to another table is unique by chance.
        own = [key for key in unique[parent] if len(key) > 1 or not parent.columns[key[0]].references]
        fitting = [key for key in own if key in referred or _is_named_as_key(parent, key, tables, parent is people)]
        parent.key = max(fitting, key=referred.__getitem__, default=())
        links = [link for link in links if link.parent is not parent or (link.key,) == parent.key or parent is people]
        links = [link for link in links if link.child is not parent or (link.column.name,) != parent.key]
        for link in {link.column: link for link in reversed(links)}.values():
            if link.parent is parent:
                link.column.references = (parent.name, link.key)
    for link in links:  # of columns whose best link led to no key
        link.column.references = link.column.references or (link.parent.name, link.key)
    for parent, child in permutations(tables, 2):
        is_pair = len(parent.key) == 2 and _is_list(parent) and {*parent.key} <= {*child.columns}
        if is_pair and store.found(child.columns[parent.key[0]], (parent.name, parent.key[:1])) >= _FOUND:
            child.dictionaries.append(parent)


def _unique(table: Table, is_people: bool, store: KeyStore) -> list[tuple[str, ...]]:
    """The likeliest first. A patient may be in each of several files."""
    keys = [key for name, key in store.numbers if name == table.name and table.columns[key[0]].type in _KEY_TYPES]
    keys = [key for key in keys if store.distinct((table.name, key), per_file=is_people) == table.rows > 0]
    return sorted(keys, key=lambda key: (len(key), not _is_own(key[0], table)))


def _is_own(name: str, table: Table) -> bool:
    return says(name, _PLAIN_ID) or is_named_for(name, table.name)


def _may_be_referred(table: Table, name: str, is_people: bool) -> bool:
    if says(name, wording.PATIENT_ID) or says(name, wording.LABEL):
        return is_people and not says(name, wording.LABEL)
    return name == next(iter(table.columns)) or says(name, wording.ID, *_ROLES) or is_people or _is_list(table)


def _is_named_as_key(table: Table, key: tuple[str, ...], tables: Sequence[Table], is_people: bool) -> bool:
    name, is_pair = key[0], len(key) > 1
    if is_pair and says(key[1], wording.VERSION):
        return True
    is_first = name == next(iter(table.columns))
    is_measure = table.columns[name].type == "integer" and not (is_first or says(name, wording.ID, *_ROLES))
    if not is_pair and (is_measure or says(name, wording.SEQUENCE)):
        return table.rows >= 100 and (_is_own(name, table) or says(name, wording.ID))
    if _is_own(name, table) or says(name, wording.PATIENT_ID):
        return is_people or not says(name, wording.PATIENT_ID)
    if any(is_named_for(name, other.name) for other in tables if other is not table) or says(name, *_ROLES):
        return is_pair or holds_what_it_names(name, table.name)
    return says(name, wording.ID) and (
        is_first or is_people or is_pair or (table.rows >= 100 and not says(name, "order"))
    )


def _links(parent: Table, key: str, tables: Sequence[Table], is_people: bool, store: KeyStore) -> Iterator[_Link]:
    """Small numbers lie in each other by chance, so for those the names must agree too."""
    own = parent.columns[key]
    holders = [t for t in tables if key in t.columns and is_named_for(key, t.name) and t.rows >= parent.rows]
    if holders and parent not in holders and not is_people and not holds_what_it_names(key, parent.name):
        return  # it is unique here by chance
    for child in (table for table in tables if table is not parent):
        for name, column in child.columns.items():
            is_theirs = is_named_for(name, parent.name) or holds_what_it_names(name, parent.name)
            is_named = (
                (f"_{name}".endswith(f"_{key}") and not says(key, _PLAIN_ID))
                or is_theirs
                or (is_people and says(name, wording.PATIENT_ID))
            )
            is_possible = column.type in _KEY_TYPES and (is_named or _is_telling(own, column, child))
            if is_possible and store.found(column, (parent.name, (key,))) >= _FOUND:
                # Of several tables in which a visit's id is unique, the fullest has the visits.
                is_role = name == key and says(name, *_ROLES)
                fit = parent.rows + is_theirs if is_role else column.tally.distinct / parent.rows
                yield _Link((is_named, fit), child, column, parent, key)


def _is_telling(key: Column, column: Column, child: Table) -> bool:
    """Whether a column's values would hardly be those of a key by chance."""
    if key.share(r"(?=.*[a-z]).{3,}|.{12,}") == 1:
        return True
    counts_rows = column.name == next(iter(child.columns)) and column.tally.distinct >= 0.9 * child.rows
    is_id = says(column.name, wording.ID, wording.CODE) or column.share(".{6,}") == 1
    return key.share(".{4,}") == 1 and is_id and not counts_rows
