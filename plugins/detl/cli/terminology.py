"""The commands `unmapped`, `concepts` and `map`."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from detl.cli import opening
from detl.cli.opening import AsJson
from detl.cli.output import show
from detl.db.sql import ident
from detl.errors import UsageError, suggestion
from detl.files.terminal_text import printable
from detl.project.folder import Project
from detl.reports.text_table import aligned
from detl.state import plans

if TYPE_CHECKING:
    from detl.terminology.search import Suggestion
    from detl.terminology.unmapped import Unmapped

_SHOWN = 20
_WIDEST = 48


def unmapped(
    partner: Annotated[str | None, typer.Argument(metavar="[PARTNER]", help="Default: all partners.")] = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Write all codes here, for Usagi.")] = None,
    suggest: Annotated[int, typer.Option(min=0, metavar="N", help="Suggest concepts for the first N codes.")] = 1000,
    as_json: AsJson = False,
) -> None:
    """List the codes of the loaded rows that have concept 0, the costliest first, with suggested concepts."""
    from detl.terminology import unmapped as listing
    from detl.terminology import worklist

    project = Project.open()
    if output:
        opening.check_output(output, "sourceCode,sourceName", "list of unmapped codes")
        worklist.refuse_to_replace_work(output)
    with opening.warehouse(project) as db:
        # One that was never loaded has no codes, and may have no rules yet.
        partners = [partner] if partner else sorted({*project.partner_names()} & {*plans.loaded_partners(db)})
        names = [opening.setup(project, name).plan.names for name in partners]
        found = listing.unmapped(db, names, is_shared=bool(output))
        first = suggest if output or as_json else min(suggest, _SHOWN)
        found.codes = worklist.with_suggestions(db, project.settings.cdm_schema, found.codes, first)
    if output:
        output.write_bytes(worklist.content(found.codes))
    document = {name: value for name, value in asdict(found).items() if name != "columns"}
    show(as_json, document, _listed(found, partner, output))


def concepts(
    text: Annotated[str, typer.Argument(help="Some words of a name, or a code.")],
    domain: Annotated[str, typer.Option(help="Only concepts of this domain, such as Measurement.")] = "",
    limit: Annotated[int, typer.Option(min=1, max=100, help="How many concepts to show.")] = 10,
    as_json: AsJson = False,
) -> None:
    """Search the standard concepts."""
    from detl.terminology.search import Search

    project = Project.open()
    with opening.warehouse(project) as db:
        domains = db.column(f"SELECT domain_id FROM {ident(project.settings.cdm_schema, 'domain')}")
        if domain and domains and domain not in domains:
            raise UsageError(f'The vocabulary has no domain "{domain}".{suggestion(domain.title(), domains)}')
        search = Search(db, project.settings.cdm_schema)
        found = search.find(code=text, domain=domain, limit=limit)
    rows = [(str(each.concept_id), each.domain, each.vocabulary, each.code, each.name) for each in found]
    lines = _table(("Concept", "Domain", "Vocabulary", "Code", "Name"), rows) if rows else ["No concept was found."]
    show(as_json, list(map(asdict, found)), lines)


def map_code(
    vocabulary: Annotated[str, typer.Argument(help="As `detl unmapped` lists it.")],
    code: str,
    targets: Annotated[list[int], typer.Argument(metavar="CONCEPT...", min=0, max=2**31 - 1, help="0 for none.")],
    partner: Annotated[str | None, typer.Option(help="Default: the mappings that all partners share.")] = None,
) -> None:
    """Save one code's standard concepts to mappings.csv."""
    from detl.terminology.saving import save_mapping

    project = Project.open()
    name = project.partner(partner).name if partner else None
    with opening.warehouse(project) as db:
        file = save_mapping(db, project, name, vocabulary, code, targets)
    print(f"Saved to {file}. The next run applies it.")


def _listed(found: "Unmapped", partner: str | None, output: Path | None) -> Iterator[str]:
    rows = [
        (f"{each.rows:,}", each.vocabulary, each.code, textwrap.shorten(each.name, _WIDEST), _best(each.suggestions))
        for each in found.codes[:_SHOWN]
    ]
    if rows:
        yield from _table(("Rows", "Vocabulary", "Code", "Name", "Suggestion"), rows)
    yield f"Unmapped codes: {len(found.codes):,}. Their rows: {sum(each.rows for each in found.codes):,}."
    others = {
        "Rows whose mapping waits for the next run": found.waiting,
        "Rows that are mapped to 0 on purpose": found.on_purpose,
        "Events without a code that could be mapped": found.without_code,
        "Rows whose text only a few patients have, which `detl unmapped` lists without --output": found.rare,
    }
    yield from (f"{what}: {count:,}." for what, count in others.items() if count)
    if output:
        folder = f"include/partners/{partner}/mappings/" if partner else "include/mappings/"
        yield f"Wrote {output}. Review it in Usagi (File, Open), and save it into {folder}."
    elif rows:
        yield "--output FILE writes them all, for Usagi."


def _best(suggestions: Sequence["Suggestion"]) -> str:
    return f"{suggestions[0].concept_id} {suggestions[0].name}" if suggestions else ""


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    return aligned([list(map(printable, row)) for row in (header, *rows)], right=[0])
