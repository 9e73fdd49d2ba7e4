"""Bringing rules up to date, each after the rules and intermediate tables that it reads."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from detl.engine.compute import intermediates, work
from detl.engine.runs.run import Run
from detl.engine.stage import staging
from detl.engine.targets import destinations
from detl.errors import DetlError
from detl.model.feeds import Feed
from detl.model.rules import CompiledRule
from detl.state.versions import StagedState, WorkState


@dataclass(frozen=True)
class Computation:
    """Looks at each rule and table once, so staging must not change while it is in use. Threads may share it."""

    feeds: Sequence[Feed]
    writers: Callable[[str], Sequence[CompiledRule]]  # of an intermediate table
    vocabulary: str
    _done: set[tuple[str, str]] = field(default_factory=set)
    _staged: dict[str, StagedState] = field(default_factory=dict)
    _works: dict[str, WorkState] = field(default_factory=dict)
    _is_intact: dict[str, bool] = field(default_factory=dict)  # by rule

    def look(self, run: Run, rules: Iterable[CompiledRule]) -> None:
        """At the versions of all tables. Most rules have nothing to do, which a few statements show for all of them."""
        if names := [rule.name for rule in rules if rule.name not in self._is_intact]:
            self._staged.update(run.state.staged.of())
            self._works.update(run.state.work.of())
            intact = work.intact(run, {name: self._works[name] for name in names if name in self._works})
            self._is_intact.update((name, name in intact) for name in names)

    def all(self, run: Run, rules: Sequence[CompiledRule]) -> None:
        self.look(run, rules)
        for rule in rules:
            self.rule(run, rule)
        for table in dict.fromkeys(rule.fills for rule in rules if rule.fills):
            self._table(run, table)

    def rule(self, run: Run, rule: CompiledRule) -> None:
        if ("rule", rule.name) in self._done:
            return
        if feed := self._unstaged(run, rule):
            raise DetlError(
                f"Rule {rule.name} needs {feed.name} as the rule set now defines it, which was not extracted. "
                "Clear this run from its validate task, or start a new run that reads everything."
            )
        self.look(run, [rule])
        for table in rule.reads:
            self._table(run, table)
        is_intact = self._is_intact[rule.name]
        if not (is_intact and work.has_seen(run, rule, self.vocabulary, self._works[rule.name], self._staged)):
            constants = {("constant", each.digest): each for each in rule.constants}
            work.store_constants(run, [constants[each] for each in constants if each not in self._done])
            self._done.update(constants)
            self._works[rule.name] = work.compute(run, rule, self.vocabulary, is_intact=is_intact)
        destinations.prepare(run, rule)
        self._done.add(("rule", rule.name))

    def idle(self, run: Run, rules: Iterable[CompiledRule]) -> list[str]:
        """Of rules in the order to run them: those whose input is as they last saw it, or holds no record."""
        unchanged, empty = list[str](), list[str]()
        staged, works = run.state.staged.of(), run.state.work.of()

        def filled_by(table: str, names: Sequence[str]) -> bool:
            return all(writer.name in names for writer in self.writers(table))

        for rule in rules:
            if self._unstaged(run, rule):
                continue
            primary, last = rule.primary or "", works.get(rule.name)
            is_empty = filled_by(primary, empty) if self.writers(primary) else primary in staged
            had_rows = (primary in staged and staged[primary].records) or (last and last.row_count)
            if is_empty and not had_rows and rule.affected is not None:
                empty.append(rule.name)
            elif all(filled_by(table, unchanged + empty) for table in rule.reads) and work.has_seen(
                run, rule, self.vocabulary, last, staged
            ):
                unchanged.append(rule.name)
        return unchanged + empty

    def _unstaged(self, run: Run, rule: CompiledRule) -> Feed | None:
        for feed in self.feeds:
            is_read = any(table.name in rule.reads for table in feed.tables)
            if is_read and ("feed", feed.name) not in self._done:
                if not staging.is_staged(run, feed):
                    return feed
                self._done.add(("feed", feed.name))
        return None

    def _table(self, run: Run, table: str) -> None:
        if ("table", table) not in self._done and (writers := self.writers(table)):
            for writer in writers:
                self.rule(run, writer)
            if not intermediates.is_settled(self._staged.get(table), writers, self._works):
                intermediates.settle(run, table, writers)
                self._staged[table] = run.state.staged[table]
            self._done.add(("table", table))
