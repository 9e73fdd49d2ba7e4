"""The CDM's person and death rows: of those that a person's patients give, the one of the partner that goes first."""

from collections.abc import Sequence

from detl.cdm.tables import LINEAGE
from detl.sql import ident, idents, literal, template
from detl.warehouse import given
from detl.warehouse.model import CompiledRule
from detl.warehouse.targets import Destination, cdm_table
from detl.warehouse.writing import Writer, refusing

_SAME = "t.person_id = r.person_id AND t.detl_partner IS NOT NULL"
_LINEAGE = {column.name: f"r.{column.name}" for column in LINEAGE if column.name != "detl_run"}


def elect(writer: Writer, name: str, rules: Sequence[CompiledRule]) -> None:
    """For the persons of the patients that this publish has touched so far."""
    run, db = writer.run, writer.db
    db.run("ANALYZE pg_temp.patients")
    if not db.temp("electing", template("linkage/electing")):
        return
    ranks = f"ARRAY[{', '.join(map(literal, run.settings.linkage.precedence))}]::text[]"
    db.temp("candidates", template("linkage/candidates", given=given.table(run, name), precedence=ranks))
    for trait in ("gender", "race", "ethnicity") if name == "person" else ():
        db.run(template("linkage/known_trait", trait=trait))
    table = cdm_table(run, name)
    destination = Destination(table, {c: f"r.{ident(c)}" for c in table.columns}).with_lineage(**_LINEAGE)
    columns = idents(column for column in destination.values if column != "person_id")
    db.temp("elected", template("linkage/elected", table=destination.sql, columns=columns))
    gone = "(SELECT person_id FROM pg_temp.electing EXCEPT SELECT person_id FROM pg_temp.elected)"
    if name == "person":
        db.run(template("linkage/doomed", person=destination.sql, gone=gone))
    else:
        writer.delete(table, gone, _SAME)
    with refusing(destination, [rule for rule in rules if rule.scope == name]):
        writer.update(destination, "(SELECT * FROM pg_temp.elected WHERE _exists)", _SAME)
        writer.insert(destination, "pg_temp.elected AS r WHERE NOT _exists")
