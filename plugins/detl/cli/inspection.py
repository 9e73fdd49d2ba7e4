"""The commands that look and change nothing: `status`, `doctor`, `verify`, `problems` and `file`."""

import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from detl.cli import opening
from detl.cli.opening import AsJson, PartnerName
from detl.cli.output import show
from detl.engine.runs.file_labels import labelled, numbered
from detl.errors import UsageError, counted
from detl.files.terminal_text import printable
from detl.orchestration.connections import for_command_line
from detl.project.folder import Project
from detl.reports import summary
from detl.reports.text_table import aligned
from detl.state import history
from detl.state.parts import Parts

if TYPE_CHECKING:
    from detl.operations.overview import PartnerStatus

_RUNS = 10


def status(
    partner: Annotated[str | None, typer.Argument(help="Default: all, each with its last run.")] = None,
    run: Annotated[int | None, typer.Option(help="Show this run in full, and not the latest.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show watermarks, runs, where every record went, and how many ids are left."""
    from detl.operations import overview

    project = Project.open()
    with opening.warehouse(project) as db:
        names = overview.partner_names(db, project)
        if partner:
            names = [partner if partner in names else project.partner(partner).name]
        found = {name: overview.partner_status(db, project, name, _RUNS if partner else 1) for name in names}
        ids = overview.id_use(db, project.settings)
        if run and not any(history.reported_run(db, name, run) for name in names):
            raise UsageError(f"There is no run {run} of {partner}." if partner else f"There is no run {run}.")
        if partner and not run and found[partner].runs:
            run = found[partner].runs[0].run
        report = history.report(db, run) if run else None
    lines = [line for name, each in found.items() for line in _partner(name, each)] or ["There are no partners."]
    if ids:
        lines.append(f"{ids[0].table} has used the largest share of its ids: {ids[0].used:,} of {ids[0].largest:,}.")
    if report:
        lines += ["", *summary.whole(report)]
    partners = {name: each.as_json() for name, each in found.items()}
    show(as_json, {"partners": partners, "run": report and report.as_json(), "ids": list(map(asdict, ids))}, lines)


def _partner(name: str, found: "PartnerStatus") -> Iterator[str]:
    watermark = found.watermark.isoformat() if found.watermark else "not set"
    yield f"{name}: watermark {watermark}, {sum(found.rows.values()):,} rows in the CDM"
    if found.follower and found.follower.is_alive:
        yield f"  followed, with a lag of {found.follower.lag_seconds:,.0f} s"
    for each in found.notices:
        yield f"  ({each.label}) {each.text.splitlines()[0]} {each.advice}"
    rows = []
    for run in found.attempts:
        result = summary.counts(run.changes) if run.outcome == "published" else (run.error or "").split("\n")[0]
        label = f"run {run.run}" if run.run else "not begun"
        rows.append((label, f"{run.started_at:{summary.TIME}}", run.mode, run.state, result))
    yield from aligned(rows, indent="  ")


def doctor(as_json: AsJson = False) -> None:
    """Check the database, rights, vocabulary, ids and sources. Exits with 1 if a run would fail."""
    from detl.operations.doctor import examine

    project = Project.open()
    findings = examine(project, for_command_line(project))
    lines = aligned([(each.level, each.check, each.message) for each in findings])
    show(as_json, {"findings": list(map(asdict, findings))}, lines)
    raise typer.Exit(any(each.level == "error" for each in findings))


def verify(partner: PartnerName, as_json: AsJson = False) -> None:
    """Load a partner's source on the side, and compare the result with the CDM. Exits with 1 if they differ."""
    from detl.operations import verification

    setup = opening.setup(Project.open(), partner)
    with opening.warehouse(setup.project) as db:
        basis, tables = verification.verify(setup, db)
    is_equal = not any(each.missing or each.unexpected for each in tables.values())
    counts = {name: asdict(each) for name, each in tables.items()}
    if is_equal:
        verdict = f"The CDM equals a bulk load of the {basis}."
    else:
        advice = f"If the source has not changed since the last run, `detl run {partner} --mode bulk` mends it."
        verdict = f"The CDM differs from a bulk load of the {basis}. {advice}"
    lines = [*aligned([(name, _compared(**each)) for name, each in counts.items()]), verdict]
    show(as_json, {"partner": partner, "equal": is_equal, "rebuilt_from": basis, "tables": counts}, lines)
    raise typer.Exit(not is_equal)


def _compared(rows: int, **differing: int) -> str:
    if not any(differing.values()):
        return counted(rows, "row") if rows else "nothing"
    return f"{counted(rows, 'row')}, {summary.counts(differing)}"


def problems(
    partner: PartnerName,
    run: Annotated[int | None, typer.Option(help="Default: the latest run that read anything.")] = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the report here.")] = None,
) -> None:
    """Print the validation report as CSV, to send to the partner. It holds no cell's value."""
    from detl.engine.stage import validation

    project = Project.open()
    found = project.partner(partner)
    if output:
        opening.check_output(output, ",".join(validation.HEADER), "validation report")
    with opening.warehouse(project) as db:
        chosen = history.reported_run(db, found.name, run)
        if not chosen:
            raise UsageError(f"There is no run {run} of {partner}." if run else f"{partner} has not read anything yet.")
        is_current = run is None and found.source.reads_folder and found.source.is_snapshot
        rows = history.listed_problems(db, chosen.id, with_staged=is_current)
    if output:
        output.write_text(validation.as_csv(rows), encoding="utf-8-sig", newline="")
    else:
        sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
        sys.stdout.write(validation.as_csv(rows))
    print(f"Run {chosen.id} of {partner} ({chosen.state}): {len(rows):,} in the report.", file=sys.stderr)
    if chosen.error and not any(row.severity in ("error", "set aside") for row in rows):
        print(chosen.error, file=sys.stderr)


def file(partner: PartnerName, label: Annotated[str, typer.Argument(help="Such as file-3fa1c2d4e5.json.")]) -> None:
    """Print the path of a file that messages show by a label, since it may be named after a patient."""
    project = Project.open()
    source = opening.setup(project, partner).source
    if label not in (labels := numbered(source.listing)).values():
        with opening.warehouse(project) as db:
            loaded = [path for path, _ in Parts(db, partner).shown_names()]
            labels = labelled(db, {*loaded, *source.file_names()})
    if not (names := [name for name in labels if labels[name].partition(".")[0] == label.partition(".")[0]]):
        raise UsageError(f"No file that {partner} has or had in staging has this label.")
    print(printable(str(source.folder if source.folder.is_file() else source.folder / names[0])))
