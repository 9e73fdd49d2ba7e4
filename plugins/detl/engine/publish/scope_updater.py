"""Deciding for each scope how much of it must be published: nothing, the keys that changed, or all."""

from collections.abc import Sequence

from detl.db.sql import fingerprint
from detl.db.temporary import Temp, TempTable
from detl.engine.compute.keys import touched_keys
from detl.engine.compute.picking import KEYS_AT_HAND, is_among
from detl.engine.privacy import long_numbers
from detl.engine.privacy.scanning import OTHERS, SHAPES
from detl.engine.publish import copies, namesakes, set_aside
from detl.engine.publish.directory import Directories
from detl.engine.publish.scope_change import ScopeChange
from detl.engine.publish.scopes import Scope
from detl.engine.publish.suspicion import Suspicion, marked_columns
from detl.engine.targets.writing import Writer
from detl.model.ownership import Ownership
from detl.state.published_scopes import ScopeState
from detl.state.versions import can_follow, versions

_LATER = TempTable("later", _key="uuid")


class ScopeUpdater:
    def __init__(
        self,
        writer: Writer,
        scopes: Sequence[Scope],
        vocabulary: str,
        ownership: Sequence[Ownership],
        remarked: Temp | None,
    ) -> None:
        """`remarked` has the keys of the patients whose marked values have changed."""
        self.writer, self.run, self.db = writer, writer.run, writer.db
        self.vocabulary, self.ownership, self.remarked = vocabulary, ownership, remarked
        self.directories, self.works = Directories(self.run, scopes), self.run.state.work.of()
        set_aside.create(self.run)
        namesakes.create(self.run)

    def update(self, scope: Scope) -> None:
        """After those that it refers to."""
        self._update(scope)
        if scope.name == "person" and scope.rules:
            self.directories.move_remarked(self.remarked)

    def _update(self, scope: Scope) -> None:
        run, last = self.run, scope.state or ScopeState("")
        works, made_by = {rule.name: self.works[rule.name] for rule in scope.rules}, self._fingerprint(scope)
        referred = {scope.name, *(reference.scope for _, reference in scope.references)}
        was_made_by, _, was_suspected = last.fingerprint.partition(" ")
        follows = was_made_by == made_by and can_follow(last.inputs, works)
        follows = follows and not referred & self.directories.new and run.window.mode != "bulk"
        is_current = follows and last.inputs == versions(works)
        is_idle = is_current and not referred & self.directories.changed
        if (is_idle and not self.remarked) or (is_current and not any(each.row_count for each in works.values())):
            return
        change = self._change(scope, follows)
        suspected = fingerprint(change.suspicion)
        follows = follows and suspected == was_suspected
        if follows and is_idle and scope.name != "person":
            return
        if follows and scope.name != "death":  # a person's one death is chosen across keys
            with self.db.for_few_rows():
                self._apply_changes(change)
        else:
            long_numbers.forget(run, scope.name)
            change.apply("true")
        if scope.rules or scope.is_referred:
            state = ScopeState(f"{made_by} {suspected}", versions(works), change.used, change.set_aside.counts())
            run.state.scopes.save(scope.name, state)
        else:
            run.state.scopes.delete(scope.name)

    def _change(self, scope: Scope, follows: bool) -> ScopeChange:
        run, entries = self.run, set_aside.Entries(self.run, scope)
        if follows and scope.state:
            for rule in scope.rules:
                if scope.state.inputs[rule.name] != self.works[rule.name].version:
                    copies.settle(run, rule, entries)
        else:
            namesakes.forget(run, scope)
        texts = namesakes.texts(run, scope, self.remarked, is_noted=follows)
        suspicion = Suspicion(marked_columns(run, scope, self.ownership), texts)
        return ScopeChange(self.writer, self.directories, scope, suspicion, entries)

    def _fingerprint(self, scope: Scope) -> str:
        run = self.run
        rules = [(r.name, r.target, r.order, r.numbered, r.references, r.unscanned, r.suspected) for r in scope.rules]
        if scope.is_of_no_patient:
            return fingerprint(rules, run.partner.identity, namesakes.made_by(run, scope), SHAPES)
        routing = self.vocabulary if scope.target and scope.target.table == "stem" else None
        kept_out = run.state.opt_outs.version() if scope.name == "person" else None
        return fingerprint(rules, routing, run.partner.identity, kept_out, SHAPES, OTHERS)

    def _apply_changes(self, change: ScopeChange) -> None:
        run, scope, directories = self.run, change.scope, self.directories
        queries = [touched_keys(run, rule) for rule in scope.rules]
        if scope.name == "person" and self.remarked:
            queries.append(directories.persons_named(self.remarked))
        queries += directories.referring(scope, directories.changed)
        keys = KEYS_AT_HAND.fill(self.db, f"SELECT DISTINCT _key FROM ({' UNION ALL '.join(queries)}) AS keys")
        if not keys.rows:
            return
        # Then the other rows that refer to a row of their own table which came or went. Their own keys stay.
        if change.apply(is_among(keys)) and (others := " UNION ".join(directories.referring(scope, {scope.name}))):
            later = _LATER.fill(self.db, f"{others} EXCEPT TABLE {keys}")
            if later.rows:
                change.apply(is_among(later))
