"""A partner as its last publish left it, held still while a trace reads it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from detl.database import Db
from detl.debugging.fates import Fate, Origin
from detl.pipeline import Pipeline
from detl.sources.fhir_files import FhirSource
from detl.warehouse import published, runs
from detl.warehouse.model import CompiledRule, StagedTable
from detl.warehouse.runs import Run
from detl.warehouse.versions import staged_state, versions, work_state


@dataclass(frozen=True)
class History:
    run: Run
    rules: Sequence[CompiledRule]
    tables: Mapping[str, StagedTable]  # those that are staged
    resource_types: Mapping[str, str]  # by view

    def is_published(self, rule: CompiledRule) -> bool:
        """Whether its work table still is what the CDM was written from."""
        work, key = work_state(self.run, rule.name), [rule.name, self.run.partner.name, rule.scope]
        seen = self.run.db.value("SELECT (inputs ->> %s)::bigint FROM detl.scope WHERE partner = %s AND name = %s", key)
        return bool(work) and work.version == seen

    def is_current(self, rule: CompiledRule) -> bool:
        """Whether it also has seen all that is staged."""
        states = {table: staged_state(self.run, table) for table in rule.reads}
        return (
            self.is_published(rule)
            and all(states.values())
            and versions(states).items() <= work_state(self.run, rule.name).inputs.items()
        )

    def with_resources(self, rule: CompiledRule, fate: Fate) -> Fate:
        views = self._views_behind(rule)
        return replace(
            fate, origin=self._with_resource(views, fate.origin), winner=self._with_resource(views, fate.winner)
        )

    def _with_resource(self, views: Sequence[str], origin: Origin | None) -> Origin | None:
        if not origin:
            return None
        for view in (view for view in views if view in self.resource_types):
            if id_ := self.run.db.value(
                f"SELECT _id FROM {self.run.own(view)} WHERE _record = {origin.record} LIMIT 1"
            ):
                return replace(origin, resource=f"{self.resource_types[view]}/{id_}")
        return origin

    def _views_behind(self, rule: CompiledRule) -> list[str]:
        writers = [other for other in self.rules if rule.primary and other.fills == rule.primary]
        return [view for writer in writers for view in self._views_behind(writer)] or [rule.primary or ""]


@contextmanager
def looking_back(pipeline: Pipeline, db: Db) -> Iterator[History]:
    """Waits for a step that stages or publishes, and keeps the next one waiting."""
    source, run = pipeline.source, runs.onlooker(db, pipeline.project.settings, pipeline.partner)
    with runs.held(db, run.partner.name), db.connection.transaction(force_rollback=True):
        defined = (table for feed in source.feeds.values() for table in feed.tables)
        tables = {table.name: table for table in defined if staged_state(run, table.name)}
        views = source.views if isinstance(source, FhirSource) else {}
        types = {each.table.name: type_ for type_ in views for each in views[type_] if each.table.name in tables}
        yield History(run, published.rules(db, run.partner.name), tables, types)
