"""The commands `cohorts` and `look-up`."""

import os
import pwd
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from detl.cli import opening
from detl.cli.opening import AsJson
from detl.cli.output import fail_after_output, show
from detl.errors import UsageError
from detl.files.terminal_text import printable
from detl.orchestration.connections import for_command_line
from detl.project.folder import Project
from detl.reports.text_table import aligned

if TYPE_CHECKING:
    from detl.cohorts.lists import ScreeningList, Summary
    from detl.state.cohort_lists import Move

_SHOWN, _BAR = 20, 30


def cohorts(
    name: Annotated[str | None, typer.Argument(metavar="[COHORT]", help="Show this cohort's list.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the list to a new file: .csv, or .json for FHIR.")
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Compute for everyone, not only for who changed.")] = False,
    as_json: AsJson = False,
) -> None:
    """Refresh the cohorts of include/cohorts, and list them. Exits with 1 if one that is asked for is faulty."""
    from detl.cohorts import definitions, lists, recruit, refreshing
    from detl.operations.export.folders import private_file

    project, writers = Project.open(), {".csv": lists.as_csv, ".json": recruit.as_bundle}
    if output and not (name and output.suffix in writers and output.parent.is_dir() and not output.exists()):
        raise UsageError("--output takes a cohort's name, and a new file that ends in .csv or .json.")
    if name:
        definitions.require(project.home, name)
    with opening.warehouse(project) as db:
        outcomes = [each for each in refreshing.refresh(db, project, full=full) if name in (None, each.name)]
        found = (
            lists.screening_list(db, project.settings, name, None if output or as_json else _SHOWN) if name else None
        )
        summaries = [] if name else lists.summaries(db, project.settings)
    if found and output:
        content = writers[output.suffix](found)
        with private_file(output) as file:
            file.write(content)
        show(as_json, asdict(found.summary), [f"Wrote {output}. Members: {found.summary.members:,}"])
    elif found:
        show(as_json, asdict(found), map(printable, _list_lines(found)))
    else:
        hows = [{**asdict(each), **asdict(how)} for each, how in zip(summaries, outcomes, strict=False)]
        show(as_json, hows, [*_overview(summaries), *(str(each) for each in outcomes if each.why_whole)])
    if errors := refreshing.errors(outcomes):
        fail_after_output(errors)


def look_up(
    cohort: Annotated[str, typer.Argument(metavar="COHORT")],
    persons: Annotated[list[int], typer.Argument(metavar="PERSON_ID...", help="Of persons on its list.")],
    reason: Annotated[str, typer.Option(help="Why. It is logged with your user name.")],
    as_json: AsJson = False,
) -> None:
    """Show which patient of which partner a listed person is. Off unless detl.yaml names you under cohorts.look_up."""
    from detl.authoring.tracing import look_up as looking

    project = Project.open()
    who = str(os.getuid())
    with suppress(KeyError):  # a container's user may have no name
        who = pwd.getpwuid(os.getuid()).pw_name
    with opening.warehouse(project) as db:
        found = looking.look_up(project, for_command_line(project), db, cohort, persons, who=who, why=reason)
    show(as_json, list(map(asdict, found)), map(str, found))


def _overview(summaries: Sequence["Summary"]) -> list[str]:
    if not summaries:
        return ["There is no cohort. Put ATLAS's JSON, or a query in a .sql file, into include/cohorts."]
    rows = [
        (
            str(each.id),
            each.name,
            f"{each.members:,}",
            f"{each.near_misses:,}",
            "faulty" if each.error else "up to date",
        )
        for each in summaries
    ]
    return aligned([("Id", "Cohort", "Members", "Miss by one", "State"), *rows], right=[0, 2, 3])


def _list_lines(found: "ScreeningList") -> Iterator[str]:
    summary = found.summary
    yield f"{summary.name}, with data up to {summary.extract_date or 'no day yet'}"
    yield from funnel_lines(summary)
    members = [
        (
            str(each.person_id),
            f"from {each.cohort_start_date} to {each.cohort_end_date}",
            f"since run {each.entered_run}",
        )
        for each in found.members
    ]
    misses = [(str(person), rule) for person, rule in found.near_misses.items()]
    yield f"Members: {summary.members:,}"
    yield from aligned(members, indent="  ")
    yield "Entered and left, the latest first:"
    yield from move_lines(found.moves)
    yield f"Miss by one rule: {summary.near_misses:,}"
    yield from aligned(misses, indent="  ")
    if _SHOWN in map(len, (members, found.moves, misses)):
        yield f"These are the first {_SHOWN} of each. --json has all."


def move_lines(moves: Sequence["Move"]) -> list[str]:
    whos = (f"person {each.person_id}" if each.person_id else "someone" for each in moves)
    rows = [
        (f"run {each.run}", who, "entered" if each.has_entered else "left", each.criterion)
        for each, who in zip(moves, whos, strict=True)
    ]
    return aligned(rows, indent="  ")


def funnel_lines(summary: "Summary") -> list[str]:
    most = summary.funnel[0].persons or 1
    rows = [(step.criterion, f"{step.persons:,}", "#" * -(-_BAR * step.persons // most)) for step in summary.funnel]
    return aligned(rows, right=[1], indent="  ")
