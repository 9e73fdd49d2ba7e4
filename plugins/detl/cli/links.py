"""The command `links`."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from detl.cli import opening
from detl.cli.opening import AsJson
from detl.cli.output import show
from detl.errors import DetlError
from detl.files.spreadsheet_text import inert
from detl.project.folder import Project
from detl.reports import summary
from detl.state import link_report
from detl.state.link_report import LinkReport, Match

_SHOWN = 20
_MORE_COLUMNS = ("finding", "weight", "person_id_1", "source_1", "person_id_2", "source_2")


def links(
    every: Annotated[bool, typer.Option("--all", help="List the links without a doubt too.")] = False,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the list as a sheet to decide in.")] = None,
    as_json: AsJson = False,
) -> None:
    """Count the linked patients, and list the matches that are in doubt."""
    with opening.warehouse(Project.open()) as db:
        found = link_report.links(db, every=every)
    if output:
        _write(output, found.pairs)
    show(as_json, asdict(found), _lines(found, every, output))


def _lines(found: LinkReport, every: bool, output: Path | None) -> Iterator[str]:
    yield f"Persons who are several patients: {found.persons:,}"
    yield f"  patients: {summary.counts(found.patients)}"
    yield f"  pairs by pass: {summary.counts(found.passes)}"
    pairs = f"Pairs {'in all' if every else 'in doubt'}: {len(found.pairs):,}"
    if output:
        yield f"{pairs}, written to {output}"
        return
    yield pairs
    for pair in found.pairs[:_SHOWN]:
        one = f"{pair.partner_1} person {pair.person_id_1} ({pair.source_1})"
        other = f"{pair.partner_2} person {pair.person_id_2} ({pair.source_2})"
        yield f"  {one} and {other}: {pair.finding}"
    if len(found.pairs) > _SHOWN:
        yield "  --output FILE lists them all."


def _write(path: Path, pairs: Sequence[Match]) -> None:
    from detl.rules.sheets.patient_lists import DECISION_COLUMNS

    if path.exists():
        raise DetlError(f"{path} exists, and may hold decisions. Name a new file with --output.")
    columns = (*DECISION_COLUMNS, *_MORE_COLUMNS)
    rows = ({**vars(pair), "finding": pair.finding} for pair in pairs)
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([columns, *([inert(str(row.get(name) or "")) for name in columns] for row in rows)])
