"""A site's mappings as rows of source_to_concept_map and concept_relationship, for ATLAS and an export's receiver."""

import logging
from collections.abc import Iterable, Sequence

from detl.db.session import Db
from detl.db.sql import ident, template

log = logging.getLogger("detl")

_MAY_WRITE = """
SELECT bool_and(coalesce(has_table_privilege(to_regclass(name), privilege), false))
FROM unnest(%s::text[]) AS name, unnest(ARRAY['INSERT', 'DELETE']) AS privilege
"""


def state(db: Db) -> str:
    """Differs whenever the rows that are shown do."""
    rows = "SELECT t::text FROM detl.shown_mapping AS t UNION ALL SELECT t::text FROM detl.shown_relationship AS t"
    return str(db.value(f"SELECT sum(hashtextextended(t, 0)) FROM ({rows}) AS shown (t)"))


def show(db: Db, cdm: str, partner: str, rows: Iterable[Sequence[object]]) -> None:
    """Within a publish. The rows are those of detl.mapping, without the partner."""
    had = db.run("DELETE FROM detl.mapping WHERE partner = %s", [partner])
    if (given := [(partner, *row) for row in rows]) or had:
        db.copy("detl.mapping", given)
        tables = [ident(cdm, name) for name in ("source_to_concept_map", "concept_relationship")]
        if db.value(_MAY_WRITE, [tables]):
            db.run(template("vocabulary/show_mappings", cdm=ident(cdm)))
        else:
            log.warning(
                "The mappings apply. To show them in the CDM, detl needs INSERT and DELETE on %s and %s.", *tables
            )
