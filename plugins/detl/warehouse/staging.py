"""Applying a feed's incoming parts, so that staging holds the winning version of each record."""

from collections import Counter
from collections.abc import Collection
from contextlib import nullcontext

from detl.sql import ident, idents, template
from detl.warehouse import slices, staging_checks
from detl.warehouse.intake import all_columns, create_incoming
from detl.warehouse.model import Feed, StagedTable, incoming, pending, shadow
from detl.warehouse.runs import Run
from detl.warehouse.versions import ensure_indexes, insert, record_change, staged_state

_WORTH_CONNECTIONS = 5000  # records
_CURRENT = "current"
_LEAVING = "pg_temp.leaving AS l WHERE t._record BETWEEN l.first AND l.first + 4294967295"
_SET_ASIDE = (
    "SELECT path, state, (counts ->> 'keyless')::bigint AS keyless FROM detl.part WHERE partner = %s AND feed = %s "
    "AND state <> 'staged' AND counts -> 'problems' ? 'set aside' ORDER BY path"
)


def stage(run: Run, feed: Feed, *, can_return: bool) -> None:
    """`can_return`: a part can leave, so the versions that it beat are kept."""
    db, key = run.db, [run.partner.name, feed.name]
    slices.discard(run, feed)
    states = Counter(
        dict(db.all("SELECT state, count(*) FROM detl.part WHERE partner = %s AND feed = %s GROUP BY 1", key))
    )
    is_whole = not states["staged"]
    db.run(
        "UPDATE detl.feed SET memory = cursor -> 'memory' "
        "WHERE partner = %s AND name = %s AND run = %s AND finished AND cursor ? 'memory'",
        [*key, run.id],
    )
    db.run("UPDATE detl.feed SET finished = true WHERE partner = %s AND name = %s AND run = %s", [*key, run.id])
    if not (states["incoming"] or states["leaving"]) and is_staged(run, feed):
        return
    leaving = db.column("SELECT id FROM detl.part WHERE partner = %s AND feed = %s AND state = 'leaving'", key)
    parts = db.all(_SET_ASIDE, key)
    new = [part for part in parts if part.state == "incoming"]
    keyless = sum(part.keyless for part in new) - sum(
        part.keyless for part in parts if part.state == "leaving" and not is_whole
    )
    create_incoming(run, feed)
    for table in feed.tables:
        change = _Change(run, feed, table, can_return, keyless)
        with staging_checks.watching_displaced(run, table) if new and not table.versioned else nullcontext():
            change.replace() if is_whole else change.apply(leaving)
    if leaving and can_return:
        staging_checks.warn_of_unknown_displaced(run, (part.path for part in new if part.keyless))
    db.run("DELETE FROM detl.part WHERE partner = %s AND feed = %s AND state = 'leaving'", key)
    db.run("UPDATE detl.part SET state = 'staged' WHERE partner = %s AND feed = %s AND state = 'incoming'", key)
    db.run("UPDATE detl.feed SET staged_fingerprint = fingerprint WHERE partner = %s AND name = %s", key)


def is_staged(run: Run, feed: Feed) -> bool:
    """Whether staging has this feed's tables as the rule set now defines them."""
    query = "SELECT name FROM detl.staged WHERE partner = %s AND fingerprint = %s"
    return {table.name for table in feed.tables} <= set(run.db.column(query, [run.partner.name, feed.fingerprint]))


def is_new(run: Run, feed: Feed) -> bool:
    """Never read, not even in part. Its tables are then staged empty, so that all rules can run."""
    query = "SELECT 1 FROM detl.part WHERE partner = %s AND feed = %s LIMIT 1"
    return not run.db.value(query, [run.partner.name, feed.name])


def connections(run: Run) -> int:
    """How many are worth opening for the partner's data."""
    records = run.db.value("SELECT coalesce(sum(records), 0) FROM detl.staged WHERE partner = %s", [run.partner.name])
    return run.settings.worker_count if records >= _WORTH_CONNECTIONS else 1


def shrinking(run: Run) -> list[str]:
    """The feeds that lose a part."""
    return run.db.column(
        "SELECT DISTINCT feed FROM detl.part WHERE partner = %s AND state = 'leaving'", [run.partner.name]
    )


def forget_others(run: Run, feeds: Collection[str], tables: Collection[str]) -> None:
    """Drop the feeds and tables that the rule set no longer has."""
    partner = run.partner.name
    for table in ("detl.part", "detl.slice"):
        run.db.run(f"DELETE FROM {table} WHERE partner = %s AND feed <> ALL(%s)", [partner, list(feeds)])
    run.db.run("DELETE FROM detl.feed WHERE partner = %s AND name <> ALL(%s)", [partner, list(feeds)])
    others = "DELETE FROM detl.staged WHERE partner = %s AND name <> ALL(%s) RETURNING name"
    for name in run.db.column(others, [partner, list(tables)]):
        run.db.run(
            f"DROP TABLE IF EXISTS {', '.join(map(run.own, (name, incoming(name), pending(name), shadow(name))))}"
        )


class _Change:
    def __init__(self, run: Run, feed: Feed, table: StagedTable, can_return: bool, keyless: int) -> None:
        """`keyless` is how many more rows than before are set aside without a key."""
        self.keyless = keyless
        self.run, self.db, self.feed, self.table, self.can_return = run, run.db, feed, table, can_return
        self.rows, self.new = run.own(table.name), run.own(incoming(table.name))
        self.pending, self.shadow = run.own(pending(table.name)), run.own(shadow(table.name))
        self.key = idents(table.key)
        self.touched = f"({self.key}) IN (TABLE pg_temp.keys)"

    def replace(self) -> None:
        self.db.run(f"DROP TABLE IF EXISTS {self.rows}, {self.shadow}")
        self.db.run(f"ALTER TABLE {self.new} RENAME TO {ident(self.table.name)}")
        if self.table.key:
            self.db.run(f"CREATE TABLE {self.shadow} (_outcome text, LIKE {self.rows}); ANALYZE {self.rows}")
            self._move_losers("true")
        self._record(self._census("true"), replaced=True)

    def apply(self, leaving: list[int]) -> None:
        if leaving or self.keyless or self.db.has_rows(self.new):
            state = staged_state(self.run, self.table.name)
            counts = Counter({_CURRENT: state.records, **state.shadowed})
            ensure_indexes(self.run, self.table.name, ("_record", *self.table.key[:1]))
            self.db.temp("leaving", f"SELECT unnest(ARRAY{leaving}::bigint[]) << 32 AS first")
            counts.update(self._apply_by_key() if self.table.key else self._exchange())
            self._record(counts, replaced=False)
        self.db.run(f"DROP TABLE {self.new}")

    def _apply_by_key(self) -> Counter[str]:
        ensure_indexes(self.run, shadow(self.table.name), ("_record", self.table.key[0]))
        left = [f"SELECT {idents(self.table.key, 't')} FROM {t} AS t, {_LEAVING}" for t in (self.rows, self.shadow)]
        self.db.temp("keys", " UNION ".join([f"SELECT {self.key} FROM {self.new}", *left]))
        before = self._census(self.touched)
        self.db.run(f"DELETE FROM {self.shadow} AS t USING {_LEAVING}")
        self._exchange()
        columns = idents(self._columns())
        self._insert(
            f"WITH back AS (DELETE FROM {self.shadow} WHERE {self.touched} RETURNING {columns}), "
            f"noted AS (INSERT INTO {self.pending} TABLE back) INSERT INTO {self.rows} TABLE back"
        )
        self._move_losers(self.touched)
        difference = self._census(self.touched)
        difference.subtract(before)
        return difference

    def _exchange(self) -> Counter[str]:
        gone = self.db.run(
            f"WITH gone AS (DELETE FROM {self.rows} AS t USING {_LEAVING} RETURNING t.*) "
            f"INSERT INTO {self.pending} TABLE gone"
        )
        self.db.run(f"INSERT INTO {self.pending} TABLE {self.new}")
        return Counter({_CURRENT: self._insert(f"INSERT INTO {self.rows} TABLE {self.new}") - gone})

    def _insert(self, statement: str) -> int:
        return insert(self.run, self.table.name, statement)

    def _move_losers(self, among: str) -> None:
        if not self.db.temp("contested", template("staging/contested", rows=self.rows, key=self.key, among=among)):
            return
        content = idents(name for name in self.table.columns if name != "_keys")
        updated = "_updated" if self.table.versioned else "NULL::timestamptz"
        losers = template("staging/losers", rows=self.rows, key=self.key, content=content, updated=updated)
        if not self.db.temp("losers", losers):
            return
        if not self.table.versioned:
            staging_checks.warn_of_duplicate_keys(self.run, self.table)
        if not self.can_return:
            self.db.run(template("staging/dropped"), [self.run.id, self.table.name])
        noted = f", noted AS (INSERT INTO {self.pending} SELECT {idents(self._columns())} FROM lost)"
        self.db.run(
            f"WITH lost AS (DELETE FROM {self.rows} AS t USING pg_temp.losers AS l WHERE t._record = l._record "
            f"RETURNING l._outcome, t.*, l._is_needed){noted * (among != 'true')} "
            f"INSERT INTO {self.shadow} SELECT _outcome, {idents(self._columns())} FROM lost "
            f"WHERE _is_needed OR {self.can_return}"
        )

    def _columns(self) -> list[str]:
        return list(all_columns(self.table))

    def _census(self, among: str) -> Counter[str]:
        count = "count(DISTINCT _record)" if self.table.versioned else "count(*)"
        query = f"SELECT '{_CURRENT}', {count} FROM {self.rows} WHERE {among}"
        if self.table.key:
            query += f" UNION ALL SELECT _outcome, {count} FROM {self.shadow} WHERE {among} GROUP BY _outcome"
        return Counter(dict(self.db.all(query)))

    def _record(self, counts: Counter[str], replaced: bool) -> None:
        counts["rejected"] += self.keyless
        records = counts.pop(_CURRENT, 0)
        record_change(
            self.run, self.table.name, self.feed.fingerprint, replaced=replaced, records=records, shadowed=+counts
        )
