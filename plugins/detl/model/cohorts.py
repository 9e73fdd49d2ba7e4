"""A cohort's definition as one query."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CompiledCohort:
    """`query` names the CDM's tables without their schema, and gives four columns.

    These are `person_id`, the numbers of the inclusion rules that the row `fails`, and the `first` and `last` day of
    a time in the cohort. A row that stands for no such time has no days.
    """

    query: str
    rules: tuple[str, ...]  # the names of the inclusion rules
    concept_sets: str = ""  # of ATLAS's definitions, a query for the table `codesets`, which `query` reads
    reads: tuple[str, ...] = ()  # the CDM's tables
    reads_others: bool = False  # tables or functions whose changes detl cannot see
    uses_date: bool = False
    why_whole: str | None = None  # None if a person's rows alone decide about that person
