"""Promises 1 to 4 over random histories of a few records that collide often, with cut-off steps and mishaps."""

import json
import random
import shutil
from contextlib import suppress
from datetime import timedelta

import psycopg
import pytest

from cohort_tables import define, members, refresh
from detl.db.session import Db
from detl.errors import PassingError, Refused
from detl.model.windows import Request
from detl.pipeline import starting, steps
from detl.project.partner import MISHAPS
from detl.state.ledger import OUTCOMES
from kept_quality import assert_same_as_a_scan
from seeds import SEEDS
from site_under_test import assert_same_content
from small_clinic import EVENTS, PEOPLE, VISITS

CODES = ("44054006", "59621000", "73761001", "8517006", "local")
STAYS = VISITS.replace(
    "end_date = visits.day", "end_date = CASE visits.id WHEN 'v0' THEN extract_date() ELSE visits.day END"
)
RULES = f"""
{PEOPLE}
{STAYS}
WHERE visits.state <> 'cancelled'
preceding_visit_occurrence_id = ref(visits.previous)
rule coded coded
PRIMARY events | events.id
JOIN terms | terms.id = events.term
id = events.id
person = events.person
visit = events.visit
code = terms.code
day = events.day
until = NULL
vocabulary = NULL
{EVENTS.replace("PRIMARY events", "PRIMARY coded AS events")}
rule costs cost
PRIMARY events | events.id
cost_event_id = event_ref('events', events.id)
cost_domain_id = event_domain('events', events.id)
cost_type_concept_id = 0
rule notes observation
PRIMARY events | events.person, events.day, occurrence()
LEFT JOIN visits | visits.id = events.visit
LEFT JOIN people | people.id = visits.person
WHERE events.term <> 't0'
person_id = ref(events.person)
observation_concept_id = 0
observation_date = coalesce(visits.day, events.day)
observation_type_concept_id = 0
value_as_number = people.born
rule deaths death
PRIMARY visits | visits.id
WHERE visits.state = 'died'
ORDER visits.day
person_id = ref(visits.person)
death_date = visits.day
"""
COHORT = """
SELECT person_id, min(observation_period_start_date) AS cohort_start_date, max(observation_period_end_date) AS cohort_end_date,
       person_id NOT IN (SELECT person_id FROM death) AS alive
FROM observation_period WHERE person_id IN (SELECT person_id FROM condition_era UNION SELECT person_id FROM visit_occurrence)
GROUP BY person_id
"""
IN_PARTS = " UNION ALL ".join(
    f"SELECT '{table}', detl_key::text, detl_occurrence, detl_n FROM {table} WHERE detl_rule = 'observation'"
    for table in ("observation", "measurement", "condition_occurrence", "procedure_occurrence")
)


class Csv:
    """A snapshot of several files per table, so that most runs see only some of them change."""

    rules = "own"

    def __init__(self, chance):
        self.chance, self.files = chance, {}

    def set_up(self, site):
        site.layout(
            people="*id born:integer",
            visits="*id person day:date state previous",
            events="id person visit term day:date",
            terms="*id code",
        )
        site.rules(RULES)

    def change(self):
        pick = self.chance.choice
        person, visit, term = (lambda kind=kind: f"{kind}{pick('012')}" for kind in "pvt")
        rows = {
            "people": lambda: {"id": person(), "born": pick([1970, 1980, 1990, 2000, 2010, ""])},
            "visits": lambda: {
                "id": visit(),
                "person": person(),
                "day": day(pick),
                "state": pick(["done", "died", "cancelled"]),
                "previous": visit(),
            },
            "events": lambda: {
                "id": pick("abcde"),
                "person": person(),
                "visit": visit(),
                "term": term(),
                "day": day(pick),
            },
            "terms": lambda: {"id": term(), "code": pick(CODES)},
        }
        table = pick(list(rows))
        self.files[f"{table}_{pick('012')}.csv"] = [rows[table]() for _ in range(pick([0, 1, 2, 3, 4]))]

    def deliver(self, site):
        site.write("data/p/people_none.csv", "id,born")
        for name, rows in self.files.items():
            path = site.write(
                f"data/p/{name}",
                "\n".join(",".join(map(str, cells)) for cells in [*rows[:1], *(row.values() for row in rows)]),
            )
            if not rows:
                path.unlink()

    deliver_final = deliver

    def mishaps(self, site):
        """Each as its kind and the files that it writes or, for None, removes."""
        texts = {path.name: path.read_text() for path in sorted((site.home / "data/p").iterdir())}
        name = self.chance.choice([name for name, rows in self.files.items() if rows])
        table = name.partition("_")[0]
        of_table = [each for each in texts if each.startswith(table)]
        column = {"people": "id", "visits": "state", "events": "term", "terms": "code"}[table]
        strays = "".join(f"\n{number},P{number},v0,t1,2020-01-01" for number in range(40))
        found = [
            ("rival-files", {name.replace(".csv", " (1).csv"): texts[name]}),
            ("empty-table", dict.fromkeys(of_table)),
            ("rejected", {"people_9.csv": "id,born" + "".join(f"\nq{number}," for number in range(20))}),
        ]
        if table != "people":
            found.append(("missing-column", {each: texts[each].replace(column, "renamed", 1) for each in of_table}))
        if site.count("person"):
            found.append(("waiting", {"events_9.csv": f"id,person,visit,term,day{strays}"}))
        return found


class Rewritten(Csv):
    """Files that are written anew with a few rows changed, of which only those are staged."""

    def change(self):
        before = dict(self.files)
        super().change()
        for name, rows in self.files.items():
            if rows is not before.get(name) and (kept := list(before.get(name, ()))):
                place = self.chance.randint(0, len(kept))
                kept[place : place + self.chance.randint(0, 2)] = rows
                self.files[name] = kept


class Fhir:
    """Each change arrives in a numbered file. Some files come late, and some come again."""

    rules = "fhir-r4"

    def __init__(self, chance):
        self.chance, self.state, self.new, self.count = chance, {}, [], 0

    def set_up(self, site):
        site.write("include/rules/fhir-r4/ruleset.yaml", "extends: fhir-r4")
        site.write("data/p/empty.ndjson", "")

    def change(self):
        pick = self.chance.choice

        def to(type_):
            return {"reference": pick([f"{type_}/{pick('012')}", f"{type_}?identifier=s|{pick('xyz')}"])}

        def coded(system="http://snomed.info/sct", codes=CODES):
            return {"coding": [{"system": system, "code": code} for code in self.chance.sample(codes, pick([1, 2]))]}

        known, status = (
            {"identifier": [{"system": "s", "value": pick("xyz")}]},
            pick(["final", "final", "entered-in-error"]),
        )
        event = {"status": status, "subject": to("Patient"), "encounter": to("Encounter")}
        parts = [{"code": coded(), "valueInteger": pick([0, 1, 2])} for _ in range(pick([0, 1, 2]))]
        bodies = {
            "Patient": {
                **known,
                "birthDate": pick(["1980", "1990-02-03"]),
                "deceasedDateTime": pick([None, day(pick)]),
            },
            "Encounter": {
                **known,
                **event,
                "status": pick([status, "in-progress"]),
                "class": {"code": pick(["IMP", "AMB", "inpatient"])},
                "period": {"start": day(pick), "end": pick([None, day(pick)])},
                "partOf": pick([None, None, to("Encounter")]),
            },
            "Condition": {**event, "code": coded(), "onsetDateTime": pick([day(pick), day(pick), "unreadable"])},
            "Observation": {**event, "code": coded(), "component": parts, "effectiveDateTime": day(pick)},
            "DiagnosticReport": {**event, "code": coded(), "result": [{"reference": f"Observation/{pick('012')}"}]},
            "Medication": {"code": coded("http://www.nlm.nih.gov/research/umls/rxnorm", ["313782", "1049625", "x"])},
            "MedicationRequest": {
                **event,
                "medicationReference": {"reference": f"Medication/{pick('01')}"},
                "authoredOn": day(pick),
            },
        }
        type_, id_ = pick(["Patient", *bodies]), pick("012")
        self.state[type_, id_] = (
            None if self.chance.random() < 0.15 else {"resourceType": type_, "id": id_, **bodies[type_]}
        )
        delete = {"resourceType": "Bundle", "entry": [{"request": {"method": "DELETE", "url": f"{type_}/{id_}"}}]}
        self.new.append(self.state[type_, id_] or delete)

    def deliver(self, site):
        earlier = sorted((site.home / "data/p").glob("day*"))
        if earlier and self.chance.random() < 0.5:
            shutil.copy(self.chance.choice(earlier), site.home / f"data/p/again{self.count}.ndjson")
        self.count += 2
        half = self.chance.randint(0, len(self.new))
        site.write_ndjson(f"data/p/day{self.count}.ndjson", [*self.new[half:], self._unread(self.count)])
        if is_late := self.chance.random() < 0.4:
            site.run(accept=MISHAPS)
        site.write_ndjson(f"data/p/day{self.count - 1}.ndjson", [*self.new[:half], self._unread(self.count - 1)])
        self.new = []
        return is_late

    def _unread(self, number):
        """No two deliveries are equal by chance."""
        return {"resourceType": "Basic", "id": str(number)}

    def mishaps(self, site):
        def lines(resources):
            return {f"day{self.count}b.ndjson": "\n".join(map(json.dumps, resources))}

        def patient(id_, **more):
            return {"resourceType": "Patient", "id": str(id_), **more}

        namesakes = [
            {"fullUrl": f"urn:uuid:{year}", "resource": patient(0, birthDate=year)} for year in ("1950", "1960")
        ]
        stray = {"resourceType": "Condition", "code": {"text": "x"}, "onsetDateTime": "2020-01-01"}
        strays = ({**stray, "id": str(n), "subject": {"reference": f"Patient/x{n}"}} for n in range(20))
        found = [
            ("rejected", lines(map(patient, range(20)))),
            ("shared-id", lines([{"resourceType": "Bundle", "entry": namesakes}])),
        ]
        return [*found, ("waiting", lines(strays))] if site.count("person") else found

    def deliver_final(self, site):
        site.write_ndjson("data/p/all.ndjson", filter(None, self.state.values()))


def day(pick):
    return f"2020-0{pick('1257')}-01"


def change_meaning(chance, sites, rules):
    """A changed mapping, vocabulary or rule."""
    kind, target = chance.choice(["mapping", "vocabulary", "rule"]), chance.choice([201826, 4249893, 3000285])
    for site in sites:
        if kind == "mapping":
            site.write(
                f"include/rules/{rules}/mappings.csv",
                f"source_vocabulary_id,source_code,target_concept_id\nSNOMED,local,{target}",
            )
        elif kind == "vocabulary":
            site.query(f"UPDATE concept_relationship SET concept_id_2 = {target} WHERE concept_id_1 = 320128")
        elif rules == "own":
            site.rules(
                RULES.replace("9202", str(target)).replace(
                    "<> 'cancelled'", "<> 'done'" if target % 2 else "<> 'cancelled'"
                )
            )
        else:
            site.rules(
                f"rule encounter visit_occurrence\nPRIMARY encounter | encounter.id\nperson_id = ref(encounter.patient)\n"
                f"visit_concept_id = {target}\nvisit_start_date = encounter.started_at\nvisit_end_date = encounter.started_at\nvisit_type_concept_id = 0",
                rules,
            )


def run_with_cuts(site, chance, monkeypatch):
    """Each step may lose its connection at some statement, and is then tried again. The run may be abandoned."""
    setup, left = site.setup(accept=MISHAPS), [0]
    todo = [(steps.extract, feed) for feed in setup.source.feeds] + [(steps.validate,)]
    todo += [(steps.compute, name) for name in setup.plan.run_order()] + [(steps.publish,)]

    def run_or_break(db, statement, params=None):
        left[0] -= 1
        if not left[0]:
            with suppress(psycopg.OperationalError):
                db.connection.execute("SELECT pg_terminate_backend(pg_backend_pid())")
        return db.connection.execute(statement, params).rowcount

    with site.db() as db:
        while not starting.begin(setup, db, "cut", Request(), timedelta(0)):
            pass
    before = site.tables()
    with monkeypatch.context() as patch:
        patch.setattr(Db, "run", run_or_break)
        for step, *arguments in todo[: chance.choice([None, None, chance.randrange(len(todo))])]:
            for cut in (chance.randint(1, 150 if step == steps.publish else 25), 0):
                with suppress(PassingError), site.db() as db:
                    left[0] = cut
                    step(setup, starting.resume(setup, db, "cut"), *arguments)
                    break
                assert cut
                if step == steps.publish and not site.value(
                    "SELECT published_at FROM detl.run ORDER BY id DESC LIMIT 1"
                ):
                    assert site.tables() == before
            left[0] = 0


def suffer(site, kind, files):
    """A mishap stops the run. Then it is undone."""
    paths = {site.home / "data/p" / name: text for name, text in files.items()}
    saved, before = {path: path.read_text() if path.exists() else None for path in paths}, site.tables()
    for texts in (paths, saved):
        for path, text in texts.items():
            path.unlink() if text is None else path.write_text(text)
        if texts is paths:
            with pytest.raises(Refused, match=f"--accept {kind}"):
                site.run()
    assert site.tables() == before


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", [Csv, *(pytest.param(each, marks=pytest.mark.long) for each in (Rewritten, Fhir))])
def test_any_history_equals_a_bulk_load_and_keeps_ids(new_site, monkeypatch, kind, seed):
    chance = random.Random(seed)
    if kind is Rewritten:
        monkeypatch.setattr("detl.sources.folders.pieces.PIECE", -1)
        monkeypatch.setattr("detl.sources.tables.amending.MOST_CHANGED", 10)
        monkeypatch.setattr("detl.sources.tables.amending.MOST_TOTALS", 1)
    history, daily, bulk, ids, amendments = kind(chance), new_site(), new_site(), {}, 0
    for site in (daily, bulk):
        history.set_up(site)
    define(daily, "cohort", COHORT)
    for number in range(6):
        extracted = f"2020-{max(number + chance.choice([1, 1, -1]), 1):02}-15"
        for site in (daily, bulk):
            source = {"delivery": "append"} if kind is Fhir and site is daily else {}
            site.partner(rules=history.rules, source=source, extract_date=extracted)
        for _ in range(chance.randint(1, 5) if number else 60 if kind is Rewritten else 30):
            history.change()
        if number % 3 == 2:
            change_meaning(chance, (daily, bulk), history.rules)
        monkeypatch.setattr("detl.engine.stage.own_tables.MANY", 0 if number in (3, 4) else 5000)
        if history.deliver(daily):  # it has run a part
            ids = daily.ids()
        if number % 2:
            run_with_cuts(daily, chance, monkeypatch)
        report = daily.run(accept=MISHAPS, mode="bulk" if number == 5 and seed % 2 else "auto")
        amendments += daily.count("detl.part WHERE amends IS NOT NULL")
        history.deliver_final(bulk)
        expected = bulk.run(accept=MISHAPS, mode="bulk")
        assert_same_content(daily, bulk)
        assert_same_as_a_scan(daily)
        refresh(daily)
        assert members(daily, "cohort") == daily.query(
            f"SELECT person_id, cohort_start_date, cohort_end_date FROM ({COHORT}) AS q WHERE alive ORDER BY 1"
        )
        before, ids = ids, daily.ids()
        # Components that change places take their ids along, which tests/rule_sets/test_fhir_meaning.py follows.
        stayed = before.keys() & ids.keys() - set(daily.query(IN_PARTS))
        assert {record: ids[record] for record in stayed}.items() <= before.items()
        for name, counts in report["rules"].items():
            assert counts["loaded"] == expected["rules"][name]["loaded"]
            assert kind is Fhir or counts == expected["rules"][name]
            accounted = sum(counts[outcome] for outcome in OUTCOMES)
            has_more_keys = name in ("observation", "contact", "report_of_result") or name.endswith("_key")
            assert accounted >= counts["records"] if has_more_keys else accounted == counts["records"]
        suffer(daily, *chance.choice(history.mishaps(daily)))
    assert bool(amendments) == (kind is Rewritten)
    fresh = new_site()
    shutil.copytree(bulk.home, fresh.home, dirs_exist_ok=True)
    target = bulk.value(
        "SELECT concept_id_2 FROM concept_relationship WHERE concept_id_1 = 320128 AND relationship_id = 'Maps to'"
    )
    fresh.query(f"UPDATE concept_relationship SET concept_id_2 = {target} WHERE concept_id_1 = 320128")
    fresh.run(accept=MISHAPS)
    assert_same_content(daily, fresh)
    if seed == 0:  # the usual one must show something. A few others give hardly any patient
        assert daily.value("SELECT count(DISTINCT target) FROM detl.run_table") > 5
