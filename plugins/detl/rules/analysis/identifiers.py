"""Following a partner's identifiers through its rules, so that none reaches the CDM."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from detl.cdm.events import LINKAGE
from detl.errors import ExpressionError, Problem, Refused, suggestion
from detl.model.rules import CompiledRule, Target
from detl.rules.analysis.flow import NOTHING, Carried, Rows, joined
from detl.rules.analysis.usage import Reading
from detl.rules.dialects.restating import in_postgres
from detl.rules.sheets.marks import Marks, marks, unmarked_identifiers
from detl.rules.sheets.rule import ABOUT, Rule, RuleRow
from detl.rules.sql.expression import TOO_DEEP, trimmed, whole_call
from detl.rules.sql.names import Found, Names
from detl.rules.sql.targets import LINEAGE_COLUMNS, OTHER_KEYS

# A pseudonym's digits could be anyone's by chance.
_PSEUDONYM = re.compile(r"\(?('[a-z-]*' \|\| )?(left\()?pseudonym\([^()]+\)(, ?[0-9]+\))?\)?", re.IGNORECASE)


class Identifiers:
    def __init__(self, names: Names, *, follows_unmarked: bool = False) -> None:
        self.names, self._follows_unmarked = names, follows_unmarked
        self._found: dict[str, Mapping[RuleRow, Carried]] = {}

    def by_column(self, rule: Rule) -> dict[str, Carried]:
        """The marked columns that each of the rule's values is made from."""
        return {row.column: carried for row, carried in self._values(rule).items()}

    def are_in(self, table: str, column: str) -> bool:
        """Whether a column of a staging or intermediate table can hold one."""
        return bool(self._rows(self.names.find("", table)).named.get(column))

    def forbidden(self, rule: Rule) -> dict[RuleRow, list[str]]:
        """The VALUE rows that must not be published, each with the identifiers that it carries."""
        if self.names.target(rule).table == LINKAGE:
            return {}
        values, target = self._values(rule).items(), self.names.target(rule)
        found = {
            row: sorted(mark for mark in carried if not self._is_allowed(mark, target, row.column))
            for row, carried in values
            if not self._is_clear(row)
        }
        return {row: carried for row, carried in found.items() if carried}

    def problems(self, rule: Rule, *, target_exists: bool = False) -> Iterator[Problem]:
        """A table without a schema is private to the partner, unless one of its name exists beside the CDM's."""
        target = self.names.target(rule)
        for row, carried in self.forbidden(rule).items() if target.in_cdm or target.schema or target_exists else ():
            yield row.problem(_refusal(f"{target}.{row.column}", carried))
        with suppress(Refused, ExpressionError):
            if rule.of_type(ABOUT):
                reading = Reading(in_postgres(rule, self.names), self.names, self._rows)
                for row in (row for row in reading.rule.of_type(ABOUT) if reading.of(row)):
                    yield row.problem(f"this would list a patient's identifier with a code: {reading.of(row)[0]}.")

    def noted(self, compiled: CompiledRule) -> CompiledRule:
        """With what the warehouse must know of the rule's identifiers."""
        rule, partner = self.names.rule_set.rules[compiled.name], self.names.partner
        forbidden, values = self.forbidden(rule), self._values(rule).items()
        meant = [row.column for row, carried in values if self._is_clear(row) or (carried and row not in forbidden)]
        hashed = [row.column for row, _ in values if _PSEUDONYM.fullmatch(row.value)]
        unscanned = {*meant, *hashed, *partner.skip_scan}
        own = [row.column for row, _ in values if not row.is_built_in and row.column in {*compiled.values} - unscanned]
        origins = tuple((c, each) for c in own for each in sorted(self._unmarked.by_column(rule).get(c, ())))
        return replace(
            compiled,
            private=tuple((row.column, _refusal(f"{compiled.target}.{row.column}", c)) for row, c in forbidden.items()),
            unscanned=tuple(sorted(unscanned.intersection(compiled.values))),
            origins=origins,
            suspected=tuple(sorted({column for column, origin in origins if origin in self._surely_identifying})),
        )

    def setting_problems(self) -> Iterator[Problem]:
        targets = ((self.names.target(rule), rule) for rule in self.names.rule_set.rules.values())
        places = {place for target, rule in targets for row in rule.rows for place in _places(target, row.column)}
        for name, place in self.names.partner.allow_identifiers:
            if name not in self._marked:
                message = (
                    f'"{name}" is no table.column that is marked as an identifier.{suggestion(name, self._marked)}'
                )
            elif place not in ("", *places):
                message = f'no rule has the target "{place}".{suggestion(place, places)}'
            else:
                continue
            yield Problem("the partner file", None, message, "allow_identifiers")

    def _is_allowed(self, mark: str, target: Target, column: str) -> bool:
        """A permission without a target that serves a table of the site's own does not serve the CDM too."""
        given = {place for name, place in self.names.partner.allow_identifiers if self._marked.get(name, name) == mark}
        if given.intersection(_places(target, column)):
            return True
        return "" in given and not (target.in_cdm and mark in self._sent_elsewhere)

    @cached_property
    def _sent_elsewhere(self) -> Carried:
        rules = (rule for rule in self.names.rule_set.rules.values() if self.names.target(rule).schema)
        return joined(carried for rule in rules for carried in self._values(rule).values())

    @cached_property
    def _marks(self) -> Marks:
        staged = {table: found for table, found in marks(self.names.rule_set).items() if table in self.names.staged}
        if not self._follows_unmarked:
            return staged
        return {
            t: {name: None if mark else f"{t}.{name}" for name, mark in found.items()} for t, found in staged.items()
        }

    @cached_property
    def _unmarked(self) -> "Identifiers":
        return Identifiers(self.names, follows_unmarked=True)

    @cached_property
    def _surely_identifying(self) -> set[str]:
        return set(unmarked_identifiers(self.names.rule_set))

    @cached_property
    def _marked(self) -> dict[str, str]:
        return {f"{t}.{name}": mark for t, found in self._marks.items() for name, mark in found.items() if mark}

    def _is_clear(self, row: RuleRow) -> bool:
        return self.names.partner.lineage == "clear" and row.column in LINEAGE_COLUMNS

    def _values(self, rule: Rule) -> Mapping[RuleRow, Carried]:
        """A rule that cannot be compiled, or that reads its own rows, is refused for that."""
        if rule.name not in self._found:
            self._found[rule.name] = {}
            try:
                with suppress(Refused, ExpressionError):
                    self._found[rule.name] = self._follow(in_postgres(rule, self.names))
            except RecursionError:
                del self._found[rule.name]
                raise Refused([rule.problem(TOO_DEEP)]) from None
        return self._found[rule.name]

    def _follow(self, rule: Rule) -> dict[RuleRow, Carried]:
        reading, found = Reading(rule, self.names, self._rows), {}
        for row in reading.rule.of_type("VALUE"):
            with suppress(ExpressionError):
                found[row] = NOTHING if _is_key(row) else reading.of(row, is_clear=self._is_clear(row))
        return found

    def _rows(self, table: Found) -> Rows:
        kind, name = table.kind, table.name
        if kind == "staged":
            return Rows({column: (mark,) if mark else NOTHING for column, mark in self._marks[name].items()})
        if kind == "lookup":
            return Rows(dict.fromkeys(self.names.rule_set.lookups[name].columns, NOTHING))
        rules = self.names.rule_set.rules.values() if kind == "intermediate" else ()
        writers = [self.by_column(rule) for rule in rules if str(self.names.target(rule)) == name]
        return Rows({c: joined(each.get(c, NOTHING) for each in writers) for columns in writers for c in columns})


def _refusal(column: str, carried: list[str]) -> str:
    named = ", ".join(carried[:3]) + (" and more" if len(carried) > 3 else "")
    return (
        f"this would publish a patient's identifier in {column}: {named}. Pass it through pseudonym() or zip3(), "
        f"or allow it there in the partner file: `allow_identifiers: {{{carried[0]}: {column}}}`."
    )


def _places(target: Target, column: str) -> tuple[str, ...]:
    """The names by which a permission can mean this column."""
    return (str(target), f"{target}.{column}") if column else (str(target),)


def _is_key(row: RuleRow) -> bool:
    """Publish stores keys as hashes."""
    return bool(whole_call(trimmed(row.value), "ref", "event_ref", "event_domain")) or row.column == OTHER_KEYS
