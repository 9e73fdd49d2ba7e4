"""What a source says of its tables."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from detl.db.sql import digest

SENT_AT = "@"  # in the `_version` of a message's resource, between its own version and the time of sending
SEALED = "detl.sealed"  # the type of a marked column that only the scan needs, and that staging has as hashes
ROWS = ""  # in a recipe, in place of a column's name: what decides which rows a record gives
Recipe = Mapping[str, Mapping[str, str]]  # by table and column, a digest of what makes the values


@dataclass(frozen=True)
class ForeignKey:
    column: str
    table: str
    to: str


@dataclass(frozen=True)
class StagedTable:
    """A layout's table or a view, as it is kept in staging."""

    name: str
    columns: Mapping[str, str]  # name to PostgreSQL type
    key: tuple[str, ...]
    versioned: bool = False  # has `_updated` and `_version`, which go before a record's place
    foreign_keys: tuple[ForeignKey, ...] = ()
    input: str = ""  # the layout's table or the resource type that its records are of
    recipe: Mapping[str, str] = field(default_factory=dict)
    formerly: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # the headings that a column stands for
    idle: tuple[str, ...] = ()  # columns that are not read, but stay if staging has them

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.name, list(self.columns.items()), self.key, self.versioned, self.recipe)


@dataclass(frozen=True)
class Feed:
    """Tables that are extracted in one go: a CSV table, a folder of FHIR files, a server's resource type."""

    name: str
    tables: tuple[StagedTable, ...]

    @cached_property
    def fingerprint(self) -> str:
        return digest(sorted(table.fingerprint for table in self.tables))

    @cached_property
    def recipe(self) -> Recipe:
        return {table.name: table.recipe for table in self.tables}

    @cached_property
    def recipe_id(self) -> str:
        return digest(self.recipe)
