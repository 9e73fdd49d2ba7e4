"""Applying a feed's incoming parts, so that staging holds the winning version of each record."""

from collections import Counter
from contextlib import nullcontext
from typing import NamedTuple

from detl.db.sql import ident, idents, template
from detl.db.temporary import Temp, TempTable
from detl.engine.extract.intake import all_columns, create_incoming, discard_assignments, drop_incoming
from detl.engine.runs.run import Run
from detl.engine.stage import amendments, origins, staging_checks
from detl.engine.stage.carrying import Convert, carry
from detl.engine.stage.own_tables import drop_indexes, ensure_indexes, insert, is_much, record_change
from detl.model.feeds import SEALED, SENT_AT, Feed, StagedTable
from detl.model.partner_tables import incoming, pending, shadow
from detl.state.parts import with_read_times
from detl.state.pseudonym_key import MARKS_SALT

_WORTH_CONNECTIONS = 5000  # records
_CURRENT = "current"
_LEAVING = TempTable("leaving", first="bigint")  # the first record's number of each part that leaves
_KEYS = TempTable("keys")  # the table's key columns, for the keys that a change touches and that have other records
_CONTESTED = TempTable("contested")  # the same, for the keys with several records or a delete
_LOSERS = TempTable(
    "losers",
    _record="bigint",
    _line="bigint",
    _winner="bigint",
    _winners_line="bigint",
    _is_rival="boolean",
    _is_needed="boolean",
    _lost_by_place="boolean",
    _origin="text[]",
    _winners_origin="text[]",
    _is_same="boolean",
    _outcome="text",
)
_NUMBER = "CASE WHEN _version ~ '^[0-9]{1,18}$' THEN _version::bigint"


class Overlap(NamedTuple):
    """The records of one part that lose to those of another with the same keys."""

    input: str
    loser: int
    winner: int
    records: int
    by_place: int = 0  # those that differ, and where nothing but the parts' order decides
    others: int = 0  # those that are not versions of the same thing at all
    lines: list[int] | None = None  # of the first two of those
    are_examples: bool = False  # whether the last two of those are made up


def stage(run: Run, feed: Feed, convert: Convert, *, may_lose: bool) -> list[Overlap]:
    """`convert` and `may_lose` are for the staged values of a column that has another type now."""
    discard_assignments(run, feed)
    states = run.state.parts.states(feed.name)
    has_incoming, has_staged, has_leaving = (state in states for state in ("incoming", "staged", "leaving"))
    run.state.feeds.mark_staged(feed, run.id)
    reshaped = unstaged(run, feed)
    if not (has_incoming or has_leaving or reshaped):
        return []
    parts, keyless = run.state.parts.with_set_aside(feed.name), Counter[str]()
    for part in parts:
        keyless[part.state] += part.keyless
    new = [part for part in parts if part.state == "incoming"]
    if reshaped and not has_incoming:
        drop_incoming(run, feed)
    create_incoming(run, feed)
    if has_leaving:
        run.state.parts.remember_leaving(feed.name)
    amending = [part for part in run.state.parts.incoming([feed.name]) if part.amends] if has_leaving else []
    gone = amendments.take_over(run, feed.tables[0], amending) if amending else None
    leaving = run.state.parts.leaving(feed.name)
    filled = run.db.filled(run.own(incoming(table.name)) for table in feed.tables)
    for table in (table for table in feed.tables if run.own(incoming(table.name)) in filled):
        _seal(run, table)
    if reshaped and has_staged:
        carry(run, feed, reshaped, convert, may_lose=may_lose)
    overlaps: dict[str, list[Overlap]] = {}
    more_keyless = keyless["incoming"] - keyless["leaving"]
    for table in feed.tables:
        change = _Change(run, table)
        with staging_checks.watching_displaced(run, table) if new and not table.versioned else nullcontext():
            if table in reshaped or not (has_staged or gone):
                change.replace(keyless["incoming"] + keyless["staged"])
            elif leaving or gone or more_keyless or change.new in filled:
                change.apply(leaving, gone, more_keyless)
        overlaps[table.input] = max(overlaps.get(table.input, []), change.overlaps, key=_gravity)
    if has_leaving and run.partner.source.is_snapshot:
        staging_checks.warn_of_unknown_displaced(run, sorted(part.path for part in new if part.keyless))
    run.state.parts.mark_staged(feed.name)
    run.state.feeds.mark_unsettled(feed.name)
    return [each for of_input in overlaps.values() for each in of_input]


def _seal(run: Run, table: StagedTable) -> None:
    """The values of a collection come a line each. A new table keeps no old rows.

    It is made on several cores even if it is small, which a cast to the columns' type would prevent.
    """
    if not (names := [name for name, type_ in table.columns.items() if type_ == SEALED]):
        return
    cells = (
        f"detl.seal(string_to_array({ident(name)}, chr(10)), false, {MARKS_SALT}) AS {ident(name)}"
        if name in names
        else ident(name)
        for name in all_columns(table)
    )
    rows, sealed = run.own(incoming(table.name)), run.own("sealed$")
    run.db.run(
        "SET LOCAL min_parallel_table_scan_size = '256kB'; "
        f"CREATE TABLE {sealed} AS SELECT {', '.join(cells)} FROM {rows}; "
        "SET LOCAL min_parallel_table_scan_size TO DEFAULT; "
        f"ALTER TABLE {sealed} {', '.join(f'ALTER {ident(name)} TYPE {SEALED}' for name in names)}; "
        f"DROP TABLE {rows}; ALTER TABLE {sealed} RENAME TO {ident(incoming(table.name))}"
    )


def _gravity(overlaps: list[Overlap]) -> list[int]:
    """All views of a resource type have the same records, but a difference may show in one alone."""
    return [sum(each.others for each in overlaps), sum(each.by_place for each in overlaps), len(overlaps)]


def copy_of_real(run: Run, feed: Feed, convert: Convert) -> None:
    """For a scratch load."""
    create_incoming(run, feed)
    carry(run, feed, feed.tables, convert, may_lose=True)
    for table in feed.tables:
        _Change(run, table).replace(0)


def unstaged(run: Run, feed: Feed) -> list[StagedTable]:
    """The tables that staging does not have as the rule set now defines them."""
    states = run.state.staged.of(table.name for table in feed.tables)
    return [t for t in feed.tables if t.name not in states or states[t.name].fingerprint != t.fingerprint]


def is_staged(run: Run, feed: Feed) -> bool:
    return not unstaged(run, feed)


def connections(run: Run) -> int:
    """How many are worth opening for the partner's data."""
    records = sum(state.records for state in run.state.staged.of().values())
    return run.settings.worker_count if records >= _WORTH_CONNECTIONS else 1


class _Change:
    def __init__(self, run: Run, table: StagedTable) -> None:
        self.run, self.db, self.table = run, run.db, table
        self.rows, self.new = run.own(table.name), run.own(incoming(table.name))
        self.pending, self.shadow = run.own(pending(table.name)), run.own(shadow(table.name))
        self.key = idents(table.key)
        self.overlaps: list[Overlap] = []
        self._count = "count(DISTINCT _record)" if table.versioned else "count(*)"

    def replace(self, keyless: int) -> None:
        """`keyless` rows are set aside without a key."""
        self.db.run(f"DROP TABLE IF EXISTS {self.rows}, {self.shadow}")
        self.db.run(f"ALTER TABLE {self.new} RENAME TO {ident(self.table.name)}")
        if self.table.key:
            self.db.run(
                f"CREATE TABLE {self.shadow} (_outcome text, _is_needed boolean, LIKE {self.rows}); ANALYZE {self.rows}"
            )
            self._move_losers("true")
            if not self.run.partner.source.is_snapshot:
                self.db.run(f"CREATE INDEX ON {self.shadow} (_is_needed) WHERE NOT _is_needed")
        self._record(self._census("true"), keyless, replaced=True)

    def apply(self, leaving: list[int], gone: Temp | None, keyless: int) -> None:
        """Whole parts are `leaving`, and single records `gone`. `keyless` more rows are set aside without a key."""
        name, state = self.table.name, self.run.state.staged[self.table.name]
        counts, indexed = Counter({_CURRENT: state.records, **state.shadowed}), [name, shadow(name)]
        if is_much(self.db.value(f"SELECT count(*) FROM {self.new}"), state.records):
            drop_indexes(self.run, indexed.pop(0))
            self.db.run(f"ANALYZE {self.new}")
        ensure_indexes(self.run, indexed, ("_record", *self.table.key[:1]))
        left = [f"{gone} AS l WHERE t._record = l._record"] if gone else []
        if leaving:
            parts = _LEAVING.fill(self.db, f"SELECT unnest(ARRAY{leaving}::bigint[]) << 32 AS first")
            left.append(f"{parts} AS l WHERE t._record BETWEEN l.first AND l.first + 4294967295")
        counts.update(self._apply_by_key(left) if self.table.key else self._exchange(left))
        self._record(counts, keyless, replaced=False)
        self.db.run(f"TRUNCATE {self.new}")  # cheaper than making all of a feed's tables anew for each run

    def _apply_by_key(self, leaving: list[str]) -> Counter[str]:
        """Each of `leaving` joins some of the rows `t` that leave. A record with a key that is new needs no ranking."""
        tables = (self.rows, self.shadow)
        left = [f"SELECT {idents(self.table.key, 't')} FROM {t} AS t, {each}" for t in tables for each in leaving]
        known = (
            f"SELECT {self.key} FROM {self.new} WHERE ({self.key}) IN (SELECT {self.key} FROM {t})" for t in tables
        )
        keys = _KEYS.fill(self.db, " UNION ".join([self._contested(self.new, "true"), *known, *left]))
        is_among = (
            f"EXISTS (SELECT FROM {keys} AS k WHERE ({idents(self.table.key, 'k')}) = ({idents(self.table.key, 'n')}))"
        )
        difference = Counter(
            {_CURRENT: self.db.value(f"SELECT {self._count} FROM {self.new} AS n WHERE NOT {is_among}")}
        )
        if not keys.rows:
            self._exchange([])
            return difference
        touched = f"({self.key}) IN (TABLE {keys})"
        before = self._census(touched)
        for each in leaving:
            self.db.run(f"DELETE FROM {self.shadow} AS t USING {each}")
        self._exchange(leaving)
        columns = idents(self._columns())
        self._insert(
            f"WITH back AS (DELETE FROM {self.shadow} WHERE {touched} RETURNING {columns}), "
            f"noted AS (INSERT INTO {self.pending} TABLE back) INSERT INTO {self.rows} TABLE back"
        )
        self._move_losers(touched)
        difference.update(self._census(touched))
        difference.subtract(before)
        return difference

    def _exchange(self, leaving: list[str]) -> Counter[str]:
        deletes = (f"DELETE FROM {self.rows} AS t USING {each} RETURNING t.*" for each in leaving)
        gone = sum(self.db.run(f"WITH gone AS ({each}) INSERT INTO {self.pending} TABLE gone") for each in deletes)
        come = self._insert(f"INSERT INTO {self.rows} TABLE {self.new}; INSERT INTO {self.pending} TABLE {self.new}")
        return Counter({_CURRENT: come - gone})

    def _insert(self, statement: str) -> int:
        return insert(self.run, self.table.name, statement)

    def _contested(self, table: str, among: str) -> str:
        is_contested = "min(_record) <> max(_record) OR count(_gone) > 0"
        return f"SELECT {self.key} FROM {table} WHERE {among} GROUP BY {self.key} HAVING {is_contested}"

    def _move_losers(self, among: str) -> None:
        if not (contested := _CONTESTED.fill(self.db, self._contested(self.rows, among))).rows:
            return
        tables = {"rows": self.rows, "contested": contested, "parts": with_read_times()}
        losers = _LOSERS.fill(self.db, template("stage/losers", key=self.key, **tables, **self._ranking()))
        if not losers.rows:
            return
        if not self.table.versioned:
            staging_checks.warn_of_duplicate_keys(self.run, self.table, losers)
        strangers = self._strangers(losers) if self.table.versioned else {}
        self.overlaps = [
            Overlap(self.table.input, *row, *strangers.get(row[:2], ()))
            for row in self.db.all(template("stage/overlaps", losers=losers))
        ]
        steps = (
            f"lost AS (DELETE FROM {self.rows} AS t USING {losers} AS l WHERE t._record = l._record "
            "RETURNING l._outcome, l._is_needed, t.*)"
        )
        if among != "true":
            steps += f", noted AS (INSERT INTO {self.pending} SELECT {idents(self._columns())} FROM lost)"
        self.db.run(f"WITH {steps} INSERT INTO {self.shadow} TABLE lost")

    def _strangers(self, losers: Temp) -> dict[tuple[int, int], tuple[int, list[int], bool]]:
        """By the two parts: the fields of an Overlap about losers that are not versions of their winners."""
        is_patient, found = self.table.input == "Patient", dict[tuple[int, int], tuple[int, list[int], bool]]()
        for row in self.db.all(template("stage/other_origins", losers=losers, is_patient=is_patient)):
            if origins.are_strangers(row.origin, row.winners_origin, is_patient=is_patient, is_together=row.is_rival):
                count, lines, _ = found.get(row[:2], (0, row.lines, False))
                found[row[:2]] = count + 1, lines, origins.are_examples(row.origin, row.winners_origin)
        return found

    def _ranking(self) -> dict[str, str]:
        """A server shows the current version, so of two whose ids are no numbers, the one that was read last counts."""
        content = idents(name for name in self.table.columns if name != "_keys")
        parts = {"content": content, "horizon": "_read_at", "sent": "0"}
        if not self.table.versioned:
            return {**parts, "updated": "NULL::timestamptz", "number": "NULL::bigint", "origin": "NULL::text[]"}
        parts |= {"updated": "_updated", "origin": "_origin"}
        source, week = self.run.partner.source, "_updated + interval '7 days'"
        if source.is_stream:
            number = f"substring(_version FROM '^([0-9]{{1,18}}){SENT_AT}')::bigint"
            return {**parts, "number": number, "horizon": week, "sent": "substring(_version FROM '[0-9]+$')::bigint"}
        if source.reads_folder:
            return {**parts, "number": f"{_NUMBER} END", "horizon": week}
        return {**parts, "number": f"{_NUMBER} WHEN _version IS NOT NULL THEN _record END"}

    def _columns(self) -> list[str]:
        return list(all_columns(self.table))

    def _census(self, among: str) -> Counter[str]:
        query = f"SELECT '{_CURRENT}', {self._count} FROM {self.rows} WHERE {among}"
        if self.table.key:
            query += f" UNION ALL SELECT _outcome, {self._count} FROM {self.shadow} WHERE {among} GROUP BY _outcome"
        return Counter(dict(self.db.all(query)))

    def _record(self, counts: Counter[str], keyless: int, *, replaced: bool) -> None:
        counts["rejected"] += keyless
        records = counts.pop(_CURRENT, 0)
        record_change(
            self.run, self.table.name, self.table.fingerprint, replaced=replaced, records=records, shadowed=+counts
        )
