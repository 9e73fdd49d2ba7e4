"""Counting for checks: per table, one scan of its rows and one of its combinations of concepts and source values."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import psycopg

from detl.db.session import Db, described, is_passing
from detl.db.sql import fingerprint, ident, idents, literal, template
from detl.reports.quality.checks import Check
from detl.reports.quality.measures import Lookup, Measure, all_of, measure
from detl.reports.quality.results import Result
from detl.reports.reading import FoundCdm

Totals = Counter[str]  # by the name of a count

# Within a publish, tables may have neither statistics nor indexes yet, and a nested loop could take hours. The planner
# expects far more groups than there are, and would sort for them. The joins are all lookups, and need no ordering.
PLANNING = "SET LOCAL enable_nestloop = off; SET LOCAL enable_sort = off; SET LOCAL join_collapse_limit = 1"

# The checks that an empty column can fail, or that do not see all that a mistyped one holds.
_JUDGE_EMPTY_COLUMNS = ("isRequired", "measureValueCompleteness", "cdmDatatype")


@dataclass(frozen=True)
class Count:
    """The rows that meet a condition. Those of two sets of rows add up, which lets counts be kept up to date."""

    table: str
    where: str
    is_of_combinations: bool = False
    distinct: str = ""  # the rows are counted for each value of this column, and the total is that of the values
    until: str = ""  # the rows are counted for each such day, and only before it

    @cached_property
    def name(self) -> str:
        return fingerprint(*vars(self).values())[:16]


@dataclass(frozen=True)
class Scan:
    """Checks that one statement counts for."""

    cdm: FoundCdm
    measures: Mapping[Check, Measure]

    @property
    def table(self) -> str:
        return next(iter(self.measures.values())).table

    @cached_property
    def lookups(self) -> list[Lookup]:
        return list(dict.fromkeys(each.lookup for each in self.measures.values() if each.lookup))

    def of_whole_table(self, partner: str | None = None) -> str:
        joins = (each.join(each.select(self.cdm.rows)) for each in self.lookups)
        return self.query(self.cdm.rows(self.table), joins, partner)

    def query(self, rows: str, joins: Iterable[str], partner: str | None, weight: str = "1") -> str:
        """For rows like those of detl.quality_tally. `weight` is what each of the `rows` counts as."""
        cdm, measures = self.cdm, self.measures.values()
        owner = "t.detl_partner" if cdm.has(self.table, "detl_partner") else "NULL::text"
        source = f"{rows} AS t {' '.join(joins)} WHERE {cdm.owned(self.table, partner)}"
        if not (columns := _once(column for each in measures for column in each.reads)):
            return self._counting(source, owner, weight)
        joins = _once(each.concept_join("used") for each in measures)
        return template(
            "reports/quality/combinations",
            owner=owner,
            columns=idents(columns),
            weight=weight,
            source=source,
            ids=idents(_once(each.concept for each in measures)),
            concepts=cdm.rows("concept"),
            # An array is looked up in the index. Without one, it would be searched for every concept.
            is_used="= ANY(ARRAY(TABLE ids))" if cdm.is_key("concept", "concept_id") else "IN (TABLE ids)",
            counting=self._counting(f"combinations AS t {' '.join(joins)}", "t.owner", "t.n"),
        )

    def _counting(self, source: str, owner: str, weight: str) -> str:
        wanted = [count for check, found in self.measures.items() for count in _counts(check, found)]
        wanted += [count for each in self.lookups for count in hits_and_misses(self.table, each)]
        counts = list(dict.fromkeys(wanted))
        # An empty value counts as one.
        hashed = "hashtextextended(coalesce(t.{}::text, '') COLLATE \"C\", 0)"
        values = [each.distinct and hashed.format(each.distinct) for each in counts]
        days = [each.until and f"CASE WHEN {each.where} THEN {each.until} END" for each in counts]
        return template(
            "reports/quality/counting",
            owner=owner,
            names=literal(" ".join(each.name for each in counts)),
            values=", ".join(value or "NULL" for value in values),
            days=", ".join(day or "NULL" for day in days),
            sums=", ".join(f"sum({weight}) FILTER (WHERE {each.where})" for each in counts),
            source=source,
            groups=", ".join(_once(["1", *values, *days])),
        )


def scans(cdm: FoundCdm, checks: Iterable[Check]) -> list[Scan]:
    grouped: defaultdict[tuple[str, bool], dict[Check, Measure]] = defaultdict(dict)
    for check in checks:
        if cdm.has(check.table, check.field) and (found := measure(cdm, check)):
            grouped[found.table, bool(found.reads)][check] = found
    return [Scan(cdm, measures) for measures in grouped.values()]


def hits_and_misses(table: str, lookup: Lookup) -> tuple[Count, Count]:
    """The rows for which the lookup finds something, and those for which it looks in vain."""
    missed = f"t.{ident(lookup.column)} IS NOT NULL AND {lookup.alias}.id IS NULL"
    return Count(table, all_of(f"{lookup.alias}.id IS NOT NULL")), Count(table, all_of(missed))


def totals(db: Db, *queries: str) -> Totals:
    rows = " UNION ALL ".join(f"({query})" for query in queries)
    return Counter(dict(db.all(template("reports/quality/totals", rows=rows))))


def run_checks(db: Db, cdm: FoundCdm, checks: Sequence[Check], partner: str | None = None) -> list[Result]:
    """Reads whole tables. With a partner, only its rows are judged."""
    found = {result.check: result for scan in scans(cdm, checks) for result in _run(db, scan, partner)}
    return [found.get(check) or judge(cdm, check, Counter()) for check in checks]


def judge(cdm: FoundCdm, check: Check, counted: Totals) -> Result:
    is_there = cdm.has(check.table, check.field)
    if check.name != "cdmTable" and not cdm.has(check.table):
        return Result(check, not_applicable="The table is missing.")
    if not (found := measure(cdm, check)):
        return Result(check, int(not is_there), 1)
    if not is_there:
        return Result(check, not_applicable="The column is missing.")
    violated, among, *filled = (counted[each.name] for each in _counts(check, found))
    reason = "There are no such rows." if not among else "" if all(filled) else "The column is empty."
    return Result(check, 0 if reason else violated, among, reason)


def _run(db: Db, scan: Scan, partner: str | None) -> list[Result]:
    """A scan that fails is halved, until the checks that cannot run are found."""
    try:
        with db.rolled_back():
            db.run(PLANNING)
            counted = totals(db, scan.of_whole_table(partner))
    except psycopg.Error as error:
        if is_passing(error):
            raise
        if len(scan.measures) == 1:
            return [Result(check, error=described(error)) for check in scan.measures]
        items, half = list(scan.measures.items()), len(scan.measures) // 2
        halves = (Scan(scan.cdm, dict(part)) for part in (items[:half], items[half:]))
        return [result for each in halves for result in _run(db, each, partner)]
    return [judge(scan.cdm, check, counted) for check in scan.measures]


def _counts(check: Check, found: Measure) -> Iterator[Count]:
    """The violations, all that is judged, and, where it matters, the rows that have a value."""
    table, is_of_combinations = found.table, bool(found.reads)
    yield Count(table, all_of(found.among, found.violated), is_of_combinations, found.distinct, found.until)
    yield Count(table, all_of(found.among), is_of_combinations, found.distinct)
    if check.field and check.name not in _JUDGE_EMPTY_COLUMNS:
        yield Count(table, all_of(f"t.{ident(check.field)} IS NOT NULL"), is_of_combinations)


def _once(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, texts)))
