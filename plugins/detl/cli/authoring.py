"""The commands for a rule's author. None of them changes the CDM."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import typer

from detl.cli import opening
from detl.cli.opening import AsJson, PartnerName
from detl.cli.output import problem_as_json, show
from detl.errors import DetlError, UsageError, suggestion
from detl.files.terminal_text import printable
from detl.orchestration.connections import for_command_line
from detl.project.folder import Project


def check(
    partner: Annotated[str | None, typer.Argument(metavar="[PARTNER]", help="Default: only the cohorts.")] = None,
    as_json: AsJson = False,
) -> None:
    """Find the faults of a partner's rules and views, and the cohorts', without data. Exits with 1 if there are any."""
    from detl.authoring import wording
    from detl.authoring.checking import check as checking
    from detl.cohorts import compiling, definitions

    project = Project.open()
    setup, cohorts = partner and opening.setup(project, partner), len(definitions.definitions(project.home))
    if not (setup or cohorts):
        raise UsageError("Name the partner to check. Without one, only the cohorts are checked, and there are none.")
    with opening.warehouse(project) as db:
        found = checking.check(setup, db) if setup else checking.Checked(())
        found = replace(found, problems=[*found.problems, *compiling.problems(db, project)], cohorts=cohorts)
    lists = {name: list(map(problem_as_json, getattr(found, name))) for name in ("problems", "warnings")}
    state = "failed" if found.problems else "passed"
    show(as_json, {"partner": partner, "state": state, **vars(found), **lists}, wording.checked(found))
    raise typer.Exit(bool(found.problems))


def preview(
    partner: PartnerName,
    rule: Annotated[str, typer.Argument(metavar="RULE", help="A rule's name or order.")],
    limit: Annotated[int, typer.Option(min=1, max=10_000, help="How many rows to show.")] = 5,
    from_source: Annotated[bool, typer.Option("--from-source", help="Read the source, and not staging.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show a rule's counts and first rows, with their values. The CDM and staging are not touched."""
    from detl.authoring import wording
    from detl.authoring.tracing import preview as previewing

    setup = opening.setup(Project.open(), partner)
    with opening.warehouse(setup.project) as db:
        found = previewing.preview(setup, db, rule, limit=limit, from_source=from_source)
    show(as_json, asdict(found), map(printable, wording.preview(found)))


def trace(
    name: Annotated[str, typer.Argument(metavar="TABLE|PARTNER", help="A CDM table, or with options a partner.")],
    id_: Annotated[str | None, typer.Argument(metavar="[ID]", help="The id of the table's row.")] = None,
    file: Annotated[str | None, typer.Option(help="A file of the partner's. Goes with --line.")] = None,
    line: Annotated[int | None, typer.Option(min=1, help="The line on which the record starts.")] = None,
    resource: Annotated[str | None, typer.Option(metavar="TYPE/ID", help="A FHIR resource.")] = None,
    table: Annotated[str | None, typer.Option(help="A table of the partner's layout. Goes with --key.")] = None,
    key: Annotated[list[str] | None, typer.Option(help="The record's key; once for each key column.")] = None,
    as_json: AsJson = False,
) -> None:
    """Follow a CDM row back to its source record, or a source record to where it went."""
    from detl.authoring import wording
    from detl.authoring.tracing import trace_record, trace_row

    ways = [way for way in ((id_,), (file, line), (resource,), (table, key)) if any(way)]
    if len(ways) != 1 or not all(ways[0]):
        raise UsageError("Give TABLE ID, or PARTNER with --file and --line, --resource, or --table and --key.")
    project = Project.open()
    with opening.warehouse(project) as db:
        if id_:
            row = trace_row.trace_row(project, for_command_line(project), db, name, id_)
            return show(as_json, asdict(row), map(printable, wording.row_trace(row)))
        setup = opening.setup(project, name)
        if file and line:
            found = trace_record.trace_line(setup, db, file, line)
        elif table and key:
            found = trace_record.trace_key(setup, db, table, key)
        else:
            found = trace_record.trace_resource(setup, db, resource or "")
    return show(as_json, asdict(found), map(printable, wording.record_trace(found)))


def test(
    name: Annotated[str, typer.Argument(metavar="RULE_SET", help="A rule set, or a partner that uses one.")],
    case: Annotated[str | None, typer.Argument(help="A folder in the rule set's tests/. Default: all.")] = None,
) -> None:
    """Run a rule set's tests/: records in, rows expected. The CDM is not touched. Exits with 1 if a case fails."""
    from detl.authoring.cases import reading, running
    from detl.rules.sheets.ruleset import load_rule_set, rule_set_folder

    project = Project.open()
    partner = project.partner(name) if name in project.partner_names() else None
    rules = partner.rules if partner else name
    folder, untested = rule_set_folder(project.home, rules), set(load_rule_set(project.home, rules).own)
    cases, concepts, failed = reading.case_folders(folder), reading.read_stand_ins(folder), 0
    if not cases:
        raise DetlError(f"{rules} has no tests. A case is a folder in {folder / 'tests'}, with input/ and expected/.")
    if case and case not in cases:
        raise UsageError(f'There is no case "{case}".{suggestion(case, cases)} There are: {", ".join(cases)}.')
    chosen = [case] if case else list(cases)
    with running.stand_in_warehouse(project.settings, concepts) if concepts else opening.warehouse(project) as db:
        for each in chosen:
            try:
                result = running.run_case(db, project, rules, reading.read_case(cases[each]), partner)
                faults, untested = list(map(str, result.differences)), untested - result.covered
            except DetlError as error:
                faults = str(error).splitlines()
            failed += bool(faults)
            print("\n  ".join([f"{each}: {'FAILED' if faults else 'passed'}", *faults]), flush=True)
    print(f"{len(chosen) - failed} passed, {failed} failed.")
    if untested and not (case or failed):
        print(f"No case gets a row from: {', '.join(sorted(untested))}.")
    raise typer.Exit(bool(failed))


def sql(
    partner: PartnerName,
    rule: Annotated[str | None, typer.Argument(help="A rule's name or order. Default: all.")] = None,
) -> None:
    """Print the SQL of a partner's rules. It runs in psql once the partner has been loaded."""
    plan = opening.setup(Project.open(), partner).plan
    for each in [plan.compiled(plan.named(rule))] if rule else plan.all():
        comment = [f"Rule {each.name}, into {each.target}", *each.description.splitlines()]
        print("".join(f"-- {line}\n" for line in comment) + f"{each.select};\n")


def profile(
    partner: PartnerName,
    limit: Annotated[int | None, typer.Option(min=1, help="Records per table or resource type. Default: all.")] = None,
    as_json: AsJson = False,
) -> None:
    """Describe a partner's source: types, empties, distinct values and frequent codes. Loads nothing."""
    from detl.authoring.profiling.profile import lines
    from detl.authoring.profiling.profiling import profile_source

    found = profile_source(opening.setup(Project.open(), partner), limit)
    show(as_json, found, lines(found))


def scaffold(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A partner's CSV files.")],
    name: Annotated[str | None, typer.Option(help="Of the partner and its rule set. Default: the folder's.")] = None,
    encoding: Annotated[str, typer.Option(help="Of the files, such as cp1252.")] = "utf-8",
) -> None:
    """Draft a partner file, a layout and rules from a folder of CSV files. Overwrites nothing."""
    from detl.authoring.drafting.scaffold import scaffold as draft

    done = draft(Project.open(), folder, name, encoding)
    print("\n".join([done.report, "\nDrafted", *(f"  {file}" for file in done.files)]))
    print(f"\nNext: `detl profile {done.name}` shows the codes, and `detl docs {done.name}` the rules.")


def docs(
    partner: PartnerName,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: <partner>-etl.html.")] = None,
) -> None:
    """Write a partner's ETL specification, with diagrams, as one HTML file."""
    from detl.authoring.describing.specification import MARK, specification

    setup, path = opening.setup(Project.open(), partner), output or Path(f"{partner}-etl.html")
    opening.check_output(path, MARK, "specification")
    path.write_text(specification(setup.plan), encoding="utf-8")
    print(f"Wrote {path}.")


def fills(
    partner: PartnerName,
    column: Annotated[str, typer.Argument(metavar="TABLE.COLUMN", help="Such as measurement.value_as_number.")],
    as_json: AsJson = False,
) -> None:
    """Show which rules fill a column of the CDM, and from which columns of the source."""
    from detl.authoring.describing import lineage

    found = lineage.fillers(opening.setup(Project.open(), partner).plan.names, column)
    show(as_json, list(map(asdict, found)), map(printable, lineage.lines(found) or [lineage.why_none(column)]))
