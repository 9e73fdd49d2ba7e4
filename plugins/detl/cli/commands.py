"""All commands, and how one ends."""

import logging
import sys
from collections.abc import Callable, Sequence

import typer

from detl.cli import (
    authoring,
    cohorts,
    database,
    following,
    inspection,
    links,
    loading,
    project,
    reporting,
    servers,
    terminology,
    tokens,
)
from detl.cli.output import failure_as_json, show
from detl.errors import DetlError, UsageError

app = typer.Typer(
    help="Load CSV and FHIR health data into the OMOP Common Data Model.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
warehouse = typer.Typer(help="The warehouse.", no_args_is_help=True)
partners = typer.Typer(help="A partner's place in the warehouse.", no_args_is_help=True)
vocabulary = typer.Typer(help="The OMOP vocabulary.", no_args_is_help=True)

commands: tuple[Callable[..., None], ...] = (
    servers.demo,
    project.init,
    servers.up,
    servers.down,
    loading.run,
    following.follow,
    inspection.status,
    inspection.doctor,
    inspection.verify,
    authoring.sql,
    inspection.problems,
    inspection.file,
    authoring.check,
    authoring.preview,
    authoring.trace,
    authoring.profile,
    authoring.scaffold,
    authoring.docs,
    authoring.fills,
    reporting.achilles,
    reporting.quality,
    reporting.report,
    terminology.unmapped,
    terminology.concepts,
    terminology.mappings,
    terminology.unmap,
    terminology.dictionary,
    links.links,
    tokens.tokens,
    cohorts.cohorts,
    cohorts.look_up,
    database.export,
    authoring.test,
)
for command in commands:
    app.command()(command)
app.command("map")(terminology.map_code)
for command in (database.url, database.dump, database.restore):
    warehouse.command()(command)
vocabulary.command("load")(loading.load_vocabulary)
partners.command("remove")(loading.remove)
app.add_typer(partners, name="partner")
app.add_typer(warehouse, name="db")
app.add_typer(vocabulary, name="vocab")


def execute(arguments: Sequence[str]) -> None:
    """Ends with SystemExit."""
    log, handler = logging.getLogger("detl"), logging.StreamHandler()
    log.addHandler(handler)
    log.propagate = False
    try:
        app(arguments, prog_name="detl")
    except (DetlError, OSError) as error:
        if "--json" in arguments and isinstance(error, DetlError):
            show(True, failure_as_json(error), ())
        print(error, file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    finally:
        log.removeHandler(handler)
        log.propagate = True
