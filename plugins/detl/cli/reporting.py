"""The commands `achilles`, `quality` and `report`. They also serve a CDM that detl did not load."""

from pathlib import Path
from typing import Annotated

import typer

from detl.cli import opening
from detl.cli.opening import AsJson
from detl.cli.output import show
from detl.errors import UsageError
from detl.orchestration.connections import for_command_line
from detl.project.folder import Project
from detl.reports.text_table import aligned
from detl.state import migrations, presence


def achilles(
    full: Annotated[bool, typer.Option("--full", help="Compute everything anew, not only what changed.")] = False,
) -> None:
    """Refresh the Achilles results that ATLAS shows. Also works on a CDM that detl did not load."""
    from detl.reports.achilles.refreshing import refresh

    project = Project.open()
    with opening.database(project) as db:
        migrations.stored(db)
        print(refresh(db, project.settings, for_command_line(project), full=full, is_alone=True))


def quality(
    choices: Annotated[
        list[str] | None,
        typer.Option("--check", metavar="CHOICE", help='Only these, as in quality_gate: "fatal", "all measurement".'),
    ] = None,
    partner: Annotated[str | None, typer.Option(help="Judge only this partner's rows.")] = None,
    run: Annotated[int | None, typer.Option(help="Show the results kept from this run, and check nothing.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run DataQualityDashboard's checks. Exits with 1 if one fails."""
    from detl.authoring.tracing.trace_check import trace_check
    from detl.authoring.wording import violators
    from detl.reports.quality import choosing, dashboard, results
    from detl.reports.quality.inspecting import inspect
    from detl.reports.reading import snapshot

    if run is not None and (choices or partner):
        raise UsageError("--run shows results as they were kept, so it takes neither --check nor --partner.")
    project = Project.open()
    partner = partner and project.partner(partner).name
    try:
        checks = choosing.choose(choosing.project_checks(project), choices or ["all"]) if run is None else []
    except choosing.BadChoice as error:
        raise UsageError(f"--check: {error}") from None
    with opening.database(project) as db, snapshot(db, project.settings) as cdm:
        found = inspect(db, cdm, checks, partner) if run is None else results.load(db, run)
    failed, rows = results.failures(found.results), []
    with opening.database(project) as db:
        for each in () if as_json else failed:
            is_traced = run is None and not each.error and presence.can_read_ledger(db, project.settings.cdm_schema)
            traced = trace_check(project, for_command_line(project), db, each.check) if is_traced else []
            whose = [violators(group) for group in traced if partner in (None, group.partner)]
            whose = whose or [f"{name}: {count:,}" for name, count in each.partners.items()]
            rows += [
                (each.check.kind.severity, str(each)),
                *(("", f"  {line}") for line in (*whose, each.check.kind.mend)),
            ]
    lines = [*aligned(rows), results.tally(found.results)]
    show(as_json, as_json and dashboard.document(found, cdm, partner), lines)
    raise typer.Exit(bool(failed))


def report(
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")] = Path("detl-report.html"),
) -> None:
    """Write one HTML file with charts of the CDM, its quality, and what the last runs changed."""
    from detl.reports.page.rendering import render
    from detl.reports.quality.choosing import project_checks

    project = Project.open()
    opening.check_output(output, '<meta name="generator" content="detl report">', "report")
    checks = project_checks(project)
    with opening.database(project) as db:
        html = render(db, project.settings, checks)
    output.write_text(html, encoding="utf-8")
    print(f"Wrote {output.resolve()}")
