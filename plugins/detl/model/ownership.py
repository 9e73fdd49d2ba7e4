"""Whose the records of a staging table are, and what else the rules say of staging."""

from collections.abc import Sequence
from dataclasses import dataclass

from detl.model.feeds import ForeignKey, StagedTable


@dataclass(frozen=True)
class Ownership:
    """How a staging table's records are known to be a patient's, apart from the rows that rules make of them."""

    table: StagedTable
    patient_columns: tuple[str, ...] = ()
    parents: tuple[ForeignKey, ...] = ()  # a record goes with the one that it refers to
    listing_columns: tuple[str, ...] | None = None  # what the rules that fill the opt-out list read of it
    marked_columns: tuple[str, ...] = ()  # the patient's own values, which the scan looks for
    merge_columns: tuple[str, ...] = ()  # of a Patient, the keys of others that are the same patient
    births: tuple[str, ...] = ()  # where a layout's table has one row for each patient
    traits: tuple[str, ...] = ()  # what else tells two of them apart


@dataclass(frozen=True)
class Analysis:
    """It is stored with the compiled rules, since it takes the SQL parser to find it."""

    digest: str  # of all that it was found from
    ownership: Sequence[Ownership]
    used_columns: dict[str, dict[str, bool]]  # by table and column
