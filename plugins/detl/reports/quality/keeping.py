"""Keeping the counts of all checks from run to run, so that only what has changed need be read."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from importlib.metadata import version

import psycopg

from detl.cdm.indexes import missing_indexes
from detl.cdm.tables import NOT_LOADED, cdm_tables
from detl.db.session import Db, described, is_passing
from detl.db.sql import fingerprint, ident
from detl.db.temporary import TempTable
from detl.engine.targets.writing import Writer
from detl.project.settings import Settings
from detl.reports.following import Bookmark, Changes, Last, forget_seen
from detl.reports.quality.checks import Check, default_checks
from detl.reports.quality.differences import Differences
from detl.reports.quality.scans import PLANNING, Count, Totals, scans, totals
from detl.reports.reading import FoundCdm, snapshot
from detl.state import tallies
from detl.state.all_runs import ChangingRun
from detl.vocabulary import codes

# A changed row is read several times. Beyond this share of all, one scan is quicker. Few are quick either way.
_MOST_CHANGED, _FEW = 0.15, 1000
_MOST_IDS = 1_000_000  # those of the changed rows pass through this process
_TRIES = 3

_COUNTED = TempTable("counted", partner="text", name="text", value="bigint", until="date", n="bigint")


@dataclass(frozen=True)
class Refresh:
    cdm: FoundCdm
    totals: Totals | None  # None: they cannot be kept
    why_full: str | None


@dataclass(frozen=True)
class _Standing:
    """The tally against the CDM."""

    last: Last | None
    vocabulary: str
    changes: Changes
    why_full: str | None


def refresh(db: Db, settings: Settings) -> Refresh:
    """Reads one snapshot of the CDM, so loads go on meanwhile."""
    # Taken before the transaction, whose snapshot must show the refresh that it waited for.
    with db.locked("quality"):
        _prepare(db, settings)
        with snapshot(db, settings, writes=True) as cdm:
            tally = _Tally(db, settings, cdm)
            standing = tally.standing()
            try:
                with db.transaction():
                    done = Refresh(cdm, tally.update(standing), standing.why_full)
            except psycopg.Error as error:
                if is_passing(error):
                    raise
                tally.bookmark.clear()
                tallies.drop_quality_counts(db)
                done = Refresh(cdm, None, f"their counts could not be kept ({described(error)})")
        forget_seen(db, settings, standing.changes)
    return done


def within_publish(writer: Writer, cdm: FoundCdm, checks: Sequence[Check]) -> Totals | None:
    """For the partner's rows as they would be. None if the tally does not lead there. It stays as it is."""
    db, run, partner = writer.db, writer.run, writer.run.partner.name
    tables = {name: counts.total() for name, counts in writer.counts.items() if counts.total()}
    own = ChangingRun(partner, run.id, False, False, sum(tables.values()), list(tables)) if tables else None
    tally, kept = _Tally(db, run.settings, cdm), tallies.quality_counts(partner)
    for _ in range(_TRIES):
        if (standing := tally.standing(own)).why_full:
            break
        try:
            with db.rolled_back():
                db.run(PLANNING)
                differences = Differences(db, cdm, standing.changes, totals(db, kept), partner)
                found = totals(db, kept, *differences.queries(scans(cdm, checks)))
        except psycopg.Error as error:
            if is_passing(error):
                raise
            break
        # A publish has no snapshot, and must not wait for other reports. So it looks whether one came between.
        if tally.standing(own) == standing:
            return found
    return None


def _bookmark(db: Db, settings: Settings) -> Bookmark:
    tables = [(settings.cdm_schema, name) for name in cdm_tables(settings.cdm_version) if name not in NOT_LOADED]
    return Bookmark(db, "quality", "detl", tables)


def _prepare(db: Db, settings: Settings) -> None:
    """A run's rows are found by their persons. A table without persons needs an index for that."""
    bookmark, standard = _bookmark(db, settings), cdm_tables(settings.cdm_version)
    if tables := bookmark.unwatched():
        bookmark.watch()
        with suppress(psycopg.errors.InsufficientPrivilege, psycopg.errors.WrongObjectType), db.transaction():
            db.lock("publish")
            for table in (ident(schema, name) for schema, name in tables if "person_id" not in standard[name].columns):
                for statement in missing_indexes(db, table, ["detl_run"]):
                    db.run(statement)


class _Tally:
    def __init__(self, db: Db, settings: Settings, cdm: FoundCdm) -> None:
        self.db, self.cdm, self.bookmark = db, cdm, _bookmark(db, settings)
        self.tables = [name for _, name in self.bookmark.tables]
        self.scans = scans(cdm, default_checks(settings.cdm_version))
        # A change of a column's type can change its values, and no trigger sees it.
        definitions = [(list(scan.measures.values()), cdm.found[scan.table]) for scan in self.scans]
        self.made_by = fingerprint(version("detl"), definitions)

    def standing(self, publishing: ChangingRun | None = None) -> _Standing:
        db, schema, last = self.db, self.cdm.schema, self.bookmark.last()
        domains = db.column(f"SELECT domain_id FROM {ident(schema, 'domain')} ORDER BY 1")
        vocabulary = fingerprint(codes.state(db, schema), domains)
        changes = Changes.since(db, schema, last)
        is_repeated = publishing and any(run.id == publishing.id for run in changes.runs)
        if publishing:
            changes = replace(changes, runs=[*changes.runs, publishing])
        why_full = self.bookmark.why_full(last, self.made_by, vocabulary, changes)
        if last and not why_full:
            why_full = "the run has published before" if is_repeated else self._why_not(last.refreshed_at, changes)
        return _Standing(last, vocabulary, changes, why_full)

    def update(self, standing: _Standing) -> Totals:
        db, kept = self.db, tallies.quality_counts()
        db.run(PLANNING)
        if standing.why_full:
            tallies.drop_quality_counts(db)
            for scan in self.scans:  # by way of a new table, since only then is the scan parallel
                tallies.add_quality_counts(db, f"TABLE {_COUNTED.fill(db, scan.of_whole_table())}")
        else:
            for query in Differences(db, self.cdm, standing.changes, totals(db, kept)).queries(self.scans):
                tallies.add_quality_counts(db, query)
            tallies.prune_quality_counts(db)
        self.bookmark.save(self.made_by, standing.vocabulary, standing.changes)
        return totals(db, kept)

    def _why_not(self, refreshed_at: datetime, changes: Changes) -> str | None:
        if odd := [name for name in self.tables if self.cdm.rows(name) != ident(self.cdm.schema, name)]:
            return f"{odd[0]} has a column that is not of the standard type"
        if self.db.value("SELECT %s::date > current_date", [refreshed_at]):
            return "the clock was set back"
        if (changed := sum(run.changes for run in changes.unseen)) > _FEW:
            kept = totals(self.db, tallies.quality_counts())
            if changed > min(_MOST_IDS, _MOST_CHANGED * sum(kept[Count(name, "true").name] for name in self.tables)):
                return f"{changed:,} rows changed"
        return None
