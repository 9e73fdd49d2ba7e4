"""Writing an export: each table's file, the load script and the manifest."""

import hashlib
from datetime import UTC
from importlib.util import find_spec
from pathlib import Path

from detl.cdm.tables import VOCABULARY, cdm_tables
from detl.db.session import Db
from detl.errors import DetlError
from detl.files.tabular import NO_PARQUET
from detl.operations.export import csv_files, folders, load_script
from detl.operations.export.manifest import LOAD_SCRIPT, MANIFEST, AlteredValues, Format, Manifest, TableFile
from detl.operations.export.plain import REFERRED, PlainTable, broken_references, local_rows, plain_table
from detl.operations.export.studies import Wanted, prepare
from detl.project.settings import Settings
from detl.reports.reading import snapshot
from detl.vocabulary import codes


def write_export(
    db: Db,
    settings: Settings,
    target: Path,
    file_format: Format = "csv",
    *,
    with_vocabulary: bool = True,
    wanted: Wanted | None = None,
) -> Manifest:
    if file_format == "parquet" and not find_spec("pyarrow"):
        raise DetlError(NO_PARQUET)
    standard = cdm_tables(settings.cdm_version)
    names = [name for name in sorted(standard) if with_vocabulary or name not in VOCABULARY]
    with folders.creating(target) as folder:
        with snapshot(db, settings, held={*names, *REFERRED, *VOCABULARY}, writes=bool(wanted)) as cdm:
            local = {} if with_vocabulary else local_rows(db, cdm)
            extract, done = prepare(db, settings, cdm, wanted) if wanted else (None, None)
            queries = {name: extract.select(name) if extract and name not in VOCABULARY else "" for name in standard}
            tables = [
                plain_table(cdm, name, local.get(name, "true"), queries[name]) for name in sorted([*names, *local])
            ]
            manifest = Manifest(
                cdm_version=settings.cdm_version,
                vocabulary_version=codes.release(db, cdm.schema) if cdm.has("vocabulary") else None,
                snapshot_at=db.value("SELECT statement_timestamp()").astimezone(UTC).isoformat(timespec="seconds"),
                format=file_format,
                with_vocabulary=with_vocabulary,
                tables={table.name: _write_table(db, table, folder, file_format) for table in tables},
                broken_references=[each for name in names for each in broken_references(db, cdm, name, queries[name])],
                altered_values=_altered_by_parquet(db, tables) if file_format == "parquet" else [],
                cohort=wanted.cohort if wanted else None,
                deidentification=done,
            )
        if file_format == "csv":
            _write_text(folder / LOAD_SCRIPT, load_script.text(standard, manifest, folder))
        _write_text(folder / MANIFEST, manifest.as_json() + "\n")
    return manifest


def _write_table(db: Db, table: PlainTable, folder: Path, file_format: Format) -> TableFile:
    path = folder / f"{table.name}.{file_format}"
    with folders.private_file(path) as file:
        if file_format == "csv":
            rows = csv_files.write(db, table, file)
        else:
            from detl.operations.export import parquet_files  # needs an extra

            rows = parquet_files.write(db, table, file)
    with path.open("rb") as written:
        return TableFile(path.name, rows, hashlib.file_digest(written, "sha256").hexdigest())


def _altered_by_parquet(db: Db, tables: list[PlainTable]) -> list[AlteredValues]:
    from detl.operations.export import parquet_files  # needs an extra

    return [each for table in tables for each in parquet_files.altered(db, table)]


def _write_text(path: Path, text: str) -> None:
    with folders.private_file(path) as file:
        file.write(text.encode())
