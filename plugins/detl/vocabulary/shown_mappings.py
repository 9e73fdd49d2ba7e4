"""A site's mappings as rows of source_to_concept_map and concept_relationship, for ATLAS and an export's receiver."""

from collections.abc import Iterable, Sequence

from detl.db.session import Db
from detl.db.sql import ident, template


def show(db: Db, cdm: str, partner: str, rows: Iterable[Sequence[object]]) -> None:
    """Within a publish. The rows are those of detl.mapping, without the partner."""
    had = db.run("DELETE FROM detl.mapping WHERE partner = %s", [partner])
    if (given := [(partner, *row) for row in rows]) or had:
        db.copy("detl.mapping", given)
        db.run(template("vocabulary/show_mappings", cdm=ident(cdm)))
