"""An incremental refresh of either report equals a full one, over random histories of a few records that collide often."""

import random

import pytest

from achilles_tables import assert_same_as_full, configure, refresh
from detl.sample.hospital import Hospital
from kept_quality import EVERY_CHECK, assert_same_as_a_scan, compare_gates
from seeds import SEEDS

pytestmark = pytest.mark.long

DAYS = ["2019-01-01", "2019-12-31", "2020-01-01", "2020-02-29", "2020-03-15", "2021-07-01"]
IDS, CONCEPTS, NUMBERS = list("abcd"), [0, 1, 2], [-1, 0, "1.5", "1.50", 7, ""]
LINK = [*IDS, ""]
OF_VISIT = {"person_id": IDS, "visit_occurrence_id": LINK}


def dated(prefix, start, end=None):
    concepts = {f"{prefix}_{kind}concept_id": CONCEPTS for kind in ("", "type_", "source_")}
    return {**concepts, f"{start}_date": DAYS[:4], **({f"{end}_date": DAYS[3:]} if end else {})}


# By table, the values that each column can take. A record's visit is often that of another person.
TABLES = {
    "location": {"state": ["MA", "NY", ""], "zip": ["021", "100", ""]},
    "care_site": {"place_of_service_concept_id": [*CONCEPTS, ""], "location_id": LINK},
    "provider": {"specialty_concept_id": [*CONCEPTS, ""], "specialty_source_value": LINK},
    "person": {
        **{f"{name}_concept_id": CONCEPTS for name in ("gender", "race", "ethnicity")},
        "year_of_birth": [1950, 2010, 2020],
        "location_id": LINK,
        "care_site_id": LINK,
    },
    "observation_period": {
        "person_id": IDS,
        "observation_period_start_date": DAYS[:3],
        "observation_period_end_date": DAYS[1:],
        "period_type_concept_id": CONCEPTS,
    },
    "payer_plan_period": {
        "person_id": IDS,
        "payer_plan_period_start_date": DAYS,
        "payer_plan_period_end_date": [*DAYS, "2098-01-01", "2099-01-01"],
    },
    "visit_occurrence": {
        "person_id": IDS,
        **dated("visit", "visit_start", "visit_end"),
        "provider_id": LINK,
        "care_site_id": LINK,
    },
    "visit_detail": {**OF_VISIT, **dated("visit_detail", "visit_detail_start", "visit_detail_end")},
    "condition_occurrence": {**OF_VISIT, **dated("condition", "condition_start"), "condition_source_value": LINK},
    "drug_exposure": {**OF_VISIT, **dated("drug", "drug_exposure_start", "drug_exposure_end"), "quantity": NUMBERS},
    "measurement": {
        **OF_VISIT,
        **dated("measurement", "measurement"),
        **dict.fromkeys(("value_as_number", "range_low", "range_high"), NUMBERS),
        "unit_concept_id": [0, 1, ""],
    },
    "death": {"person_id": IDS, "death_date": DAYS, "cause_concept_id": [*CONCEPTS, ""]},
}
# Real concepts, so that there are eras, and ancestors to carry counts up to.
TABLES["condition_occurrence"]["condition_concept_id"] = [0, 201826, 320128]
TABLES["drug_exposure"]["drug_concept_id"] = [0, 1127433]


def is_reference(column):
    return column.endswith("_id") and not column.endswith("concept_id")


def type_of(column):
    if column.endswith("concept_id") or column == "year_of_birth":
        return "integer"
    return (
        "date" if column.endswith("_date") else "decimal" if column.startswith(("value", "range", "quan")) else "text"
    )


class History:
    def __init__(self, site, name, chance):
        self.site, self.name, self.chance = site, name, chance
        self.rows = {table: {id_: self._row(table) for id_ in IDS} for table in TABLES}
        site.partner(name, quality_gate=EVERY_CHECK if name == "q" else [])

    def change(self, table):
        rows, id_, pick = self.rows[table], self.chance.choice(IDS), self.chance.choice
        if id_ not in rows:
            rows[id_] = self._row(table)
        elif self.chance.random() < 0.3:
            del rows[id_]
        else:
            column = pick(list(TABLES[table]))
            rows[id_][column] = pick([value for value in TABLES[table][column] if value != rows[id_][column]])

    def delete_a_person(self):
        self.rows["person"].pop(min(self.rows["person"]))

    def run(self, mode="auto"):
        for table, rows in self.rows.items():
            lines = [["id", *TABLES[table]], *([id_, *row.values()] for id_, row in rows.items())]
            self.site.write(f"data/{self.name}/in_{table}.csv", "\n".join(",".join(map(str, line)) for line in lines))
        return self.site.run(self.name, mode=mode, allow_deletes=True, accept=["waiting"])["tables"]

    def _row(self, table):
        return {column: self.chance.choice(values) for column, values in TABLES[table].items()}


def write_rules(site):
    layout, rules = {}, []
    for table, columns in TABLES.items():
        layout[f"in_{table}"] = " ".join(["*id", *(f"{column}:{type_of(column)}" for column in columns)])
        rules += [f"rule {table} {table}", f"PRIMARY in_{table} AS t | t.id"]
        rules += [
            f"{column} = ref(t.{column})" if is_reference(column) else f"{column} = t.{column}" for column in columns
        ]
    site.layout(**layout)
    site.rules("\n".join(rules))


@pytest.mark.parametrize("seed", SEEDS)
def test_any_history_of_two_partners_equals_a_full_refresh(site, monkeypatch, seed):
    chance, deleted, gates = random.Random(seed), 0, compare_gates(monkeypatch)
    configure(site, small_cell_count=(seed + 1) % 2)
    write_rules(site)
    histories = [History(site, name, chance) for name in "pq"]
    histories[0].run()
    refresh(site), assert_same_as_a_scan(site)
    for number in range(5):
        for history in chance.sample(histories, 2 if number in (0, 3) else 1):
            for table in chance.choices(list(TABLES), k=chance.choice([1, 3, 8])):
                history.change(table)
            if number == 2:
                history.delete_a_person()
            deleted += history.run("bulk" if number == 4 else "auto").get("person", {}).get("deleted", 0)
        assert refresh(site).why_full is None
        assert assert_same_as_a_scan(site) is None
        assert_same_as_full(site)
    assert deleted
    assert gates and all(gates)


def test_the_sample_hospitals_days_equal_a_full_refresh(site):
    configure(site, small_cell_count=1)
    site.partner(rules="synthea-csv")
    for day in range(3):
        Hospital(20, day=day, churn=1.0).write_csv(site.home / "data/p")
        site.run(allow_deletes=True)
        assert (refresh(site).persons > 0) == (day > 0)
        assert_same_as_a_scan(site)
    assert_same_as_full(site)
