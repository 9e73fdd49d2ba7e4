"""Bringing the lists up to date: for the persons whom runs have changed where that is enough, else for everyone.

Those that can follow the changes go first, together. Each of the others has a transaction of its own, so a slow or
faulty one keeps no other list from its readers.
"""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import psycopg

from detl.cdm.tables import VOCABULARY, cdm_tables
from detl.cohorts import computing
from detl.cohorts.definitions import Definition, definitions
from detl.db.session import Db, described
from detl.db.sql import fingerprint, ident
from detl.db.temporary import Temp, TempTable
from detl.errors import Refused
from detl.model.cohorts import CompiledCohort
from detl.project.folder import Project
from detl.reports.following import Changes, Seen, Watch
from detl.reports.reading import snapshot
from detl.state import cohorts
from detl.state.changes import IS_RECORDED
from detl.state.cohorts import MEMBERS, Cohorts, StoredCohort
from detl.system.resources import code_digest
from detl.vocabulary import codes, shown_mappings

# Beyond this share of all persons, copying their rows costs more than it saves. Few are quick either way.
_MOST_CHANGED, _FEW = 0.25, 100
_TOUCHED = TempTable("touched", person_id="bigint")
_CONCEPTS = TempTable("concepts", codeset_id="integer", concept_id="bigint")


@dataclass(frozen=True)
class Outcome:
    name: str
    why_whole: str | None = None
    persons: int = 0  # how many were computed again, unless all were
    error: str | None = None

    def __str__(self) -> str:
        if self.error:
            return f"The cohort {self.name} could not be computed: {self.error}"
        if self.why_whole:
            return f"The cohort {self.name} was computed for everyone: {self.why_whole}."
        return f"The cohort {self.name} is up to date. Persons computed again: {self.persons:,}."


class _TooSlow(Refused):
    pass


def is_idle(db: Db, project: Project) -> bool:
    return not (definitions(project.home) or cohorts.any_exist(db))


def refresh(db: Db, project: Project, *, full: bool = False) -> list[Outcome]:
    """Of all cohorts, by name. Loads go on meanwhile."""
    if is_idle(db, project):
        return []
    with db.locked("cohorts"):
        refresher = _Refresher(db, project)
        outcomes = refresher.follow(refresher.prepare() or ("that was asked for" if full else None), full)
        outcomes.sort(key=lambda each: not refresher.stored[each.name].basis)  # the new and the faulty go last
        outcomes = [refresher.whole(each) if each.why_whole else each for each in outcomes]
    return sorted(outcomes, key=lambda each: each.name)


class _Moment:
    """The warehouse as one snapshot shows it."""

    def __init__(self, db: Db, project: Project) -> None:
        self.db, self.settings = db, project.settings
        self.day, self.dates = computing.set_dates(db)
        self.vocabulary = codes.state(db, self.settings.cdm_schema)
        self._changes: dict[str, Changes] = {}

    @cached_property
    def mappings(self) -> str:
        return shown_mappings.state(self.db)

    def source(self, text: str) -> str:
        """A digest of all that compiling depends on."""
        return fingerprint(text, self.vocabulary, self.settings.cdm_schema, code_digest())

    def basis(self, cohort: CompiledCohort) -> str:
        """The same for what a list depends on, beside the definition and the persons' rows."""
        reads_mappings = {"concept_relationship", "source_to_concept_map"}.intersection(cohort.reads)
        days = (self.day, sorted(self.dates.items())) if cohort.uses_date else None
        return f"{fingerprint(days)} {self.mappings if reads_mappings else ''}"

    def changes(self, seen: Seen) -> Changes:
        if (key := repr(seen)) not in self._changes:
            self._changes[key] = Changes.after(self.db, self.settings.cdm_schema, seen)
        return self._changes[key]


class _Refresher:
    def __init__(self, db: Db, project: Project) -> None:
        self.db, self.project, self.settings = db, project, project.settings
        self.definitions = definitions(project.home)
        self.state = Cohorts(db, self.settings.cdm_schema, self.settings.results_schema)
        self.stored: dict[str, StoredCohort] = {}

    def prepare(self) -> str | None:
        """Returns why no list can be built on, if something else than a run has changed the CDM."""
        db, schema = self.db, self.settings.cdm_schema
        tables = [(schema, name) for name in cdm_tables(self.settings.cdm_version) if name not in VOCABULARY]
        tables.remove((schema, "source_to_concept_map"))
        watch = Watch(db, "cohorts", "detl", [*tables, (self.settings.results_schema, MEMBERS)])
        with self._writing():
            self.state.keep_only(self.definitions)
            self.state.prune(self.settings.keep_days)
        watch.watch()
        with db.transaction():
            db.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            if reason := watch.why_unknown():
                watch.clear()
                self.state.distrust()
        self.stored = cohorts.stored(db)
        return reason

    def follow(self, why_all: str | None, retries: bool) -> list[Outcome]:
        """Those with a `why_whole` are left to be computed."""
        with self._snapshot() as now:
            outcomes = [self._judged(now, each, why_all, retries) for each in self.stored.values()]
            due = [self.stored[each.name] for each in outcomes if not (each.why_whole or each.error)]
            if not due:
                return outcomes
            changes = [now.changes(each.runs) for each in due]
            touched = _TOUCHED.fill(self.db, " UNION ".join({each.persons for each in changes}))
            if touched.rows > _FEW and self._is_much(touched.rows):
                done = [Outcome(each.name, f"more than {_MOST_CHANGED:.0%} of the persons changed") for each in due]
            else:
                done = self._for_persons(now, due, touched)
        return [*(each for each in outcomes if each.why_whole or each.error), *done]

    def whole(self, outcome: Outcome) -> Outcome:
        stored, definition = self.stored[outcome.name], self.definitions[outcome.name]
        from detl.cohorts.compiling import compile_cohort  # which needs the SQL parser

        with self._snapshot() as now:
            found = computing.FOUND.create(self.db)
            try:
                with self.db.transaction():
                    text = definition.text()
                    known = stored.compiled if stored.source == now.source(text) else None
                    cohort = known or compile_cohort(self.db, self.settings, definition, text)
                    self._compute(stored, cohort, found, with_concepts=True)
            except Refused as error:
                too_slow = self._attempt(now, definition) if isinstance(error, _TooSlow) else None
                return self._failed(stored, str(error), found, too_slow)
            found.analyze()
            self.state.define(stored.id, now.source(text), cohort)
            changes = now.changes(stored.runs)
            self.state.store([stored.id], found, "true", [run.id for run in changes.unseen], _cause(stored, cohort))
            self.state.succeed({stored.id: now.basis(cohort)}, changes.ends, now.day)
        return outcome

    def _judged(self, now: _Moment, stored: StoredCohort, why_all: str | None, retries: bool) -> Outcome:
        """One that has passed the time limit is tried again the next day, or it would hold up every refresh."""
        definition = self.definitions[stored.name]
        try:
            source = now.source(definition.text())
        except Refused:
            return Outcome(stored.name, "its file is faulty")
        if stored.error and not retries and stored.too_slow == self._attempt(now, definition):
            return self._failed(stored, stored.error, computing.FOUND.create(self.db), stored.too_slow)
        if not (cohort := stored.compiled):
            return Outcome(stored.name, "it is new")
        if stored.source != source:
            return Outcome(stored.name, "its definition, the vocabulary or detl has changed")
        return Outcome(stored.name, why_all or self._why_whole(now, stored, cohort))

    def _why_whole(self, now: _Moment, stored: StoredCohort, cohort: CompiledCohort) -> str | None:
        changes = now.changes(stored.runs)
        if not stored.basis:
            return "its last refresh did not succeed"
        if stored.basis != now.basis(cohort):
            return "the extract date or a mapping has changed"
        if not changes.are_on_record():
            return "a partner's change was not followed by a refresh"
        if cohort.reads_others or (cohort.why_whole and changes.written.intersection(cohort.reads)):
            return cohort.why_whole
        shared = (name for name in cohort.reads if not computing.has_persons(self.settings, name))
        return next((f"{name} has changed" for name in shared if name in changes.written), None)

    def _for_persons(self, now: _Moment, due: Sequence[StoredCohort], touched: Temp) -> list[Outcome]:
        compiled = {each.id: each.compiled for each in due if each.compiled}
        changed = [each for each in due if now.changes(each.runs).written.intersection(compiled[each.id].reads)]
        found, outcomes = computing.FOUND.create(self.db), {each.id: Outcome(each.name) for each in due}
        computing.narrow(
            self.db, self.settings, {name for each in changed for name in compiled[each.id].reads}, touched
        )
        for each in changed:
            try:
                self._compute(each, compiled[each.id], found)
                outcomes[each.id] = replace(outcomes[each.id], persons=touched.rows)
            except Refused:
                outcomes[each.id] = Outcome(each.name, "it failed for the persons who changed")
        sound = [each for each in due if not outcomes[each.id].why_whole]
        found.analyze()
        runs = [run.id for each in due for run in now.changes(each.runs).unseen]
        if ids := [each.id for each in sound if each in changed]:
            self.state.store(ids, found, f"person_id = ANY(ARRAY(TABLE {touched}))", runs)
        self.state.succeed(
            {each.id: now.basis(compiled[each.id]) for each in sound}, now.changes(due[0].runs).ends, now.day
        )
        return list(outcomes.values())

    def _compute(self, stored: StoredCohort, cohort: CompiledCohort, found: Temp, with_concepts: bool = False) -> None:
        db, definition, started = self.db, self.definitions[stored.name], time.monotonic()
        try:
            if with_concepts and cohort.concept_sets:
                concepts = _CONCEPTS.create(db)
                with computing.confined(db, self.settings, replace(cohort, concept_sets="")):
                    concepts.add(cohort.concept_sets)
                self.state.store_concepts(stored.id, concepts)
            computing.compute(db, self.settings, stored.id, cohort, found)
        except psycopg.Error as error:
            if db.connection.broken:
                raise
            if time.monotonic() - started >= (limit := self.settings.cohorts.time_limit):
                message = f"it took more than {limit:g} seconds. Simplify it, or raise cohorts.time_limit in detl.yaml."
                raise _TooSlow([definition.problem(message)]) from None
            raise definition.refusal(f"its query failed: {described(error).rstrip('.')}.") from None
        is_unfit = "NOT (isfinite(first) AND isfinite(last) AND first <= last)"
        if definition.is_query and db.has_rows(f"{found} WHERE cohort = {stored.id} AND {is_unfit}"):
            raise definition.refusal("it gives a member without a cohort_start_date, or with an end before that.")

    def _failed(self, stored: StoredCohort, error: str, nothing: Temp, too_slow: str | None) -> Outcome:
        self.state.drop_vanished(stored.id, nothing)
        self.state.fail(stored.id, error, too_slow)
        return Outcome(stored.name, error=error)

    def _attempt(self, now: _Moment, definition: Definition) -> str:
        return fingerprint(now.source(definition.text()), now.day, self.settings.cohorts.time_limit)

    def _is_much(self, persons: int) -> bool:
        enough = round(persons / _MOST_CHANGED)
        return not self.db.has_rows(f"{ident(self.settings.cdm_schema, 'person')} OFFSET {enough}")

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self.db.transaction():
            self.db.run(f"SET LOCAL {IS_RECORDED} = on")
            yield

    @contextmanager
    def _snapshot(self) -> Iterator[_Moment]:
        with snapshot(self.db, self.settings, VOCABULARY, writes=True):
            self.db.run(f"SET LOCAL {IS_RECORDED} = on")
            yield _Moment(self.db, self.project)


def _cause(stored: StoredCohort, cohort: CompiledCohort) -> str | None:
    if not (before := stored.compiled):
        return "the cohort is new"
    is_same = (before.query, before.concept_sets, before.rules) == (cohort.query, cohort.concept_sets, cohort.rules)
    return None if is_same else "the definition changed"


def errors(outcomes: Collection[Outcome]) -> str:
    return "\n".join(str(each) for each in outcomes if each.error)
