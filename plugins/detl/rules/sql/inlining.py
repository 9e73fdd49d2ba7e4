"""A set's own functions, written out in its rules as PostgreSQL does with a plain SQL function."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from sqlglot.tokenizer_core import TokenType

from detl.errors import ExpressionError, Problem, Refused, counted, refuse
from detl.rules.sheets.functions import Function
from detl.rules.sheets.rule import RuleRow
from detl.rules.sheets.ruleset import RuleSet
from detl.rules.sql.expression import Edit, calls, spliced, split, tokens, trimmed, whole_call
from detl.rules.sql.translation import OWN_FUNCTIONS

_LONGEST = 1_000_000  # characters of a cell, once it is written out
_NO_VALUE_AFTER = (TokenType.DOT, TokenType.DCOLON, TokenType.ALIAS)
_NO_VALUE_BEFORE = (TokenType.DOT, TokenType.L_PAREN, TokenType.STRING)


def with_functions_inlined(rule_set: RuleSet) -> RuleSet:
    """So whatever follows a rule's columns, such as its identifiers, sees through them."""
    if not (functions := rule_set.functions):
        return rule_set
    refuse(_faults(functions))

    def inlined(row: RuleRow) -> RuleRow:
        if row.is_built_in:  # it means PostgreSQL's function of that name
            return row
        cells = {"value": row.value, "table": row.table}
        for name, text in cells.items():
            with suppress(ExpressionError):  # the compiler says what is wrong with it
                cells[name] = _inlined(text, functions, row.place)
        return replace(row, value=cells["value"], table=cells["table"])

    rules = {name: replace(rule, rows=tuple(map(inlined, rule.rows))) for name, rule in rule_set.rules.items()}
    return replace(rule_set, rules=rules)


def _faults(functions: Mapping[str, Function]) -> Iterator[Problem]:
    for name, function in functions.items():
        try:
            if name in OWN_FUNCTIONS or len(split(function.expression)) > 1:
                raise ExpressionError(
                    "detl has a function of this name." if name in OWN_FUNCTIONS else "it has a comma too many."
                )
            _inlined(function.expression, functions, function.place, (name,))
        except ExpressionError as error:
            yield replace(function.place, message=str(error))


def _inlined(text: str, functions: Mapping[str, Function], place: Problem, within: tuple[str, ...] = ()) -> str:
    edits = []
    for call in calls(text, functions):
        function = functions[call.name]
        if call.name in within:
            raise Refused([replace(place, message=f"{call.name}() calls itself.")])
        if len(call.arguments) != len(function.parameters):
            raise Refused(
                [replace(place, message=f"{call.name}() takes {counted(len(function.parameters), 'value')}.")]
            )
        arguments = (f"({_inlined(each, functions, place, within)})" for each in call.arguments)
        body = _inlined(trimmed(function.expression), functions, place, (*within, call.name))
        body = spliced(body, _uses(body, dict(zip(function.parameters, arguments, strict=True))))
        if len(body) > _LONGEST:
            raise Refused([replace(place, message=f"{call.name}() is too long once its functions are written out.")])
        edits.append(Edit(call.start, call.end, body if whole_call(body, *OWN_FUNCTIONS) else f"({body})"))
    return spliced(text, edits)


def _uses(body: str, arguments: Mapping[str, str]) -> Iterator[Edit]:
    """Of the parameters. A type, a function or a part of a date may have the same name."""
    found = tokens(body)
    for index, token in enumerate(found):
        before, after = found[max(index - 2, 0) : index], found[index + 1 : index + 2]
        is_other = token.token_type == TokenType.STRING or [each.text.lower() for each in before] == ["extract", "("]
        is_other |= any(each.token_type in _NO_VALUE_AFTER for each in before[-1:])
        is_other |= any(each.token_type in _NO_VALUE_BEFORE for each in after)
        if token.text.lower() in arguments and not is_other:
            yield Edit(token.start, token.end + 1, arguments[token.text.lower()])
