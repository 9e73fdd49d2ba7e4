"""An author's expression as PostgreSQL gets it: tables found, detl's functions spelled out, the rest verbatim."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from detl.db.sql import ident, literal, template
from detl.errors import ExpressionError
from detl.model.rules import EXTRACT_DATE
from detl.rules.sheets.constants import MODIFIERS
from detl.rules.sql import lookups
from detl.rules.sql.expression import (
    Call,
    Edit,
    calls,
    parsed,
    refuse_volatile,
    spliced,
    tokens,
    trimmed,
    with_extract_date,
)
from detl.rules.sql.lookups import Lookup
from detl.rules.sql.names import Found, Names
from detl.rules.sql.vouching import vouched

# Without one of these, an expression reads no table and no other row.
_QUERY_WORD = re.compile(r"select|over|table|into|with|values|insert|update|delete|merge|from|for|join", re.IGNORECASE)
_RESULTS = ("result_number", "result_operator", "result_unit")
# Each function's numbers of arguments, and those in words.
_ARGUMENTS = {
    **dict.fromkeys(lookups.FUNCTIONS, ((2, 3), "a vocabulary, a code and perhaps a date")),
    **dict.fromkeys(("pseudonym", "zip3", "plain_street", *_RESULTS), ((1,), "one value")),
    **dict.fromkeys(("vouched", "vouched_code"), ((1, 2), "a text, and perhaps the vocabulary that may have it")),
    "drug_quantity": ((3,), "a drug's concept, an amount and its unit"),
    "extract_date": ((0,), "no value"),
}
_MISPLACED = {
    "occurrence": "occurrence() can only be the last part of a PRIMARY key, or of the key in a ref().",
    **{
        name: f"{name}() must be the whole source value of a VALUE row. Put the condition inside its key."
        for name in ("ref", "event_ref", "event_domain")
    },
}
OWN_FUNCTIONS = (*_ARGUMENTS, *_MISPLACED)


@dataclass
class Translator:
    """Gathers, over one rule's expressions, what they read and which joins they need."""

    names: Names
    primary: str = ""  # the alias that a bare _line or _file belongs to
    found: list[Found] = field(default_factory=list)
    lookups: dict[tuple[str, ...], Lookup] = field(default_factory=dict)
    used: list[Lookup] = field(default_factory=list)  # by concept() calls, in order
    needs_whole: bool = False  # a row's values depend on other records
    uses_vocabulary: bool = False
    uses_systems: bool = False
    uses_words: bool = False
    event_day: str = ""  # the day of the row that the rule makes
    heeds_modifiers: bool = True
    today: str = EXTRACT_DATE

    def expression(self, text: str, *, joins: bool = True, clear: bool = False, prefix: str = "SELECT ") -> str:
        """Without `joins`, concept() becomes a sub-query. With `clear`, pseudonym() leaves its value as it is."""
        text = with_extract_date(trimmed(text))
        refuse_volatile(text)
        return self._functions(self._places(self._tables(text, prefix)), joins, clear)

    def with_answers(self, text: str, instead: Mapping[str, str]) -> str:
        """An expression that was translated before, with other SQL for some answers of its concept() calls."""
        text = self._places(self._tables(with_extract_date(trimmed(text)), "SELECT "))
        return spliced(text, (replace(e, text=instead.get(e.text, e.text)) for e in self._edits(text, True, False)))

    def is_understood(self, found: Found, alias: str) -> str:
        """For a view, the condition that its resource has no modifier extension but those that the set declares."""
        if not (self.heeds_modifiers and found.kind == "staged" and not self.names.partner.source.gives_tables):
            return ""
        declared = table.rows if (table := self.names.rule_set.lookups.get(MODIFIERS)) else ()
        urls, column = ", ".join(literal(str(row[0])) for row in declared), f"{ident(alias)}._modifiers"
        return f"({column} IS NULL OR {column} <@ ARRAY[{urls}])" if urls else f"{column} IS NULL"

    def _tables(self, text: str, prefix: str) -> str:
        is_plain = prefix == "SELECT " and not _QUERY_WORD.search(text)
        if is_plain or (tree := parsed(text, prefix)) is None:
            return text
        if tree.find(exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Into, exp.Lock):
            raise ExpressionError("a rule can only read.")
        self.needs_whole |= any(not _in_subquery(window) for window in tree.find_all(exp.Window))
        own = {cte.alias.lower() for cte in tree.find_all(exp.CTE)}
        edits = []
        for table in tree.find_all(exp.Table):
            if isinstance(table.this, exp.Identifier) and (table.db or table.name.lower() not in own):
                found = self.names.find(_folded(table.args.get("db")), _folded(table.this))
                self.found.append(found)
                self.needs_whole |= found.has_records
                start = (table.args.get("catalog") or table.args.get("db") or table.this).meta["start"] - len(prefix)
                alias = "" if table.alias else f" AS {ident(_folded(table.this))}"
                condition = self.is_understood(found, found.name)
                rows = f"(SELECT * FROM {found.sql} WHERE {condition})" if condition else found.sql
                edits.append(Edit(start, table.this.meta["end"] + 1 - len(prefix), rows + alias))
        return spliced(text, edits)

    def _places(self, text: str) -> str:
        found, edits = tokens(text), []
        for index, token in enumerate(found):
            name, before = token.text.lower(), found[index - 1].token_type if index else None
            if token.token_type == TokenType.VAR and name in ("_file", "_line") and before != TokenType.ALIAS:
                start = found[index - 2].start if before == TokenType.DOT else token.start
                table = text[start : token.start] or (f"{self.primary}." if self.primary else "")
                path = f"(SELECT _part.path FROM {self.names.parts} AS _part WHERE _part.id = {table}_record >> 32)"
                edits.append(Edit(start, token.end + 1, path if name == "_file" else f"{table}_line"))
        return spliced(text, edits)

    def _functions(self, text: str, joins: bool, clear: bool) -> str:
        return spliced(text, self._edits(text, joins, clear))

    def _edits(self, text: str, joins: bool, clear: bool) -> list[Edit]:
        found = calls(text, OWN_FUNCTIONS)
        return [Edit(call.start, call.end, self._call(call, joins and not call.in_query, clear)) for call in found]

    def _call(self, call: Call, joins: bool, clear: bool) -> str:
        if call.name in _MISPLACED:
            raise ExpressionError(_MISPLACED[call.name])
        counts, expected = _ARGUMENTS[call.name]
        if len(call.arguments) not in counts:
            raise ExpressionError(f"{call.name}() takes {expected}.")
        arguments = tuple(self._functions(argument, joins, clear) for argument in call.arguments)
        if call.name == "extract_date":
            return self.today
        if call.name == "pseudonym":
            return as_text(arguments[0]) if clear else f"detl.pseudonym({as_text(arguments[0])}, {self.names.key})"
        if call.name == "zip3":
            return f"left({as_text(arguments[0])}, 3)"
        if call.name in (*_RESULTS, "plain_street"):
            return f"detl.{call.name}({as_text(arguments[0])})"
        if call.name in ("vouched", "vouched_code"):
            return self._vouched(call, as_text(arguments[0]), joins)
        self.uses_vocabulary = True
        if call.name == "drug_quantity":
            drug = arguments[0]
            for each in self.lookups.values():  # an amount cannot be shared out among a code's several drugs
                drug = f"CASE WHEN {each.more_concepts} IS NULL THEN {drug} END" if drug == each.concept else drug
            parts = {"drug": drug, "amount": f"({arguments[1]})::numeric", "unit": as_text(arguments[2])}
            return template("rules/drug_quantity", cdm=ident(self.names.settings.cdm_schema), **parts).strip()
        if not joins:
            lookup = self._lookup(arguments, "", f"s{len(call.arguments[1])}")
            return f"(SELECT {lookup.answer(call.name)} FROM (SELECT) AS _one {lookup.joins})"
        lookup = self.lookups.setdefault(arguments, self._lookup(arguments, self.event_day, str(len(self.lookups) + 1)))
        if call.name == "concept":
            self.used.append(lookup)
        return lookup.answer(call.name)

    def _vouched(self, call: Call, text: str, joins: bool) -> str:
        if self.names.loads_free_text:
            return text
        self.uses_words, is_known, is_code = True, "", call.name == "vouched_code"
        if call.arguments[1:]:
            known = f"source_concept({call.arguments[1]}, {call.arguments[0]}) <> 0"
            is_known = self._functions(known, joins and not is_code, False)
        return vouched(self.names, text, is_code=is_code, is_known=is_known)

    def _lookup(self, arguments: tuple[str, ...], event_day: str, number: str) -> Lookup:
        vocabulary, code = as_text(arguments[0]), as_text(arguments[1])
        self.uses_systems |= lookups.may_be_system(self.names, vocabulary)
        return lookups.lookup(self.names, vocabulary, code, "".join(arguments[2:]), event_day, number)


def as_text(expression: str) -> str:
    return f"{expression}::text" if re.fullmatch(r"[\w.]+|'[^']*'", expression) else f"({expression})::text"


def match_hash(field: str, expression: str, key: str) -> str:
    """Normalised and keyed, so that neither a work table nor a preview holds the value."""
    return f"detl.pseudonym('{field} ' || detl.plain_{field}(detl.unless_token({as_text(expression)})), {key})"


def match_traits(given: Mapping[str, str], key: str, network_key: str) -> str:
    """From the expressions of a linkage rule's columns."""
    names = (
        "member_id",
        "ssn",
        "given_name",
        "family_name",
        "postal_code",
        "further_names",
        "birth_date",
        "birth_order",
    )
    *identifiers, born, order = (as_text(given.get(name, "NULL")) for name in names)
    contacts = f"ARRAY[{given.get('contact', 'NULL')}]::text[]"
    return f"detl.match_facts(ARRAY[{', '.join(identifiers)}], {born}, {order}, {contacts}, {key}, {network_key})"


def key_text(parts: list[str]) -> str:
    """One text for a key of any number of parts; NULL if they all are."""
    if len(parts) < 2:
        return as_text(parts[0]) if parts else "''::text"
    return f"nullif(ARRAY[{', '.join(map(as_text, parts))}]::text, '{{{','.join(['NULL'] * len(parts))}}}')"


def _folded(name: exp.Identifier | None) -> str:
    return name.name.lower() if name else ""


def _in_subquery(node: exp.Expr) -> bool:
    select = node.parent_select
    return select is not None and select.parent is not None
