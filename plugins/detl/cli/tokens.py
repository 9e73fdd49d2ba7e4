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
    kept: Annotated[
        list[str] | None,
        typer.Option("--keep", metavar="COLUMN,...", help="Columns to copy as they are. All others are emptied."),
    ] = None,
    encoding: Annotated[str, typer.Option(help="Of CSV files. The copies are in UTF-8.")] = "utf-8-sig",
    known: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE", help="FHIR with all Patients, RelatedPersons and Organizations. It is not copied."
        ),
    ] = None,
    allow_unknown: Annotated[
        bool, typer.Option("--allow-unknown-patients", help="Copy FHIR texts whose Patient is in no file.")
    ] = False,
) -> None:
    """Copy a partner's files with tokens in the place of names and numbers. Needs no project."""
    from detl.operations.tokenizing import KEPT, tokenize

    columns = {name.strip(): KEPT for names in kept or () for name in names.split(",")}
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
    except OSError as error:
        raise UsageError(f"The secret's file {secret_file} cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise UsageError(f"{secret_file} is not text in UTF-8.") from None
    if len(secret) < SHORTEST_SECRET:
        raise UsageError(f"The secret has fewer than {SHORTEST_SECRET} characters. `openssl rand -hex 32` makes one.")
    done = tokenize(files, target, columns, secret.encode(), encoding, known or (), allow_unknown=allow_unknown)
    for column, cells in done.cells.items():
        print(f"{column}: {counted(cells, 'value')} replaced")
    if done.withheld:
        print(f"{counted(done.withheld, 'text')} withheld, for a patient's or a relative's name, street or number")
    if done.homes:
        print(f"{counted(done.homes, 'place')} left without an address, as a patient's home")
    for file, emptied in done.emptied.items():
        print(f"{file} has these columns emptied, as --keep does not name them: {', '.join(emptied)}")
    print(f"Written to {target}. Check that what is kept, and any other file that you send, has no identifier.")
