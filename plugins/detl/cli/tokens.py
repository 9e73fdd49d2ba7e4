"""The command `tokens`."""

from pathlib import Path
from typing import Annotated

import typer

from detl.errors import UsageError, counted, suggestion
from detl.model.tokens import FIELDS, SHORTEST_SECRET


def tokens(
    files: Annotated[list[Path], typer.Argument(help="The tables that have identifiers, or all FHIR files.")],
    target: Annotated[Path, typer.Argument(help="A new folder for the copies.")],
    secret_file: Annotated[Path, typer.Option(metavar="FILE", help="Holds the network's secret.")],
    fields: Annotated[
        list[str] | None,
        typer.Option("--field", metavar="FIELD=COLUMN", help=f"A column to replace. Fields: {', '.join(FIELDS)}."),
    ] = None,
    emptied: Annotated[list[str] | None, typer.Option("--empty", metavar="COLUMN", help="A column to empty.")] = None,
    encoding: Annotated[str, typer.Option(help="Of CSV files. The copies are in UTF-8.")] = "utf-8-sig",
) -> None:
    """Copy a partner's files with tokens in the place of names and numbers. Needs no project."""
    from detl.files.tabular import heading
    from detl.operations.tokenizing import EMPTIED, tokenize

    columns = dict.fromkeys(emptied or (), EMPTIED)
    for name, _, column in (each.partition("=") for each in fields or ()):
        if name not in FIELDS:
            raise UsageError(f'There is no field "{name}".{suggestion(name, FIELDS)} They are: {", ".join(FIELDS)}.')
        if columns.setdefault(column or name, name) != name:
            raise UsageError(f'The column "{column or name}" is named twice. A postal code is a contact by itself.')
    try:
        "".encode(encoding)
        secret = secret_file.read_text("utf-8-sig").strip()
    except LookupError:
        raise UsageError(f'There is no encoding "{encoding}".') from None
    except UnicodeError:
        raise UsageError(f"{secret_file} is not text in UTF-8.") from None
    if len(secret) < SHORTEST_SECRET:
        raise UsageError(f"The secret has fewer than {SHORTEST_SECRET} characters. `openssl rand -hex 32` makes one.")
    done = tokenize(files, target, columns, secret.encode(), encoding)
    for column, cells in done.cells.items():
        is_emptied = heading(column) in map(heading, emptied or ())
        print(f"{column}: {counted(cells, 'value')} {'emptied' if is_emptied else 'replaced'}")
    for file, kept in done.kept.items():
        print(f"{file} keeps these columns as they were: {', '.join(kept)}")
    print(f"Written to {target}. Check that no other column, element or file has an identifier.")
