"""Whether a project's mappings and local concepts fit the vocabulary, and the columns that their codes are for."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from detl.cdm.domains import domains_of
from detl.db.session import Db
from detl.db.sql import ident
from detl.errors import DetlError, Problem, Refused
from detl.project.folder import Project
from detl.rules.plan import Plan
from detl.rules.sheets.concepts import read_concepts
from detl.rules.sheets.mappings import Key, Link, Mappings
from detl.rules.sheets.rule import mentions
from detl.terminology.unmapped import unmapped
from detl.vocabulary import codes, finding, local
from detl.vocabulary.local import FIRST_ID, LocalConcept

log = logging.getLogger("detl")

_NAMED = re.compile(r"'([^']*)'(?:::text)?")
_ANYWHERE = "value_as_concept_id"


def settle(db: Db, project: Project, plan: Plan, *, is_scratch: bool, warn: bool = False) -> None:
    """Refuse what does not fit, then bring the local concepts in. A load beside the CDM leaves the vocabulary alone."""
    cdm, concepts = project.settings.cdm_schema, read_concepts(project.home)
    warnings = list(map(str, plan.names.rule_set.warnings))
    is_stand_in = codes.is_stand_in(db)
    if not is_stand_in and (found := problems(db, plan, concepts, by_data=False)):
        raise Refused(found, "The mappings or the local concepts were refused.")
    if is_stand_in or not is_scratch:
        local.sync(db, cdm, concepts)
    elif not local.is_current(db, cdm, concepts):
        warnings.append("the local concepts have changed, and reach the vocabulary only with the next run.")
    for warning in warnings if warn else ():
        log.warning("warning: %s", warning)


def problems(db: Db, plan: Plan, concepts: Sequence[LocalConcept], *, by_data: bool) -> list[Problem]:
    """Changes nothing. Without a vocabulary there is nothing to judge by."""
    cdm, rule_set = plan.names.settings.cdm_schema, plan.names.rule_set
    if not db.has_rows(ident(cdm, "concept")):
        return []
    links = [link for each in rule_set.mappings.values() for link in each.links]
    found = [*local.faults(db, cdm, concepts), *link_faults(db, cdm, links, concepts)]
    found += misplaced(db, [plan], rule_set.mappings, concepts, by_data=by_data)
    return sorted(found, key=lambda problem: (problem.file, problem.line or 0))


def link_faults(db: Db, cdm: str, links: Sequence[Link], concepts: Iterable[LocalConcept]) -> Iterator[Problem]:
    """Local concepts count as their file has them, whatever the vocabulary still holds."""
    ids = sorted({id_ for link in links for id_ in (link.concept, link.source)} - {0})
    rows = finding.targets(db, cdm, ids)
    is_standard = {row.concept_id: row.is_standard for row in rows}
    is_standard.update({each.concept_id: each.standard_concept == "S" for each in concepts})
    advice = {row.concept_id: f"It maps to {row.successors}." for row in rows if row.successors}
    for link in links:
        if link.source and link.source not in is_standard:
            yield link.problem(_missing("source concept", link.source))
        if link.concept and link.concept not in is_standard:
            yield link.problem(_missing("concept", link.concept))
        elif link.concept and not is_standard[link.concept]:
            hint = advice.get(link.concept, "Choose a standard one, or 0 for none.")
            yield link.problem(f"concept {link.concept} is not standard. {hint}")


def _missing(what: str, id_: int) -> str:
    advice = "Add it to include/concepts.csv." if id_ >= FIRST_ID else "Check the id, or load a vocabulary that has it."
    return f"the vocabulary has no {what} {id_}. {advice}"


def misplaced(
    db: Db, plans: Sequence[Plan], mappings: Mappings, local: Sequence[LocalConcept], *, by_data: bool
) -> Iterator[Problem]:
    """The rules tell the columns where they name the vocabulary. Otherwise only the loaded rows can, `by_data`."""
    if not (plans and mappings):
        return
    by_rules = _of_vocabularies(plans, {vocabulary for vocabulary, _ in mappings})
    by_rows: Mapping[Key, Collection[str]] = {}
    if by_data and any(_ANYWHERE in by_rules.get(vocabulary, [_ANYWHERE]) for vocabulary, _ in mappings):
        with suppress(DetlError):  # a run is under way, and will count what does not fit
            by_rows = unmapped(db, [plan.names for plan in plans]).columns
    concept = ident(plans[0].names.settings.cdm_schema, "concept")
    query = f"SELECT concept_id, domain_id FROM {concept} WHERE concept_id = ANY(%s)"
    ids = {link.concept for each in mappings.values() for link in each.links if link.concept}
    domains = dict(db.all(query, [list(ids)])) | {each.concept_id: each.domain_id for each in local}
    for key, each in mappings.items():
        columns = sorted(by_rows.get(key) or by_rules.get(key[0], ()))
        for link in (link for link in each.links if columns and not link.is_value and link.concept in domains):
            if not any(_takes(column, domains[link.concept]) for column in columns):
                places = " or ".join("an event's concept" if name == "concept_id" else name for name in columns)
                yield link.problem(
                    f"concept {link.concept} is of the domain {domains[link.concept]}, and cannot be {places}. "
                    "Choose another, or 0 for none."
                )


def _takes(column: str, domain: str) -> bool:
    domains = domains_of(column)
    return not domains or domains.allow(domain)


def _of_vocabularies(plans: Sequence[Plan], vocabularies: Collection[str]) -> dict[str, set[str]]:
    """The columns that each may fill, for those that some rule names."""
    named: defaultdict[str, set[str]] = defaultdict(set)
    has_unnamed, others = False, []
    for plan, name in [(each, name) for each in plans for name in each.rules]:
        if plan.faults(name) or not plan.compiled(name).target.in_cdm:
            others.append(plan.rules[name])
            continue
        for each in plan.compiled(name).codings:
            if match := _NAMED.fullmatch(each.vocabulary):
                named[match[1]].add(each.column)
            has_unnamed |= not match
    return {
        vocabulary: columns | {_ANYWHERE} if has_unnamed or any(mentions(r, vocabulary) for r in others) else columns
        for vocabulary, columns in named.items()
        if vocabulary in vocabularies
    }
