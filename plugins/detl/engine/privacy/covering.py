"""An opt-out covers the person: the patients of all partners who would be linked to someone who is listed."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from detl.cdm.catalog import read_table
from detl.cdm.events import DOMAINS, LINKAGE
from detl.cdm.tables import OWN_PERSON, cdm_tables, has_own_person
from detl.db.sql import literal, template
from detl.db.temporary import Temp, TempTable
from detl.engine.persons import decisions
from detl.engine.persons.circles import census_of, circles
from detl.engine.persons.facts import facts
from detl.engine.persons.matching import match
from detl.engine.persons.objections import TOO_LITTLE
from detl.engine.privacy import remnants
from detl.engine.runs.run import Run
from detl.engine.targets.destinations import cdm_table
from detl.engine.targets.writing import Writer
from detl.errors import Problem
from detl.model.partner_tables import work_table
from detl.model.rules import DERIVED_RULE, CompiledRule, Decision, Target
from detl.project.settings import Linkage
from detl.state import given, opt_outs
from detl.state.link_index import Population
from detl.state.links import LINKS, Pair
from detl.state.partner_state import PartnerState

_VISITS = ("visit_detail", "visit_occurrence")


_EVERYONE = TempTable(
    "everyone", id="bigint", partner="text", name="uuid", patient="uuid", is_listed="boolean", facts="text[]"
)
_COVERED = TempTable("covered", partner="text", patient="uuid")
_LEAVING = TempTable("leaving_patients", partner="text", patient="uuid", own_id="bigint", person_id="bigint")
_LEAVING_ROWS = TempTable("leaving_rows", partner="text", domain="text", concept="integer", id="bigint")


class Leavers(NamedTuple):
    """Other partners' patients who are loaded, and whom an opt-out covers."""

    patients: Temp
    everyone: Temp  # with their match values


def applies(run: Run, rules: Sequence[CompiledRule], decided: Sequence[Decision]) -> bool:
    """To a partner without a list of its own."""
    return _can_link(run, rules, decided) and opt_outs.any_listed(run.db)


def find(
    run: Run, rules: Sequence[CompiledRule], decided: Sequence[Decision], listed_keys: Temp
) -> tuple[Temp, Leavers | None]:
    """The patients of all partners who are covered and not listed themselves, and those who must leave now."""
    db, real, covered = run.db, run.partner.real_name, _COVERED.create(run.db)
    if not (_can_link(run, rules, decided) and (listed_keys.rows or opt_outs.any_listed(db))):
        return covered, None
    everyone = _everyone(run, rules, listed_keys)
    pairs = _decided(run, rules, decided, everyone) if decided else {}
    listed = set(db.column(f"SELECT id FROM {everyone} WHERE is_listed"))
    population = Population.of(db, everyone)
    ids = list(_covered(population, pairs, listed, run.settings.linkage))
    if len(population.secrets()) > 1:  # not all can be compared, so nobody is let back in
        ids += db.column(f"SELECT id FROM {everyone} WHERE NOT is_listed AND (partner, name) IN ({opt_outs.COVERED})")
    found = db.all(f"SELECT DISTINCT partner, patient FROM {everyone} WHERE id = ANY(%s::bigint[])", [ids])
    covered.copy((run.partner.name if partner == real else partner, patient) for partner, patient in found)
    if run.is_scratch:
        return covered, None
    tables = {"covered": covered, "given": run.given("person"), "links": LINKS}
    leaving = _LEAVING.fill(db, template("privacy/leaving_patients", partner=literal(real), **tables))
    return covered, Leavers(leaving, everyone) if leaving.rows else None


def take_out(writer: Writer, leavers: Leavers) -> None:
    """Their rows in the CDM. Their partners' staging follows at those partners' next runs."""
    for partner, count in writer.db.all(f"SELECT partner, count(*) FROM {leavers.patients} GROUP BY 1 ORDER BY 1"):
        state = PartnerState(writer.db, partner)
        state.opt_outs.hand_over(leavers.patients, leavers.everyone)
        state.scopes.distrust()
        _delete(writer, f"(SELECT * FROM {leavers.patients} WHERE partner = {literal(partner)})")
        for table in [name for name in writer.counts if " of " not in name]:
            writer.counts[f"{table} of {partner}"] = writer.counts.pop(table)
        message = f"patients of {partner} whose rows go, as they are someone who opted out: {count:,}."
        writer.run.report("note", [Problem("linkage", None, message)])


def _decided(run: Run, rules: Sequence[CompiledRule], decided: Sequence[Decision], everyone: Temp) -> dict[Pair, bool]:
    """A merged patient's decisions go to their heir, and give way to the heir's own."""
    real = run.partner.real_name
    heirs = [f"SELECT {literal(real)}, unnest(keys), key FROM ({_persons(run, rules)}) AS persons (key, keys)"]
    for partner in sorted({name for each in decided for name, _ in each.patients} - {real}):
        if run.db.exists(names := decisions.names_of(partner)):
            heirs.append(f"SELECT {literal(partner)}, name, _key FROM {names} WHERE wins")
    parts = {"named": decisions.named_patients(run.db, decided), "heirs": " UNION ALL ".join(heirs)}
    found = run.db.all(template("privacy/decided_pairs", everyone=everyone, **parts))
    return {(one, other): decided[line].is_link for line, one, other in found}


def _persons(run: Run, rules: Sequence[CompiledRule]) -> str:
    """A query for the key and the further keys of the partner's patients, as its rules now give them."""
    keys = {
        rule.name: "_keys" if "_keys" in rule.extras else "NULL::uuid[]" for rule in rules if rule.scope == "person"
    }
    own = [f"SELECT _key, {each} FROM {run.own(work_table(name))} WHERE _kept" for name, each in keys.items()]
    return " UNION ALL ".join(["SELECT NULL::uuid, NULL::uuid[] WHERE false", *own])


def _everyone(run: Run, rules: Sequence[CompiledRule], listed_keys: Temp) -> Temp:
    query = run.state.opt_outs.everyone(
        run.partner.real_name,
        listed_keys=listed_keys,
        persons=_persons(run, rules),
        matching=" UNION ALL ".join([remnants.NO_FACTS, *remnants.matching(run, rules, "true")]),
        facts=facts(),
    )
    return _EVERYONE.fill(run.db, query)


def _covered(population: Population, decided: Mapping[Pair, bool], listed: set[int], settings: Linkage) -> set[int]:
    """Also those whom only a third patient keeps from being linked, such as their own second registration.

    And those who fall just short by weight, since weights sink as their names get more common.
    """
    found, census = set[int](), census_of(population, settings)
    for circle in circles(population, census, listed, decided):
        among = {pair: is_link for pair, is_link in decided.items() if pair[0] in circle.patients}
        persons, findings = match(circle.patients, circle.ties, among, settings, census)
        found.update(id_ for ids in persons.values() if listed.intersection(ids) for id_ in ids)
        for pair in (pair for pair, each in findings.items() if not each.is_linked and listed.intersection(pair)):
            _, alone = match({id_: circle.patients[id_] for id_ in pair}, [pair], {}, settings, census)
            if any(each.is_linked or each.doubt == TOO_LITTLE for each in alone.values()):
                found.update(pair)
    return found - listed


def _can_link(run: Run, rules: Sequence[CompiledRule], decided: Sequence[Decision]) -> bool:
    return run.settings.linkage.share_opt_outs and bool(decided or any(r.target == Target(LINKAGE) for r in rules))


def _delete(writer: Writer, patients: str) -> None:
    run, standard = writer.run, cdm_tables(writer.run.settings.cdm_version)
    theirs = f"t.detl_partner = r.partner AND t.detl_rule <> {literal(DERIVED_RULE)}"
    of_patient = f"t.person_id = r.person_id AND coalesce(t.{OWN_PERSON.name}, t.person_id) = r.own_id AND {theirs}"
    names = [name for name, table in standard.items() if has_own_person(table) and name not in given.GIVEN]
    rows = [
        f"SELECT partner, '{DOMAINS[name][0]}' AS domain, {DOMAINS[name][1]} AS concept, t.{name}_id AS id "
        f"FROM {run.cdm(name)} AS t, {patients} AS r WHERE {of_patient}"
        for name in names
        if name in DOMAINS
    ]
    rows.append(f"SELECT partner, 'Person', {DOMAINS['person'][1]}, person_id FROM {patients} AS r")
    leaving = _LEAVING_ROWS.fill(run.db, " UNION ALL ".join(rows))
    for name, is_named in (
        ("cost", "(t.cost_domain_id, t.cost_event_id) = (r.domain, r.id)"),
        *(("fact_relationship", f"(t.domain_concept_id_{n}, t.fact_id_{n}) = (r.concept, r.id)") for n in (1, 2)),
    ):
        writer.delete(cdm_table(run, name), str(leaving), f"{is_named} AND {theirs}")
    for name in (*(name for name in names if name not in _VISITS), *_VISITS):
        writer.delete(cdm_table(run, name), patients, of_patient)
    for table in filter(None, (read_table(run.db, given.SCHEMA, name + given.SUFFIX) for name in given.GIVEN)):
        writer.delete(table, patients, "t.person_id = r.own_id")
