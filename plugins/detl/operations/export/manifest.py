"""What an export holds. It has counts, and no value of any row."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Literal

from detl.errors import counted

MANIFEST, LOAD_SCRIPT = "manifest.json", "load.sql"

Format = Literal["csv", "parquet"]


@dataclass(frozen=True)
class TableFile:
    file: str
    rows: int
    sha256: str


@dataclass(frozen=True)
class BrokenReferences:
    table: str
    column: str
    refers_to: str
    rows: int


@dataclass(frozen=True)
class AlteredValues:
    table: str
    column: str
    written_as: str
    rows: int


@dataclass(frozen=True)
class Deidentification:
    study: str
    most_shift: int  # days
    first_date: str
    last_date: str
    persons_left_out: int
    measures: Sequence[str]


@dataclass(frozen=True)
class Manifest:
    cdm_version: str
    vocabulary_version: str | None
    snapshot_at: str
    format: Format
    with_vocabulary: bool
    tables: Mapping[str, TableFile]
    broken_references: Sequence[BrokenReferences]
    altered_values: Sequence[AlteredValues]
    cohort: str | None = None
    deidentification: Deidentification | None = None

    def as_json(self) -> str:
        return json.dumps(asdict(self), indent=2)

    def warnings(self) -> Iterator[str]:
        for broken in self.broken_references:
            yield (
                f"{broken.table}.{broken.column} names no row of {broken.refers_to} in {counted(broken.rows, 'row')}. "
                "A CDM with foreign keys will refuse that."
            )
        if (done := self.deidentification) and done.persons_left_out:
            yield (
                f"Persons left out: {done.persons_left_out:,}. Their rows, or those that put them in the cohort, are "
                "too near the data's start or end to be shifted unnoticed. A smaller --most-shift leaves out fewer."
            )
        for altered in self.altered_values:
            yield (
                f"{altered.table}.{altered.column} is {altered.written_as} in {counted(altered.rows, 'row')}, "
                "where Parquet cannot hold the value. CSV can."
            )
