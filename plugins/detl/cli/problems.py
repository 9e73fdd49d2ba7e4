"""The command `problems`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from detl.cli import opening
from detl.cli.opening import PartnerName
from detl.errors import UsageError
from detl.project import Project


def problems(
    partner: PartnerName,
    run: Annotated[int | None, typer.Option(help="Default: the latest run that read anything.")] = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the report here.")] = None,
) -> None:
    """Print the validation report as CSV, to send to the partner. It holds no cell's value."""
    from detl.warehouse import validation

    project = Project.open()
    found = project.partner(partner)
    if output:
        opening.check_output(output, ",".join(validation.HEADER), "validation report")
    with opening.warehouse(project) as db:
        chosen = validation.reported_run(db, found.name, run)
        if not chosen:
            raise UsageError(f"There is no run {run} of {partner}." if run else f"{partner} has not read anything yet.")
        is_current = run is None and bool(found.source.path) and found.source.delivery == "snapshot"
        rows = validation.report(db, chosen.id, with_staged=is_current)
    if output:
        output.write_text(validation.as_csv(rows), encoding="utf-8-sig", newline="")
    else:
        sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
        sys.stdout.write(validation.as_csv(rows))
    print(f"Run {chosen.id} of {partner} ({chosen.state}): {len(rows):,} in the report.", file=sys.stderr)
    if chosen.error and not any(row.severity in ("error", "set aside") for row in rows):
        print(chosen.error, file=sys.stderr)
