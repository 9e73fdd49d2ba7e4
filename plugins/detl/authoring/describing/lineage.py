"""What fills a column of the CDM: the rules, and behind them the CSV columns or FHIR paths."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from detl.cdm.events import EVENTS
from detl.cdm.tables import DERIVED, NOT_LOADED, cdm_tables
from detl.errors import UsageError, suggestion
from detl.rules.analysis.usage import SourceColumn, Usage, usages
from detl.rules.sheets.marks import view_columns
from detl.rules.sql.names import Names


@dataclass(frozen=True)
class Origin:
    column: str  # as table.column
    place: str  # in the source


@dataclass(frozen=True)
class Filler:
    rule: str
    condition: str  # under which its rows go to this table
    expression: str
    origins: Sequence[Origin]


def columns(version: str) -> list[str]:
    tables = cdm_tables(version).values()
    return [f"{table.name}.{column}" for table in tables if table.name not in NOT_LOADED for column in table.columns]


def fillers(names: Names, asked: str) -> list[Filler]:
    table, _, column = (asked := asked.strip().lower().removeprefix("cdm.")).partition(".")
    if asked not in (known := columns(names.settings.cdm_version)):
        raise UsageError(f'The CDM has no column "{asked}".{suggestion(asked, known)}')
    event, every = next((each for each in EVENTS if each.name == table), None), usages(names)
    found = []
    for usage in every:
        if usage.target == table or (event and usage.target == "stem"):
            name = event.stem_name(column) if event and usage.target == "stem" else column
            given = {field.column: field for field in usage.fields if field.expression.upper() != "NULL"}
            if field := given.get(name) or (given.get(f"{name}time") if usage.target == "stem" else None):
                condition = (
                    f"where the concept is of the domain {event.domain}" if event and usage.target == "stem" else ""
                )
                origins = dict.fromkeys(o for source in field.sources for o in _origins(names, every, source, ()))
                found.append(Filler(usage.rule.name, condition, field.expression, list(origins)))
    return found


def why_none(asked: str) -> str:
    table, _, column = asked.strip().lower().removeprefix("cdm.").partition(".")
    if column == f"{table}_id":
        return "detl gives each row its id."
    return "No rule fills it. detl derives this table from the others." if table in DERIVED else "No rule fills it."


def lines(found: Sequence[Filler]) -> list[str]:
    return [
        line
        for each in found
        for line in (
            ", ".join(filter(None, [f"Rule {each.rule}", each.condition])) + f": {' '.join(each.expression.split())}",
            *(f"  {origin.column}: {origin.place}" for origin in each.origins),
        )
    ]


def _origins(names: Names, every: Sequence[Usage], source: SourceColumn, through: tuple[str, ...]) -> Iterator[Origin]:
    (table, column), rule_set = source, names.rule_set
    way = "".join(f", through {each}" for each in reversed(through))
    if table in names.staged and names.partner.source.gives_tables:
        files = rule_set.layout[table].file_pattern or f"{table}.csv"
        yield Origin(f"{table}.{column}", f"the column {column} of {files}{way}")
    elif table in names.staged:
        view = rule_set.views[table].definition
        path = next((c["path"] for c in view_columns(view) if c["name"].lower() == column), column)
        yield Origin(f"{table}.{column}", f"{' → '.join([view['resource'], *_loops(view, column), path])}{way}")
    elif writers := [each for each in every if each.target == table and f"rule {each.rule.name}" not in through]:
        for each in writers:
            for inner in (s for field in each.fields if field.column == column for s in field.sources):
                yield from _origins(names, every, inner, (*through, f"rule {each.rule.name}"))
    else:
        yield Origin(
            f"{table}.{column}", f"{'a lookup of the rule set' if table in rule_set.lookups else 'a table'}{way}"
        )


def _loops(part: object, column: str) -> list[str]:
    """The paths that a view goes through on its way to a column."""
    if not isinstance(part, dict):
        return []
    own = [str(part[key]) for key in ("forEach", "forEachOrNull") if key in part]
    inner = (each for key in ("select", "unionAll") for each in part.get(key, ()))
    holding = next((each for each in inner if any(c["name"].lower() == column for c in view_columns(each))), None)
    return own + _loops(holding, column)
