"""Letting a delivery in: the checks for mishaps around staging it, and those around publishing it."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from detl.cdm.tables import SHARED
from detl.engine.extract import recipes
from detl.engine.extract.intake import COPIES, noted
from detl.engine.extract.part_writer import OTHER_FILES
from detl.engine.publish import gates
from detl.engine.publish.outcome_checks import Outcomes
from detl.engine.runs.mishaps import Finding, Stopped, stop_at
from detl.engine.runs.run import Run
from detl.engine.stage import clashes, delivery_checks, rivals, settling, staging, staging_checks, validation
from detl.engine.targets.writing import Writer
from detl.errors import Problem
from detl.model.feeds import StagedTable
from detl.model.rules import NOT_UNDERSTOOD, CompiledRule
from detl.pipeline.setup import Setup
from detl.project.source_settings import ResourceSettings
from detl.rules.analysis.naming import decides, names_column, uses_column
from detl.rules.plan import Plan
from detl.rules.sheets.marks import unmarked_lookalikes
from detl.rules.sheets.rule import JOINS, mentions
from detl.sources.base import Source
from detl.state import plans
from detl.state.parts import CountedPart

_COPY = "it has the same content as another delivered file, so it is not applied again."
_UNDO = "Put the setting, the table or the view back."


@dataclass(frozen=True)
class Admission:
    run: Run
    setup: Setup
    allow_deletes: bool

    @property
    def plan(self) -> Plan:
        return self.setup.plan

    @property
    def source(self) -> Source:
        return self.setup.source

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """A transaction. Why it was stopped stays in the ledger."""
        try:
            with self.run.db.transaction():
                yield
        except Stopped as error:
            self.run.ledger.clear_errors()
            self.run.report("error", error.problems)
            raise

    def stage(self, feeds: Sequence[str], delivery: validation.Delivery) -> None:
        run, others = self.run, self.source.other_files()
        changing = delivery_checks.changing_feeds(run, feeds)
        findings = [each for name, parts in changing.items() for each in self._compared(name, parts, others)]
        findings += self._forget_other_sources()
        run.state.staged.distrust_others(self._tables)
        for name, feed in self.source.feeds.items():
            if name in feeds or not run.state.parts.has_any(name):  # one that was never read is staged empty
                overlaps = staging.stage(run, feed, self.source.converted, may_lose=self.allow_deletes)
                findings += rivals.merged_keys(run, feed, overlaps)
                if parts := changing.get(name):
                    findings += rivals.findings(run, feed, parts, overlaps)
                    for whose in self.setup.ownership if overlaps else ():
                        if whose.table.name == name and whose.table.key and not whose.table.versioned:
                            findings += clashes.findings(run, whose, parts, overlaps, self._use(whose.table))
                    run.report("warning", (*delivery_checks.withdrawn(parts), *rivals.late(parts, overlaps)))
        self._stop_at(findings)
        if all(staging.is_staged(run, feed) for feed in self.setup.feeds):
            shrunk = [part.feed for parts in changing.values() for part in parts if part.state == "leaving"]
            staging_checks.warn_of_orphans(run, self.setup.tables, delivery.staged_ids, shrunk)
        if delivery.parts:
            rule_set = self.plan.names.rule_set
            run.report("warning", (each for table in rule_set.layout.values() for each in table.warnings))
            run.report("warning", unmarked_lookalikes(rule_set))
        self._record_inputs(feeds, delivery, others)

    def settle(self, *, is_whole_plan: bool) -> list[str]:
        """In publish's transaction, before it. Returns the appended files whose tables go."""
        run = self.run
        if feeds := [feed for feed in self.setup.feeds if not self.source.keeps_beaten(feed)]:
            settling.drop_beaten(run, feeds)
        if not is_whole_plan or run.is_scratch:
            return []
        edited = settling.edited(run, self.setup.feeds)
        for feed in self.setup.feeds if run.window.mode == "bulk" else edited:
            run.report("warning", (lack.problem() for lack in recipes.lacks(run, feed)))
        others = settling.other_feeds(run, self.source.feeds)
        appended = run.state.parts.appended_files(others)
        for feed in edited:
            appended += settling.forsaken_files(run, feed)
            settling.drop_surplus(run, feed)
        run.state.feeds.forget(others)
        settling.drop_other_tables(run, self._tables)
        return appended

    def gate(self, rules: Sequence[CompiledRule], dropped: Sequence[str], writer: Writer) -> None:
        outcomes = Outcomes(self.run, rules, self.setup.ownership)
        findings = list(outcomes.failures(allow_deletes=self.allow_deletes))
        findings += outcomes.lost_for_lack(self.setup.feeds, self._own_texts)
        if dropped and any(writer.lost.values()):
            findings.append(delivery_checks.only_copies(dropped, _UNDO))
        self._stop_at(findings)

    def limit_deletes(self, writer: Writer) -> None:
        gates.limit_deletes(writer, self._corrected() if writer.lost else Counter())

    def _corrected(self) -> Counter[str]:
        """By table, the rows that built-in rules leave out since the last publish, as after an upgrade.

        They count for the tables of their rule, and of the rules that refer to its rows.
        """
        before = {rule.name: rule for rule in plans.rules(self.run.db, self.run.partner.name)}
        found = Counter[str]()
        for name, entry in self.run.ledger.rules().items():
            if name in before and name in self.plan.rules:
                built_in = {row.description for row in self.plan.rules[name].of_type("WHERE") if row.is_built_in}
                new_reasons = {*built_in, NOT_UNDERSTOOD} - {*before[name].reasons}
                count, scope = sum(entry.reasons.get(each, 0) for each in new_reasons), before[name].scope
                referring = (rule.scope for rule in before.values() if any(r.scope == scope for r in rule.references))
                scopes = {scope} if scope in SHARED else {scope, *referring}
                tables = {table for each in scopes if count for _, table in self.run.state.scopes.tables(each)}
                found.update(dict.fromkeys(tables, count))
        return found

    @property
    def _own_texts(self) -> dict[str, str]:
        """By rule, its cells that are not built in. Those allow for records that lack a column."""
        rules = self.plan.rules.items()
        return {name: " ".join(f"{r.table} {r.value}" for r in rule.rows if not r.is_built_in) for name, rule in rules}

    @property
    def _tables(self) -> set[str]:
        return {*(table.name for table in self.setup.tables), *self.plan.names.intermediates}

    def _use(self, table: StagedTable) -> clashes.Use:
        rules = self.plan.rules.values()
        joined = (row.table.lower() for rule in rules for row in rule.of_type(*JOINS))
        values = [replace(rule, rows=tuple(rule.of_type("VALUE"))) for rule in rules if mentions(rule, table.name)]
        return clashes.Use(
            is_joined=any(table.name in re.findall(r"\w+", each) for each in joined),
            loaded=[name for name in table.columns if any(names_column(rule, name) for rule in values)],
        )

    def _stop_at(self, findings: Sequence[Finding]) -> None:
        allowed = (None, "empty-table") if self.allow_deletes else ()
        stop_at(self.run, (each for each in findings if each.kind not in allowed))

    def _compared(self, name: str, parts: Sequence[CountedPart], others: Mapping[str, str]) -> Iterator[Finding]:
        run, feed, rule_set = self.run, self.source.feeds[name], self.plan.names.rule_set
        yield from delivery_checks.lost_files(run, parts, others)
        yield from delivery_checks.empty_tables(run, feed, parts, self.plan.is_read)
        if run.partner.source.gives_tables:
            yield from delivery_checks.emptied_files(parts)
            optional = [column.name for column in rule_set.layout[name].columns if column.optional]
            is_read, is_deciding = partial(uses_column, rule_set, name), partial(decides, rule_set, name)
            yield from delivery_checks.missing_columns(run, feed.tables[0], parts, is_read, is_deciding, optional)
        else:
            yield from delivery_checks.unapplied(parts)
            if not run.partner.source.of(ResourceSettings).base_url:
                yield from delivery_checks.other_servers(parts)

    def _forget_other_sources(self) -> list[Finding]:
        """Their tables are filled anew. A table that has left a layout has no such heir, and goes at publish."""
        others = settling.other_feeds(self.run, self.source.feeds)
        if self.run.partner.source.gives_tables:
            others = [name for name in others if not self.run.state.staged.get(name)]
        appended = self.run.state.parts.appended_files(others)
        self.run.state.feeds.forget(others)
        return [delivery_checks.only_copies(appended, _UNDO)] if appended else []

    def _record_inputs(self, feeds: Sequence[str], delivery: validation.Delivery, others: Mapping[str, str]) -> None:
        inputs = {}
        for name, count in delivery.records.items():
            is_read = any(map(self.plan.is_read, self.source.tables_of(name)))
            inputs[name] = (
                {"files": count} if name == OTHER_FILES else {"records": count, "unread": 0 if is_read else count}
            )
        if delivery.problems["set aside"]:
            inputs["(unreadable)"] = {"set_aside": delivery.problems["set aside"]}
        source = self.run.partner.source
        for name in feeds if source.reads_folder and source.is_appended else ():
            others = {**others, **dict.fromkeys(noted(self.run, self.source.feeds[name], COPIES) or (), _COPY)}
        if others:
            inputs[OTHER_FILES] = {"files": len(others) + delivery.records[OTHER_FILES]}
        for why in dict.fromkeys(others.values()):
            names = [name for name in others if others[name] == why]
            self._note_files(names, why, again=bool(delivery.parts))
        self.run.ledger.record_inputs(inputs)

    def _note_files(self, names: Sequence[str], message: str, *, again: bool) -> None:
        """Unless `again`, only if the last run that noted any such files noted others."""
        labels = self.run.labels().labels
        if again or {labels.get(name, name) for name in names} != self.run.state.ledgers.files_last_noted(message):
            self.run.report("note", (Problem(name, None, message) for name in names))
