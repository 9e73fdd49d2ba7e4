"""From a failed quality check back to the partners, rules and source records of its rows."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from psycopg.errors import InsufficientPrivilege, LockNotAvailable

from detl.authoring.tracing.fates import row_fates
from detl.authoring.tracing.history import looking_back
from detl.db.connections import Connections
from detl.db.session import Db
from detl.db.sql import ident, literal, template
from detl.engine.runs.file_labels import Labels
from detl.errors import DetlError
from detl.model.rules import DERIVED_RULE
from detl.pipeline.setup import Setup
from detl.project.folder import Project
from detl.reports.quality.checks import Check
from detl.reports.quality.measures import all_of, measure
from detl.reports.reading import FoundCdm
from detl.state import provenance
from detl.state.runs import Runs

_EXAMPLES = 5


@dataclass(frozen=True)
class Example:
    id: int | None
    file: str = ""  # empty where its record cannot be told
    line: int | None = None


@dataclass(frozen=True)
class Violators:
    table: str
    partner: str | None  # None: detl did not write them
    rule: str | None  # None: nor did a rule
    rows: int
    since: int | None  # the partner's run that wrote the oldest
    examples: Sequence[Example]


def trace_check(project: Project, connections: Connections, db: Db, check: Check) -> list[Violators]:
    """As the CDM is now. Reads the check's whole table."""
    cdm = FoundCdm.read(db, project.settings)
    found = measure(cdm, check) if cdm.has(check.table, check.field) else None
    if not (found and cdm.has(found.table, "detl_key") and cdm.rows(found.table) == ident(cdm.schema, found.table)):
        return []
    key = cdm.standard[found.table].key or ("person_id" if cdm.has(found.table, "person_id") else None)
    parts = {"source": found.source(cdm), "violates": all_of(found.among, found.violated), "most": _EXAMPLES}
    groups = db.all(template("authoring/violators", id=f"t.{ident(key)}" if key else "NULL::bigint", **parts))
    return [
        Violators(
            found.table,
            each.partner,
            None if each.rule == DERIVED_RULE else each.rule,
            each.rows,
            _own_run(db, each.partner, each.since) if each.partner else None,
            _examples(project, connections, db, each),
        )
        for each in groups
    ]


def _own_run(db: Db, partner: str, run: int) -> int | None:
    """Through linkage, another partner's run can write its rows. Then it is its last run before that."""
    when = provenance.published_at(db, run, partner)
    return Runs(db, partner).published_by(when) if when else None


def _examples(project: Project, connections: Connections, db: Db, group: Any) -> list[Example]:
    """Without their records if the partner's files are faulty, or its tables are in use or closed to this user."""
    if group.partner and group.rule != DERIVED_RULE:
        with suppress(DetlError, LockNotAvailable, InsufficientPrivilege):
            return _with_records(Setup.of(project, group.partner, connections), db, group)
    return [Example(id_) for id_ in group.ids]


def _with_records(setup: Setup, db: Db, group: Any) -> list[Example]:
    with looking_back(setup, db) as history:
        rule = next((each for each in history.rules if each.name == group.rule and history.is_published(each)), None)
        keys = ", ".join(literal(str(key)) for key in group.keys)
        fates = row_fates(history.run, rule, f"_key IN ({keys})") if rule else []
        labels = Labels.of(db, group.partner, setup.source.listing).labels
    origins = {stored.id: fate.origin for fate in fates for stored in fate.stored if fate.origin}
    return [
        Example(id_, labels.get(found.file, found.file), found.line) if (found := origins.get(id_)) else Example(id_)
        for id_ in group.ids
    ]
