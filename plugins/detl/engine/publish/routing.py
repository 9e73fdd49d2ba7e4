"""A row for each standard concept and value of an event's code, and the table that each goes to."""

from collections.abc import Collection, Sequence

from detl.cdm.events import EVENTS, OTHER_EVENTS, main_concept
from detl.db.sql import ident, literal, template
from detl.engine.compute.picking import DISPUTED
from detl.engine.publish.scopes import Scope
from detl.engine.runs.run import Run
from detl.engine.targets.destinations import Destination
from detl.model.rules import Target


def multiplied(scope: Scope, rows: str) -> str:
    main = scope.target and scope.target.in_cdm and main_concept(scope.target.table)
    return template(
        "publish/multiplied",
        rows=rows,
        named=f"r.{ident(main)}" if main else "NULL::bigint",
        may_have_more=any({"_more_concepts", "_values"}.intersection(rule.extras) for rule in scope.rules),
    )


def routed(run: Run, scope: Scope, destinations: Sequence[Destination], given: Collection[str], rows: str) -> str:
    """The rows with `_table` and `_concept`."""
    if scope.target != Target("stem"):
        return f"SELECT 0 AS _table, r._named AS _concept, r.* FROM {rows} AS r"

    def value(name: str, type_: str) -> str:
        return f"r.{name}" if name in given else f"NULL::{type_}"

    with_values = (str(index) for index, each in enumerate(destinations) if "value_as_number" in each.table.columns)
    return template(
        "publish/routed",
        rows=rows,
        cases=" ".join(f"WHEN '{event.domain.lower()}' THEN {index}" for index, event in enumerate(EVENTS)),
        otherwise=[event.name for event in EVENTS].index(OTHER_EVENTS),
        concept=run.real("concept"),
        with_values=", ".join(with_values),
        is_disputed=literal(f"(?n)^(value_\\w+|operator_concept_id) is left out: {DISPUTED}"),
        value_concept=value("value_as_concept_id", "bigint"),
        number=value("value_as_number", "numeric"),
        operator=value("operator_concept_id", "bigint"),
        text=f"coalesce({value('value_as_string', 'text')}, {value('value_source_value', 'text')})",
    )
