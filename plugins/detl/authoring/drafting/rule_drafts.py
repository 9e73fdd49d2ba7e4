"""First rules for the persons, their visits and those who care for them. What the files do not settle is noted."""

from collections.abc import Iterator
from functools import partial

from detl.authoring.drafting import matching
from detl.authoring.drafting.draft import Draft, Sheets, type_concept
from detl.authoring.drafting.joining import Reached, as_text, join, key_of, of, reach
from detl.authoring.drafting.keys import holds_what_it_names
from detl.authoring.drafting.layout_draft import is_identifier
from detl.authoring.drafting.matching import DATES, find
from detl.authoring.drafting.roles import PLACE, Roles
from detl.authoring.drafting.survey import Column, Table
from detl.rules.sheets import wording
from detl.rules.sheets.wording import says

_TRAITS = (
    ("gender", "sex", wording.SEX),
    ("race", "race", r"\brace\b"),
    ("ethnicity", "ethnicity", "ethnic|hispanic"),
)
_KIND = r"(class|type|setting|kind|category|art)( (c|cd|code|name))?$"


class Drafter:
    def __init__(self, roles: Roles, sheets: Sheets) -> None:
        self.roles, self.sheets, self.notes = roles, sheets, sheets.notes
        self.visit_keys: dict[Table, list[str]] = {}

    def draft(self) -> None:
        for target, tables in (("care_site", self.roles.sites), ("provider", self.roles.providers)):
            for table in tables:
                rule = Draft(table.name, target, table, self._key(table, key_of(table)), f"One {target} per record.")
                own = table.columns[table.key[0]]
                rule.values[f"{target}_source_value"] = (
                    None if is_identifier(own) else f"left({as_text(table, own)}, 50)"
                )
                self.refer(rule, *["care_site_id"][: target == "provider"])
                self.sheets.add(rule)
        self._person()
        self._death()
        for table in self.roles.visits:
            self._visit(table)
        for table in self.roles.moves[:1]:
            self._move(table)

    def refer(self, rule: Draft, *columns: str) -> None:
        """To a visit, a provider or a care site, also through the order or stay that the row belongs to."""
        roles = self.roles
        parents = {"visit_occurrence_id": roles.visits, "provider_id": roles.providers, "care_site_id": roles.sites}
        for name in columns:
            depth = int(name == "visit_occurrence_id")
            found = reach(roles.tables, rule.table, partial(roles.link, parents=parents[name]), depth)
            if found and (parent := roles.parent(found.column)):
                *tag, key = self._key(parent, [rule.use(found)])
                tag = [f"CASE WHEN {key} IS NOT NULL THEN {each} END" for each in tag]
                rule.values[name] = f"ref({', '.join([*tag, key])})"

    def _key(self, table: Table, key: list[str]) -> list[str]:
        """The rules for one of these tables share their keys, and two tables may both count from 1."""
        (alike,) = (each for each in (self.roles.visits, self.roles.providers, self.roles.sites) if table in each)
        return [f"('{table.name}')", *key] if len(alike) > 1 else key

    def _person(self) -> None:
        table, key = self.roles.people, of(self.roles.people, self.roles.patient)
        rule = Draft("person", "person", table, [key], f"One person per {self.roles.patient.name}.")
        rule.values |= dict(self._birth(table))
        for target, kind, pattern in _TRAITS:
            column = matching.of_kind(table, kind, pattern)
            self._spelled(rule, self._worded(table, column), kind, target)
        rule.values["person_source_value"] = f"pseudonym({key})"
        self.sheets.add(rule)

    def _birth(self, table: Table) -> Iterator[tuple[str, str]]:
        years = [each for each in matching.usable(table, ("integer",)) if each.share("(18|19|2[0-2])[0-9]{2}") == 1]
        year, age = (
            next((y for y in years if says(y.name, wording.BIRTH)), None),
            find(table, r"\bage\b", matching.NUMBERS),
        )
        dates = [each for each in matching.usable(table, DATES) if each.share("19[0-7].*") > 0.1 and not age]
        earliest = (one for one in dates if all(matching.is_never_before(other, one) for other in dates))
        if born := find(table, wording.BIRTH, DATES) or (None if year else next(earliest, None)):
            yield from (
                (f"{part}_of_birth", f"extract({part} FROM {of(table, born)})") for part in ("year", "month", "day")
            )
        elif year:
            yield "year_of_birth", of(table, year)
        elif age and len(years) == 1:
            self.notes.append(
                f"The year of birth is {years[0].name} less {age.name}. Check that the age is that year's."
            )
            yield "year_of_birth", f"{of(table, years[0])} - floor({of(table, age)})"
        else:
            self.notes.append(f"{table.name} shows no date or year of birth. No person loads until its rule has one.")
            yield "year_of_birth", "NULL"

    def _death(self) -> None:
        own = (table for table in self.roles.clinical if says(table.name, wording.DEATH, "mortal"))
        for table in (self.roles.people, *own):
            died = find(table, wording.DEATH, DATES) or (table is not self.roles.people and matching.start(table))
            if died:
                rule = Draft("death", "death", table, [], "Those with a date of death.")
                rule.key = [rule.use(self.roles.whose(table), "JOIN")]
                rule.conditions[f"{of(table, died)} IS NOT NULL"] = ""
                rule.values = {"person_id": f"ref({rule.key[0]})", "death_date": of(table, died)}
                rule.values["death_type_concept_id"] = type_concept(table)
                self.sheets.add(rule)

    def _worded(self, table: Table, column: Column | None) -> Reached | None:
        """A number that a small table spells out stands for those words."""
        if not column:
            return None
        if (parent := self.roles.parent(column)) in self.roles.dictionaries and (label := find(parent, wording.LABEL)):
            return Reached(parent, label, (join(self.roles.tables, table, column),))
        return Reached(table, column)

    def _spelled(self, rule: Draft, found: Reached | None, kind: str, target: str) -> None:
        if not found or is_identifier(column := found.column):
            rule.values[f"{target}_concept_id"] = "0"
            return
        known = matching.spelled(column, kind) if kind in matching.SPELLINGS else {}
        self.sheets.mappings |= {(f"local_{kind}", value): concept for value, concept in known.items()}
        if column.tally.values.keys() - known.keys() - column.tally.markers:
            self.notes.append(
                f"{found.table.name}.{column.name} has values that give concept 0. Map them as local_{kind}."
            )
        rule.values[f"{target}_concept_id"] = f"concept('local_{kind}', {rule.use(found)})"
        rule.values[f"{target}_source_value"] = f"left({as_text(found.table, column)}, 50)"

    def _span(self, rule: Draft, prefix: str) -> str:
        """Returns its start."""
        table = rule.table
        start, end = matching.start(table), matching.end(table, by_values=True)
        began = of(table, start)
        ended = f"coalesce({of(table, end)}, {began})" if end else began
        rule.values |= {f"{prefix}_start_date": began, f"{prefix}_end_date": ended}
        if start and start.type == "timestamp":
            rule.values |= {f"{prefix}_start_datetime": began, f"{prefix}_end_datetime": ended}
        rule.values[f"{prefix}_type_concept_id"] = type_concept(table)
        rule.leave_out_void(table)
        return began

    def _visit(self, table: Table) -> None:
        description = f"One visit per {', '.join(table.key) or 'record'}. One without an end ends when it starts."
        rule = Draft(table.name, "visit_occurrence", table, [], description)
        patient = rule.use(self.roles.whose(table), "JOIN")
        rule.values["person_id"] = f"ref({patient})"
        kind = matching.of_kind(table, "visit", _KIND)
        kinds = set(matching.spelled(kind, "visit").values()) if kind else set()
        # In a table of admissions, "emergency" is how the patient came in.
        if says(table.name, r"inpatient|admission|hospitali[sz]ation") and not kinds & {9201, 9202}:
            rule.values |= {
                "visit_concept_id": "9201",
                "visit_source_value": f"left({as_text(table, kind)}, 50)" if kind else None,
            }
        elif not kind and says(table.name, "outpatient"):
            rule.values["visit_concept_id"] = "9202"
        else:
            self._spelled(rule, self._worded(table, kind), "visit", "visit")
            self.notes += (
                [] if kind else [f"No column tells the kind of visit in {table.name}, so visit_concept_id is 0."]
            )
        began = self._span(rule, "visit")
        named = [of(table, each) for each in table.columns.values() if holds_what_it_names(each.name, table.name)]
        rule.key = self.visit_keys[table] = self._key(table, key_of(table) or named[:1] or [patient, began])
        self.refer(rule, "provider_id", "care_site_id")
        self.sheets.add(rule)

    def _move(self, table: Table) -> None:
        rule = Draft(table.name, "visit_detail", table, [], "One visit detail for each part of a stay.")
        rule.values["person_id"] = f"ref({rule.use(self.roles.whose(table), 'JOIN')})"
        visit = of(table, self.roles.link(table, self.roles.visits))
        rule.conditions[f"{visit} IS NOT NULL"] = "it is part of no visit"
        place = find(table, PLACE, ("varchar", "integer"), r"from|prev|\blast\b") or self.roles.link(
            table, self.roles.sites
        )
        self._spelled(rule, self._worded(table, place), "ward", "visit_detail")
        if place and place.tally.filled < table.rows:
            rule.conditions[f"{of(table, place)} IS NOT NULL"] = "it has no place, as at a discharge"
        began = self._span(rule, "visit_detail")
        rule.key = key_of(table) or [visit, began, "occurrence()"]
        self.refer(rule, "visit_occurrence_id", "provider_id", "care_site_id")
        self.sheets.add(rule)
