"""A rule's translated cells, put together as the statements that the engine runs."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count

from detl.db.sql import ident
from detl.model.rules import EXTRACT_DATE, Place, Query, TableUse, Term
from detl.rules.sheets.rule import RuleRow
from detl.rules.sql.expression import NAME
from detl.rules.sql.joins import Relation
from detl.rules.sql.lookups import Lookup
from detl.rules.sql.names import Found

_ALIAS = re.compile(rf"\s+(?:as\s+)?({NAME})", re.IGNORECASE)


@dataclass(frozen=True)
class Fragment:
    sql: str
    row: RuleRow
    column: str = ""  # of a VALUE row


@dataclass(frozen=True)
class Statements:
    outputs: Mapping[str, Fragment]
    relations: Sequence[Relation]
    lookups: Mapping[Lookup, RuleRow]
    conditions: Sequence[Fragment]
    tables: Sequence[Found]  # all that these read

    def select(self) -> Query:
        outputs: list[Fragment] = []
        for name in sorted(self.outputs, key=lambda name: name.startswith("_")):
            start, each = "," if outputs else "SELECT", self.outputs[name]
            outputs.append(Fragment(f"{start}\n    {each.sql} AS {ident(name)}", each.row, name))
        where = (Fragment(f"{'  AND' if n else 'WHERE'} {c.sql}", c.row) for n, c in enumerate(self.conditions))
        return self._query(outputs, [*self._joins(), *where])

    def places(self, select: Query) -> Iterator[Place]:
        offset = 0
        for term in select.terms:
            assert term.row
            yield Place(offset, term.row, self.outputs[term.output].column if term.output else "")
            offset += len(term.text())

    def failed_condition(self) -> Query:
        record = self.outputs["_record"]
        cases = " ".join(f"WHEN {each.sql} IS NOT TRUE THEN {n}" for n, each in enumerate(self.conditions, 1))
        outputs = Fragment(f"SELECT {record.sql} AS _record, CASE {cases} END AS _condition", record.row)
        joins = self._joins()
        looks_up = any(f"{lookup.vocabulary}." in cases for lookup in self.lookups)
        return self._query([outputs], joins if looks_up else joins[: len(self.relations)])

    def all_keys(self, lookups: Iterable[Lookup]) -> Query:
        """`lookups` are those of the key."""
        key, record = self.outputs["_key"], self.outputs["_record"]
        joins = [Fragment(r.clause("LEFT JOIN" if r.row.type == "JOIN" else ""), r.row) for r in self.relations]
        joins += [Fragment(lookup.joins, key.row) for lookup in lookups]
        return self._query([Fragment(f"SELECT {key.sql} AS _key, {record.sql} AS _record", key.row)], joins)

    def dated_outputs(self) -> list[str]:
        """Those that depend on the extract date. Empty also where that decides which rows there are."""
        if any(EXTRACT_DATE in each.sql for each in (*self._joins(), *self.conditions)):
            return []
        return [name for name, each in self.outputs.items() if EXTRACT_DATE in each.sql]

    def outdated(self, former: Mapping[str, Fragment]) -> str:
        """`former` has the outputs as the former extract date gives them."""
        now, then = (", ".join(each[name].sql for name in self.dated_outputs()) for each in (self.outputs, former))
        kept = " AND ".join(each.sql for each in self.conditions) or "true"
        where = f"WHERE ({kept}) AND ROW({now}) IS DISTINCT FROM ROW({then})"
        return "\n".join([f"SELECT {self.outputs['_record'].sql}", *(each.sql for each in self._joins()), where])

    def _joins(self) -> list[Fragment]:
        tables = [Fragment(each.clause(), each.row) for each in self.relations]
        return tables + [Fragment(lookup.joins, row) for lookup, row in self.lookups.items()]

    def _query(self, outputs: Iterable[Fragment], clauses: Iterable[Fragment]) -> Query:
        numbers = count()
        return Query(
            tuple(Term(tuple(self._words(each.sql, numbers)), each.row.place, each.column) for each in outputs),
            tuple(Term(tuple(self._words(f"\n{each.sql}", numbers)), each.row.place) for each in clauses),
        )

    def _words(self, sql: str, numbers: Iterator[int]) -> Iterator[str | TableUse]:
        """An author's own queries read tables too, so all are told by the full names that translation gave them."""
        tables, start = {each.sql: each for each in self.tables}, 0
        for match in re.finditer("|".join(map(re.escape, tables)), sql) if tables else ():
            if alias := _ALIAS.match(sql, match.end()):
                yield sql[start : match.start()]
                yield TableUse(tables[match[0]].schema, tables[match[0]].name, alias[1], next(numbers))
                start = match.end()
        yield sql[start:]
