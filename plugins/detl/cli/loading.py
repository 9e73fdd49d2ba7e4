"""The commands that load and unload: `run`, `vocab load` and `partner remove`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from detl.cli import opening
from detl.cli.opening import AsJson, PartnerName
from detl.cli.output import fail_after_output, show
from detl.errors import DetlError, UsageError
from detl.model.windows import Request, instant
from detl.orchestration.connections import for_command_line
from detl.project.folder import Project
from detl.project.partner import MISHAPS
from detl.reports import summary
from detl.reports.text_table import aligned
from detl.state import history
from detl.state.failures import Failures


def run(
    partner: PartnerName,
    mode: Annotated[
        Literal["auto", "bulk", "incremental"], typer.Option(help="auto: bulk the first time, then incremental.")
    ] = "auto",
    begin: Annotated[str | None, typer.Option(metavar="TIME", help="Read from here. Default: the watermark.")] = None,
    end: Annotated[str | None, typer.Option(metavar="TIME", help="Read up to here. Default: all there is.")] = None,
    types: Annotated[list[str] | None, typer.Option("--type", help="Read only this resource type or table.")] = None,
    rules: Annotated[
        list[str] | None, typer.Option("--rule", help="Rerun only this rule, by name or order, from staging.")
    ] = None,
    remap: Annotated[bool, typer.Option("--remap", help="Rerun all rules from staging. Reads no source.")] = False,
    allow_deletes: Annotated[bool, typer.Option("--allow-deletes", help="Publish even if many rows would go.")] = False,
    accept: Annotated[
        list[str] | None,
        typer.Option(metavar="KIND", help=f"Publish despite this kind of likely mishap: {', '.join(MISHAPS)}."),
    ] = None,
    extract_date: Annotated[
        str | None, typer.Option(metavar="DAY", help="When the data left its source. Default: as the source tells.")
    ] = None,
    skip_reports: Annotated[
        bool, typer.Option("--skip-reports", help="Leave out Achilles and the quality checks.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run a partner's steps in this process, without Airflow."""
    from detl.authoring.tracing.rerun import rerun
    from detl.cohorts import refreshing
    from detl.pipeline import starting, steps

    setup = opening.setup(Project.open(), partner)
    setup = replace(setup, partner=setup.partner.accepting(accept or ()).dated(extract_date))
    zone = setup.partner.zone
    request = Request(mode, instant(begin, "--begin", zone), instant(end, "--end", zone), tuple(types or ()))
    if (rules or remap) and request != Request():
        option = "--remap" if remap else "--rule"
        raise UsageError(f"{option} reads no source, so it takes no --mode, --begin, --end or --type.")
    rules = list(setup.plan.rules) if remap else rules
    with opening.warehouse(setup.project) as db:
        if rules:
            done = rerun(setup, db, rules, allow_deletes=allow_deletes)
        else:
            done = steps.run_all(setup, db, request, allow_deletes=allow_deletes)
        report, has_no_cohorts = history.report(db, done.id), refreshing.is_idle(db, setup.project)
    failures, notes = [], []
    reports = () if skip_reports else (("achilles", steps.refresh_achilles), ("quality", steps.check_quality))
    for name, step in (*([] if has_no_cohorts else [("cohorts", steps.refresh_cohorts)]), *reports):
        try:
            with opening.warehouse(setup.project) as db, Failures(db, setup.partner.name).noted(report.name, name):
                notes.append(step(setup, starting.resume(setup, db, report.name)))
        except DetlError as error:
            failures.append(f"The load is published, but a report failed. {error}")
    report = replace(report, error="\n".join(failures) or None)
    show(as_json, report.as_json(), [*summary.whole(report), *(str(note) for note in notes if note)])
    if report.error:
        fail_after_output(report.error)


def load_vocabulary(path: Annotated[Path, typer.Argument(help="An Athena download: the zip, or its folder.")]) -> None:
    """Load a vocabulary in place of the one that is there."""
    from rich.console import Console
    from rich.progress import Progress, TextColumn

    from detl.rules.sheets.concepts import read_concepts
    from detl.vocabulary import athena, codes

    project = Project.open()
    concepts = read_concepts(project.home)
    columns = (TextColumn("{task.description}", markup=False), *Progress.get_default_columns()[1:])
    with opening.warehouse(project) as db, Progress(*columns, console=Console(stderr=True)) as bar:
        task = bar.add_task("Starting")
        rows = athena.load(
            db,
            project.settings,
            path,
            lambda done, total, what: bar.update(task, completed=done, total=total, description=what),
            concepts,
        )
        bar.update(task, description="Done", completed=1, total=1)
        release = codes.release(db, project.settings.cdm_schema)
    if concepts:
        rows["local concepts"] = len(concepts)
    print(f"Loaded vocabulary {release or 'without a version'}:")
    print("\n".join(aligned([(table, f"{count:,}") for table, count in rows.items()], right=[1], indent="  ")))


def remove(
    partner: Annotated[str, typer.Argument(metavar="PARTNER", help="Its file may be gone already.")],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    as_json: AsJson = False,
) -> None:
    """Take a partner's rows out of the CDM, and drop its staging."""
    from detl.cohorts import refreshing
    from detl.operations import removal
    from detl.reports import achilles
    from detl.reports.quality import keeping

    project = Project.open()
    with opening.warehouse(project) as db:
        removal.require_loaded(db, partner)
        if sys.stdin.isatty() and not yes:
            typer.confirm(f"Delete all rows of {partner} from the CDM and from staging?", abort=True, err=True)
        report = removal.remove_partner(project, db, partner)
        lines = [f"Removed {partner}.", *(f"  {line}" for line in summary.tables(report))]
        if partner in project.partner_names():
            lines.append("Delete its file in include/partners too, or its next run loads it again.")
        show(as_json, report.as_json(), lines)
        try:
            refreshing.refresh(db, project)
            keeping.refresh(db, project.settings)
            achilles.refresh(db, project.settings, for_command_line(project))
        except DetlError as error:
            fail_after_output(f"The partner is removed, but a report failed. {error}")
