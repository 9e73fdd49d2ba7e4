"""What each surveyed table is: the patients, their visits, a list of providers or codes, or what may be events."""

from collections.abc import Sequence

from detl.authoring.drafting import coding, matching
from detl.authoring.drafting.joining import Reached, is_to_key, links, reach
from detl.authoring.drafting.survey import Column, Table
from detl.rules.sheets import wording
from detl.rules.sheets.wording import says

PLACE = r"ward|care ?unit|\bunit\b|depart|\bdept\b|location|\bloc\b|station|abteilung"
_MOVES = r"transfer|\bxfer|movement|\badt\b|icu ?stay|(ward|bed|unit|location) (stay|move|hist|assign)|segment|verleg"
_NOT_CLINICAL = r"insur|coverage|eligib|enrol|payer|\btpl\b|audit|\blogs?$|transaction|payment|invoice|address|consent"


class Roles:
    def __init__(self, tables: Sequence[Table], people: Table, patient: Column) -> None:
        self.tables, self.people, self.patient = {table.name: table for table in tables}, people, patient
        self.has_own_table = (patient.name,) == people.key
        lists = [table for table in tables if not self.whose(table) and len(table.key) == 1]
        self.sites = [table for table in lists if says(table.name, wording.SITES)]
        self.providers = [table for table in lists if table not in self.sites and self._lists_providers(table)]
        self.dictionaries = [
            table for table in tables if table not in self.sites + self.providers and self._explains(table)
        ]
        of_patients = [t for t in tables if self.whose(t) and not (t is people and self.has_own_table)]
        self.relatives = [table for table in of_patients if says(table.name, wording.RELATIVES)]
        self.clerical = [
            table for table in of_patients if says(table.name, _NOT_CLINICAL) and not coding.domain_of(table.name)
        ]
        self.clinical = [table for table in of_patients if table not in self.relatives + self.clerical]
        stays = [table for table in self.clinical if matching.start(table) and self._is_stay(table)]
        stays = [table for table in stays if not says(table.name, "claim")] or stays
        self.visits = [
            t for t in stays if not says(t.name, _MOVES) and not self.link(t, [s for s in stays if s is not t])
        ]
        self.moves = sorted(
            (t for t in self.clinical if t not in self.visits and self._is_move(t)), key=lambda t: -t.rows
        )

    def whose(self, table: Table) -> Reached | None:
        return reach(self.tables, table, self._patient_in)

    def when(self, table: Table) -> Reached | None:
        return reach(self.tables, table, lambda each: matching.start(each) if each in self.clinical else None)

    def link(self, table: Table, parents: Sequence[Table]) -> Column | None:
        """The fullest column that refers to one of these."""
        found = (each for each in links(table) if (to := self.parent(each)) and to in parents and is_to_key(to, each))
        return max(found, key=lambda each: round(each.tally.filled / table.rows, 1), default=None)

    def parent(self, column: Column) -> Table | None:
        return self.tables[column.references[0]] if column.references else None

    def _patient_in(self, table: Table) -> Column | None:
        """A column that the patients' table does not bear out is taken only if it has the name of that one's key."""
        if table is self.people:
            return self.patient
        linked = [each for each in links(table) if each.references == (self.people.name, self.patient.name)]
        named = [each for each in table.columns.values() if says(each.name, wording.PATIENT_ID)]
        fitting = (each for each in named if each.name == self.patient.name or not table.rows)
        return next((each for each in linked if each in named), None) or next(iter(linked), None) or next(fitting, None)

    def _referring(self, table: Table) -> list[Column]:
        return [each for other in self.tables.values() for each in other.columns.values() if self.parent(each) is table]

    def _lists_providers(self, table: Table) -> bool:
        is_described = any(says(name, r"\bnpi\b|special|fachgebiet") for name in table.columns)
        is_meant = any(says(each.name, r"prov|physician|attending|doctor|arzt") for each in self._referring(table))
        return says(table.name, wording.PROVIDERS) or is_described or is_meant

    def _explains(self, table: Table) -> bool:
        """A list that has dates may be of people whose link was not found."""
        is_used = self._referring(table) or any(table in other.dictionaries for other in self.tables.values())
        is_personal = any(says(name, wording.BIRTH, wording.PATIENT_ID, "first|last|phone") for name in table.columns)
        return bool(is_used) and not self.whose(table) and not is_personal

    def _is_stay(self, table: Table) -> bool:
        if coding.domain_of(table.name):
            return False
        is_named = says(table.name, wording.VISITS) or any(says(name, wording.VISIT_ID) for name in table.key[:2])
        has_kind = any(matching.is_spelled(each, "visit") for each in matching.usable(table, ("varchar",)))
        is_span = bool(matching.end(table, by_values=True)) and len(self._referring(table)) > 1
        return (is_named and len(table.key) < 2) or says(table.name, wording.VISITS) or has_kind or is_span

    def _is_move(self, table: Table) -> bool:
        if coding.domain_of(table.name) or not (matching.start(table) and self.link(table, self.visits)):
            return False
        has_place = matching.find(table, PLACE) or self.link(table, self.sites)
        is_span = bool(has_place and matching.end(table, by_values=True)) and not any(matching.results(table))
        return says(table.name, _MOVES, wording.VISITS) or is_span
