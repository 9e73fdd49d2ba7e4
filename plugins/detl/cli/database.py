"""The commands that take a warehouse as it is, and never migrate it: `export` and those under `detl db`."""

import signal
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from detl.cli import opening
from detl.cli.opening import AsJson
from detl.cli.output import show
from detl.local import location
from detl.operations import backup
from detl.project.folder import Project
from detl.reports.text_table import aligned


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
    as_json: AsJson = False,
) -> None:
    """Write a consistent snapshot of the plain CDM, without lineage columns, and a manifest of counts."""
    from detl.operations.export.writing import write_export

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the unfinished files are removed
    project = Project.open()
    with opening.database(project) as db:
        manifest = write_export(db, project.settings, folder, file_format, with_vocabulary=not no_vocabulary)
    filled = [(name, f"{table.rows:,}") for name, table in manifest.tables.items() if table.rows]
    show(as_json, asdict(manifest), [f"Wrote {folder.resolve()}", *aligned(filled, right=[1], indent="  ")])
    for warning in manifest.warnings():
        print(f"Warning: {warning}", file=sys.stderr)
