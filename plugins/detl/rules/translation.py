"""An author's expression as PostgreSQL gets it: tables found, detl's functions spelled out, the rest verbatim."""

import re
from dataclasses import dataclass, field

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from detl.rules.constants import CODE_SYSTEMS, code_systems
from detl.rules.expression import (
    Call,
    Edit,
    ExpressionError,
    calls,
    parsed,
    refuse_volatile,
    spliced,
    tokens,
    trimmed,
)
from detl.rules.names import Found, Names
from detl.sql import ident
from detl.warehouse.model import MAPPINGS

_KEY = "(SELECT inner_key FROM detl.secret), (SELECT outer_key FROM detl.secret)"
# Without one of these, an expression reads no table and no other row.
_QUERY_WORD = re.compile(r"select|over|table|into|with|values|insert|update|delete|merge|from|for|join", re.IGNORECASE)
_ARGUMENTS = {"concept": (2, 3), "source_concept": (2, 3), "pseudonym": (1,), "zip3": (1,)}
_MISPLACED = {
    "occurrence": "occurrence() can only be the last part of a PRIMARY key, or of the key in a ref().",
    **{
        name: f"{name}() must be the whole source value of a VALUE row. Put the condition inside its key."
        for name in ("ref", "event_ref", "event_domain")
    },
}
OWN_FUNCTIONS = (*_ARGUMENTS, *_MISPLACED)


@dataclass(frozen=True)
class Lookup:
    """The joins that answer one concept() call."""

    system: str  # the vocabulary's name, as the mappings have it
    code: str
    vocabulary: str  # the alias of detl.code
    mapping: str | None  # the alias of the rule set's mappings
    joins: str

    def column(self, name: str) -> str:
        own = f"{self.mapping}.{name}, " if self.mapping else ""
        return f"coalesce({own}{self.vocabulary}.{name}, CASE WHEN {self.code} IS NOT NULL THEN 0 END)"

    @property
    def more_concepts(self) -> str:
        if not self.mapping:
            return f"{self.vocabulary}._more_concepts"
        theirs = f"{self.vocabulary}._more_concepts"
        return f"CASE WHEN {self.mapping}._concept IS NULL THEN {theirs} ELSE {self.mapping}._more_concepts END"

    @property
    def value_concept(self) -> str:
        theirs = f"{self.vocabulary}._value_concept"
        if not self.mapping:
            return theirs
        return f"coalesce({self.mapping}._value_concept, CASE WHEN {self.mapping}._concept IS NULL THEN {theirs} END)"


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

    def expression(self, text: str, *, joins: bool = True, clear: bool = False, prefix: str = "SELECT ") -> str:
        """Without `joins`, concept() becomes a sub-query. With `clear`, pseudonym() leaves its value as it is."""
        text = trimmed(text)
        refuse_volatile(text)
        return self._functions(self._places(self._tables(text, prefix)), joins, clear)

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
                edits.append(Edit(start, table.this.meta["end"] + 1 - len(prefix), found.sql + alias))
        return spliced(text, edits)

    def _places(self, text: str) -> str:
        found, edits = tokens(text), []
        for index, token in enumerate(found):
            name, before = token.text.lower(), found[index - 1].token_type if index else None
            if token.token_type == TokenType.VAR and name in ("_file", "_line") and before != TokenType.ALIAS:
                start = found[index - 2].start if before == TokenType.DOT else token.start
                table = text[start : token.start] or f"{self.primary}." * bool(self.primary)
                path = f"(SELECT _part.path FROM detl.part AS _part WHERE _part.id = {table}_record >> 32)"
                edits.append(Edit(start, token.end + 1, path if name == "_file" else f"{table}_line"))
        return spliced(text, edits)

    def _functions(self, text: str, joins: bool, clear: bool) -> str:
        found = calls(text, (*_ARGUMENTS, *_MISPLACED))
        edits = [Edit(call.start, call.end, self._call(call, joins and not call.in_query, clear)) for call in found]
        return spliced(text, edits)

    def _call(self, call: Call, joins: bool, clear: bool) -> str:
        if call.name in _MISPLACED:
            raise ExpressionError(_MISPLACED[call.name])
        if len(call.arguments) not in _ARGUMENTS[call.name]:
            expected = "a vocabulary, a code and perhaps a date" if "concept" in call.name else "one value"
            raise ExpressionError(f"{call.name}() takes {expected}.")
        arguments = tuple(self._functions(argument, joins, clear) for argument in call.arguments)
        if call.name == "pseudonym":
            return as_text(arguments[0]) if clear else f"detl.pseudonym({as_text(arguments[0])}, {_KEY})"
        if call.name == "zip3":
            return f"left({as_text(arguments[0])}, 3)"
        self.uses_vocabulary = True
        if not joins:
            lookup = self._lookup(arguments, f"s{len(call.arguments[1])}")
            return f"(SELECT {lookup.column(f'_{call.name}')} FROM (SELECT) AS _one {lookup.joins})"
        lookup = self.lookups.setdefault(arguments, self._lookup(arguments, str(len(self.lookups) + 1)))
        self.used += [lookup] * (call.name == "concept")
        return lookup.column(f"_{call.name}")

    def _lookup(self, arguments: tuple[str, ...], number: str) -> Lookup:
        vocabulary, code = as_text(arguments[0]), as_text(arguments[1])
        is_plain, joins = bool(re.fullmatch(r"'(?!ICD)[^']*'", arguments[0])), ""
        if self._may_be_system(arguments[0]):
            self.found.append(systems := self.names.find("", CODE_SYSTEMS))
            joins = f"LEFT JOIN (SELECT system, vocabulary FROM {systems.sql}) AS _system{number} (_system, _name) "
            joins += f"ON _system{number}._system = {vocabulary}\n"
            vocabulary, is_plain = f"coalesce(_system{number}._name, {vocabulary})", False
        plain = code if is_plain else f"detl.plain_code({vocabulary}, {code})"
        alias, own = f"_code{number}", f"_mapping{number}" if self.names.rule_set.mappings else None

        def join(table: str, name: str) -> str:
            return f"LEFT JOIN {table} AS {name} ON {name}._vocabulary = {vocabulary} AND {name}._code = {plain}"

        valid = f"{alias}._rank = 1"
        if len(arguments) == 3:
            valid = f"coalesce({alias}._during @> ({arguments[2]})::date, {valid})"
        joins += f"{join('detl.code', alias)} AND {valid}"
        if own:
            joins += "\n" + join(ident(self.names.schema, MAPPINGS), own)
        return Lookup(vocabulary, code, alias, own, joins)

    def _may_be_system(self, vocabulary: str) -> bool:
        systems, named = code_systems(self.names.rule_set.lookups), re.fullmatch(r"'([^']*)'", vocabulary)
        return named[1] in systems if named else bool(systems)


def as_text(expression: str) -> str:
    return f"{expression}::text" if re.fullmatch(r"[\w.]+|'[^']*'", expression) else f"({expression})::text"


def match_hash(field: str, expression: str) -> str:
    """Normalised and keyed, so that neither a work table nor a preview holds the value."""
    return f"detl.pseudonym('{field} ' || detl.plain_{field}({as_text(expression)}), {_KEY})"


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
