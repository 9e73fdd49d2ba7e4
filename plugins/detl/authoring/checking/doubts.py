"""What PostgreSQL would run, but the author can hardly have meant."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise

from sqlglot.tokenizer_core import TokenType

from detl.authoring.checking.constants import DATE_PARTS, constants, unknown_date_parts
from detl.cdm.events import EVENTS, main_concept
from detl.cdm.tables import referred_table
from detl.engine.runs.run import Run
from detl.errors import ExpressionError, Problem, Refused, suggestion
from detl.model.rules import Target
from detl.rules.dialects.restating import in_postgres
from detl.rules.sheets.constants import CODE_SYSTEMS
from detl.rules.sheets.rule import Rule, RuleRow, mentions
from detl.rules.sql.expression import calls, split, tokens, trimmed, whole_call
from detl.rules.sql.names import Names
from detl.rules.sql.targets import OTHER_KEYS
from detl.state import plans
from detl.vocabulary.local import LocalConcept

_NUMBER = re.compile(r"\(*'?([1-9][0-9]{0,9})'?\)*")
_OTHER_DOMAINS = (
    *("visit", "provider", "note", "episode", "meas value", "metadata", "unit", "route", "gender", "race", "ethnicity"),
    *("spec anatomic site", "geography", "language", "payer", "plan", "regimen", "relationship", "type concept"),
)
_TEXT = re.compile(r"\(*'([^']*)'\)*")


class Doubts:
    def __init__(self, names: Names, partner: str) -> None:
        """`partner` is the one for which a made-up one stands."""
        self.names, self.partner = names, partner
        self.rules: dict[str, Rule] = {}  # those whose cells can all be read; the others have problems already
        for name, rule in names.rule_set.rules.items():
            with suppress(Refused, ExpressionError):
                translated = in_postgres(rule, names)
                for row in translated.rows:
                    trimmed(row.value or "1")
                self.rules[name] = translated

    def problems(self) -> Iterator[Problem]:
        for _, row in self._rows():
            found = [token.token_type for token in tokens(row.value)]
            if {(TokenType.EQ, TokenType.NULL), (TokenType.NEQ, TokenType.NULL)} & set(pairwise(found)):
                yield row.problem("a comparison with NULL is never true. Write IS NULL or IS NOT NULL.")
        for rule, row in self._rows():
            with suppress(ExpressionError):
                yield from self._key_length(rule, row)
                for part in unknown_date_parts(row.value):
                    yield row.problem(f'"{part}" is no part of a date.{suggestion(part, DATE_PARTS, 0.5)}')
                yield from self._misspelt_domains(rule, row)

    def warnings(self, run: Run, local: Sequence[LocalConcept]) -> list[Problem]:
        """The vocabulary may be a part of the one that the rules are meant for, so these stop nothing."""
        found = [*self.names.rule_set.warnings, *self._second_targets(), *self._renamed(run)]
        if run.db.has_rows(run.real("concept")):
            found += [*self._unknown_vocabularies(run, local), *self._unknown_concepts(run, local)]
        return sorted(found, key=lambda problem: (problem.file, problem.line or 0))

    def _rows(self) -> Iterator[tuple[Rule, RuleRow]]:
        return ((rule, row) for rule in self.rules.values() for row in rule.rows if row.value)

    def _misspelt_domains(self, rule: Rule, row: RuleRow) -> Iterator[Problem]:
        """Its events would all be observations."""
        domains = {event.domain.lower(): event.domain for event in EVENTS}
        is_events = self.names.target(rule) == Target("stem") and not row.is_built_in
        for text in constants(rule, row, lambda name: name in ("domain_id", "concept_domain")) if is_events else ():
            if text.lower() not in (*domains, *_OTHER_DOMAINS):
                hint = suggestion(text.title(), domains.values()) or f" Events have: {', '.join(domains.values())}."
                yield row.problem(f'there is no domain "{text}".{hint}')

    def _renamed(self, run: Run) -> Iterator[Problem]:
        """A row belongs to its rule by the rule's name."""
        published, rules = plans.rules(run.db, self.partner), self.names.rule_set.rules
        gone = [rule for rule in published if rule.name not in rules and rule.scope.startswith("rule ")]
        for name, rule in self.rules.items():
            if name not in {each.name for each in published}:
                for old in gone:
                    is_alike = old.target == self.names.target(rule) and old.primary and mentions(rule, old.primary)
                    if is_alike and (old.target.in_cdm or old.target.schema):
                        yield rule.problem(
                            f"if this is the loaded rule {old.name} under another name, all its rows would get new "
                            "ids. To keep them, keep its name."
                        )

    def _key_length(self, rule: Rule, row: RuleRow) -> Iterator[Problem]:
        call = whole_call(trimmed(row.value), "ref", "event_ref", "event_domain") if row.type == "VALUE" else None
        if not (call and call.arguments):
            return
        key, scope = list(call.arguments), referred_table(row.column) if self.names.target(rule).in_cdm else None
        if call.name != "ref":
            other = self.names.rule_set.rules.get(key.pop(0).strip("'\""))
            scope = self.names.target(other).scope(other.name) if other else None
        lengths = self._lengths(scope)
        if key and lengths and _length(key) not in lengths:
            wanted = " or ".join(map(str, sorted(lengths)))
            yield row.problem(
                f"this key has {_length(key)} parts, and the PRIMARY key of {scope} has {wanted}. It would find no row."
            )

    def _lengths(self, scope: str | None) -> set[int]:
        """Empty if they are not all known."""
        lengths = set()
        for name, rule in self.names.rule_set.rules.items():
            if self.names.target(rule).scope(name) == scope:
                if name not in self.rules or not (primary := self.rules[name].of_type("PRIMARY")):
                    return set()
                lengths.add(_length(split(primary[0].value)))
                lengths.update(1 for row in rule.rows if row.column == OTHER_KEYS)
        return lengths

    def _vocabularies(self) -> Iterator[tuple[Rule, RuleRow, str, str]]:
        """Each call that names one, with the function's name."""
        for rule, row in self._rows():
            with suppress(ExpressionError):
                for call in calls(row.value, ("concept", "source_concept")):
                    if call.arguments and (name := _TEXT.fullmatch(call.arguments[0])):
                        yield rule, row, call.name, name[1]

    def _second_targets(self) -> Iterator[Problem]:
        single = {
            vocabulary: row.column
            for rule, row, function, vocabulary in self._vocabularies()
            if function == "concept" and row.type == "VALUE"
            if (target := self.names.target(rule)).in_cdm
            and row.column not in (main_concept(target.table), "value_as_concept_id")
        }
        for (vocabulary, _), mapped in self.names.rule_set.mappings.items():
            if len(targets := mapped.targets) > 1 and vocabulary in single and not mapped.is_dated:
                message = f"this code has several targets, but {single[vocabulary]} holds one and gets {targets[0]}."
                yield mapped.links[-1].problem(message)

    def _unknown_vocabularies(self, run: Run, local: Sequence[LocalConcept]) -> Iterator[Problem]:
        rule_set = self.names.rule_set
        known = {vocabulary for vocabulary, _ in rule_set.mappings} | {each.vocabulary_id for each in local}
        known.update(run.db.column(f"SELECT vocabulary_id FROM {run.real('vocabulary')}"))
        spellings = {name.lower(): name for name in known}
        systems = rule_set.systems
        for name in sorted(set(systems.values()) - known):
            if same := spellings.get(name.lower()):  # most sites lack some of the listed vocabularies
                yield Problem(f"lookups/{CODE_SYSTEMS}", None, f'no vocabulary is "{name}". Did you mean "{same}"?')
        known.update(systems)
        for _, row, _, name in self._vocabularies():
            if name not in known:
                known.add(name)
                same = spellings.get(name.lower())
                hint = f' Did you mean "{same}"?' if same else suggestion(name, spellings.values(), 0.8)
                yield row.problem(f'neither the vocabulary nor the mappings have "{name}", so its codes give 0.{hint}')

    def _unknown_concepts(self, run: Run, local: Sequence[LocalConcept]) -> Iterator[Problem]:
        places = self._concepts()
        query = (
            "SELECT id FROM unnest(%s::bigint[]) AS id "
            f"WHERE NOT EXISTS (SELECT FROM {run.real('concept')} WHERE concept_id = id)"
        )
        for id_ in run.db.column(query, [list(places.keys() - {each.concept_id for each in local})]):
            place = places[id_]
            yield Problem(place.file, place.line, f"the vocabulary has no concept {id_}.", place.where)

    def _concepts(self) -> Mapping[int, Problem]:
        """Each with its first place. Of the built-in rules, only those that are a whole value."""
        places: dict[int, Problem] = {}
        for rule, row in self._rows():
            if row.type == "VALUE" and "concept_id" in row.column and (number := _NUMBER.fullmatch(row.value)):
                places.setdefault(int(number[1]), row.place)
            elif not row.is_built_in:
                for text in constants(rule, row, lambda name: bool(re.search("concept(_id|$)", name))):
                    places.update({int(text): row.place} if _NUMBER.fullmatch(text) and int(text) not in places else {})
        return places


def _length(key: list[str]) -> int:
    return len(key) - bool(key and whole_call(key[-1], "occurrence"))
