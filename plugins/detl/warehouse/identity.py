"""`identity: identifier`: a resource that comes back under a new logical id takes over its rows, and so their ids."""

from collections.abc import Sequence

from detl.sql import ident, literal, template
from detl.warehouse import staging_checks
from detl.warehouse.runs import Run
from detl.warehouse.scopes import Scope
from detl.warehouse.targets import Destination


def applies(run: Run, scope: Scope) -> bool:
    given = {column for rule in scope.rules for column in rule.values}
    is_keyed = bool(scope.target and scope.target.in_cdm) and scope.name != "death"
    return run.partner.identity == "identifier" and is_keyed and {"fhir_identifier", "fhir_logical_id"} <= given


def inherit_ids(run: Run, scope: Scope, destinations: Sequence[Destination]) -> None:
    """Changes the keys in the CDM and in the temporary tables `old` and `resolved`."""
    ours = f"t.detl_partner = {literal(run.partner.name)}"
    if scope.rule_name:
        ours += f" AND t.detl_rule = {literal(scope.rule_name)}"
    for index in run.db.column(
        "SELECT DISTINCT _table FROM pg_temp.resolved WHERE _loads AND fhir_identifier IS NOT NULL"
    ):
        destination = destinations[index]
        if not destination.table.key or "fhir_identifier" not in destination.values:
            continue
        concept = next((name for name, value in destination.values.items() if value == "r._concept"), "detl_n")
        parts = {"table": destination.sql, "id": ident(destination.table.key), "index": index, "ours": ours}
        run.db.temp("holders", template("publish/identifier_holders", concept=ident(concept), **parts))
        run.db.temp("heirs", template("publish/heirs"))
        run.db.run(template("publish/inherit", **parts))
        if scope.name == "person":
            run.db.run(template("publish/inherit_person", partner=literal(run.partner.name)))
        staging_checks.warn(
            run,
            "SELECT DISTINCT _record, _line FROM pg_temp.holders WHERE is_shared AND _record IS NOT NULL",
            "identifier",
            "another resource has the same identifier. They are kept apart, and do not keep their ids through a move.",
        )
