"""Fills charts with encounters and their events, in about the proportions of Synthea's output."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from random import Random
from typing import Any

from detl.sample import codes
from detl.sample.catalogue import Concept
from detl.sample.people import directory, new_patient
from detl.sample.records import DAY, DAY_ZERO, Chart, Coverage, Encounter, Event, EventKind, patient_id

_HISTORY_DAYS = 8 * 365
_SETTLED_DAYS = 8  # longer than any stay, so that no encounter ends in the future


def new_chart(seed: int, number: int) -> Chart:
    rng = Random(f"{seed}/{number}")
    patient = new_patient(rng, patient_id(seed, number), number)
    chart = Chart(seed, number, patient, rng.choice(directory(seed).payers))
    dies = rng.random() < 0.06
    end = moment_before(rng, DAY_ZERO, 400) if dies else DAY_ZERO
    first, *later = sorted(moment_before(rng, end, _HISTORY_DAYS) for _ in range(rng.randint(2, 10)))
    _register(chart, rng, add_encounter(chart, rng, first, end, codes.CHECK_UP))
    for start in later:
        add_encounter(chart, rng, start, end)
    _insure(chart, rng, first, end)
    if dies:
        add_death(chart, rng, end)
    return chart


def moment_before(rng: Random, end: datetime, days: int) -> datetime:
    return end - timedelta(seconds=rng.randrange(_SETTLED_DAYS * 86_400, days * 86_400))


def add_encounter(
    chart: Chart, rng: Random, start: datetime, now: datetime, setting: codes.Setting | None = None
) -> Encounter:
    """Add an encounter with its events. What would end after `now` is left open."""
    setting = setting or rng.choice(codes.SETTINGS)
    reason = None if setting is codes.CHECK_UP else rng.choice(codes.DISORDERS)
    encounter = _open_encounter(chart, rng, chart.new_id(), start, setting, reason)
    visit = _Visit(chart, rng, encounter, now)
    for event in (*(visit.check_up() if setting is codes.CHECK_UP else visit.work_up()), *visit.treatment()):
        chart.events[event.id] = event
    return encounter


def add_death(chart: Chart, rng: Random, when: datetime) -> None:
    """Record a death as Synthea does: a date on the patient, and a certification with the cause."""
    cause = rng.choice(codes.CAUSES_OF_DEATH)
    chart.amend_patient(death=when)
    encounter = _open_encounter(chart, rng, chart.named_id("certification"), when, codes.CERTIFICATION, cause)
    event_id = chart.named_id("cause of death")
    chart.events[event_id] = Event(
        event_id, encounter.patient, encounter.id, "observation", codes.CAUSE_OF_DEATH, when, None, cause, "", "exam"
    )


def remove_death(chart: Chart) -> None:
    chart.amend_patient(death=None)
    chart.encounters.pop(chart.named_id("certification"), None)
    chart.events.pop(chart.named_id("cause of death"), None)


def _open_encounter(
    chart: Chart, rng: Random, encounter_id: str, start: datetime, setting: codes.Setting, reason: Concept | None
) -> Encounter:
    chart.encounters[encounter_id] = Encounter(
        id=encounter_id,
        patient=chart.patient.id,
        setting=setting.name,
        concept=setting.concept,
        start=start,
        stop=start + timedelta(minutes=rng.randint(15, setting.longest_minutes)),
        practitioner=rng.choice(directory(chart.seed).practitioners),
        payer=chart.payer,
        cost=setting.cost,
        reason=reason,
    )
    return chart.encounters[encounter_id]


def _register(chart: Chart, rng: Random, encounter: Encounter) -> None:
    for event in _Visit(chart, rng, encounter, encounter.stop).intake():
        chart.events[event.id] = event


def _insure(chart: Chart, rng: Random, start: datetime, end: datetime) -> None:
    """Two adjacent periods of coverage."""
    switch = start + DAY * ((end - start).days // 2)
    owner = f"{chart.patient.given} {chart.patient.family}"
    for payer, period in ((rng.choice(directory(chart.seed).payers), (start, switch)), (chart.payer, (switch, end))):
        chart.coverages.append(Coverage(chart.new_id(), chart.patient.id, owner, payer, *period))


@dataclass
class _Visit:
    chart: Chart
    rng: Random
    encounter: Encounter
    now: datetime

    def intake(self) -> Iterator[Event]:
        rng = self.rng
        yield self._event("observation", codes.HOME_ADDRESS, value=self.chart.patient.address.street, category="survey")
        if rng.random() < 0.4:
            yield self._event("allergy", rng.choice(codes.ALLERGENS), value=rng.choice((codes.RASH, None)))
        if rng.random() < 0.2:
            identifier = f"(01){rng.randrange(10**14):014}(21){rng.randrange(10**10):010}"
            yield self._event("device", rng.choice(codes.DEVICES), value=identifier)

    def check_up(self) -> Iterator[Event]:
        rng = self.rng
        yield from (self._measure(sign, "vital-signs") for sign in codes.VITAL_SIGNS)
        yield self._blood_pressure()
        yield self._event("observation", codes.SMOKING, value=rng.choice(codes.SMOKING_ANSWERS), category="survey")
        if rng.random() < 0.5:
            yield from (self._measure(test, "laboratory") for test in codes.LAB_TESTS)
        if rng.random() < 0.15:
            yield self._measure(codes.ANXIETY_SCORE, "survey")
        if rng.random() < 0.85:
            yield self._event("immunization", rng.choice(codes.VACCINES), cost=140.5)

    def work_up(self) -> Iterator[Event]:
        yield self._measure(codes.TEMPERATURE, "vital-signs")
        if self.rng.random() < 0.25:
            yield self._blood_pressure()
            yield from (self._measure(test, "laboratory") for test in codes.LAB_TESTS)

    def treatment(self) -> Iterator[Event]:
        rng = self.rng
        if rng.random() < 0.45:
            yield from self._course("condition", rng.choice(codes.CONDITIONS))
        if rng.random() < 0.3:
            yield from self._course("medication", rng.choice(codes.MEDICATIONS), cost=24.75, payer=self.chart.payer)
        if rng.random() < 0.65:
            stop = self.encounter.start + timedelta(minutes=15)
            yield self._event("procedure", rng.choice(codes.PROCEDURES), stop=stop, cost=431.4)

    def _course(self, kind: EventKind, concept: Concept, **details: Any) -> Iterator[Event]:
        """Sometimes followed by a second one, on either side of the 30 days that join two into one era."""
        stop = self.encounter.start + DAY * self.rng.randint(5, 60)
        ended = stop < self.now and self.rng.random() < 0.7
        yield self._event(kind, concept, stop=stop if ended else None, **details)
        again = stop + DAY * self.rng.randint(20, 40)
        if ended and again < self.now and self.rng.random() < 0.25:
            yield self._event(kind, concept, again, **details)

    def _measure(self, quantity: codes.Quantity, category: str) -> Event:
        value = round(self.rng.uniform(quantity.low, quantity.high), 1)
        return self._event("observation", quantity.concept, value=value, unit=quantity.unit, category=category)

    def _blood_pressure(self) -> Event:
        value = float(self.rng.randint(100, 165)), float(self.rng.randint(60, 99))
        return self._event("observation", codes.BLOOD_PRESSURE, value=value, unit="mm[Hg]", category="vital-signs")

    def _event(self, kind: EventKind, concept: Concept, start: datetime | None = None, **details: Any) -> Event:
        encounter = self.encounter
        start = start or encounter.start
        return Event(self.chart.new_id(), encounter.patient, encounter.id, kind, concept, start, **details)
