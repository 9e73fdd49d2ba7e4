"""Mishaps that show in what the rules made of a delivery: most of it rejected, or waiting for its patients."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from detl.cdm.events import LINKAGE
from detl.db.sql import ident, literal, template
from detl.engine.compute.accounting import NO_ROW, UNREAD
from detl.engine.extract import recipes
from detl.engine.runs.mishaps import Finding
from detl.engine.runs.run import Run
from detl.engine.stage.delivery_checks import SEVERAL
from detl.errors import Problem
from detl.model.feeds import ROWS, Feed
from detl.model.ownership import Ownership
from detl.model.partner_tables import SET_ASIDE, work_table
from detl.model.rules import NO_PATIENT, OPTED_OUT, CompiledRule
from detl.state.ledger import Ledger, RuleEntry
from detl.state.parts import PARTS

_IN_A_BATCH = 100  # a few seconds of a feed may well hold little but some bad rows
_ABSENT = "Are the patients missing from the delivery, or named by another key there?"
_ELSEWHERE = "They name them by another server's address. If it is the partner's own, list it under `source.base_url`."


@dataclass(frozen=True)
class _Group:
    name: str
    rules: Sequence[CompiledRule]
    fewest: int  # bad rows that can be more than chance


class _Commonest(NamedTuple):
    rule: str
    reason: str
    path: str
    new: int  # rows from unpublished parts


class Outcomes:
    """The counts of this publish and the last. Only what has grown is judged, so what passed once stays so."""

    def __init__(self, run: Run, rules: Sequence[CompiledRule], ownership: Sequence[Ownership]) -> None:
        self.run, self.rules = run, rules
        self._patient_columns = {each.table.name: each.patient_columns for each in ownership}
        last = run.state.runs.published_before(run.id)
        self.now, self.before = run.ledger.rules(), Ledger(run.db, last).rules() if last else {}
        self.persons = [rule for rule in rules if rule.scope == "person"]

    def failures(self, *, allow_deletes: bool) -> Iterator[Finding]:
        """Rejected persons come first, since their events then wait."""
        for check in (self._rejected, self._waiting):
            for group in self._groups():
                if found := check(group, allow_deletes):
                    yield found
                    break

    def lost_for_lack(self, feeds: Sequence[Feed], texts: Mapping[str, str]) -> Iterator[Finding]:
        """A changed rule may leave out the records that cannot give what its text now asks of them."""
        changed = [
            (rule, before)
            for rule in self.rules
            if texts.get(rule.name)
            if (before := self._formerly(rule)) and before.counts and before.statement != self.now[rule.name].statement
        ]
        lacks = [lack for feed in feeds for lack in recipes.lacks(self.run, feed)] if changed else []
        for rule, before in changed:
            words = set(re.findall(r"\w+", texts[rule.name].lower()))
            read = [
                (lack, name)
                for lack in lacks
                if lack.table in rule.reads
                for name in lack.absent
                if (lack.table if name == ROWS else name) in words
            ]
            if read and (lost := self._lost(rule, before, [lack for lack, _ in read])) > 0:
                lack, name = read[0]
                what = lack.table if name == ROWS else f"{lack.table}.{name}"
                message = f"{lost:,} rows would go. The rule now reads {what}, which files that are gone never gave."
                mend = "Put the files back, or let the rule keep such records."
                yield Finding(None, Problem(lack.example, None, message, f"rule {rule.name}"), mend)

    def _formerly(self, rule: CompiledRule) -> RuleEntry | None:
        """Its counts at the last publish, perhaps under another name."""
        removed = (row for name, row in self.before.items() if name not in self.now and rule.primary)
        return self.before.get(rule.name) or next(
            (r for r in removed if ident(rule.primary or "") in r.statement), None
        )

    def _lost(self, rule: CompiledRule, before: RuleEntry, lacks: Sequence[recipes.Lack]) -> int:
        """At least so many of the records that loaded before no longer do, although nobody has deleted them."""

        def left_out(row: RuleEntry) -> int:
            by_others = sum(row.reasons.get(reason, 0) for reason in (UNREAD, NO_ROW, OPTED_OUT))
            return int(row.counts["filtered"] + row.counts["rejected"] - by_others)

        now = self.now[rule.name]
        if not rule.primary or any(lack.table == rule.primary and ROWS in lack.absent for lack in lacks):
            return int(before.counts["loaded"] - now.counts["loaded"]) + self._new_rows([rule])
        newly_filtered = self.run.db.value(
            f"SELECT count(DISTINCT _record) FROM {self.run.own(rule.primary)} AS t "
            f"WHERE {self._is_new('_record')} "
            f"AND NOT EXISTS (SELECT FROM {self.run.own(work_table(rule.name))} WHERE _record = t._record AND _kept)",
        )
        newly_rejected = sum(row.new for row in self._set_aside([rule], "outcome = 'rejected'"))
        return left_out(now) - left_out(before) - int(newly_filtered + newly_rejected)

    def _groups(self) -> list[_Group]:
        of_persons = {rule.primary for rule in self.persons}
        events = [
            rule
            for rule in self.rules
            if rule.target.in_cdm and rule.target.table != LINKAGE and rule.primary not in of_persons
            if any(each.column == "person_id" for each in rule.references)
        ]
        tables = dict.fromkeys(rule.primary for rule in events if rule.primary)
        few, several = (_IN_A_BATCH, _IN_A_BATCH) if self.run.window.is_batch else (2, SEVERAL)
        return [
            _Group("persons", self.persons, few),
            _Group("events", events, few),
            *(_Group(f"rows of {name}", [rule for rule in events if rule.primary == name], several) for name in tables),
        ]

    def _rejected(self, group: _Group, allow_deletes: bool) -> Finding | None:
        by_rules = self._grown(group.rules, lambda row: row.counts.get("rejected", 0) - row.reasons.get(UNREAD, 0))
        once = list({rule.primary: rule for rule in group.rules}.values())
        unread = (
            self._grown(once, lambda row: row.reasons.get(UNREAD, 0)) if self.run.partner.most_unreadable < 0.5 else 0
        )
        if by_rules + unread < group.fewest:
            return None
        rows = self._set_aside(group.rules, "outcome = 'rejected'")
        bad = min(by_rules, sum(row.new for row in rows)) + unread
        if not (total := self._if_most(group, bad, by_rules + unread, allow_deletes)):
            return None
        if unread >= by_rules or not rows:
            problem = self._first_unread()
        else:
            problem = Problem(rows[0].path, None, f"{rows[0].reason}.", f"rule {rows[0].rule}")
        message = f"{total} {group.name} are rejected, most often because: {problem.message}"
        mend = "Mend the data, or the rule if the data is right."
        return Finding("rejected", Problem(problem.file, problem.line, message, problem.where), mend)

    def _waiting(self, group: _Group, allow_deletes: bool) -> Finding | None:
        """In a feed, patients may come a little after their events."""
        grown = self._grown(group.rules, lambda row: row.reasons.get(NO_PATIENT, 0))
        if grown < group.fewest or self.run.window.is_batch or not self._loaded(self.persons):
            return None
        rows = self._set_aside(group.rules, f"outcome = 'waiting' AND reason = '{NO_PATIENT}'")
        if not (total := self._if_most(group, min(grown, sum(row.new for row in rows)), grown, allow_deletes)):
            return None
        has_persons = self.run.partner.source.is_snapshot or self._new_rows(self.persons)
        if self._are_misspelt(group):
            cause = "Their patients' keys differ from loaded ones only in case, leading zeros or punctuation."
        elif self._missing_patients(group) >= (2 if has_persons else SEVERAL):
            cause = _ELSEWHERE if self._are_elsewhere(group) else _ABSENT
        else:
            return None
        message = f"{total} {group.name} name a patient who is not loaded, although others are. {cause}"
        mend = "Deliver the patients, or make the keys agree."
        return Finding("waiting", Problem(rows[0].path, None, message, f"rule {rows[0].rule}"), mend)

    def _if_most(self, group: _Group, bad: int, grown: int, allow_deletes: bool) -> str:
        """Words for the share if it is most of the new rows, or most of all rows, as when another table changed."""
        if bad >= group.fewest and bad > (good := self._new_rows(group.rules)):
            return f"{bad:,} of {bad + good:,} new"
        good = self._loaded(group.rules)
        return f"{grown:,} of {grown + good:,}" if grown > good and not allow_deletes else ""

    def _grown(self, rules: Sequence[CompiledRule], count: Callable[[RuleEntry], int]) -> int:
        now, before = (sum(count(rows[r.name]) for r in rules if r.name in rows) for rows in (self.now, self.before))
        return max(now - before, 0)

    def _loaded(self, rules: Sequence[CompiledRule]) -> int:
        return sum(self.now[rule.name].counts["loaded"] for rule in rules)

    def _new_rows(self, rules: Sequence[CompiledRule]) -> int:
        """Those from unpublished parts that load."""
        names = {"rules": [rule.name for rule in rules]}
        counts = [
            f"(SELECT count(*) FROM {self.run.own(work_table(rule.name))} WHERE _kept AND {self._is_new('_record')})"
            for rule in rules
        ]
        aside = (
            f"SELECT count(*) FROM {self.run.own(SET_ASIDE)} WHERE rule = ANY(%(rules)s) AND n = 1 "
            f"AND outcome IN ('waiting', 'rejected') AND {self._is_new('record')}"
        )
        return int(self.run.db.value(f"SELECT {' + '.join(['0', *counts])} - ({aside})", names))

    def _is_new(self, record: str) -> str:
        """The condition that a record is from an unpublished part. The bound lets an index serve."""
        parts = self.run.state.parts.unpublished()
        first = self.run.db.value(f"SELECT coalesce(min(id), 0) FROM ({parts}) AS parts")
        return f"{record} >= {first << 32} AND {record} >> 32 IN ({parts})"

    def _set_aside(self, rules: Sequence[CompiledRule], condition: str) -> list[_Commonest]:
        query = template("publish/commonest", set_aside=self.run.own(SET_ASIDE), condition=condition, parts=PARTS)
        return self.run.db.rows(_Commonest, query, [[rule.name for rule in rules]])

    def _first_unread(self) -> Problem:
        return self.run.state.parts.commonest_unread() or Problem(self.run.partner.name, None, f"they were {UNREAD}.")

    def _waiting_records(self, rule: CompiledRule) -> str:
        return (
            f"SELECT record FROM {self.run.own(SET_ASIDE)} JOIN {PARTS} ON part.id = record >> 32 "
            f"WHERE rule = {literal(rule.name)} AND outcome = 'waiting' AND reason = '{NO_PATIENT}' "
            "ORDER BY standing = 'published' LIMIT 10000"
        )

    def _missing_patients(self, group: _Group) -> int:
        keys = (
            f"SELECT person_id FROM {self.run.own(work_table(rule.name))} "
            f"WHERE _record IN ({self._waiting_records(rule)})"
            for rule in group.rules
            if self.now[rule.name].reasons.get(NO_PATIENT)
        )
        return int(self.run.db.value(f"SELECT count(DISTINCT person_id) FROM ({' UNION ALL '.join(keys)}) AS keys"))

    def _are_misspelt(self, group: _Group) -> bool:
        known, named = self._patient_keys(self.persons, False), self._patient_keys(group.rules, True)
        return bool(known and named and self.run.db.value(template("publish/near_keys", known=known, named=named)))

    def _are_elsewhere(self, group: _Group) -> bool:
        named = self._patient_keys(group.rules, True)
        return bool(named and self.run.db.value(f"SELECT bool_or(key ~ '/Patient/') FROM ({named}) AS named"))

    def _patient_keys(self, rules: Sequence[CompiledRule], is_waiting: bool) -> str:
        return " UNION ".join(
            f"SELECT {ident(column)}::text AS key FROM {self.run.own(rule.primary or '')}"
            + (f" WHERE _record IN ({self._waiting_records(rule)})" if is_waiting else "")
            for rule in rules
            for column in self._patient_columns.get(rule.primary or "", ())
        )
