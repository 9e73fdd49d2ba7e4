"""A cohort that is a query of the author's. The text is changed only by splicing, so its lines stay where they are."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

import psycopg
from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from detl.cdm.tables import Table, cdm_tables
from detl.cohorts.definitions import Definition
from detl.cohorts.named_concepts import NamedConcept
from detl.cohorts.person_wise import why_not_person_wise
from detl.db import temporary
from detl.db.session import Db, described, is_passing
from detl.db.sql import ident, template
from detl.errors import ExpressionError
from detl.model.cohorts import CompiledCohort
from detl.project.settings import Settings
from detl.rules.sql import expression
from detl.rules.sql.expression import Edit

_PERSON = ("person_id", "subject_id")
_START, _END = "cohort_start_date", "cohort_end_date"
_OPENINGS = (TokenType.SELECT, TokenType.WITH, TokenType.L_PAREN, TokenType.VALUES, TokenType.TABLE)
_COLUMNS = "SELECT attname, atttypid::regtype::text FROM pg_attribute WHERE attrelid = %s::regclass ORDER BY attnum"
_VOLATILE = "SELECT proname FROM pg_proc WHERE proname = ANY(%s::name[]) AND provolatile = 'v'"


def compile_query(
    db: Db, settings: Settings, definition: Definition, text: str
) -> tuple[CompiledCohort, list[NamedConcept]]:
    """In a transaction that is rolled back, with the CDM's schema as the search path."""
    tables = cdm_tables(settings.cdm_version)
    try:
        text = _prepared(db, text, settings.cdm_schema, tables)
    except ExpressionError as error:
        raise definition.refusal(str(error), error.line) from None
    columns = _columns(db, definition, text)
    if not (person := next((name for name in _PERSON if columns.get(name) in ("integer", "bigint")), None)):
        raise definition.refusal("the query must give a whole number that is called person_id.")
    for name in (_START, _END):
        if not columns.get(name, "date").startswith(("date", "timestamp")):
            raise definition.refusal(f"{name} must be a date, and is of the type {columns[name]}.")
    rules = tuple(name for name in columns if name not in (person, _START, _END, "cohort_definition_id"))
    if other := next((name for name in rules if columns[name] != "boolean"), None):
        known = f"{person}, {_START} and {_END}, each column is an inclusion rule, and must be true or false"
        raise definition.refusal(f'"{other}" is of the type {columns[other]}. Beside {known}.')
    fails = (f"CASE WHEN q.{ident(name)} IS NOT TRUE THEN {number} END" for number, name in enumerate(rules, 1))
    query = template(
        "cohorts/query",
        text=text,
        person=person,
        fails=", ".join(fails),
        start=f"q.{_START}" if _START in columns else "detl.extract_date()",
        end=f"q.{_END}" if _END in columns else "NULL",
    )
    tree = None
    with suppress(ExpressionError):  # PostgreSQL has taken it
        tree = expression.parsed(text, "")
    why_whole = why_not_person_wise(tree, person, tables)
    return CompiledCohort(query, rules, why_whole=why_whole), list(_concepts(tree)) if tree else []


def _prepared(db: Db, text: str, schema: str, tables: Mapping[str, Table]) -> str:
    found = expression.tokens(text)
    while found and found[-1].token_type == TokenType.SEMICOLON:
        found = found[:-1]
    second = next((token for token in found if token.token_type == TokenType.SEMICOLON), None)
    if second or not found or found[0].token_type not in _OPENINGS:
        line = second.line if second else found[0].line if found else None
        raise ExpressionError("a cohort is one query that starts with SELECT or WITH. It can only read.", line)
    text = expression.with_extract_date(text[: found[-1].end + 1])
    expression.refuse_volatile(text, "cohort")
    calls = {token.text.lower(): token.line for token in expression.called(text)}
    for name in db.column(_VOLATILE, [list(calls)]):
        raise ExpressionError(f"{name}() is VOLATILE, so it may change something. A cohort can only read.", calls[name])
    return expression.spliced(text, _renamings(text, schema, tables))


def _renamings(text: str, schema: str, tables: Mapping[str, Table]) -> Iterator[Edit]:
    """The CDM's tables lose their schema, so that copies with fewer persons can stand in for them."""
    found = expression.tokens(text)
    for before, token, after in zip((None, *found), found, found[1:], strict=False):
        is_qualified = before is not None and before.token_type == TokenType.DOT
        if token.text.lower() == "extract_date" and after.token_type == TokenType.L_PAREN and not is_qualified:
            yield Edit(token.start, token.start, "detl.")
    for first, dot, last in zip(found, found[1:], found[2:], strict=False):
        if dot.token_type == TokenType.DOT and first.text.lower() == schema and last.text.lower() in tables:
            yield Edit(first.start, dot.end + 1, "")


def _columns(db: Db, definition: Definition, text: str) -> dict[str, str]:
    """With their types."""
    try:
        with db.rolled_back():
            return dict(db.all(_COLUMNS, [str(temporary.view(db, "given", text))]))
    except psycopg.Error as error:
        if is_passing(error):
            raise
        position = int(error.diag.statement_position or 0) - len(temporary.view_head("given"))
        line = text.count("\n", 0, position) + 1 if position > 0 else None
        raise definition.refusal(f"{described(error).rstrip('.')}.", line) from None


def _concepts(tree: exp.Expr) -> Iterator[NamedConcept]:
    """The constants that a column of concepts is compared with."""
    for test in tree.find_all(exp.EQ, exp.NEQ, exp.In):
        sides = [test.this, test.expression, *test.expressions]
        sides += [each for side in sides if isinstance(side, exp.Any) for each in _items(side)]
        names = [side.name.lower() for side in sides if isinstance(side, exp.Column)]
        for side in (side for side in sides if isinstance(side, exp.Literal)):
            if any("concept_id" in name for name in names):
                yield NamedConcept("concept_id", side.name, side.meta.get("line"))
            elif "concept_code" in names:
                yield NamedConcept("concept_code", side.name, side.meta.get("line"))


def _items(any_: exp.Any) -> list[exp.Expr]:
    array = any_.this.unnest()
    return list(array.expressions) if isinstance(array, exp.Array) else []
