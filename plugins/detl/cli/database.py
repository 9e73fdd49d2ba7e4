"""`export` and the commands under `detl db`. They take a warehouse as it is; only a study's extract migrates it."""

import signal
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from detl.cli import opening
from detl.cli.opening import AsJson
from detl.cli.output import show
from detl.db.session import Db
from detl.errors import DetlError, UsageError
from detl.local import location
from detl.operations import backup
from detl.project.folder import Project
from detl.reports.text_table import aligned
from detl.state import migrations

_MOST_SHIFT = 365  # days


def url() -> None:
    """Print the warehouse's URL, starting the embedded one and setting up a new one if need be."""
    from detl.engine.warehouse.install import set_up_if_new

    project = Project.open()
    found = opening.url_of(project)
    set_up_if_new(found, project.settings)
    print(found)


def dump(file: Annotated[Path, typer.Argument(help="A new file. It will hold patient data.")]) -> None:
    """Back up the warehouse to a file."""
    project = Project.open()
    backup.dump(opening.url_of(project), file, location.programs(project))
    print(f"Wrote {file}.")


def restore(file: Annotated[Path, typer.Argument(help="A file of `detl db dump`.")]) -> None:
    """Restore a backup into an empty database."""
    project = Project.open()
    backup.restore(opening.url_of(project), file, location.programs(project))
    print(f"Restored {file}.")


def export(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    file_format: Annotated[Literal["csv", "parquet"], typer.Option("--format", help="Of the tables' files.")] = "csv",
    no_vocabulary: Annotated[bool, typer.Option("--no-vocabulary", help="Leave out the vocabulary's tables.")] = False,
    cohort: Annotated[str | None, typer.Option(metavar="NAME", help="Only this cohort's persons.")] = None,
    deidentify: Annotated[
        bool, typer.Option("--deidentify", help="With a study's own ids and shifted dates, and without text.")
    ] = False,
    study: Annotated[
        str | None, typer.Option(metavar="NAME", help="Decides the ids and shifts. Default: the cohort's name.")
    ] = None,
    most_shift: Annotated[
        int | None, typer.Option(metavar="DAYS", min=7, max=3660, help=f"Of a person's dates. Default: {_MOST_SHIFT}.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a consistent snapshot of the plain CDM, without lineage columns, and a manifest of counts."""
    from detl.operations.export.deidentifying import Study
    from detl.operations.export.studies import Wanted
    from detl.operations.export.writing import write_export

    if (study is not None or most_shift) and not deidentify:
        raise UsageError("--study and --most-shift go with --deidentify.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the unfinished files are removed
    project, wanted = Project.open(), None
    with opening.database(project) as db:
        if cohort is not None or deidentify:
            _prepare_extract(project, db, cohort)
            wanted = Wanted(
                cohort, Study(study or cohort or "whole CDM", most_shift or _MOST_SHIFT) if deidentify else None
            )
        manifest = write_export(
            db, project.settings, folder, file_format, with_vocabulary=not no_vocabulary, wanted=wanted
        )
    filled = [(name, f"{table.rows:,}") for name, table in manifest.tables.items() if table.rows]
    lines = [f"Wrote {folder.resolve()}", *aligned(filled, right=[1], indent="  ")]
    if done := manifest.deidentification:
        lines.append(f'The ids and shifts are those of the study "{done.study}". For another recipient, give --study.')
    show(as_json, asdict(manifest), lines)
    for warning in manifest.warnings():
        print(f"Warning: {warning}", file=sys.stderr)


def _prepare_extract(project: Project, db: Db, cohort: str | None) -> None:
    from detl.cohorts import definitions, refreshing

    if not migrations.has_format(db):
        raise DetlError("--cohort and --deidentify need a warehouse that detl has loaded.")
    with opening.warehouse(project) as warehouse:
        if cohort is not None:
            definitions.require(project.home, cohort)
            refreshing.refresh(warehouse, project)
