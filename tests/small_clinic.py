"""Rule text that many tests start from."""

PEOPLE = """
rule people person
PRIMARY people | people.id
gender_concept_id = 0
year_of_birth = people.born
race_concept_id = 0
ethnicity_concept_id = 0
person_source_value = people.id
"""
VISITS = """
rule visits visit_occurrence
PRIMARY visits | visits.id
person_id = ref(visits.person)
visit_concept_id = 9202
visit_start_date = visits.day
visit_end_date = visits.day
visit_type_concept_id = 32827
visit_source_value = visits.id
"""
EVENTS = """
rule events stem
PRIMARY events | events.id
domain_id = 'Condition'
person_id = ref(events.person)
visit_occurrence_id = ref(events.visit)
concept_id = concept(coalesce(events.vocabulary, 'SNOMED'), events.code)
source_value = events.id
type_concept_id = 32817
start_date = events.day
end_date = events.until
"""
LAYOUT = {
    "people": "*id born:integer",
    "visits": "*id person day:date",
    "events": "*id person visit code day:date until:date vocabulary",
}


def set_up(site, rules=PEOPLE + VISITS + EVENTS, layout=None, **settings):
    site.partner(**settings)
    site.layout(**{**LAYOUT, **(layout or {})})
    site.rules(rules)
    deliver(site, people="a,1980 b,1990")


def deliver(site, folder="data/p", **tables):
    """Each table as rows separated by spaces. Cells that a row leaves out are empty."""
    for table, rows in tables.items():
        header = [column.strip("*").partition(":")[0] for column in LAYOUT[table].split()]
        lines = (row + "," * (len(header) - row.count(",") - 1) for row in rows.split())
        site.write(f"{folder}/{table}.csv", "\n".join([",".join(header), *lines]))
