"""One rule to one statement."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from detl.cdm.events import LINKAGE, MATCH_FIELDS, cdm_target, main_concept
from detl.cdm.tables import referred_table
from detl.errors import Problem, Refused, suggestion
from detl.rules import joins
from detl.rules.codings import codings
from detl.rules.custom import as_ordinary
from detl.rules.dialects import in_postgres
from detl.rules.expression import TOO_DEEP, Call, ExpressionError, ordering, split, trimmed, whole_call
from detl.rules.names import Names
from detl.rules.rule import JOINS, Rule, RuleRow, shape_faults
from detl.rules.targets import LINEAGE_COLUMNS, OTHER_KEYS, check_target, missing_columns, requires, target_column
from detl.rules.translation import Lookup, Translator, key_text, match_hash
from detl.sql import ident
from detl.warehouse.model import OPT_OUT, Coding, CompiledRule, Place, Reference, Target


@dataclass(frozen=True)
class _Piece:
    sql: str
    row: RuleRow
    column: str = ""


def compile_rule(rule: Rule, names: Names) -> CompiledRule:
    """Raises Refused with every fault that shows without a database."""
    if problems := list(shape_faults(rule)):
        raise Refused(problems)
    try:
        return _Compiler(rule, names).compile()
    except RecursionError:
        raise Refused([rule.problem(TOO_DEEP)]) from None


def compile_part(rule: Rule, names: Names) -> CompiledRule:
    """Some of a rule's rows, its PRIMARY or CUSTOM row among them. The target, and what it requires, are not judged."""
    return _Compiler(rule, names).compile(is_whole=False)


def _single(text: str) -> str:
    """PostgreSQL would take "a, b" for two columns, and drop the first unnoticed."""
    if len(split(text)) > 1:
        raise ExpressionError("a cell holds one expression, but this one has a comma. For a decimal, write a point.")
    return trimmed(text)


class _Compiler:
    def __init__(self, rule: Rule, names: Names) -> None:
        self.rule, self.names = in_postgres(rule, names), names
        self.written = {row.place: row.value for row in rule.rows}
        self.target = names.target(rule)
        self.version = names.settings.cdm_version
        self.translator = Translator(names)
        self.problems: list[Problem] = []
        self.relations: list[joins.Relation] = []
        self.conditions: list[_Piece] = []
        self.outputs: dict[str, _Piece] = {}
        self.lookup_rows: dict[Lookup, RuleRow] = {}
        self.given: set[str] = set()
        self.references: list[Reference] = []
        self.order: list[str] = []
        self.numbered = False
        self.key_lookups: list[Lookup] = []
        self.main_lookups: list[Lookup] = []
        self.codings: list[Coding] = []

    def compile(self, is_whole: bool = True) -> CompiledRule:
        if is_whole:
            with self._at(self.rule.rows[0]):
                check_target(self.target, self.names)
        for row in self.rule.of_type("CUSTOM"):
            with self._at(row):
                self.rule = as_ordinary(self.rule, self.target.in_cdm)
        self._stop_at_problems()
        steps = (("PRIMARY",), self._primary), (JOINS, self._join), (("VALUE",), self._value)
        for types, step in (*steps, (("WHERE",), self._where), (("ORDER",), self._order)):
            for row in self.rule.of_type(*types):
                with self._at(row):
                    step(row)
        if is_whole and (missing := missing_columns(self.target, self.given, self.version)):
            self.problems.append(self.rule.problem(requires(self.target, missing)))
        if is_whole and self.target == Target(OPT_OUT, in_cdm=False) and "patient" not in self.given:
            self.problems.append(self.rule.problem(requires(self.target, ["patient"])))
        self._stop_at_problems()
        self._main_concept()
        self._place()
        return self._result()

    @contextmanager
    def _at(self, row: RuleRow) -> Iterator[None]:
        try:
            yield
        except ExpressionError as error:
            self.problems.append(row.problem(str(error)))
        for lookup in self.translator.lookups.values():
            self.lookup_rows.setdefault(lookup, row)

    def _stop_at_problems(self) -> None:
        if self.problems:
            raise Refused(sorted(self.problems, key=lambda problem: problem.line or 0))

    def _primary(self, row: RuleRow) -> None:
        self._join(row)
        key, self.numbered = self._key(split(row.value))
        self.outputs["_key"] = _Piece(key, row)
        self.key_lookups = list(self.translator.lookups.values())

    def _key(self, parts: list[str]) -> tuple[str, bool]:
        numbered = bool(whole_call(parts[-1], "occurrence"))
        return key_text([self.translator.expression(part) for part in parts[: len(parts) - numbered]]), numbered

    def _join(self, row: RuleRow) -> None:
        relation = joins.relation(row, self.translator)
        if relation.alias and any(relation.alias == other.alias for other in self.relations):
            raise ExpressionError(f'"{relation.alias}" is in the rule twice. Give one an alias: {relation.alias} AS b.')
        self.relations.append(relation)

    def _where(self, row: RuleRow) -> None:
        self.conditions.append(_Piece(f"({self.translator.expression(_single(row.value))})", row))

    def _order(self, row: RuleRow) -> None:
        for item in split(row.value):
            value, direction = ordering(item)
            self.order.append(direction)
            self.outputs[f"_order{len(self.order)}"] = _Piece(self.translator.expression(value), row)

    def _value(self, row: RuleRow) -> None:
        column = target_column(self.target, row.column, self.version)
        if column in self.given:
            raise ExpressionError(f"the rule gives {column} a value already.")
        if not column:
            return
        self.given.add(column)
        text = _single(row.value)
        if call := whole_call(text, "ref", "event_ref", "event_domain"):
            self.outputs[column] = _Piece(self._reference(call, column), row, column)
            return
        if self.target.in_cdm and referred_table(column) and text.upper() != "NULL":
            table = referred_table(column)
            raise ExpressionError(f"detl gives {table} its ids. Write ref(...) with the PRIMARY key of its rule.")
        clear = self.names.partner.lineage == "clear" and column in LINEAGE_COLUMNS
        before = len(self.translator.used)
        sql = self.translator.expression(text, clear=clear)
        if self.target.in_cdm and column == main_concept(self.target.table):
            self.main_lookups = self.translator.used[before:]
        if self.target == Target(LINKAGE) and column in MATCH_FIELDS:
            sql = match_hash(column, sql)
        if self.target.in_cdm and column.endswith("concept_id"):
            self.codings += codings(column, text, sql, self.translator.used[before:], self.relations, self.names)
        if len(self.translator.used) > before and self._is_required(column):
            sql = f"coalesce({sql}, 0)"
        self.outputs[column] = _Piece(sql, row, column)

    def _is_required(self, column: str) -> bool:
        known = cdm_target(self.target.table, self.version).columns if self.target.in_cdm else {}
        return column in known and known[column].required

    def _reference(self, call: Call, column: str) -> str:
        parts = list(call.arguments)
        if len(parts) < (1 if call.name == "ref" else 2):
            raise ExpressionError(f"{call.name}() needs {'a key' if call.name == 'ref' else 'a rule and a key'}.")
        if call.name != "ref":
            scope = self._event_scope(parts.pop(0).strip("'\""))
        elif not (scope := (self.target.in_cdm and referred_table(column)) or ""):
            raise ExpressionError(
                "ref() is for the CDM's columns that point to a person, visit, provider, care site or location. "
                "For another rule's row, write event_ref('rule', key)."
            )
        is_domain = call.name == "event_domain"
        if (self.target.in_cdm and referred_table(column) not in (None, scope)) or column in self._never_references():
            raise ExpressionError(f"{column} cannot point to that rule's rows.")
        if is_domain and "domain" not in column:
            raise ExpressionError("event_domain() is for cost_domain_id, domain_concept_id_1 and domain_concept_id_2.")
        key, numbered = self._key(parts)
        if numbered and not self.numbered:
            raise ExpressionError("occurrence() here needs occurrence() in this rule's PRIMARY key too.")
        self.references.append(Reference(column, scope, numbered, is_domain))
        return key

    def _never_references(self) -> tuple[str, ...]:
        return (OTHER_KEYS, *MATCH_FIELDS * (self.target == Target(LINKAGE)))

    def _event_scope(self, name: str) -> str:
        rules = self.names.rule_set.rules
        if name not in rules:
            raise ExpressionError(f'there is no rule "{name}".{suggestion(name, rules)}')
        return self.names.target(rules[name]).scope(name)

    def _main_concept(self) -> None:
        """Whichever concept() call gave the main concept also gives its siblings and its value."""
        if not self.main_lookups:
            return
        main = self.outputs[main_concept(self.target.table) or ""]
        is_only = whole_call(trimmed(main.row.value), "concept")

        def of_the_chosen(sql_of: dict[Lookup, str]) -> str:
            cases = " ".join(f"WHEN {lookup.column('_concept')} THEN {sql}" for lookup, sql in sql_of.items())
            return sql_of[self.main_lookups[-1]] if is_only else f"CASE {main.sql} {cases} END"

        more = of_the_chosen({lookup: lookup.more_concepts for lookup in self.main_lookups})
        self.outputs["_more_concepts"] = _Piece(more, main.row)
        if "value_as_concept_id" in cdm_target(self.target.table, self.version).columns:
            value = of_the_chosen({lookup: lookup.value_concept for lookup in self.main_lookups})
            own = self.outputs.get("value_as_concept_id", _Piece("NULL", main.row))
            sql = value if own.sql.upper() == "NULL" else f"coalesce(({own.sql})::bigint, {value})"
            self.outputs["value_as_concept_id"] = _Piece(sql, own.row, "value_as_concept_id")

    def _place(self) -> None:
        primary = self.relations[0]
        for name, otherwise in (("_record", "0::bigint"), ("_line", "NULL::bigint")):
            sql = f"{ident(primary.alias)}.{name}" if primary.has_records else otherwise
            self.outputs[name] = _Piece(sql, primary.row)
        if primary.has_records and self.names.partner.source.type != "csv":
            self.outputs["_updated"] = _Piece(f"{ident(primary.alias)}._updated", primary.row)

    def _result(self) -> CompiledRule:
        select, places = self._statement()
        found, primary = self.translator.found, self.relations[0]
        referring = {reference.column for reference in self.references}
        is_incremental = primary.has_records and not (
            self.translator.needs_whole or self.rule.of_type("RIGHT JOIN", "FULL JOIN")
        )
        lookups = {each.name: self.names.rule_set.lookups[each.name] for each in found if each.kind == "lookup"}
        has_mappings = self.translator.uses_vocabulary and self.names.rule_set.mappings
        values = [name for name, piece in self.outputs.items() if piece.sql.upper() != "NULL"]
        return CompiledRule(
            name=self.rule.name,
            description=self.rule.description,
            target=self.target,
            select=select,
            values=tuple(name for name in values if not name.startswith("_") and name not in referring),
            blanks=tuple(name for name in self.outputs if name not in values and not name.startswith("_")),
            references=tuple(self.references),
            extras=tuple(name for name in ("_updated", OTHER_KEYS, "_more_concepts") if name in values),
            order=tuple(self.order),
            numbered=self.numbered,
            primary=primary.found.name if primary.found and primary.has_records else None,
            all_keys=self._all_keys(),
            reads=tuple(dict.fromkeys(each.name for each in found if each.has_records)),
            constants=(*lookups.values(), *([self.names.rule_set.mappings_table] if has_mappings else ())),
            uses_vocabulary=self.translator.uses_vocabulary or any(each.kind == "vocabulary" for each in found),
            codings=tuple(self.codings),
            outside=any(each.kind == "outside" for each in found),
            affected=tuple(joins.affected(self.relations, self.names.schema)) if is_incremental else None,
            reasons=tuple(self._reason(each.row) for each in self.conditions),
            failed_condition=self._failed_condition(),
            join_columns=tuple(dict.fromkeys(joins.join_columns(self.relations))),
            places=places,
        )

    def _statement(self) -> tuple[str, tuple[Place, ...]]:
        outputs = sorted(self.outputs.items(), key=lambda item: item[0].startswith("_"))
        pieces = [
            *(
                _Piece(f"{',' if index else 'SELECT'}\n    {piece.sql} AS {ident(name)}", piece.row, piece.column)
                for index, (name, piece) in enumerate(outputs)
            ),
            *(_Piece(f"\n{relation.clause()}", relation.row) for relation in self.relations),
            *(_Piece(f"\n{lookup.joins}", row) for lookup, row in self.lookup_rows.items()),
            *(_Piece(f"\n{'  AND' if i else 'WHERE'} {each.sql}", each.row) for i, each in enumerate(self.conditions)),
        ]
        text, places = "", []
        for piece in pieces:
            places.append(Place(len(text), piece.row.place, piece.column))
            text += piece.sql
        return text, tuple(places)

    def _reason(self, row: RuleRow) -> str:
        is_own = row.description not in ("", *(each.description for each in self.rule.rows if each.type != "WHERE"))
        return row.description if is_own else f"fails {' '.join(self.written[row.place].split())}"

    def _failed_condition(self) -> str | None:
        if not (self.conditions and self.relations[0].has_records):
            return None
        cases = " ".join(f"WHEN {each.sql} IS NOT TRUE THEN {n}" for n, each in enumerate(self.conditions, 1))
        return "\n".join(
            [
                f"SELECT {self.outputs['_record'].sql} AS _record, CASE {cases} END AS _condition",
                *(each.clause() for each in self.relations),
                *(lookup.joins for lookup in self.lookup_rows),
            ]
        )

    def _all_keys(self) -> str | None:
        """Numbering, and which delivery is a key's newest, are decided before any row is dropped."""
        matters = self.numbered or (self.names.partner.source.delivery == "append" and "_updated" not in self.outputs)
        if not (matters and self.relations[0].has_records and (self.conditions or self.rule.of_type("JOIN"))):
            return None
        return "\n".join(
            [
                f"SELECT {self.outputs['_key'].sql} AS _key, {self.outputs['_record'].sql} AS _record",
                *(each.clause("LEFT JOIN" if each.row.type == "JOIN" else "") for each in self.relations),
                *(lookup.joins for lookup in self.key_lookups),
            ]
        )
