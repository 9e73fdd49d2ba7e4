"""A compiled rule, as the engine gets it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

from detl.cdm.tables import SHARED
from detl.db.sql import fingerprint, ident
from detl.errors import Problem

OPT_OUT = "opt_out"  # the table that rules fill with the patients to keep out
# The tables that rules fill with the keys of each patient's homes, and with those of the places that could be one.
PATIENT_PLACE, PLACE_KEY = "patient_place", "place_key"
HELD_BACK = "\u27e6held back\u27e7"  # stands for typed text until publish
DERIVED_RULE = "(derived)"  # in detl_rule, of the rows that no rule gives. No rule can have this name
OPTED_OUT = "the patient has opted out"
NO_PATIENT = "person_id names no loaded row"
NOT_UNDERSTOOD = "it has a modifier extension that the rule set does not declare"
FACTS = ("name", "unit", "specimen", "value")  # what a rule can tell of an event's code
EXTRACT_DATE = "detl.extract_date()"
FORMER_EXTRACT_DATE = "current_setting('detl.former_extract_date')::date"  # that which a work table was made with


@dataclass(frozen=True)
class ConstantTable:
    """A small table that is part of a rule set: a lookup, or the mappings."""

    name: str
    columns: Mapping[str, str]
    rows: tuple[tuple[object, ...], ...]

    @cached_property
    def digest(self) -> str:
        return fingerprint(self)

    @property
    def definition(self) -> str:
        return ", ".join(f"{ident(name)} {type_}" for name, type_ in self.columns.items())


@dataclass(frozen=True)
class Target:
    table: str
    schema: str | None = None
    in_cdm: bool = True

    def __str__(self) -> str:
        return f"{self.schema}.{self.table}" if self.schema else self.table

    def scope(self, rule: str) -> str:
        """Within what a PRIMARY key is one row: the table if a partner's rules share it, else the rule."""
        return self.table if self.in_cdm and self.table in (*SHARED, "death") else f"rule {rule}"


@dataclass(frozen=True)
class Reference:
    """A column for which the rule yields a key, and publish puts in the id or domain of the row it names."""

    column: str
    scope: str
    numbered: bool = False  # the key ends in occurrence()
    domain: bool = False


@dataclass(frozen=True)
class Place:
    """Which row of the rule's file the statement's text comes from, starting at `offset`."""

    offset: int
    row: Problem
    column: str = ""


@dataclass(frozen=True)
class TableUse:
    """One of the places at which a query reads a table."""

    schema: str
    table: str
    alias: str
    number: int = 0  # among the query's

    def __str__(self) -> str:
        return ident(self.schema, self.table)


@dataclass(frozen=True)
class Term:
    """An output, a join or a condition, with the separator before it."""

    words: tuple[str | TableUse, ...]
    row: Problem | None = None  # of the rule's file
    output: str = ""  # the column that it gives

    def text(self, instead: Mapping[TableUse, str] | None = None) -> str:
        return "".join(w if isinstance(w, str) else (instead or {}).get(w, str(w)) for w in self.words)


@dataclass(frozen=True)
class Query:
    """A statement in its terms, so that it can be put together with other outputs, or over fewer records."""

    outputs: tuple[Term, ...]
    clauses: tuple[Term, ...] = ()  # FROM is the first
    before: tuple[Term, ...] = ()  # of a query around it
    after: str = ""

    @property
    def terms(self) -> tuple[Term, ...]:
        return (*self.before, *self.outputs, *self.clauses)

    @property
    def tables(self) -> list[TableUse]:
        return [word for term in self.terms for word in term.words if isinstance(word, TableUse)]

    def text(self, instead: Mapping[TableUse, str] | None = None) -> str:
        """`instead` has queries, in brackets, to read in the place of tables."""
        return "".join(term.text(instead) for term in self.terms) + self.after

    def for_records(self, among: str) -> str:
        """For some PRIMARY records of a rule that `is_incremental`.

        A WHERE would be planned after many joins. Without OFFSET 0, the records may be crossed with a small table.
        """
        if among == "true":
            return self.text()
        (primary,) = (word for word in self.clauses[0].words if isinstance(word, TableUse))
        return self.text({primary: f"(SELECT * FROM {primary} WHERE {among} OFFSET 0)"})


@dataclass(frozen=True)
class Queries:
    """The statements that CompiledRule has as texts, under the same names."""

    select: Query
    all_keys: Query | None
    failed_condition: Query | None


@dataclass(frozen=True)
class Coding:
    """A concept() call that can give a column its concept, as expressions over the rule's FROM clause."""

    column: str
    vocabulary: str
    code: str = ""  # empty: the call is inside a query, out of reach
    decides: str = ""  # true where a mapping of this code would give the column its concept
    origins: tuple[tuple[str, str, str], ...] = ()  # the alias, table and column that the code may come from


@dataclass(frozen=True)
class CompiledRule:
    """A rule's statement, and what the warehouse must know to run it on changes alone.

    Beside the target's columns the statement yields `_key`, `_record`, `_line`, `_order1`..., and those of `_updated`,
    `_keys`, `_more_concepts`, `_values`, `_omitted` and `_whole` that are listed in `extras`.
    """

    name: str
    description: str
    target: Target
    select: str
    values: tuple[str, ...]
    blanks: tuple[str, ...] = ()  # columns whose value is a bare NULL, which has no type
    references: tuple[Reference, ...] = ()
    extras: tuple[str, ...] = ()
    order: tuple[str, ...] = ()  # the direction of each `_order` column
    numbered: bool = False  # the key ends in occurrence()
    primary: str | None = None  # the staging or intermediate table whose records the rows come from
    all_keys: str | None = None  # yields `_key` and `_record` also where WHERE or an inner join drops the row
    reads: tuple[str, ...] = ()  # staging and intermediate tables
    constants: tuple[ConstantTable, ...] = ()
    uses_vocabulary: bool = False
    codings: tuple[Coding, ...] = ()
    about: tuple[tuple[str, str], ...] = ()  # expressions for one of FACTS, or for the name of a concept column's code
    outside: bool = False  # reads a table whose changes detl cannot see
    # Per table read, statements for the primary records that its pending rows touch. None: recompute the rule whole.
    affected: tuple[tuple[str, str], ...] | None = None
    outdated: str | None = None  # yields the primary records whose rows another extract date changes. None: any may
    has_parts: bool = False  # the key has several, so a resource may give a row for each item of a list
    reasons: tuple[str, ...] = ()  # what each WHERE row leaves out
    failed_condition: str | None = None  # yields `_record`, and as `_condition` the first WHERE row that it fails
    join_columns: tuple[tuple[str, str], ...] = ()
    private: tuple[tuple[str, str], ...] = ()  # columns that carry an identifier, each with why it cannot be published
    unscanned: tuple[str, ...] = ()  # columns in which publish withholds nothing
    # Each scanned column of a site's own, with an unmarked table.column in it.
    origins: tuple[tuple[str, str], ...] = ()
    suspected: tuple[str, ...] = ()  # those of them that are made from what can only be an identifier
    places: tuple[Place, ...] = field(default=(), repr=False)
    composed: Queries | None = field(default=None, repr=False)  # None if an earlier release stored the rule

    @property
    def queries(self) -> Queries:
        """Those of an earlier release do not tell where they read their tables."""
        if self.composed:
            return self.composed
        spans = pairwise([*(place.offset for place in self.places), len(self.select)])
        texts = (self.select[start:end] for start, end in spans)
        terms = [Term((text,), place.row, place.column) for text, place in zip(texts, self.places, strict=True)]
        first = next(index for index, term in enumerate(terms) if term.text().startswith("\nFROM"))
        others = (Query((Term((text,)),)) if text else None for text in (self.all_keys, self.failed_condition))
        return Queries(Query(tuple(terms[:first]), tuple(terms[first:])), *others)

    @property
    def is_incremental(self) -> bool:
        return self.affected is not None and self.composed is not None

    @property
    def scope(self) -> str:
        return self.target.scope(self.name)

    @property
    def fills(self) -> str | None:
        """The table in which other rules can read this one's rows."""
        return None if self.target.in_cdm else str(self.target)

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.values, *(reference.column for reference in self.references))

    def problem(self, message: str, column: str = "") -> Problem:
        """At the row that gives this column, else at the PRIMARY row."""
        rows = [place.row for place in self.places if column and place.column == column]
        primary = self.queries.select.clauses[0].row
        assert primary
        return replace(rows[0] if rows else replace(primary, where=f"rule {self.name}"), message=message)

    def row_at(self, query: Query, position: int) -> Problem:
        """The row behind a character of one of the rule's queries, counted from 1. 0 is none in particular."""
        found, offset = Term(()), 0
        for term in query.terms:
            if offset < position:
                found = term
            offset += len(term.text())
        return found.row or self.problem("", found.output)


@dataclass(frozen=True)
class Decision:
    """A manual link or split of two patients, each as a partner's name and a key."""

    is_link: bool
    patients: tuple[tuple[str, str], ...] = field(repr=False)
    place: Problem
