"""The plain CDM: tables with only their standard columns, and the foreign keys between them."""

from collections.abc import Iterable
from dataclasses import dataclass

from detl.cdm.tables import NOT_LOADED, SHARED, VOCABULARY, Column, Table, referred_table
from detl.db.session import Db
from detl.db.sql import ident
from detl.errors import DetlError
from detl.operations.export.manifest import BrokenReferences
from detl.reports.reading import FoundCdm
from detl.vocabulary.local import FIRST_ID

# Those that the CDM's naming does not give.
_OTHERS = {
    ("concept", "domain_id"): "domain",
    ("concept", "vocabulary_id"): "vocabulary",
    ("concept", "concept_class_id"): "concept_class",
    ("concept_relationship", "relationship_id"): "relationship",
    ("source_to_concept_map", "target_vocabulary_id"): "vocabulary",
    ("cost", "cost_domain_id"): "domain",
    ("episode_event", "episode_id"): "episode",
}
REFERRED = frozenset({"concept", *SHARED, *_OTHERS.values()})


@dataclass(frozen=True)
class PlainTable:
    """Its columns are in the specification's order, and in the warehouse's types."""

    name: str
    columns: tuple[Column, ...]
    source: str  # a FROM item, called t
    key: str | None

    def select(self, values: Iterable[str]) -> str:
        order = f" ORDER BY t.{ident(self.key)}" if self.key else ""
        return f"SELECT {', '.join(values)} FROM {self.source}{order}"


def local_rows(db: Db, cdm: FoundCdm) -> dict[str, str]:
    """By vocabulary table, the condition for the rows that define a site's own concepts. Empty if there are none."""
    own = f"{cdm.rows('concept')} AS c WHERE concept_id >= {FIRST_ID}"
    if not (cdm.has("concept") and db.has_rows(own)):
        return {}
    return {
        "concept": f"concept_id >= {FIRST_ID}",
        **{name: f"{name}_id IN (SELECT {name}_id FROM {own})" for name in ("concept_class", "vocabulary")},
        "concept_relationship": f"concept_id_1 >= {FIRST_ID} OR concept_id_2 >= {FIRST_ID}",
        "concept_ancestor": f"ancestor_concept_id >= {FIRST_ID} OR descendant_concept_id >= {FIRST_ID}",
    }


def plain_table(cdm: FoundCdm, name: str, among: str = "true", query: str = "") -> PlainTable:
    """A table that the schema lacks has no rows. A `query` stands in its place."""
    _check_version(cdm, name)
    standard = cdm.standard[name]
    found = cdm.found.get(name, standard).columns
    columns = tuple(found.get(column.name, column) for column in standard.columns.values())
    values = ", ".join(ident(c.name) if cdm.has(name, c.name) else f"NULL::{c.type} {ident(c.name)}" for c in columns)
    rows = f"FROM {ident(cdm.schema, name)} WHERE {among}" if cdm.has(name) else "WHERE false"
    return PlainTable(name, columns, f"({query or f'SELECT {values} {rows}'}) AS t", standard.key)


def _check_version(cdm: FoundCdm, name: str) -> None:
    """Read as another version, a table would lose columns unnoticed. Other tools shape the cohorts' as they like."""
    if not cdm.has(name) or (name in NOT_LOADED and name not in VOCABULARY):
        return
    if absent := [column for column in cdm.standard[name].columns if not cdm.has(name, column)]:
        raise DetlError(
            f"{cdm.schema}.{name} has no column {absent[0]}. Check cdm_version and cdm_schema in detl.yaml."
        )


def foreign_keys(table: Table) -> dict[str, str]:
    """The table that each such column refers to, whose key is <table>_id."""
    targets = {column: _target(table.name, column) for column in table.columns if column != table.key}
    return {column: target for column, target in targets.items() if target}


def broken_references(db: Db, cdm: FoundCdm, table: str, extracted: str = "") -> list[BrokenReferences]:
    """`extracted` is a query for the rows of an extract, in which only references to the vocabulary can break."""
    found, source = [], f"({extracted})" if extracted else cdm.rows(table)
    for column, target in foreign_keys(cdm.standard[table]).items():
        is_there = f"EXISTS (SELECT FROM {cdm.rows(target)} AS target WHERE target.{target}_id = t.{column})"
        query = f"SELECT count(*) FROM {source} AS t WHERE t.{column} IS NOT NULL AND NOT {is_there}"
        if (target in VOCABULARY or not extracted) and (rows := db.value(query)):
            found.append(BrokenReferences(table, column, target, rows))
    return found


def _target(table: str, column: str) -> str | None:
    return "concept" if "concept_id" in column else _OTHERS.get((table, column)) or referred_table(column)
