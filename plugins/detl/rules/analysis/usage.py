"""What a rule reads.

`Reading` follows a rule's cells to their columns. The identifier checks rest on it, and so does `Usage`.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

from sqlglot.tokenizer_core import TokenType

from detl.errors import ExpressionError, Refused
from detl.rules.analysis.flow import NOTHING, Carried, Rows, Scope, joined
from detl.rules.dialects.restating import in_postgres
from detl.rules.sheets.marks import view_columns
from detl.rules.sheets.rule import JOINS, Rule, RuleRow
from detl.rules.sql import joins
from detl.rules.sql.custom import as_ordinary, selected
from detl.rules.sql.expression import Edit, calls, parsed, spliced, tokens, trimmed
from detl.rules.sql.names import Found, Names

SourceColumn = tuple[str, str]  # a table and its column


class Reading:
    """A rule's tables, as its cells see them. `labelled` says what to call each column of a table."""

    def __init__(self, rule: Rule, names: Names, labelled: Callable[[Found], Rows], *, all_reads: bool = False) -> None:
        """`all_reads`: also follow what only decides, and what pseudonym() hides."""
        self.rule = as_ordinary(rule, names.target(rule).in_cdm) if rule.of_type("CUSTOM") else rule
        self._scope = Scope(lambda *table: labelled(names.find(*table)), deciding=[] if all_reads else None)
        for row in (*self.rule.of_type("PRIMARY"), *self.rule.of_type(*JOINS)):
            with suppress(ExpressionError):
                if named := joins.named(row, names):
                    self._scope.tables[named[1].lower()] = labelled(named[0])
                elif tree := parsed(trimmed(joins.derived_text(row)), joins.FROM):
                    self._scope.join(tree)
        for row in self.rule.of_type(*JOINS, "WHERE"):
            with suppress(ExpressionError):
                self._scope.equate(tree.expressions[0] if (tree := parsed(trimmed(row.value))) else None)

    @property
    def deciding(self) -> Carried:
        """With `all_reads`, what the conditions and queries that were followed so far read."""
        return tuple(self._scope.deciding or ())

    def of(self, row: RuleRow, *, is_clear: bool = False) -> Carried:
        """`is_clear`: pseudonym() leaves its value as it is."""
        scope, text = self._scope, trimmed(row.value)
        scope.is_clear = is_clear
        if tree := parsed(text):
            return scope.query(tree).whole
        # For syntax that only PostgreSQL knows, whatever is named flows.
        text = spliced(text, (Edit(call.start, call.end, "0") for call in calls(text, scope.barriers)))
        words = [token.text.lower() for token in tokens(text) if token.token_type != TokenType.STRING]
        rows = {word for word, after in pairwise([*words, ""]) if after != "." or "*" in words}
        return joined(
            table.whole if alias in rows else joined(table.named.get(word, table.others) for word in words)
            for alias, table in scope.tables.items()
        )


@dataclass(frozen=True)
class Field:
    column: str
    expression: str
    sources: tuple[SourceColumn, ...]


@dataclass(frozen=True)
class Usage:
    """`tables` begins with the PRIMARY one. `sources` are all that it reads, also in keys, joins and filters."""

    rule: Rule
    target: str
    tables: tuple[str, ...]
    fields: tuple[Field, ...]
    sources: tuple[SourceColumn, ...]
    key: tuple[SourceColumn, ...]


def usages(names: Names) -> list[Usage]:
    """In rule order. What cannot be parsed reads nothing."""
    known = source_columns(names)
    return [_usage(rule, names, known) for rule in names.rule_set.rules.values()]


def source_columns(names: Names) -> dict[str, list[str]]:
    """The columns of the tables that the rule set defines."""
    rule_set = names.rule_set
    found = {name: [column.name for column in table.columns] for name, table in rule_set.layout.items()}
    for name, view in rule_set.views.items():
        found[name] = list(dict.fromkeys(column["name"].lower() for column in view_columns(view.definition)))
    found |= {name: list(lookup.columns) for name, lookup in rule_set.lookups.items()}
    for rule in rule_set.rules.values():
        if not names.target(rule).in_cdm:
            found.setdefault(rule.target_table, []).extend(row.column for row in rule.of_type("VALUE"))
    return found


def _usage(rule: Rule, names: Names, known: Mapping[str, list[str]]) -> Usage:
    tables: dict[str, None] = {}

    def labelled(found: Found) -> Rows:
        table = found.name.rpartition(".")[2]
        tables[table] = None
        return Rows({column: (f"{table}.{column}",) for column in known.get(table, ())}, prefix=f"{table}.")

    def read(*rows: RuleRow) -> tuple[SourceColumn, ...]:
        labels = NOTHING
        for row in rows:
            with suppress(ExpressionError, RecursionError):
                labels += reading.of(row)
        return _columns(labels)

    restated = rule
    with suppress(Refused, RecursionError):
        restated = in_postgres(rule, names)
    try:
        reading = Reading(restated, names, labelled, all_reads=True)
    except (ExpressionError, RecursionError):
        fields = tuple(Field(row.column, row.value, ()) for row in rule.of_type("VALUE"))
        return Usage(rule, str(names.target(rule)), (), fields, (), ())
    values = reading.rule.of_type("VALUE")
    written = selected(rule) or [row.value for row in rule.of_type("VALUE")]
    fields = tuple(Field(row.column, text, read(row)) for row, text in zip(values, written, strict=False))
    sources = dict.fromkeys([*read(*reading.rule.rows), *_columns(reading.deciding)])
    key = read(*reading.rule.of_type("PRIMARY"))
    return Usage(rule, str(names.target(rule)), tuple(tables), fields, tuple(sources), key)


def _columns(labels: Carried) -> tuple[SourceColumn, ...]:
    split = (label.partition(".") for label in dict.fromkeys(labels))
    return tuple((table, column) for table, _, column in split if column)
