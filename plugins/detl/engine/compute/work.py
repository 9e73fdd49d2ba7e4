"""The rule step: bringing a rule's work table up to date with the tables that it reads."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import date

import psycopg

from detl.db.session import is_passing
from detl.db.sql import fingerprint, ident, literal, template
from detl.db.temporary import KeyTable
from detl.engine.compute import failures, left_out
from detl.engine.compute.keys import NO_KEY, key_hash
from detl.engine.runs import extract_dates
from detl.engine.runs.run import Run
from detl.engine.stage.own_tables import is_much
from detl.engine.targets import destinations
from detl.model.partner_tables import left_out_table, touched_table, work_table
from detl.model.rules import EXTRACT_DATE, CompiledRule, ConstantTable, Query, Term
from detl.state.versions import StagedState, WorkState, can_follow, versions

_DIRTY = KeyTable("dirty", _record="bigint")  # the PRIMARY records that are computed again
_TOUCHED = "_key uuid, _record bigint, _more integer"
_EXCHANGED = "_key, _record, _kept, sha256(convert_to((w.*)::text, 'UTF8')) AS digest"
_OUTSIDE, _DAY = "$run", "$day"  # inputs that are no tables


def compute(run: Run, rule: CompiledRule, vocabulary: str, *, is_intact: bool) -> WorkState:
    """Its constant tables must be stored. `is_intact`: its table is known to have kept its rows."""
    with run.db.transaction():
        run.db.lock(f"work {run.own(rule.name)}")
        extract_dates.localize(run)
        state = _Work(run, rule, vocabulary).update(is_intact)
        run.db.run("SET LOCAL TimeZone = 'UTC'")
    return state


def has_seen(
    run: Run, rule: CompiledRule, vocabulary: str, state: WorkState | None, staged: Mapping[str, StagedState]
) -> bool:
    """Whether it was last computed as it is now, from all that matters of the tables as they are now."""
    if not (state and all(table in staged for table in rule.reads)):
        return False
    read = {table: staged[table] for table in rule.reads}
    is_current = _stays_empty(rule, state, read) or state.inputs == _inputs(run, rule, read)
    return is_current and state.fingerprint == _made_by(run, rule, typed_select(run, rule), vocabulary)


def _stays_empty(rule: CompiledRule, state: WorkState, read: Mapping[str, StagedState]) -> bool:
    """While a staging table has no records, changes in the tables that are joined to it are of no account."""
    if not (rule.is_incremental and rule.primary and _can_follow(state, read)):
        return False
    primary = read[rule.primary]
    return state.inputs[rule.primary] == primary.version and not (primary.records or primary.inputs or state.row_count)


def _can_follow(state: WorkState, read: Mapping[str, StagedState]) -> bool:
    return can_follow({table: version for table, version in state.inputs.items() if table != _DAY}, read)


def intact(run: Run, states: Mapping[str, WorkState]) -> list[str]:
    """Of some rules, those whose tables have kept their rows. A loss must not read as records that were deleted."""
    names = {rule: (run.own(work_table(rule)), run.own(touched_table(rule))) for rule in states}
    published, checks = run.state.scopes.published_versions(), []
    missing = run.db.missing(table for tables in names.values() for table in tables)
    for rule, (table, _) in ((rule, tables) for rule, tables in names.items() if not missing.intersection(tables)):
        rows = states[rule].row_count
        if published.get(rule, 0) >= states[rule].replaced:
            checks.append(f"SELECT {literal(rule)} WHERE EXISTS (SELECT FROM {table}) = {bool(rows)}")
        else:
            checks.append(f"SELECT {literal(rule)} FROM {table} HAVING count(*) = {rows}")
    return run.db.column(" UNION ALL ".join(checks)) if checks else []


def _made_by(run: Run, rule: CompiledRule, select: Query, vocabulary: str) -> str:
    constants = [each.digest for each in rule.constants]
    around = (rule.uses_vocabulary and vocabulary, run.partner.zone, _TOUCHED)
    return fingerprint(select.text(), rule.all_keys, constants, *around)


def _inputs(run: Run, rule: CompiledRule, read: Mapping[str, StagedState]) -> dict[str, int]:
    day = {_DAY: extract_dates.of(run).toordinal()} if EXTRACT_DATE in rule.select else {}
    return versions(read) | ({_OUTSIDE: run.id} if rule.outside else {}) | day


def has_rows(run: Run, rule: CompiledRule) -> bool:
    state = run.state.work.get(rule.name)
    return bool(state and state.row_count)


def drop(run: Run, rule: str) -> None:
    tables = (run.own(name(rule)) for name in (work_table, touched_table, left_out_table))
    run.db.run(f"DROP TABLE IF EXISTS {', '.join(tables)}")
    run.state.work.delete(rule)


def typed_select(run: Run, rule: CompiledRule, more: Mapping[str, str] | None = None) -> Query:
    """The rows of the work table, and `more` expressions over the rule's FROM clause, by name.

    Casts neither cut nor overflow: publish rejects the rows that do not fit.
    """
    known, select, more = destinations.work_columns(run, rule.target), rule.queries.select, more or {}
    casts = {name: f"::{column.base_type}" for name, column in known.items()}
    outputs = {name: f"r.{ident(name)}{casts.get(name, '')}" for name in (*rule.values, *more)}
    outputs |= {each.column: key_hash(run, "row_key", each.column, each.scope) for each in rule.references}
    key = f"coalesce({key_hash(run, 'row_key', '_key', rule.scope)}, {NO_KEY})"
    own = [f"r._order{number}" for number in range(1, len(rule.order) + 1)]
    own += [f"r.{name}" for name in rule.extras if name != "_keys"]
    if "_keys" in rule.extras:
        own.append(f"{key_hash(run, 'row_keys', '_keys', rule.scope)} AS _keys")
    before = (
        Term((f"SELECT {key} AS _key,\ncoalesce(r._record, 0) AS _record, r._line, true AS _kept",)),
        *(Term((f",\n{sql} AS {ident(column)}",), output=column) for column, sql in outputs.items()),
        Term((*(f",\n{sql}" for sql in own), "\nFROM (\n")),
    )
    added = (Term((f",\n    {sql} AS {ident(name)}",)) for name, sql in more.items())
    return replace(select, before=before, outputs=(*select.outputs, *added), after="\n) AS r")


class _Work:
    def __init__(self, run: Run, rule: CompiledRule, vocabulary: str) -> None:
        self.run, self.db, self.rule = run, run.db, rule
        self.table, self.touched = run.own(work_table(rule.name)), run.own(touched_table(rule.name))
        self.select, self.all_keys = typed_select(run, rule), rule.queries.all_keys
        self.left_out: Counter[str] = Counter()
        self.differs = True  # from the rows that the table held before
        self.made_by = _made_by(run, rule, self.select, vocabulary)
        self.read = run.state.staged.of(rule.reads)
        self.inputs = _inputs(run, rule, self.read)

    def update(self, is_intact: bool) -> WorkState:
        name, state = self.rule.name, self.run.state.work.get(self.rule.name)
        if state and state.fingerprint == self.made_by and (is_intact or intact(self.run, {name: state})):
            if state.inputs == self.inputs:  # another task has done it meanwhile
                return state
            changed = [table for table, version in self.inputs.items() if state.inputs.get(table) != version]
            if _can_follow(state, self.read) and (counts := self._try_changes(changed, state)):
                return self._record(counts, state)
            self.differs = True
        counts = self._whole()
        self.left_out = left_out.replace(self.run, self.rule, self._lacking(counts), is_all=not counts["records"])
        return self._record(counts, None)

    def _lacking(self, counts: Counter[str]) -> int:
        """The number of records that give no row."""
        return self.read[self.rule.primary].records - counts["records"] if self.rule.primary else 0

    def _whole(self) -> Counter[str]:
        self.db.run(f"DROP TABLE IF EXISTS {self.table}, {self.touched}; CREATE TABLE {self.touched} ({_TOUCHED})")
        primary = self.read.get(self.rule.primary or "")
        is_empty = primary and not primary.records and self.rule.is_incremental
        is_empty = is_empty and not self.db.has_rows(self.run.own(self.rule.primary or ""))
        ending = "\nWITH NO DATA" if is_empty else ""  # such a query is checked, but not planned
        if error := self.db.objection(f"CREATE TABLE {self.table} AS {self.select.text()}{ending}"):
            raise failures.refusal(self.run, self.rule, self.select, error)
        if is_empty:
            return Counter()
        self.db.run(f"ANALYZE {self.table}")
        if self.all_keys and (error := self.db.objection(self._dropped_keys(self.all_keys.text(), self.table))):
            raise failures.key_refusal(self.run, self.rule, self.all_keys, error)
        return Counter(self.db.one(template("compute/census", work=self.table))._asdict())

    def _try_changes(self, changed: list[str], state: WorkState) -> Counter[str] | None:
        """None where all must be computed. An old version of a row may break an expression that the new one suits."""
        try:
            with self.db.transaction(), self.db.for_few_rows():
                return self._changes(changed, state)
        except psycopg.Error as error:
            if is_passing(error):
                raise
            return None

    def _changes(self, changed: list[str], state: WorkState) -> Counter[str] | None:
        """Only keys whose rows differ count as touched, so that a change that a rule ignores goes no further."""
        is_whole = not self.rule.is_incremental or (_DAY in changed and not self.rule.outdated)
        ways = None if is_whole else self.rule.affected
        among = "true"
        affected = [f"({statement})" for table, statement in ways or () if table in changed]
        if ways and _DAY in changed:
            former = date.fromordinal(state.inputs[_DAY]).isoformat()
            self.db.run("SELECT set_config('detl.former_extract_date', %s, true)", [former])
            affected.append(f"({self.rule.outdated})")
        if affected:
            dirty = _DIRTY.fill(self.db, f"SELECT DISTINCT _record FROM ({' UNION ALL '.join(affected)}) AS affected")
            if is_much(dirty.rows, self.read[self.rule.primary or ""].records):
                return None
            among, self.differs = f"_record IN (TABLE {dirty})", bool(dirty.rows)
        counts = Counter(rows=state.row_count, kept=state.kept, records=state.records)
        self.left_out = Counter(state.left_out)
        if not self.differs:
            return counts
        dropped = self.all_keys and self._dropped_keys(self.all_keys.for_records(among), '"come$"')
        exchange = template(
            "compute/exchange",
            work=self.table,
            touched=self.touched,
            among=among,
            select=self.select.for_records(among),
            dropped=f"{dropped} RETURNING {_EXCHANGED}" if dropped else 'SELECT * FROM "come$" WHERE false',
            exchanged=_EXCHANGED,
        )
        change = self.db.one(exchange)._asdict()
        self.differs = change.pop("differs")
        counts.update(change)
        self.left_out = left_out.update(self.run, self.rule, among, self.left_out, self._lacking(counts))
        return counts

    def _dropped_keys(self, all_keys: str, kept: str) -> str:
        """A statement that adds a row for each key of a record that has none among the `kept` ones."""
        key = key_hash(self.run, "row_key", "_key", self.rule.scope)
        return (
            f"INSERT INTO {self.table} AS w (_key, _record, _kept) SELECT DISTINCT _key, _record, false "
            f"FROM (SELECT {key} AS _key, r._record FROM ({all_keys}) AS r) AS k "
            f"WHERE _key IS NOT NULL AND _record IS NOT NULL "
            f"AND NOT EXISTS (SELECT FROM {kept} AS kept WHERE kept._record = k._record AND kept._key = k._key)"
        )

    def _record(self, counts: Counter[str], before: WorkState | None) -> WorkState:
        """`before` is the state that the touched keys lead from, if the table was not replaced."""
        work = self.run.state.work
        version = before.version if before and not self.differs else work.next_version()
        made = (self.made_by, version, before.replaced if before else version, self.inputs)
        state = WorkState(*made, counts["records"], counts["rows"], counts["kept"], +self.left_out)
        work.save(self.rule.name, state)
        return state


def store_constants(run: Run, constants: Collection[ConstantTable]) -> None:
    def outdated(among: Collection[ConstantTable]) -> list[ConstantTable]:
        stored = (f"obj_description(to_regclass({literal(run.own(each.name))}), 'pg_class')" for each in among)
        digests = run.db.value(f"SELECT ARRAY[{', '.join(stored)}]") if among else ()
        return [each for each, digest in zip(among, digests, strict=True) if digest != each.digest]

    for constant in outdated(constants):
        table = run.own(constant.name)
        with run.db.transaction():
            run.db.lock(f"constant {table}")
            if outdated([constant]):
                run.db.run(f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} ({constant.definition})")
                run.db.copy(table, constant.rows)
                run.db.run(f"COMMENT ON TABLE {table} IS '{constant.digest}'; ANALYZE {table}")
