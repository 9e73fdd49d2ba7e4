"""OHDSI's own Achilles SQL, as the duckcdm package carries and translates it. For the tests and the benchmark."""

import time
from importlib.resources import files

from duckcdm.achilles import analysis_details
from duckcdm.sqlrender import render, translate

DETAILS = analysis_details()
DEFAULT = sorted(id_ for id_, row in DETAILS.items() if row["is_default"] == "1")
# Those that WebAPI's reports and concept counts read.
FOR_ATLAS = [
    *(0, 1, 2, 3, 4, 5, 101, 104, 106, 107, 108, 109, 110, 111, 113, 116, 117, 200, 201, 202, 204, 206, 213, 220, 225),
    *(301, 325, 501, 502, 504, 505, 506, 525, 715, 716, 717, 1201, 1203, 1300, 1425, 1815, 1816, 1817, 1818),
    *(2100, 2101, 2105, 2125, 2200),
    *(base + n for base in (400, 600, 700, 800, 1800) for n in (0, 1, 2, 3, 4, 5, 6, 20, 25)),
    *(base + n for base in (800, 1800) for n in (7, 22, 23, 26, 27)),
    *(base + 91 for base in (600, 700, 800, 1800)),
    *(base + n for base in (900, 1000) for n in (0, 1, 2, 3, 4, 6, 7, 20)),
]
STRATA = "stratum_1 stratum_2 stratum_3 stratum_4 stratum_5".split()  # noqa: SIM905
STATISTICS = [f"{name}_value" for name in ("min", "max", "avg", "stdev", "median", "p10", "p25", "p75", "p90")]


def run(connection, ids, version="5.4", small_cell_count=0):
    """Fills achilles_results and achilles_results_dist in the schema `real`. Returns the seconds of each analysis."""
    connection.execute("DROP SCHEMA IF EXISTS real CASCADE; CREATE SCHEMA real")
    seconds = {}
    for id_ in ids:
        seconds[id_] = _execute(connection, f"achilles/sql/{id_}.sql", cdmVersion=version)
    counts = {"analysis_id": "int", **dict.fromkeys(STRATA, "varchar(255)"), "count_value": "bigint"}
    for table, prefix, other, fields in (
        ("results", "part", "1", counts),
        ("results_dist", "part_dist", "0", {**counts, **dict.fromkeys(STATISTICS, "float")}),
    ):
        columns = ", ".join(f"cast({name} as {type_}) as {name}" for name, type_ in fields.items())
        parts = (f"select {columns} from real.{prefix}_{id_}" for id_ in ids if DETAILS[id_]["distribution"] != other)
        seconds[table] = _execute(
            connection,
            "achilles/sql/merge_achilles_tables.sql",
            createTable=True,
            detailType=table,
            detailSqls=" union all ".join(parts),
            fieldNames=", ".join(fields),
            smallCellCount=small_cell_count,
        )
    return seconds


def concept_counts(connection):
    fields = "concept_id, record_count, descendant_record_count"
    _execute(connection, "achilles/sql/create_result_concept_table.sql", fieldNames=fields)


def concept_hierarchy(connection):
    for name in ("concept_hierarchy", "init_concept_hierarchy"):
        _execute(connection, f"webapi/sql/results/{name}.sql", results_schema="real", vocab_schema="cdm")


def _execute(connection, path, **parameters):
    """Returns the server's time, without that of translating."""
    sql = render(
        (files("duckcdm") / path).read_text(encoding="utf-8"),
        **dict.fromkeys(("cdmDatabaseSchema", "vocabDatabaseSchema"), "cdm"),
        **dict.fromkeys(("scratchDatabaseSchema", "resultsDatabaseSchema"), "real"),
        schemaDelim=".",
        tempAchillesPrefix="part",
        source_name="real",
        achilles_version="1.7.2",
        **parameters,
    )
    sql = translate(sql, "postgresql")
    started = time.perf_counter()
    connection.execute(sql)
    return time.perf_counter() - started
