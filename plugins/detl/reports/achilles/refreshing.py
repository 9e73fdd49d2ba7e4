"""Refreshing the results: in full, or by taking out the changed persons' old share and adding their new one."""

from dataclasses import dataclass
from importlib.metadata import version

from detl.db.connections import Connections
from detl.db.session import Db
from detl.db.sql import fingerprint, ident
from detl.project.settings import Settings
from detl.reports.achilles import tally, webapi
from detl.reports.achilles.analyses import SUBJECTS
from detl.reports.achilles.changes import gather
from detl.reports.achilles.results import Results, create_tables
from detl.reports.following import Bookmark, Changes, forget_seen
from detl.state import presence, stored_settings
from detl.state.changes import IS_RECORDED
from detl.system.resources import INCLUDE
from detl.vocabulary import codes

# Changed persons are summed twice. Beyond this share of all, once over everyone is quicker. Few are quick either way.
_MOST_CHANGED, _FEW = 0.25, 100
_UNTOLD = "webapi outdated"  # the CDM has changed, and WebAPI does not know
_RESULTS = ("achilles_results", "achilles_results_dist", "achilles_result_concept_count", "achilles_analysis")


@dataclass(frozen=True)
class Refresh:
    why_full: str | None = None
    persons: int = 0  # how many an incremental refresh summed again

    def __str__(self) -> str:
        if self.why_full:
            return f"Achilles results were computed in full: {self.why_full}."
        return f"Achilles results are up to date. Persons changed since the last refresh: {self.persons:,}."


def refresh(
    db: Db, settings: Settings, connections: Connections, *, full: bool = False, is_alone: bool = False
) -> Refresh:
    """Reads one snapshot of the CDM, so loads go on meanwhile. Changes no row or column of it.

    `is_alone`: no quality checks follow, so the rows that runs replaced are not kept for them.
    """
    tables = [(settings.cdm_schema, name) for name in (*tally.OF_PERSONS, *tally.WITHOUT_PERSONS)]
    tables += [(settings.results_schema, name) for name in _RESULTS]
    bookmark = Bookmark(db, "achilles", settings.results_schema, tables)
    cdm = tally.whole_cdm(db, settings.cdm_schema)
    # Taken before the transaction, whose snapshot must show the refresh that it waited for.
    with db.locked(f"achilles {settings.results_schema}"):
        create_tables(db, settings.results_schema)
        if is_ours := presence.has_loaded(db, settings.cdm_schema):
            bookmark.watch()
        with db.transaction():
            db.run(f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SET LOCAL {IS_RECORDED} = on")
            refresher = _Refresher(db, settings, bookmark, is_ours)
            done = refresher.run(cdm, full)
            if is_ours and (done.why_full or refresher.changes.unseen):
                stored_settings.change(db, _UNTOLD, "yes")
        forget_seen(db, settings, refresher.changes, waits=not is_alone)
        if settings.webapi_connection:
            webapi.clear_cache(settings, connections, has_changed=not is_ours or bool(stored_settings.get(db, _UNTOLD)))
            if is_ours:
                stored_settings.delete(db, _UNTOLD)
    return done


class _Refresher:
    def __init__(self, db: Db, settings: Settings, bookmark: Bookmark, is_ours: bool) -> None:
        self.db, self.bookmark, self.is_ours = db, bookmark, is_ours
        self.results = Results(db, settings, keeps_tally=is_ours)
        self.last = bookmark.last()
        sql = sorted(path.read_text(encoding="utf-8") for path in INCLUDE.glob("sql/reports/achilles/*.sql"))
        self.made_by = fingerprint(settings.cdm_schema, settings.small_cell_count, version("detl"), SUBJECTS, sql)
        if is_ours:
            self.vocabulary = codes.state(db, settings.cdm_schema)
            self.changes = Changes.since(db, settings.cdm_schema, self.last)
        else:
            releases = db.all(f"SELECT vocabulary_id, vocabulary_version FROM {ident(settings.cdm_schema)}.vocabulary")
            self.vocabulary = fingerprint(sorted(map(str, releases)))
            self.changes = Changes(settings.cdm_schema, {}, [])

    def run(self, cdm: tally.Inputs, full: bool) -> Refresh:
        why_full, persons = "that was asked for" if full else self._why_full(), 0
        if why_full:
            self.results.rebuild(cdm)
        elif self.changes.unseen:
            self.results.update(rows := gather(self.db, self.changes, cdm))
            persons = rows.persons
        else:
            self.results.write_whole()
        is_same = self.last and (self.last.made_by, self.last.vocabulary) == (self.made_by, self.vocabulary)
        if full or not is_same or not self.db.has_rows(f"{self.results.schema}.concept_hierarchy"):
            self.results.write_hierarchy()
        self.bookmark.save(self.made_by, self.vocabulary, self.changes)
        return Refresh(why_full, persons)

    def _why_full(self) -> str | None:
        if not self.is_ours:
            return "detl did not load this CDM, so it cannot tell what changed"
        last = self.last if self.db.exists(self.results.tally) else None
        if reason := self.bookmark.why_full(last, self.made_by, self.vocabulary, self.changes):
            return reason
        everyone = self.db.value(f"SELECT coalesce(sum(n), 0)::bigint FROM {self.results.tally} WHERE analysis_id = 1")
        if self.db.value(f"SELECT count(*) FROM ({self.changes.persons}) AS persons") > max(
            _FEW, everyone * _MOST_CHANGED
        ):
            return f"more than {_MOST_CHANGED:.0%} of the persons changed"
        return None
