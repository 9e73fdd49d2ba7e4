"""A layout's table as a feed: the columns that are staged, and what decides their values."""

from detl.db.sql import digest
from detl.files.limits import MOST_COLUMNS
from detl.model.feeds import ROWS, SEALED, Feed, ForeignKey, StagedTable
from detl.model.partner_tables import as_it_was
from detl.project.partner import Partner
from detl.project.source_settings import TableSettings
from detl.rules.analysis.naming import uses_column
from detl.rules.sheets.layout import NUMBERS, TEXTS, LayoutColumn, LayoutTable
from detl.rules.sheets.ruleset import RuleSet
from detl.sources.tables.columns import Reading

_RECIPE = 1  # raise it when the same cell is to be staged as another value
_TYPES = {"varchar": "text", "integer": "bigint", "decimal": "numeric"}


def table_feed(table: LayoutTable, rule_set: RuleSet, partner: Partner) -> Feed:
    """An identifier is sealed unless a key or a rule needs it. Of a table too wide for PostgreSQL, other columns go."""
    referred = {column.references for other in rule_set.layout.values() for column in other.columns}
    unneeded = {
        column.name
        for column in table.columns
        if (column.identifier or len(table.columns) > MOST_COLUMNS)
        and not (column.key or column.references or (table.name, column.name) in referred)
        and not uses_column(rule_set, table.name, column.name)
    }
    staged = [column for column in table.columns if column.identifier or column.name not in unneeded]
    types = {each.name: SEALED if each.name in unneeded else _TYPES.get(each.type, each.type) for each in staged}
    key = tuple(column.name for column in table.columns if column.key)
    flags = [column.name for column in table.columns if column.delete_flag]
    recipe = {
        each.name: f"{types[each.name]} {digest(_RECIPE, each.name, *_reading(each, partner))}" for each in staged
    }
    found = StagedTable(
        table.name,
        {name: "text" if partner.staging == "text" and name not in unneeded else each for name, each in types.items()},
        key,
        foreign_keys=tuple(ForeignKey(each.name, *each.references) for each in table.columns if each.references),
        input=table.name,
        recipe={ROWS: f"{table.name} {digest(_RECIPE, key, flags)}", **recipe},
        formerly={column.name: column.headings for column in staged},
        idle=tuple(
            as_it_was(c.name, SEALED) if c.identifier else c.name
            for c in table.columns
            if c.identifier or c.name not in recipe
        ),
    )
    return Feed(table.name, (found,))


def _reading(column: LayoutColumn, partner: Partner) -> list[object]:
    """What turns a cell into the value that is staged."""
    source = partner.source.of(TableSettings)
    settings: list[object] = [_TYPES.get(column.type, column.type), partner.staging, sorted(source.missing)]
    if column.type in TEXTS:
        return [*settings, source.encoding]
    if column.type in NUMBERS:
        return [*settings, source.decimal]
    return (
        settings if column.type == "boolean" else [*settings, source.date_format, source.latest_year, partner.timezone]
    )


def checks_of(table: LayoutTable, partner: Partner) -> str:
    """What can refuse a file or set a row aside, beyond what makes the staged values."""
    columns = {
        each.name: [
            *(each.headings, _reading(each, partner), each.length, each.precision, each.scale, each.required),
            *(each.optional, each.allowed, each.pattern, each.minimum, each.maximum),
        ]
        for each in table.columns
    }
    source = partner.source.of(TableSettings)
    stated = source.model_dump(include={"spare_separators"}, exclude_defaults=True)
    return digest(columns, partner.validation.model_dump(exclude_defaults=True) | stated, source.delivery)


def reading_of(partner: Partner) -> Reading:
    source, validation = partner.source.of(TableSettings), partner.validation
    levels = {check: validation.level(check) for check in type(validation).model_fields}
    spelling = (source.encoding, source.date_format, source.latest_year, source.decimal, source.missing)
    return Reading(
        levels, not validation.type, partner.staging == "text", partner.timezone, *spelling, source.spare_separators
    )
