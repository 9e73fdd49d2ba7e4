"""The joins that answer concept() and its relatives."""

import re
from dataclasses import dataclass

from detl.db.sql import ident
from detl.model.partner_tables import MAPPINGS
from detl.rules.sheets.constants import SYSTEMS
from detl.rules.sql.names import Names
from detl.vocabulary.spelling import has_one_spelling

FUNCTIONS = ("concept", "source_concept", "concept_domain", "coding_rank")


@dataclass(frozen=True)
class Lookup:
    system: str  # the vocabulary's name, as the mappings have it
    code: str
    vocabulary: str  # the alias of detl.code
    mapping: str | None  # the alias of the rule set's mappings
    joins: str

    def answer(self, function: str) -> str:
        if function == "concept_domain":
            return self.domain
        if function == "coding_rank":
            breadth = self._of_target("_breadth")  # of drugs that are as broad, all ingredients come before one
            rank = f"2 * {breadth} + ({self.more_concepts} IS NULL AND {breadth} > 0)::integer"
            return f"coalesce({rank}, CASE WHEN {self.code} IS NOT NULL THEN 9 END)"
        own = f"{self.mapping}._{function}, " if self.mapping else ""
        return f"coalesce({own}{self.vocabulary}._{function}, CASE WHEN {self.code} IS NOT NULL THEN 0 END)"

    @property
    def concept(self) -> str:
        return self.answer("concept")

    @property
    def domain(self) -> str:
        return self._of_target("_domain")

    @property
    def more_concepts(self) -> str:
        return self._of_target("_more_concepts")

    @property
    def values(self) -> str:
        """All that the code maps to as a value, as an array."""

        def listed(alias: str) -> str:
            return f"WHEN {alias}._value_concept IS NOT NULL THEN {alias}._value_concept || {alias}._more_values"

        own = f"{listed(self.mapping)} WHEN {self.mapping}._concept IS NOT NULL THEN NULL " if self.mapping else ""
        return f"CASE {own}{listed(self.vocabulary)} END"

    def _of_target(self, column: str) -> str:
        theirs = f"{self.vocabulary}.{column}"
        if not self.mapping:
            return theirs
        return f"CASE WHEN {self.mapping}._concept IS NULL THEN {theirs} ELSE {self.mapping}.{column} END"


def may_be_system(names: Names, vocabulary: str) -> bool:
    named = _constant(vocabulary)
    return named in names.rule_set.systems if named is not None else bool(names.rule_set.systems)


def lookup(names: Names, vocabulary: str, code: str, day: str, event_day: str, number: str) -> Lookup:
    """All are SQL. `day` is the call's own, if it has one. Mappings with validity dates go by the event's otherwise."""
    joins = []
    if may_be_system(names, vocabulary):
        system = f"_system{number}"
        joins.append(f"LEFT JOIN {ident(names.schema, SYSTEMS)} AS {system} ON {system}._system = {vocabulary}")
        vocabulary = f"coalesce(detl.vocabulary_of({system}._name, {code}), {vocabulary})"
    named = _constant(vocabulary)
    plain = code if named is not None and has_one_spelling(named) else f"detl.plain_code({vocabulary}, {code})"

    def join(table: str, alias: str, is_valid: str, form: str = "{}") -> None:
        valid = f"coalesce({is_valid}, {alias}._rank = 1)" if is_valid else f"{alias}._rank = 1"
        is_code = f"{alias}._vocabulary = {form.format(vocabulary)} AND {alias}._code = {form.format(plain)}"
        joins.append(f"LEFT JOIN {table} AS {alias} ON {is_code} AND {valid}")

    alias, own = f"_code{number}", f"_mapping{number}" if names.rule_set.mappings else None
    # ANY leaves the planner only the index. For a plain equality it would hash millions of codes, for each lookup.
    join("detl.code", alias, day and f"{alias}._during @> ({day})::date", "ANY (ARRAY[{}])")
    if own:
        days = ", ".join(f"({each})::date" for each in (day, event_day) if each and names.rule_set.has_dated_mappings)
        mappings = (
            "(SELECT m.*, domain_id::text AS _domain, "
            "CASE WHEN concept_id <> 0 THEN detl.breadth(concept_class_id) END AS _breadth "
            f"FROM {ident(names.schema, MAPPINGS)} AS m "
            f"LEFT JOIN {ident(names.settings.cdm_schema, 'concept')} ON concept_id = m._concept AND concept_id <> 0)"
        )
        join(mappings, own, days and f"coalesce({days}) BETWEEN {own}._first AND {own}._last")
    return Lookup(vocabulary, code, alias, own, "\n".join(joins))


def _constant(sql: str) -> str | None:
    match = re.fullmatch(r"'([^']*)'::text", sql)
    return match[1] if match else None
