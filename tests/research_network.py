"""Several partners on one small rule set, whose patients can be matched."""

import csv
import io
from collections import defaultdict

import yaml

from detl.cdm.events import MATCH_FIELDS

PEOPLE = ("id", "card", "ssn", "given", "family", "born", "sex", "race", "died", "since", "until")
PEOPLE += ("home", "further", "order", "zip")
EVENTS = ("id", "person", "code", "day")
RULES = """
rule people person
PRIMARY people | people.id
gender_concept_id = CASE people.sex WHEN 'F' THEN 8532 WHEN 'M' THEN 8507 ELSE 0 END
year_of_birth = extract(year FROM people.born)
race_concept_id = coalesce(people.race, 0)
ethnicity_concept_id = 0
person_source_value = people.id

rule matched linkage
PRIMARY people | people.id
person_id = ref(people.id)
member_id = people.card
ssn = people.ssn
given_name = people.given
family_name = people.family
birth_date = people.born
sex = people.sex
contact = people.home
postal_code = people.zip
further_names = people.further
birth_order = people."order"

rule deaths death
PRIMARY people | people.id
WHERE people.died IS NOT NULL
person_id = ref(people.id)
death_date = people.died

rule periods observation_period
PRIMARY people | people.id
WHERE people.since IS NOT NULL
person_id = ref(people.id)
observation_period_start_date = people.since
observation_period_end_date = people.until
period_type_concept_id = 32813

rule events stem
PRIMARY events | events.id
domain_id = 'Condition'
person_id = ref(events.person)
concept_id = concept('SNOMED', events.code)
source_value = events.person
type_concept_id = 32817
start_date = events.day
"""
SECRET = "a secret of more than 32 characters"
ANN = {"card": "C-17", "ssn": "999-10-2030", "given": "Ann", "family": "Lee", "born": "1980-02-03", "sex": "F"}


class Network:
    accepts = ()  # further mishaps

    def __init__(self, site, rules=RULES, name="own"):
        self.site, self.name = site, name
        people = "*id card! ssn! given! family! born:date sex race:integer died:date since:date until:date"
        people += " home! further! order:integer zip!"
        site.layout(name, people=people, events="*id person code day:date")
        site.rules(rules, name)

    def settings(self, **linkage):
        for name in linkage.get("precedence", ()):
            if not (self.site.home / f"include/partners/{name}.yaml").exists():
                self.site.partner(name)
        self.site.write("detl.yaml", yaml.safe_dump({"linkage": linkage}))

    def decide(self, *lines, **linkage):
        self.site.write("links.csv", "\n".join(["decision,partner_1,patient_1,partner_2,patient_2", *lines]))
        self.settings(decisions="links.csv", **linkage)

    def deliver(self, partner, people, events=None, **settings):
        """`people` by id. Without `events`, each has one diagnosis."""
        self.site.partner(partner, **{"rules": self.name, "match": list(MATCH_FIELDS), **settings})
        events = [(f"e{id_}", id_, "44054006", "2020-01-01") for id_ in people] if events is None else events
        rows = [[{"id": id_, **person}.get(name, "") for name in PEOPLE] for id_, person in people.items()]
        for table, lines in (("people", [PEOPLE, *rows]), ("events", [EVENTS, *events])):
            csv.writer(text := io.StringIO(), lineterminator="\n").writerows(lines)
            self.site.write(f"data/{partner}/{table}.csv", text.getvalue())

    def load(self, partner, people, events=None, **settings):
        self.deliver(partner, people, events, **settings)
        return self.site.run(partner, allow_deletes=True, accept=["waiting", *self.accepts])

    def person_ids(self):
        """By patient, going by their diagnoses."""
        return dict(self.site.query("SELECT condition_source_value, person_id FROM condition_occurrence"))

    def persons(self):
        """Each as the ids of their patients, such as "a+x"."""
        groups = defaultdict(list)
        for patient, person in sorted(self.person_ids().items()):
            groups[person].append(patient)
        assert sorted(groups) == self.site.column("SELECT person_id FROM person ORDER BY 1")
        return sorted(map("+".join, groups.values()))
