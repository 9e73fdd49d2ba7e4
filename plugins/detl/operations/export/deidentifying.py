"""A study's form of the rows: its own ids, shifted dates, capped ages, coarse places, and no text but codes."""

from collections.abc import Mapping
from dataclasses import dataclass

from detl.cdm.events import DOMAINS
from detl.cdm.tables import Column, Table
from detl.db.sql import ident, literal
from detl.db.temporary import Temp
from detl.operations.export.coarse_places import coarse
from detl.operations.export.extracts import PLACES
from detl.operations.export.truncating import Window, dates
from detl.reports.reading import FoundCdm
from detl.state.pseudonym_key import salt

OLDEST = 89
LEFT_OUT = ("note", "note_nlp", "metadata", "source_to_concept_map")  # their rows are text
MEASURES = (
    "Each id is one of this study's own.",
    "All dates of a person are later by the same number of days, from 1 to most_shift. Times of day are unchanged.",
    "Rows that start outside first_date to last_date are left out, and so are persons who then have none. An end after "
    "last_date is empty, or else last_date. Derived periods and eras follow from the rows that are left.",
    f"Of a birth only the year is left. Ages are capped at {OLDEST}, also in a result that is an age.",
    "Of a location only the country, the state and the start of the postal code are left. A small ZIP3 area is 000.",
    "Providers are merged by specialty, and care sites by place of service.",
    "Text is left out. A source value is left only as the code of one of its row's concepts.",
    f"These tables are empty: {', '.join(LEFT_OUT)}. fact_relationship links only events.",
    "This does not make the data anonymous in law. Rare histories, values and intervals can still tell who someone is.",
)

_YEARS = 9448  # the unit
_YEARS_IN_WORDS = "^(a|y|yrs?|years?( old)?|j|jahre?)$"


@dataclass(frozen=True)
class Study:
    """Two extracts have the same ids and shifts if they agree in both."""

    name: str
    most_shift: int

    def permuted(self, value: str, purpose: str) -> str:
        return f"detl.permuted({value}, {salt(literal(f'study {self.most_shift} {purpose} {self.name}'))})"

    def shift(self, person: str) -> str:
        return f"(abs({self.permuted(person, 'shift')}) % {self.most_shift} + 1)::integer"


@dataclass(frozen=True)
class Deidentified:
    study: Study
    cdm: FoundCdm
    shifts: Temp
    window: Window
    deaths: Temp

    def condition(self, table: Table) -> str:
        """A link between a mother and her child would tell by how much their shifts differ."""
        if table.name == "fact_relationship":
            others = tuple(DOMAINS[name][1] for name in ("person", "provider", "care_site"))
            return f"t.domain_concept_id_1 NOT IN {others} AND t.domain_concept_id_2 NOT IN {others}"
        return str(table.name not in LEFT_OUT)

    def new_id(self, table: Table) -> str:
        id_ = f"t.{table.key}"
        if table.name in PLACES:
            id_ = f"min({id_}) OVER (PARTITION BY {', '.join(coarse(table).values())})"
        return self.study.permuted(id_, table.name)

    def values(self, table: Table) -> Mapping[str, str]:
        if table.name == "cdm_source":
            return {}
        if table.name in PLACES:
            return {name: "NULL" for name in table.columns if name != table.key} | coarse(table)
        texts = (each for each in table.columns.values() if each.base_type == "text" and each.name != "cost_domain_id")
        values = {each.name: self._code(table, each) for each in texts}
        shift = f"(SELECT shift FROM {self.shifts} AS s WHERE s.person_id = t.person_id)"
        for each in dates(table):
            values[each.name] = (
                f"t.{each.name} + {shift} * interval '1 day'" if "person_id" in table.columns else "NULL"
            )
        if table.name == "person":
            values |= dict.fromkeys(("month_of_birth", "day_of_birth", "birth_datetime"), "NULL")
            values["year_of_birth"] = self._year_of_birth(shift)
        if table.name in ("measurement", "observation"):
            values["value_as_number"] = self._capped(table)
        return values

    def _code(self, table: Table, column: Column) -> str:
        what = column.name.removesuffix("_source_value")
        concept, value = f"SELECT concept_code FROM {self.cdm.rows('concept')} AS c", f"t.{ident(column.name)}"
        tests = {
            f"{what}_source_concept_id": f"{value} IS NOT NULL",
            "value_as_concept_id" if what == "value" else f"{what}_concept_id": f"concept_code = {value}",
        }
        codes = [
            f"({concept} WHERE c.concept_id = nullif(t.{name}, 0) AND {test})"
            for name, test in tests.items()
            if name in table.columns
        ]
        return f"coalesce({', '.join([*codes, 'NULL'])})"

    def _year_of_birth(self, shift: str) -> str:
        """A day that is not known counts as the earliest, so that no row comes to lie before the birth."""
        days = "make_interval(months => coalesce(t.month_of_birth, 1) - 1, days => coalesce(t.day_of_birth, 1) - 1)"
        born = f"extract(year FROM make_date(greatest(t.year_of_birth, 1), 1, 1) + {days} + {shift} * interval '1 day')"
        died = f"(SELECT min(death_date) + {shift} FROM {self.deaths} AS d WHERE d.person_id = t.person_id)"
        return f"greatest({born}, extract(year FROM coalesce({died}, DATE '{self.window.last}')) - {OLDEST})"

    def _capped(self, table: Table) -> str:
        named = f"SELECT FROM {self.cdm.rows('concept')} WHERE concept_id = t.{table.name}_concept_id"
        is_said = f"EXISTS ({named} AND concept_name ~* '\\mage\\M') OR t.unit_source_value ~* '{_YEARS_IN_WORDS}'"
        is_age = f"coalesce(nullif(t.unit_concept_id, 0) = {_YEARS}, {is_said})"
        return f"CASE WHEN t.value_as_number > {OLDEST} AND {is_age} THEN {OLDEST} ELSE t.value_as_number END"
