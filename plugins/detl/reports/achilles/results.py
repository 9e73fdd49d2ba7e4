"""From the tally to the tables that ATLAS reads. Small cells are dropped here, last of all."""

from contextlib import suppress
from functools import partial

import psycopg

from detl.cdm.catalog import read_table
from detl.db.session import Db
from detl.db.sql import ident, literal, template
from detl.db.temporary import Temp, TempTable
from detl.db.upkeep import ensure_schema
from detl.project.settings import Settings
from detl.reports.achilles import tally
from detl.reports.achilles.analyses import ANALYSES, EXTRA, ids
from detl.reports.achilles.changes import Gathered
from detl.reports.achilles.model import Shape
from detl.state import tallies

_STRATA = "ARRAY[stratum_1::text, stratum_2::text, stratum_3::text, stratum_4::text]"
_TABLES = ("achilles_results", "achilles_results_dist")

_CELLS = TempTable("cells", analysis_id="integer", cell="integer", strata="text[]")
_SHARES = TempTable("shares", analysis_id="integer", cell="integer", n="bigint", value="numeric", strata="text[]")
_DIFFERENCE = TempTable("difference", **_SHARES.columns)
_PASSING_TALLY = TempTable("tally", **_SHARES.columns)  # for a CDM that detl did not load


def create_tables(db: Db, schema: str) -> None:
    with db.transaction():
        ensure_schema(db, schema)
        db.run(template("reports/achilles/tables", results=ident(schema)))
        counts = read_table(db, schema, "achilles_result_concept_count")
        assert counts
        if "person_count" not in counts.columns or counts.columns["concept_id"].type not in ("integer", "bigint"):
            db.run(template("reports/achilles/widen_concept_counts", results=ident(schema)))


class Results:
    """Changes them by DML alone, so that no reader waits or sees an empty table."""

    def __init__(self, db: Db, settings: Settings, keeps_tally: bool) -> None:
        self.db, self.settings, self.keeps_tally = db, settings, keeps_tally
        self.schema = ident(settings.results_schema)
        self.tally = tallies.of_achilles(settings.results_schema) if keeps_tally else str(_PASSING_TALLY.create(db))

    def rebuild(self, cdm: tally.Inputs) -> None:
        if self.keeps_tally:
            self.db.run(f"DROP TABLE IF EXISTS {self.tally}")
            self._run("tally")
        tally.add(self.db, self.tally, cdm)
        self.db.run(f"CREATE INDEX ON {self.tally} (analysis_id, cell, value); ANALYZE {self.tally}")
        for table in (*_TABLES, "achilles_analysis"):
            self.db.run(f"DELETE FROM {self.schema}.{table} WHERE analysis_id IN ({ids()})")
        self.db.run(f"DELETE FROM {self.schema}.achilles_result_concept_count")
        self._write_cells(self.tally, self.tally)
        for table in _TABLES:
            self._index(table)
            self.db.run(f"ANALYZE (SKIP_LOCKED) {self.schema}.{table}")
        self._write_names()
        self.write_whole()

    def update(self, rows: Gathered) -> None:
        self.db.run("SET LOCAL enable_memoize = off")  # no cell is looked up twice
        shares = _SHARES.create(self.db)
        tally.add(self.db, shares, rows.before, rows.subjects, -1)
        tally.add(self.db, shares, rows.after, rows.subjects)
        difference = _DIFFERENCE.fill(
            self.db,
            f"SELECT analysis_id, cell, sum(n)::bigint AS n, value, strata FROM {shares} "
            "GROUP BY analysis_id, cell, value, strata HAVING sum(n) <> 0",
        )
        cells = _CELLS.fill(self.db, f"SELECT DISTINCT analysis_id, cell, strata FROM {difference}")
        touched = f"(SELECT * FROM {cells} JOIN {self.tally} USING (analysis_id, cell, strata))"
        withdraw = partial(self._run, "withdraw", cells=cells, touched=touched, strata=_STRATA)
        withdraw(table="achilles_results", plain=ids(Shape.COUNT), at_least=ids(Shape.AT_LEAST))
        withdraw(table="achilles_results_dist", plain=ids(Shape.DISTRIBUTION), at_least="NULL")
        self._run("merge", difference=difference)
        self._write_cells(cells, touched)
        self.write_whole()

    def write_whole(self) -> None:
        """What is made anew each time. Its size follows the calendar, the places and the concepts, not the records."""
        for table in _TABLES:
            self.db.run(f"DELETE FROM {self.schema}.{table} WHERE analysis_id IN ({ids(Shape.WHOLE)})")
        name = literal(self.settings.source_name)
        for shape in ("calendar", "looked_up"):
            self._run("counts", rows=self._sql(shape, source_name=name))
        self.db.run(
            f"INSERT INTO {self.schema}.achilles_results_dist (analysis_id, stratum_1, count_value) "
            f"SELECT 0, stratum_1, count_value FROM {self.schema}.achilles_results WHERE analysis_id = 0"
        )
        self._run("concept_counts")

    def write_hierarchy(self) -> None:
        self.db.run(f"DELETE FROM {self.schema}.concept_hierarchy")
        self.db.run("SET LOCAL enable_nestloop = off")  # it joins large steps whose size the planner cannot know
        self._run("hierarchy")

    def _index(self, table: str) -> None:
        """By which an incremental refresh finds a cell. Only a table's owner may add it."""
        if self.keeps_tally and not self.db.exists(f"{self.schema}.detl_{table}"):
            with suppress(psycopg.errors.InsufficientPrivilege), self.db.transaction():
                self.db.run(f"CREATE INDEX detl_{table} ON {self.schema}.{table} (analysis_id, hash_array({_STRATA}))")

    def _write_cells(self, cells: Temp | str, sums: str) -> None:
        """`sums` are the tally's rows for these cells."""
        self._run("counts", rows=self._sql("plain_counts", sums=sums, ids=ids(Shape.COUNT)))
        self._run("counts", rows=self._sql("at_least", sums=sums, ids=ids(Shape.AT_LEAST)))
        self._run("distributions", cells=cells, ids=ids(Shape.DISTRIBUTION))

    def _write_names(self) -> None:
        rows = []
        for id_, (category, analysis) in ANALYSES.items():
            labels = (analysis.strata if analysis.labels is None else analysis.labels).split()
            rows.append([id_, int(id_ not in EXTRA), analysis.name, category, *labels, *[None] * (4 - len(labels))])
        names = "analysis_name, category, stratum_1_name, stratum_2_name, stratum_3_name, stratum_4_name"
        self.db.copy(f"{self.schema}.achilles_analysis (analysis_id, is_default, {names})", rows)

    def _sql(self, name: str, /, **parts: object) -> str:
        parts |= {"results": self.schema, "cdm": ident(self.settings.cdm_schema), "tally": self.tally}
        return template(f"reports/achilles/{name}", small=self.settings.small_cell_count, **parts)

    def _run(self, name: str, /, **parts: object) -> None:
        self.db.run(self._sql(name, **parts))
