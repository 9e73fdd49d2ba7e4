"""An extract: some persons' rows, with the places and providers that they name, and no reference that dangles."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

from detl.cdm.tables import Table
from detl.db.session import Db
from detl.db.sql import ident, literal
from detl.db.temporary import Temp, TempTable
from detl.operations.export.references import Reference, references
from detl.reports.reading import FoundCdm

PLACES = ("provider", "care_site", "location")  # each before those that it names
_FIRST = ("person", "visit_occurrence", "visit_detail")
_OF_OTHER_ROWS = ("note_nlp", "episode_event", "cost", "fact_relationship")
_OF_THE_SITE = ("source_to_concept_map", "cdm_source", "metadata")
_KEPT = TempTable("kept", target="text", id="bigint", new="bigint")


class Form(Protocol):
    """How rows are written. All are expressions over the row `t`."""

    def condition(self, table: Table) -> str: ...

    def new_id(self, table: Table) -> str: ...

    def values(self, table: Table) -> Mapping[str, str]:
        """For the columns that change."""


class AsTheyAre:
    def condition(self, table: Table) -> str:
        return "true"

    def new_id(self, table: Table) -> str:
        return f"t.{table.key}"

    def values(self, table: Table) -> Mapping[str, str]:
        return {}


def person_tables(cdm: FoundCdm) -> list[str]:
    """Each after those that its rows cannot do without."""
    return list(
        dict.fromkeys([*_FIRST, *(name for name, table in cdm.standard.items() if "person_id" in table.columns)])
    )


class Extract:
    """`rows` has a FROM item for each of the `person_tables`. Rows of other persons than `persons` are left out."""

    def __init__(self, db: Db, cdm: FoundCdm, rows: Mapping[str, object], persons: Temp, form: Form) -> None:
        self._cdm, self._form, self._kept = cdm, form, _KEPT.create(db)
        self._rows = {name: str(rows.get(name) or cdm.rows(name)) for name in cdm.standard}
        self._conditions = dict.fromkeys(_OF_THE_SITE, "true")
        db.run(f"CREATE INDEX ON {self._kept} (id, target)")
        for name in (*person_tables(cdm), *PLACES, *_OF_OTHER_ROWS):
            if not (table := cdm.standard.get(name)):
                continue
            if name in PLACES:
                wanted = f"t.{table.key} IN ({' UNION '.join(self._naming(name))})"
            else:
                needed = (f"{self._new(each)} IS NOT NULL" for each in self._references(table) if each.is_required)
                wanted = (
                    f"t.person_id IN (SELECT person_id FROM {persons})" if name == "person" else " AND ".join(needed)
                )
            self._conditions[name] = wanted
            if table.key:
                self._keep(table)

    def select(self, name: str) -> str:
        """A query for a table's standard columns. Other tools' cohorts are no part of an extract."""
        table = self._cdm.standard[name]
        values = {column: f"t.{ident(column)}" for column in table.columns}
        if name not in _OF_THE_SITE:
            values |= {each.column: self._new(each) for each in self._references(table)}
            values |= {table.key: self._new(Reference(table.key, literal(name), True))} if table.key else {}
        values |= self._form.values(table)
        columns = ", ".join(
            f"({value})::{self._type(table, column)} AS {ident(column)}" for column, value in values.items()
        )
        query = f"SELECT {'DISTINCT' if name in PLACES else ''} {columns} FROM {self._chosen(table)}"
        return query if table.key or name in _OF_THE_SITE else f"{query} ORDER BY {', '.join(map(ident, values))}"

    def _keep(self, table: Table) -> None:
        """A place's new id may depend on the places that are not kept."""
        rows = self._chosen(table)
        if table.name in PLACES:
            every = f"SELECT t.{table.key}, {self._form.new_id(table)} AS new FROM {self._rows[table.name]} AS t"
            query = f"SELECT * FROM ({every}) AS t WHERE {self._conditions[table.name]}"
        else:
            query = f"SELECT t.{table.key}, {self._form.new_id(table)} FROM {rows}"
        if self._kept.add(f"SELECT {literal(table.name)}, * FROM ({query}) AS ids"):
            self._kept.analyze()
        self._conditions[table.name] = f"t.{table.key} IN (SELECT id FROM {self._kept} WHERE target = '{table.name}')"

    def _chosen(self, table: Table) -> str:
        condition = self._conditions.get(table.name, "false")
        return f"{self._rows[table.name]} AS t WHERE {condition} AND {self._form.condition(table)}"

    def _naming(self, place: str) -> Iterator[str]:
        """Queries for the ids of a kind of place that the rows kept so far name."""
        for table in (self._cdm.standard[name] for name in self._conditions if name not in _OF_THE_SITE):
            for each in self._references(table):
                if each.target == literal(place) and each.column not in self._form.values(table):
                    yield f"SELECT t.{each.column} FROM {self._chosen(table)}"

    def _references(self, table: Table) -> Sequence[Reference]:
        return list(references(table, self._cdm.rows("concept")))

    def _new(self, reference: Reference) -> str:
        """The id that the row which is named has in the extract. NULL if it is not there."""
        return (
            f"(SELECT new FROM {self._kept} AS k WHERE k.id = t.{reference.column} AND k.target = {reference.target})"
        )

    def _type(self, table: Table, column: str) -> str:
        return self._cdm.found.get(table.name, table).columns.get(column, table.columns[column]).type
