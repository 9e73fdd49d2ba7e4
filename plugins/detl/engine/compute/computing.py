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


@dataclass(frozen=True)
class Computation:
    """Looks at each rule and table once, so staging must not change while it is in use. Threads may share it."""

    feeds: Sequence[Feed]
    writers: Callable[[str], Sequence[CompiledRule]]  # of an intermediate table
    vocabulary: str
    _done: set[tuple[str, str]] = field(default_factory=set)

    def all(self, run: Run, rules: Sequence[CompiledRule]) -> None:
        self._pass_over_current(run, [rule for rule in rules if ("rule", rule.name) not in self._done])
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
        for table in rule.reads:
            self._table(run, table)
        work.compute(run, rule, self.vocabulary)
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
            states = {table: staged[table] for table in rule.reads if table in staged}
            primary, last = rule.primary or "", works.get(rule.name)
            is_empty = filled_by(primary, empty) if self.writers(primary) else primary in states
            had_rows = (primary in states and states[primary].records) or (last and last.row_count)
            if is_empty and not had_rows and rule.affected is not None:
                empty.append(rule.name)
            elif (
                len(states) == len(rule.reads)
                and all(filled_by(table, unchanged + empty) for table in rule.reads)
                and work.has_seen(run, rule, self.vocabulary, last, states)
            ):
                unchanged.append(rule.name)
        return unchanged + empty

    def _pass_over_current(self, run: Run, rules: Sequence[CompiledRule]) -> None:
        """Most have nothing to do, which a few statements show for all of them."""
        staged, works = run.state.staged.of(), run.state.work.of()
        intact = work.intact(run, {rule.name: works[rule.name] for rule in rules if rule.name in works})

        def is_settled(table: str) -> bool:
            writers = self.writers(table)
            if writers and ("table", table) not in self._done:
                if not (all(map(is_current, writers)) and intermediates.is_settled(staged.get(table), writers, works)):
                    return False
                self._done.add(("table", table))
            return table in staged

        def is_current(rule: CompiledRule) -> bool:
            if rule.name in intact and not self._unstaged(run, rule):
                intact.remove(rule.name)  # it is looked at once
                if all(map(is_settled, rule.reads)) and work.has_seen(
                    run, rule, self.vocabulary, works[rule.name], {table: staged[table] for table in rule.reads}
                ):
                    destinations.prepare(run, rule)
                    self._done.add(("rule", rule.name))
            return ("rule", rule.name) in self._done

        for rule in rules:
            is_current(rule)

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
            intermediates.settle(run, table, writers)
            self._done.add(("table", table))
