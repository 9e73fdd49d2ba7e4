"""From the persons on a screening list to the patients that they are at each partner. Each look-up is logged."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from detl.authoring.tracing.history import History, looking_back
from detl.cohorts import lists
from detl.db.connections import Connections
from detl.db.session import Db
from detl.db.sql import ident
from detl.errors import DetlError, UsageError
from detl.files.terminal_text import printable
from detl.model.feeds import SEALED
from detl.model.ownership import Ownership
from detl.model.partner_tables import work_table
from detl.pipeline.setup import Setup
from detl.project.folder import Project
from detl.state import cohort_lists, provenance
from detl.state.cohort_lists import CohortList
from detl.state.provenance import PatientOf
from detl.state.pseudonym_key import MARKS_SALT

MOST_PERSONS, LONGEST_REASON = 100, 500

_RECORD_NUMBERS = ("identifier", "mrn", "record_number")  # the columns that hold one, beside the key


@dataclass(frozen=True)
class Patient:
    person_id: int
    partner: str
    key: str | None  # as in the partner's files. For FHIR, the Patient's id
    record_number: str | None

    def __str__(self) -> str:
        number = f", record number {self.record_number}" if self.record_number else ""
        known = f"patient {self.key}{number}" if self.key else "not in staging now. Ask again after its next run"
        return printable(f"Person {self.person_id} at {self.partner}: {known}")


def why_refused(project: Project, who: str, cohort: str) -> str | None:
    settings = project.settings.cohorts
    if not settings.look_up:
        return "Looking up patients is off. To turn it on, name who may under cohorts.look_up in detl.yaml."
    return (
        None if settings.may_look_up(who, cohort) else f"cohorts.look_up in detl.yaml does not name {who} for {cohort}."
    )


def look_up(
    project: Project, connections: Connections, db: Db, cohort: str, persons: Sequence[int], *, who: str, why: str
) -> list[Patient]:
    """The log is written first, so nothing is shown that it lacks."""
    if reason := why_refused(project, who, cohort):
        raise DetlError(reason)
    if not (0 < len(persons) <= MOST_PERSONS and 0 < len(why := printable(why.strip())) <= LONGEST_REASON):
        raise UsageError(
            f"A look-up takes 1 to {MOST_PERSONS} persons, and a reason of up to {LONGEST_REASON} characters."
        )
    listed = CohortList(db, project.settings, lists.find(db, cohort).id).listed(persons)
    if len(listed) < len(set(persons)):
        raise DetlError(
            f"Only persons who are in {cohort}, or miss it by one rule, can be looked up. Some are neither."
        )
    cohort_lists.note_look_up(db, cohort, who, why, sorted(listed))
    found: list[Patient] = []
    for partner, patients in groupby(provenance.patients_of(db, sorted(listed)), lambda each: each.partner):
        if partner not in project.partner_names():
            found += [Patient(each.person_id, partner, None, None) for each in patients]
            continue
        setup = Setup.of(project, partner, connections)
        with looking_back(setup, db) as history:
            found += [
                next(_staged(setup, history, each), Patient(each.person_id, partner, None, None)) for each in patients
            ]
    return sorted(found, key=lambda each: each.person_id)


def _staged(setup: Setup, history: History, patient: PatientOf) -> Iterator[Patient]:
    run, owners = history.run, {each.table.name: each for each in setup.ownership if each.table.name in history.tables}
    for rule in (rule for rule in history.rules if rule.name == patient.rule):
        records = f"SELECT _record FROM {run.own(work_table(rule.name))} WHERE _key = %s AND _kept"
        for owner in (owners[name] for name in history.tables_behind(rule) if name in owners):
            rows = f"{run.own(owner.table.name)} WHERE _record IN ({records}) ORDER BY _record DESC"
            for row in run.db.all(f"SELECT {_numbers(owner)} FROM {rows}", [patient.key]):
                yield Patient(patient.person_id, patient.partner, *row)


def _numbers(owner: Ownership) -> str:
    """Where a Patient has no record number, its first identifier without a type may be the SSN or a member id."""
    columns = owner.table.columns
    key = ", ".join(map(ident, owner.patient_columns[:1] or owner.table.key)) or "NULL"
    staged = (name for name in _RECORD_NUMBERS if columns.get(name) in ("text", "bigint", "numeric"))
    number = next((f"{ident(name)}::text" for name in staged), "NULL::text")
    forms = {SEALED: f"detl.seal(ARRAY[{number}], false, {MARKS_SALT})"}
    others = (f"{name}::text = {forms.get(columns[name], number)}" for name in ("ssn", "member_id") if name in columns)
    return f"concat_ws(' ', {key}), CASE WHEN {' OR '.join(others) or 'false'} THEN NULL ELSE {number} END"
