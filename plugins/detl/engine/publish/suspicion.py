"""What no single row shows: a column that holds identifiers throughout, and a row that is named after a patient."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from detl.cdm.events import LINKAGE, cdm_target
from detl.db.sql import ident, literal, template
from detl.engine.compute.keys import patient_hash
from detl.engine.publish.scopes import Scope
from detl.engine.runs.run import Run
from detl.engine.targets.destinations import real_table
from detl.model.ownership import Ownership
from detl.model.partner_tables import MARKS
from detl.model.rules import CompiledRule
from detl.state.pseudonym_key import MARKS_SALT


@dataclass(frozen=True)
class Suspicion:
    columns: tuple[tuple[int, str], ...] = ()  # each with its rule's place in the scope
    texts: tuple[str, ...] = ()


def marked_columns(run: Run, scope: Scope, ownership: Sequence[Ownership]) -> tuple[tuple[int, str], ...]:
    types = [emptiable(run, rule) if rule.origins else {} for rule in scope.rules]
    origins = {
        (index, name, origin)
        for index, rule in enumerate(scope.rules)
        for name, origin in rule.origins
        if name in types[index]
    }
    holding = _holding_marks(run, {origin for *_, origin in origins}, ownership)
    found = ((n, name) for n, name, origin in origins if origin in holding or name in scope.rules[n].suspected)
    return tuple(sorted(set(found)))


def emptiable(run: Run, rule: CompiledRule) -> dict[str, str]:
    """The columns that can be emptied, with their types."""
    is_cdm = rule.target.in_cdm
    table = cdm_target(rule.target.table, run.settings.cdm_version) if is_cdm else real_table(run, rule.target)
    columns = table.columns.values() if table and rule.target.table != LINKAGE else ()
    types = {each.name: each.base_type for each in columns if each.base_type == "text" or not each.required}
    return {
        name: type_ for name, type_ in types.items() if type_ in ("text", "numeric", "bigint") and name != "domain_id"
    }


def _holding_marks(run: Run, origins: Collection[str], ownership: Sequence[Ownership]) -> list[str]:
    """The first value that holds none ends the search."""
    queries = [
        template(
            "privacy/column_of_marks",
            name=literal(f"{each.table.name}.{name}"),
            value=f"nullif(r.{ident(name)}, '')" if type_ == "text" else f"trim_scale(r.{ident(name)})::text",
            is_text=type_ == "text",
            patient=next((patient_hash(run, column) for column in each.patient_columns), "NULL::uuid"),
            table=run.own(each.table.name),
            marks=run.own(MARKS),
            salt=MARKS_SALT,
        )
        for each in ownership
        for name, type_ in each.table.columns.items()
        if f"{each.table.name}.{name}" in origins and type_ in ("text", "bigint", "numeric")
    ]
    return run.db.column(" UNION ALL ".join(f"({each})" for each in queries)) if queries else []
