"""Checking and translating a rule, row by row."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from detl.cdm.domains import domains_of
from detl.cdm.events import LINKAGE, MATCH_EXTRAS, MATCH_FIELDS, TRAITS, cdm_target, main_concept
from detl.cdm.tables import referred_table
from detl.db.sql import ident, listed_if, literal
from detl.errors import ExpressionError, Problem, Refused, suggestion
from detl.model.rules import (
    EXTRACT_DATE,
    FACTS,
    FORMER_EXTRACT_DATE,
    NOT_UNDERSTOOD,
    OPT_OUT,
    Coding,
    CompiledRule,
    ConstantTable,
    Queries,
    Reference,
    Target,
)
from detl.rules.compile.codings import codings
from detl.rules.compile.concepts import VALUE, Concepts
from detl.rules.compile.cuts import whole_texts
from detl.rules.compile.statements import Fragment, Statements
from detl.rules.dialects.restating import in_postgres
from detl.rules.sheets.rule import ABOUT, CONDITIONS, GUARD, JOINS, Rule, RuleRow, shape_faults
from detl.rules.sql import joins
from detl.rules.sql.custom import as_ordinary
from detl.rules.sql.expression import TOO_DEEP, Call, ordering, split, trimmed, whole_call
from detl.rules.sql.lookups import Lookup
from detl.rules.sql.names import Names
from detl.rules.sql.targets import LINEAGE_COLUMNS, OTHER_KEYS, check_target, missing_columns, requires, target_column
from detl.rules.sql.translation import Translator, key_text, match_hash, match_traits
from detl.rules.sql.vouching import words_table
from detl.state import network_secret
from detl.state.pseudonym_key import KEY_ARGUMENTS

_EXTRAS = ("_updated", OTHER_KEYS, "_more_concepts", "_values", "_omitted", "_whole")
_DAY = re.compile(r"(?!.*end_date|birth_).*date(time)?")


def compile_rule(rule: Rule, names: Names) -> CompiledRule:
    """Raises Refused with every fault that shows without a database."""
    if problems := list(shape_faults(rule)):
        raise Refused(problems)
    try:
        return _compiled(rule, names, is_whole=True)
    except RecursionError:
        raise Refused([rule.problem(TOO_DEEP)]) from None


def compile_rows(rule: Rule, names: Names) -> CompiledRule:
    """Some of a rule's rows, its PRIMARY or CUSTOM row among them. The target, and what it requires, are not judged."""
    return _compiled(rule, names, is_whole=False)


def _compiled(rule: Rule, names: Names, is_whole: bool) -> CompiledRule:
    compiler = _Compiler(rule, names, EXTRACT_DATE)
    statements = compiler.read(is_whole)
    compiled = compiler.result(statements)
    if compiled.is_incremental and statements.dated_outputs():
        former = _Compiler(rule, names, FORMER_EXTRACT_DATE).read(is_whole)
        return replace(compiled, outdated=statements.outdated(former.outputs))
    return compiled


def _single(text: str) -> str:
    """PostgreSQL would take "a, b" for two columns, and drop the first unnoticed."""
    if len(split(text)) > 1:
        raise ExpressionError("a cell holds one expression, but this one has a comma. For a decimal, write a point.")
    return trimmed(text)


class _Compiler:
    def __init__(self, rule: Rule, names: Names, today: str) -> None:
        self.rule, self.names = in_postgres(rule, names), names
        self.written = {row.place: row.value for row in rule.rows}
        self.target = names.target(rule)
        self.version = names.settings.cdm_version
        # A refusal counts whatever else it says.
        self.translator = Translator(names, heeds_modifiers=self.target != Target(OPT_OUT, in_cdm=False), today=today)
        self.problems: list[Problem] = []
        self.relations: list[joins.Relation] = []
        self.conditions: list[Fragment] = []
        self.reasons: list[str] = []
        self.omissions: list[tuple[str, str]] = []  # each a condition, and what is then left out and why
        self.outputs: dict[str, Fragment] = {}
        self.lookup_rows: dict[Lookup, RuleRow] = {}
        self.given: set[str] = set()
        self.references: list[Reference] = []
        self.order: list[str] = []
        self.numbered = False
        self.key_lookups: list[Lookup] = []
        self.concept_lookups: dict[str, list[Lookup]] = {}  # by column
        self.codings: list[Coding] = []
        self.about: dict[str, str] = {}
        self.wholes: dict[str, str] = {}  # by column, the texts that it was cut from

    def read(self, is_whole: bool) -> Statements:
        if is_whole:
            with self._at(self.rule.rows[0]):
                check_target(self.target, self.names)
        for row in self.rule.of_type("CUSTOM"):
            with self._at(row):
                self.rule = as_ordinary(self.rule, self.target.in_cdm)
        self._stop_at_problems()
        self._each(self._primary, "PRIMARY")
        self._each(self._join, *JOINS)
        self._find_day()
        self._each(self._value, "VALUE")
        self._each(self._guard, GUARD)
        self._each(self._where, "WHERE")
        self._each(self._order, "ORDER")
        self._each(self._about, ABOUT)
        if is_whole and (missing := missing_columns(self.target, self.given, self.version)):
            self.problems.append(self.rule.problem(requires(self.target, missing)))
        if is_whole and self.target == Target(OPT_OUT, in_cdm=False) and "patient" not in self.given:
            self.problems.append(self.rule.problem(requires(self.target, ["patient"])))
        self._stop_at_problems()
        if self.target == Target(LINKAGE):
            self._hash_match_fields()
        self._complete_concepts()
        self._add_own_columns()
        return Statements(self.outputs, self.relations, self.lookup_rows, self.conditions, self.translator.found)

    def _each(self, step: Callable[[RuleRow], None], *types: str) -> None:
        for row in self.rule.of_type(*types):
            with self._at(row):
                step(row)

    def _find_day(self) -> None:
        days = [row.value for row in self.rule.of_type("VALUE") if _DAY.fullmatch(row.column)]
        if days and self.names.rule_set.has_dated_mappings:
            with suppress(ExpressionError):  # its own row says so
                self.translator.event_day = self.translator.expression(_single(days[0]), joins=False)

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
        self.outputs["_key"] = Fragment(key, row)
        self.key_lookups = list(self.translator.lookups.values())
        primary = self.relations[0]
        if primary.found and (understood := self.translator.is_understood(primary.found, primary.alias)):
            self.conditions.append(Fragment(understood, row))
            self.reasons.append(NOT_UNDERSTOOD)

    def _key(self, parts: list[str]) -> tuple[str, bool]:
        numbered = bool(whole_call(parts[-1], "occurrence"))
        return key_text([self.translator.expression(part) for part in parts[: len(parts) - numbered]]), numbered

    def _join(self, row: RuleRow) -> None:
        relation = joins.relation(row, self.translator)
        if relation.alias and any(relation.alias == other.alias for other in self.relations):
            raise ExpressionError(f'"{relation.alias}" is in the rule twice. Give one an alias: {relation.alias} AS b.')
        self.relations.append(relation)

    def _where(self, row: RuleRow) -> None:
        self.conditions.append(Fragment(f"({self.translator.expression(_single(row.value))})", row))
        self.reasons.append(self._reason(row))

    def _guard(self, row: RuleRow) -> None:
        condition = self.translator.expression(_single(row.value))
        if not (column := target_column(self.target, row.column, self.version)):
            return
        if column not in self.given:
            raise ExpressionError(f"the rule has no VALUE row for {column}.")
        if (output := self.outputs.get(column)) and output.sql.upper() != "NULL":
            self._omit(column, f"({condition}) IS NOT TRUE", self._reason(row))

    def _omit(self, column: str, condition: str, reason: str, *, zero: bool = False) -> None:
        output = self.outputs[column]
        zero = zero or (column.endswith("concept_id") and self._is_required(column))
        self.omissions.append((f"{condition} AND ({output.sql}) IS NOT NULL", f"{column} is left out: {reason}"))
        value = f"0 ELSE ({output.sql})::bigint" if zero else f"NULL ELSE {output.sql}"
        self.outputs[column] = replace(output, sql=f"CASE WHEN {condition} THEN {value} END")

    def _order(self, row: RuleRow) -> None:
        for item in split(row.value):
            value, direction = ordering(item)
            self.order.append(direction)
            self.outputs[f"_order{len(self.order)}"] = Fragment(self.translator.expression(value), row)

    def _about(self, row: RuleRow) -> None:
        is_event = self.target.in_cdm and main_concept(self.target.table)
        if not (is_event and row.column in FACTS) and not (self.target.in_cdm and row.column.endswith("concept_id")):
            raise ExpressionError(
                f"an {ABOUT} row's target column is a concept column, for its code's name. "
                f"For an event's own code it is one of: {', '.join(FACTS)}."
            )
        column = row.column if row.column in FACTS else target_column(self.target, row.column, self.version)
        self.about["name" if column == is_event else column or ""] = self.translator.expression(
            _single(row.value), joins=False
        )

    def _value(self, row: RuleRow) -> None:
        column = target_column(self.target, row.column, self.version)
        if column in self.given:
            raise ExpressionError(f"the rule gives {column} a value already.")
        if not column:
            return
        self.given.add(column)
        text = _single(row.value)
        if call := whole_call(text, "ref", "event_ref", "event_domain"):
            self.outputs[column] = Fragment(self._reference(call, column), row, column)
            return
        if self.target.in_cdm and referred_table(column) and text.upper() != "NULL":
            table = referred_table(column)
            raise ExpressionError(f"detl gives {table} its ids. Write ref(...) with the PRIMARY key of its rule.")
        clear = self.names.partner.lineage == "clear" and column in LINEAGE_COLUMNS
        before = len(self.translator.used)
        sql = self.translator.expression(text, clear=clear)
        used = list(dict.fromkeys(self.translator.used[before:]))
        if self.target.in_cdm and column.endswith("concept_id"):
            self.codings += codings(column, text, used, self.relations, self.translator)
            self.concept_lookups[column] = used
        if used and self._is_required(column):
            sql = f"coalesce({sql}, 0)"
        if self._may_be_published_text(column):
            judging = ("pseudonym", "zip3", *(() if self.names.loads_free_text else ("vouched", "vouched_code")))
            if whole := whole_texts(text, sql, judging):
                self.wholes[column] = whole
        self.outputs[column] = Fragment(sql, row, column)

    def _may_be_published_text(self, column: str) -> bool:
        if not self.target.in_cdm:
            return bool(self.target.schema)
        known = cdm_target(self.target.table, self.version).columns
        return self.target.table != LINKAGE and column in known and known[column].base_type == "text"

    def _hash_match_fields(self) -> None:
        key = self.names.key  # a preview has neither
        network = self.names.settings.linkage.secret_connection if key == KEY_ARGUMENTS else None
        traits = match_traits(
            {name: output.sql for name, output in self.outputs.items()}, key, network_secret.arguments(network)
        )
        self.outputs = {
            name: replace(output, sql=match_hash(name, output.sql, self.names.key)) if name in MATCH_FIELDS else output
            for name, output in self.outputs.items()
            if name not in MATCH_EXTRAS
        }
        self.outputs[TRAITS] = Fragment(traits, self.relations[0].row)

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
        never = (OTHER_KEYS, *MATCH_FIELDS, *MATCH_EXTRAS) if self.target == Target(LINKAGE) else (OTHER_KEYS,)
        if column in never or (self.target.in_cdm and referred_table(column) not in (None, scope)):
            raise ExpressionError(f"{column} cannot point to that rule's rows.")
        if is_domain and "domain" not in column:
            raise ExpressionError("event_domain() is for cost_domain_id, domain_concept_id_1 and domain_concept_id_2.")
        key, numbered = self._key(parts)
        if numbered and not self.numbered:
            raise ExpressionError("occurrence() here needs occurrence() in this rule's PRIMARY key too.")
        self.references.append(Reference(column, scope, numbered, is_domain))
        return key

    def _event_scope(self, name: str) -> str:
        rules = self.names.rule_set.rules
        if name not in rules:
            raise ExpressionError(f'there is no rule "{name}".{suggestion(name, rules)}')
        return self.names.target(rules[name]).scope(name)

    def _complete_concepts(self) -> None:
        concepts = Concepts(self.outputs, self.concept_lookups)
        if self.target.in_cdm and (main := main_concept(self.target.table)):
            if siblings := concepts.siblings(main):
                self.outputs["_more_concepts"] = siblings
            if VALUE in cdm_target(self.target.table, self.version).columns and (values := concepts.values(main)):
                self.outputs["_values"] = values
        for column in self.concept_lookups:
            if (domains := domains_of(column)) and (domain := concepts.domain(column)):
                self._omit(column, domains.refuse(domain), "the code's concept is of another domain", zero=True)

    def _add_own_columns(self) -> None:
        primary = self.relations[0]
        if self.omissions:
            self.outputs["_omitted"] = Fragment(listed_if(self.omissions), primary.row)
        if self.wholes:
            cells = ", ".join(f"{literal(column)}, {whole}" for column, whole in self.wholes.items())
            texts = f"nullif(jsonb_strip_nulls(jsonb_build_object({cells})), '{{}}')"
            self.outputs["_whole"] = Fragment(texts, primary.row)
        for name, otherwise in (("_record", "0::bigint"), ("_line", "NULL::bigint")):
            sql = f"{ident(primary.alias)}.{name}" if primary.has_records else otherwise
            self.outputs[name] = Fragment(sql, primary.row)
        if primary.has_records and not self.names.partner.source.gives_tables:
            self.outputs["_updated"] = Fragment(f"{ident(primary.alias)}._updated", primary.row)

    def result(self, statements: Statements) -> CompiledRule:
        found, primary, select = self.translator.found, self.relations[0], statements.select()
        all_keys = statements.all_keys(self.key_lookups) if self._needs_all_keys() else None
        failed_condition = statements.failed_condition() if self.conditions and primary.has_records else None
        referring = {reference.column for reference in self.references}
        is_incremental = primary.has_records and not (
            self.translator.needs_whole or self.rule.of_type("RIGHT JOIN", "FULL JOIN")
        )
        values = [name for name, output in self.outputs.items() if output.sql.upper() != "NULL"]
        return CompiledRule(
            name=self.rule.name,
            description=self.rule.description,
            target=self.target,
            select=select.text(),
            values=tuple(name for name in values if not name.startswith("_") and name not in referring),
            blanks=tuple(name for name in self.outputs if name not in values and not name.startswith("_")),
            references=tuple(self.references),
            extras=tuple(name for name in _EXTRAS if name in values),
            order=tuple(self.order),
            numbered=self.numbered,
            primary=primary.found.name if primary.found and primary.has_records else None,
            all_keys=all_keys.text() if all_keys else None,
            reads=tuple(dict.fromkeys(each.name for each in found if each.has_records)),
            constants=tuple(self._constants()),
            uses_vocabulary=self.translator.uses_vocabulary or any(each.kind == "vocabulary" for each in found),
            codings=tuple(self.codings),
            about=tuple(self.about.items()),
            outside=any(each.kind == "outside" for each in found),
            affected=tuple(joins.affected(self.relations, self.names.schema)) if is_incremental else None,
            has_parts=len(split(primary.row.value)) > 1,
            reasons=tuple(self.reasons),
            failed_condition=failed_condition.text() if failed_condition else None,
            join_columns=tuple(dict.fromkeys(joins.join_columns(self.relations))),
            places=tuple(statements.places(select)),
            composed=Queries(select, all_keys, failed_condition),
        )

    def _constants(self) -> Iterator[ConstantTable]:
        rule_set, translator = self.names.rule_set, self.translator
        for name in dict.fromkeys(each.name for each in translator.found if each.kind == "lookup"):
            yield rule_set.lookups[name]
        if translator.uses_systems:
            yield rule_set.systems_table
        if translator.uses_words:
            yield words_table(rule_set.plain_words)
        if (translator.uses_vocabulary or translator.uses_words) and rule_set.mappings:
            yield rule_set.mappings_table

    def _reason(self, row: RuleRow) -> str:
        of_the_rule = [each.description for each in self.rule.rows if each.type not in CONDITIONS]
        is_own = row.description and row.description not in of_the_rule
        return row.description if is_own else f"fails {' '.join(self.written[row.place].split())}"

    def _needs_all_keys(self) -> bool:
        """Numbering, and which delivery is a key's newest, are decided before any row is dropped."""
        matters = self.numbered or (self.names.partner.source.is_appended and "_updated" not in self.outputs)
        return matters and self.relations[0].has_records and bool(self.conditions or self.rule.of_type("JOIN"))
