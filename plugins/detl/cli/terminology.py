"""The commands about codes: `unmapped`, `concepts`, `map`, `unmap`, `mappings` and `dictionary`."""

import getpass
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from detl.cli import opening
from detl.cli.opening import AsJson, PartnerName
from detl.cli.output import show
from detl.db.sql import ident
from detl.errors import UsageError, suggestion
from detl.files.terminal_text import printable
from detl.project.folder import Project
from detl.reports.text_table import aligned
from detl.state import plans

if TYPE_CHECKING:
    from detl.terminology.search import Suggestion
    from detl.terminology.unmapped import Code, Unmapped

_SHOWN = 20
_WIDEST = 48
_SHARED = "Default: the mappings that all partners share."

Vocabulary = Annotated[str, typer.Argument(help="As `detl unmapped` lists it.")]
Whose = Annotated[str | None, typer.Option(help=_SHARED)]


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
    text: Annotated[str, typer.Argument(help="Some words of a name, a code, or a concept's id.")],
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
        found = search.typed(text, domain, limit=limit)
    rows = [(str(each.concept_id), each.domain, each.vocabulary, each.code, each.name) for each in found]
    lines = _table(("Concept", "Domain", "Vocabulary", "Code", "Name"), rows) if rows else ["No concept was found."]
    show(as_json, list(map(asdict, found)), lines)


def map_code(
    vocabulary: Vocabulary,
    code: str,
    targets: Annotated[list[int], typer.Argument(metavar="CONCEPT...", min=0, max=2**31 - 1, help="0 for none.")],
    partner: Whose = None,
) -> None:
    """Save one code's standard concepts to mappings.csv."""
    from detl.terminology.saving import Change, save_mapping

    project = Project.open()
    change = Change(project.partner(partner).name if partner else None, vocabulary, code, _user())
    with opening.warehouse(project) as db:
        print("\n".join(map(printable, save_mapping(db, project, change, targets))))


def unmap(vocabulary: Vocabulary, code: str, partner: Whose = None) -> None:
    """Remove one code's mapping from the sheet that has it."""
    from detl.terminology.saving import Change, remove_mapping

    project = Project.open()
    with opening.warehouse(project) as db:
        print("\n".join(map(printable, remove_mapping(db, project, Change(partner, vocabulary, code, _user())))))


def mappings(
    partner: Annotated[str | None, typer.Argument(metavar="[PARTNER]", help=_SHARED)] = None, as_json: AsJson = False
) -> None:
    """List the mappings that apply, with where each stands, who saved it and when."""
    from detl.terminology.listing import listed

    project = Project.open()
    with opening.warehouse(project) as db:
        found = listed(db, project, partner)
    rows = [
        (
            " ".join(map(str, e.targets)),
            e.vocabulary,
            e.code,
            textwrap.shorten(e.concepts, _WIDEST),
            e.saved_by,
            e.saved_at,
            e.file,
        )
        for e in found
    ]
    header = ("Concept", "Vocabulary", "Code", "Concept's name", "Saved by", "On", "File")
    show(as_json, list(map(asdict, found)), _table(header, rows) if rows else ["There are no mappings."])


def dictionary(
    partner: PartnerName,
    table: Annotated[str, typer.Argument(help="A staged table with a row for each code.")],
    code: Annotated[str, typer.Option(help="Its column of codes.")],
    name: Annotated[str, typer.Option(help="Its column of names.")],
    vocabulary: Annotated[str, typer.Option(help="As the rules call it in concept().")],
    domain: Annotated[str, typer.Option(help="Such as Measurement.")],
) -> None:
    """Add a local concept to include/concepts.csv for each code of a partner's dictionary table."""
    from detl.terminology.dictionary import Dictionary, add_concepts

    setup = opening.setup(Project.open(), partner)
    with opening.warehouse(setup.project) as db:
        print(add_concepts(db, setup.project, setup.plan.names, Dictionary(table, code, name, vocabulary, domain)))


def _user() -> str:
    with suppress(KeyError, OSError):  # in a container, the user may have no name
        return getpass.getuser()
    return ""


def _listed(found: "Unmapped", partner: str | None, output: Path | None) -> Iterator[str]:
    rows = [
        (f"{each.rows:,}", each.vocabulary, each.code, _described(each), _best(each.suggestions))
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


def _described(code: "Code") -> str:
    facts = "; ".join(filter(None, [code.specimen, code.unit, code.values]))
    return " ".join(filter(None, [textwrap.shorten(code.name, _WIDEST), facts and f"({facts})"]))


def _best(suggestions: Sequence["Suggestion"]) -> str:
    return f"{suggestions[0].concept_id} {suggestions[0].name}" if suggestions else ""


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    return aligned([list(map(printable, row)) for row in (header, *rows)], right=[0])
