"""Which patients change on a day, and how. Worked out without looking at any chart."""

from dataclasses import dataclass
from enum import StrEnum, auto
from itertools import cycle, islice
from random import Random


class EditKind(StrEnum):
    PATIENT_ADDED = auto()
    ENCOUNTERS_ADDED = auto()
    VALUES_CORRECTED = auto()
    EVENT_REDATED = auto()
    ENCOUNTER_REDATED = auto()
    DEMOGRAPHICS_CORRECTED = auto()
    DOMAIN_CHANGED = auto()
    EVENT_MOVED = auto()
    DEATH_ADDED = auto()
    DEATH_ADDED_IN_ERROR = auto()
    DEATH_WITHDRAWN = auto()
    EVENTS_DELETED = auto()
    ENCOUNTER_DELETED = auto()
    EVENT_VOIDED = auto()
    ENCOUNTER_VOIDED = auto()
    PATIENT_DELETED = auto()
    PATIENT_DELETED_IN_ERROR = auto()
    PATIENT_RESTORED = auto()
    EVENTS_BEFORE_PATIENT = auto()
    PATIENT_ARRIVED = auto()
    EVENTS_BEFORE_ENCOUNTER = auto()
    ENCOUNTER_ARRIVED = auto()


@dataclass(frozen=True)
class Edit:
    """One that finds nothing to work on, such as the death of a dead patient, does nothing."""

    day: int
    kind: EditKind
    patient: int


_NEXT_DAY = {
    EditKind.DEATH_ADDED_IN_ERROR: EditKind.DEATH_WITHDRAWN,
    EditKind.PATIENT_DELETED_IN_ERROR: EditKind.PATIENT_RESTORED,
    EditKind.EVENTS_BEFORE_PATIENT: EditKind.PATIENT_ARRIVED,
    EditKind.EVENTS_BEFORE_ENCOUNTER: EditKind.ENCOUNTER_ARRIVED,
}
# These come first, so they meet records that were there the day before: every day has a delete and an update.
_DAILY = (EditKind.EVENTS_DELETED, EditKind.VALUES_CORRECTED)
# These touch many records each and make up most of a large hospital's day. The rest touch as few as they can, so
# that an incremental load cannot get them right by the accident of another change to the same patient.
_ROUTINE = (*[EditKind.ENCOUNTERS_ADDED] * 6, *[EditKind.VALUES_CORRECTED] * 3, EditKind.EVENTS_DELETED)
_NOT_DEALT = {EditKind.PATIENT_ADDED, EditKind.EVENTS_BEFORE_PATIENT, *_DAILY, *_NEXT_DAY.values()}
_DECK = tuple(kind for kind in EditKind if kind not in _NOT_DEALT)
_FEWEST_EDITS = 6


@dataclass(frozen=True)
class Plan:
    patients: int
    seed: int
    churn: float

    def population(self, day: int) -> int:
        """How many patient numbers are in use at the end of a day, those of deleted patients included."""
        return self.patients + day * self._newcomers

    def edits(self, day: int) -> list[Edit]:
        due = [Edit(day, _NEXT_DAY[edit.kind], edit.patient) for edit in self._begun(day - 1) if edit.kind in _NEXT_DAY]
        return due + self._begun(day)

    def histories(self, day: int) -> dict[int, list[Edit]]:
        """All edits up to a day, in order, by patient."""
        histories: dict[int, list[Edit]] = {}
        for past in range(1, day + 1):
            for edit in self.edits(past):
                histories.setdefault(edit.patient, []).append(edit)
        return histories

    @property
    def _size(self) -> int:
        return max(_FEWEST_EDITS, round(self.patients * self.churn))

    @property
    def _newcomers(self) -> int:
        return self._size // 4

    def _begun(self, day: int) -> list[Edit]:
        if day < 1:
            return []
        known, kinds = self.population(day - 1), self._kinds(day)
        chosen = Random(f"{self.seed}/day/{day}").sample(range(known), min(known, len(kinds)))
        edits = [Edit(day, kind, patient) for kind, patient in zip(kinds, cycle(chosen))]
        return edits + [Edit(day, self._arrival(patient), patient) for patient in range(known, self.population(day))]

    def _arrival(self, patient: int) -> EditKind:
        return EditKind.EVENTS_BEFORE_PATIENT if (patient + self.seed) % 8 == 0 else EditKind.PATIENT_ADDED

    def _kinds(self, day: int) -> list[EditKind]:
        """Rare kinds are dealt from a deck rather than drawn, so a few days of a small hospital show them all."""
        free = self._size - self._newcomers - len(_DAILY)
        rare = min(free, max(len(_DECK), free // 10))
        deck = Random(f"{self.seed}/deck").sample(_DECK, len(_DECK))
        dealt = (deck[position % len(deck)] for position in range((day - 1) * rare, day * rare))
        return [*_DAILY, *dealt, *islice(cycle(_ROUTINE), free - rare)]
