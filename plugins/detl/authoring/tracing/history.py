"""A partner as its last publish left it, held still while a trace reads it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from detl.authoring.tracing.fates import Fate
from detl.db.session import Db
from detl.engine.runs import lease
from detl.engine.runs.run import Run, onlooker
from detl.model.feeds import StagedTable
from detl.model.rules import CompiledRule
from detl.pipeline.setup import Setup
from detl.sources.resources.fhir_files import FhirSource
from detl.state import plans
from detl.state.provenance import Origin
from detl.state.versions import versions


@dataclass(frozen=True)
class History:
    run: Run
    rules: Sequence[CompiledRule]
    tables: Mapping[str, StagedTable]  # those that are staged
    resource_types: Mapping[str, str]  # by view

    def is_published(self, rule: CompiledRule) -> bool:
        """Whether its work table still is what the CDM was written from."""
        work, scope = self.run.state.work.get(rule.name), self.run.state.scopes.all().get(rule.scope)
        return bool(work and scope and work.version == scope.inputs.get(rule.name))

    def is_current(self, rule: CompiledRule) -> bool:
        """Whether it also has seen all that is staged."""
        states = self.run.state.staged.of(rule.reads)
        return (
            self.is_published(rule)
            and states.keys() == {*rule.reads}
            and versions(states).items() <= self.run.state.work[rule.name].inputs.items()
        )

    def with_resources(self, rule: CompiledRule, fate: Fate) -> Fate:
        views = self.tables_behind(rule)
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

    def tables_behind(self, rule: CompiledRule) -> list[str]:
        writers = [other for other in self.rules if rule.primary and other.fills == rule.primary]
        return [view for writer in writers for view in self.tables_behind(writer)] or [rule.primary or ""]


@contextmanager
def looking_back(setup: Setup, db: Db) -> Iterator[History]:
    """Waits for a step that stages or publishes, and keeps the next one waiting."""
    source, run = setup.source, onlooker(db, setup.project.settings, setup.partner)
    with lease.held(db, run.partner.name), db.rolled_back():
        defined = (table for feed in source.feeds.values() for table in feed.tables)
        tables = {table.name: table for table in defined if run.state.staged.get(table.name)}
        views = source.views if isinstance(source, FhirSource) else {}
        types = {each.table.name: type_ for type_ in views for each in views[type_] if each.table.name in tables}
        yield History(run, plans.rules(db, run.partner.name), tables, types)
