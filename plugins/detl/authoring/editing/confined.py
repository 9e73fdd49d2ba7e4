"""The first rows of a draft rule, from one statement that can read no identifier and no other partner's data.

The role that runs it keeps no right but to read the vocabulary. It gets the partner's views in a transaction that is
rolled back, so no other preview ever sees them.
"""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import timedelta

import psycopg

from detl.authoring.editing import stand_ins
from detl.cdm.tables import VOCABULARY
from detl.db.session import Db, is_passing
from detl.db.sql import ident, template
from detl.engine.compute import work
from detl.engine.runs import extract_dates
from detl.engine.runs.run import Run, onlooker
from detl.engine.targets import destinations
from detl.engine.warehouse.scratch import scratch_partner
from detl.errors import DetlError
from detl.model.rules import CompiledRule
from detl.model.windows import Request
from detl.pipeline import starting, steps
from detl.pipeline.setup import Setup
from detl.rules.plan import Plan
from detl.rules.sheets.rule import mentions

ROLE = "detl_preview"
ROWS, SECONDS = 100, 10

_LONGEST = 200  # characters of a cell


@dataclass(frozen=True)
class Sample:
    rule: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str | None]]
    has_more: bool
    concepts: dict[str, str]  # the names of those in the rows, by id
    stand_ins: Sequence[str]  # the columns, as table.column, whose values the rule did not see


def sample(saved: Setup, draft: Setup, db: Db, name: str) -> Sample:
    """As the rule yields them: before duplicates are dropped and references resolved."""
    with _staged(saved, db, draft.plan.compiled(name).reads) as real:
        return _sample(saved, draft, real, name)


@contextmanager
def _staged(saved: Setup, db: Db, tables: Sequence[str]) -> Iterator[Run]:
    """Files whose table no run has staged yet are read for this preview alone. No rule runs for that."""
    real = onlooker(db, saved.project.settings, saved.partner)
    lacking = db.missing(real.own(table) for table in tables if table in saved.plan.names.staged)
    if not (lacking and saved.partner.source.reads_folder):
        yield real
        return
    checks = saved.partner.validation.model_copy(update={"orphan": "off"})  # only some tables are read
    with scratch_partner(db, real.settings, saved.partner.model_copy(update={"validation": checks})) as partner:
        copy = replace(saved, partner=partner)
        types = tuple(table for table in tables if table in copy.source.types)
        run = starting.begin(copy, db, "preview", Request("bulk", types=types), timedelta(0))
        assert run
        steps.validate(copy, run, allow_deletes=True)
        yield run


def _sample(saved: Setup, draft: Setup, real: Run, name: str) -> Sample:
    db = real.db
    partner = saved.partner.model_copy(update={"name": f"$preview{uuid.uuid4().hex[:12]}"})
    names = replace(draft, partner=partner, stands_for=saved.partner.name).plan.names
    plan, scratch = Plan(stand_ins.in_names(names)), replace(real, partner=partner)
    rule = plan.compiled(name)
    _prepare_role(real)
    with db.rolled_back():
        db.run(f"CREATE SCHEMA {ident(scratch.schema)}")
        replaced = stand_ins.create(saved, draft, real, scratch.schema, rule.reads)
        work.store_constants(scratch, rule.constants)
        columns, statement = _statement(scratch, rule)
        extract_dates.localize(real)
        db.run(template("authoring/confine", schema=ident(scratch.schema), role=ROLE, rows=ROWS + 1, seconds=SECONDS))
        rows = _rows(scratch, statement)
    used = [each for each in replaced if mentions(plan.rules[name], each.rpartition(".")[2])]
    return Sample(name, columns, rows[:ROWS], len(rows) > ROWS, _concepts(real, columns, rows), used)


def _prepare_role(run: Run) -> None:
    db = run.db
    if not db.value("SELECT pg_has_role(to_regrole(%s), 'USAGE')", [ROLE]):
        db.objection(f"CREATE ROLE {ROLE}")
        if db.objection(f"GRANT {ROLE} TO CURRENT_USER"):
            raise DetlError(
                "Previews run under a database role of their own, which this database user may not make. Ask an "
                f"administrator to run: CREATE ROLE {ROLE}; GRANT {ROLE} TO {ident(db.value('SELECT current_user'))};"
            )
    tables = ["detl.code", *map(run.real, (*VOCABULARY, "source_to_concept_map"))]
    if not db.value("SELECT bool_and(has_table_privilege(%s, t, 'SELECT')) FROM unnest(%s::text[]) t", [ROLE, tables]):
        with db.transaction():
            db.lock(ROLE)
            db.run(f"GRANT USAGE ON SCHEMA detl, {ident(run.settings.cdm_schema)} TO {ROLE}")
            db.run(f"GRANT SELECT ON {', '.join(tables)} TO {ROLE}")


def _statement(run: Run, rule: CompiledRule) -> tuple[list[str], str]:
    known = destinations.work_columns(run, rule.target)
    outputs = {
        "(line)": "detl.line_of(r._record, r._line)",
        **{c: f"r.{ident(c)}" + (f"::{known[c].base_type}" if c in known else "") for c in rule.values},
        **{each.column: f"r.{ident(each.column)}" for each in rule.references},
        "(key)": "r._key",
    }
    cells = ", ".join(f"left({sql}::text, {_LONGEST})" for sql in outputs.values())
    return list(outputs), f"SELECT ARRAY[{cells}] FROM (\n{rule.select}\n) AS r LIMIT {ROWS + 1}"


def _rows(run: Run, statement: str) -> list[list[str | None]]:
    """The server's own words can be shown, since they can quote only what the rows would show."""
    try:
        return run.db.column(f"SELECT {run.own('rows_of')}(%s)", [statement])
    except psycopg.errors.QueryCanceled:
        raise DetlError(f"The preview took more than {SECONDS} seconds. `detl preview` has no such limit.") from None
    except psycopg.errors.InsufficientPrivilege as error:
        reason = error.diag.message_primary
        raise DetlError(f"A preview reads only the partner's staging and the vocabulary: {reason}.") from None
    except psycopg.Error as error:
        if is_passing(error):
            raise
        raise DetlError(f"The rule failed: {error.diag.message_primary}.") from None


def _concepts(run: Run, columns: Sequence[str], rows: Sequence[Sequence[str | None]]) -> dict[str, str]:
    ids = set()
    for name, cell in (pair for row in rows for pair in zip(columns, row, strict=False)):
        with suppress(ValueError):
            ids.add(int(cell or 0) if name.endswith("concept_id") else 0)
    query = f"SELECT concept_id::text, concept_name FROM {run.real('concept')} WHERE concept_id = ANY(%s::integer[])"
    return dict(run.db.all(query, [[id_ for id_ in ids if 0 < id_ < 2**31]]))
