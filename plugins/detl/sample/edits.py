"""What each kind of edit does to a chart, and replaying the edits up to a day."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from random import Random
from typing import TypeVar

from detl.sample import codes
from detl.sample.care import add_death, add_encounter, moment_before, new_chart, remove_death
from detl.sample.people import RACES, new_address
from detl.sample.plan import Edit, EditKind, Plan
from detl.sample.records import DAY, DAY_ZERO, Chart, ChartRecord, Encounter, Event, first_encounter_id, patient_id

T = TypeVar("T")

_FEWEST_MEASUREMENTS = 4

Before = dict[str, ChartRecord]


@dataclass
class Editor:
    """Makes one day's edits to one chart."""

    chart: Chart
    rng: Random
    day: int
    population: int

    def apply(self, kind: EditKind) -> None:
        _EDITS[kind](self)
        # However long the history, the daily delete and update must find something to work on.
        if len(self._measurements()) < _FEWEST_MEASUREMENTS:
            self._add_encounter(codes.CHECK_UP)

    def add_encounters(self) -> None:
        for _ in range(self.rng.randint(2, 9)):
            self._add_encounter()

    def correct_values(self) -> None:
        for event in self._measurements():
            assert isinstance(event.value, float)
            self.chart.amend_event(event, value=round(event.value + self.rng.randint(1, 5) / 10, 1))

    def redate_event(self) -> None:
        for event in self._one_of(self._events("condition", "medication", "procedure", "immunization")):
            shift = DAY * self.rng.randint(1, 45)
            self.chart.amend_event(event, start=event.start - shift, stop=event.stop and event.stop - shift)

    def redate_encounter(self) -> None:
        for encounter in self._one_of(self._encounters()):
            self.chart.amend_encounter(encounter, start=encounter.start - DAY * self.rng.randint(1, 3))

    def correct_demographics(self) -> None:
        patient, rng = self.chart.patient, self.rng
        corrections: tuple[dict[str, object], ...] = (
            {"address": new_address(rng)},
            {"birth": patient.birth - DAY * 400},
            {"gender": "F" if patient.gender == "M" else "M"},
            {"race": rng.choice([race for race in RACES if race != patient.race])},
        )
        self.chart.amend_patient(**rng.choice(corrections))

    def change_domain(self) -> None:
        for event in self._one_of(
            [event for event in self._events("condition", "procedure") if event.concept.standard]
        ):
            choices = codes.CONDITIONS if event.kind == "condition" else codes.PROCEDURES
            others = [concept for concept in choices if concept.standard and concept.domain != event.concept.domain]
            self.chart.amend_event(event, concept=self.rng.choice(others))

    def move_event(self) -> None:
        seed = self.chart.seed
        other = (self.chart.number + self.rng.randrange(1, self.population)) % self.population
        for event in self._one_of(self._events("condition", "medication", "procedure") or self._measurements()):
            self.chart.amend_event(event, patient=patient_id(seed, other), encounter=first_encounter_id(seed, other))

    def add_death(self) -> None:
        if self.chart.patient.death is None:
            add_death(self.chart, self.rng, self._now() - DAY / 4)

    def withdraw_death(self) -> None:
        remove_death(self.chart)

    def delete_events(self) -> None:
        others = self._events("condition", "medication", "procedure", "immunization", "allergy", "device")
        for event in (*self._one_of(self._measurements()), *self._one_of(others)):
            del self.chart.events[event.id]

    def delete_encounter(self) -> None:
        for encounter in self._one_of(self._encounters()):
            del self.chart.encounters[encounter.id]

    def void_event(self) -> None:
        others = self._events("condition", "medication", "procedure", "immunization")
        for event in self._one_of([*others, *self._one_of(self._measurements())]):
            can_cancel = event.kind in ("medication", "observation")  # FHIR has no such status for the others
            self.chart.amend_event(event, voided=self._void_status() if can_cancel else "entered-in-error")

    def void_encounter(self) -> None:
        for encounter in self._one_of(self._encounters()):
            self.chart.amend_encounter(encounter, voided=self._void_status())

    def withhold_patient(self) -> None:
        self.chart.withheld.add(self.chart.patient.id)

    def release_patient(self) -> None:
        self.chart.withheld.discard(self.chart.patient.id)

    def withhold_new_encounter(self) -> None:
        self.chart.withheld.add(self._add_encounter().id)

    def release_encounters(self) -> None:
        self.chart.withheld.difference_update(self.chart.encounters)

    def _now(self) -> datetime:
        return self.chart.patient.death or DAY_ZERO + DAY * self.day

    def _add_encounter(self, setting: codes.Setting | None = None) -> Encounter:
        return add_encounter(self.chart, self.rng, moment_before(self.rng, self._now(), 180), self._now(), setting)

    def _void_status(self) -> str:
        return self.rng.choice(("cancelled", "entered-in-error"))

    def _one_of(self, candidates: Sequence[T]) -> list[T]:
        return [self.rng.choice(candidates)] if candidates else []

    def _events(self, *kinds: str) -> list[Event]:
        return [event for event in self.chart.events.values() if event.kind in kinds and not event.voided]

    def _measurements(self) -> list[Event]:
        return [event for event in self._events("observation") if isinstance(event.value, float)]

    def _encounters(self) -> list[Encounter]:
        spared = {*self.chart.withheld, self.chart.named_id("certification")}
        return [each for each in self.chart.encounters.values() if not each.voided and each.id not in spared]


_EDITS: dict[EditKind, Callable[[Editor], None]] = {
    EditKind.PATIENT_ADDED: Editor.release_patient,
    EditKind.ENCOUNTERS_ADDED: Editor.add_encounters,
    EditKind.VALUES_CORRECTED: Editor.correct_values,
    EditKind.EVENT_REDATED: Editor.redate_event,
    EditKind.ENCOUNTER_REDATED: Editor.redate_encounter,
    EditKind.DEMOGRAPHICS_CORRECTED: Editor.correct_demographics,
    EditKind.DOMAIN_CHANGED: Editor.change_domain,
    EditKind.EVENT_MOVED: Editor.move_event,
    EditKind.DEATH_ADDED: Editor.add_death,
    EditKind.DEATH_ADDED_IN_ERROR: Editor.add_death,
    EditKind.DEATH_WITHDRAWN: Editor.withdraw_death,
    EditKind.EVENTS_DELETED: Editor.delete_events,
    EditKind.ENCOUNTER_DELETED: Editor.delete_encounter,
    EditKind.EVENT_VOIDED: Editor.void_event,
    EditKind.ENCOUNTER_VOIDED: Editor.void_encounter,
    EditKind.PATIENT_DELETED: Editor.withhold_patient,
    EditKind.PATIENT_DELETED_IN_ERROR: Editor.withhold_patient,
    EditKind.PATIENT_RESTORED: Editor.release_patient,
    EditKind.EVENTS_BEFORE_PATIENT: Editor.withhold_patient,
    EditKind.PATIENT_ARRIVED: Editor.release_patient,
    EditKind.EVENTS_BEFORE_ENCOUNTER: Editor.withhold_new_encounter,
    EditKind.ENCOUNTER_ARRIVED: Editor.release_encounters,
}


def all_charts(plan: Plan, day: int) -> Iterator[Chart]:
    histories = plan.histories(day)
    for number in range(plan.population(day)):
        yield _replay(plan, number, histories.get(number, ()))[1]


def edited_charts(plan: Plan, day: int) -> Iterator[tuple[Before, Chart]]:
    """The charts edited on a day, each with the records it showed the day before."""
    histories = plan.histories(day)
    for number in sorted({edit.patient for edit in plan.edits(day)}):
        yield _replay(plan, number, histories[number])


def _replay(plan: Plan, number: int, history: Sequence[Edit]) -> tuple[Before, Chart]:
    chart = new_chart(plan.seed, number)
    before: Before = {}
    for day, edits in groupby(history, lambda edit: edit.day):
        before = chart.records() if number < plan.population(day - 1) else {}
        editor = Editor(chart, Random(f"{plan.seed}/{number}/{day}"), day, plan.population(day))
        for edit in edits:
            editor.apply(edit.kind)
        # Found by comparing, so no edit can forget to mark a record, or mark one that it left as it was.
        chart.changed_on.update({key: day for key, record in chart.records().items() if before.get(key) != record})
    return before, chart
