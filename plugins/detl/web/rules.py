"""A partner's rules, to read: their flow, each one, and what fills a column."""

from fastapi import APIRouter, Response

from detl.authoring.describing import lineage
from detl.authoring.describing.diagrams import destination, flow_diagram, rule_diagram
from detl.authoring.describing.specification import specification
from detl.errors import Refused
from detl.rules.analysis.usage import usages
from detl.rules.sheets.ruleset import rule_sheets
from detl.state import history
from detl.web.rendering import download, url
from detl.web.visit import Visit, Words

router = APIRouter()


@router.get("/partners/{partner}/rules")
def all_rules(visit: Visit, partner: str) -> Response:
    setup = visit.setup(partner)
    sheets = [each.label for each in rule_sheets(visit.project.home, setup.partner.rules)]
    try:
        plan = setup.plan
    except Refused as error:  # the editor is the place to mend that
        flow, faults, used = None, error.problems, []
    else:
        flow = flow_diagram(usages(plan.names), lambda rule: url("partners", partner, "rules", rule))
        faults = tuple(problem for name in plan.rules for problem in plan.faults(name))
        used = [row.place.file for name in plan.names.rule_set.own for row in plan.rules[name].rows]
    return visit.page(
        "rules",
        partner,
        rule_set=setup.partner.rules,
        flow=flow,
        columns=lineage.columns(visit.project.settings.cdm_version),
        faults=faults,
        first_sheet=next((each for each in (*used, *sheets) if each.startswith(f"{setup.partner.rules}/")), ""),
    )


@router.get("/partners/{partner}/fills")
def what_fills(visit: Visit, partner: str, column: Words = "") -> Response:
    names = visit.setup(partner).plan.names
    found, columns = lineage.fillers(names, column) if column else [], lineage.columns(names.settings.cdm_version)
    return visit.page("fills", partner, column=column, columns=columns, found=found, why_none=lineage.why_none(column))


@router.get("/partners/{partner}/specification")
def specification_file(visit: Visit, partner: str) -> Response:
    return download(f"{partner}-etl.html", specification(visit.setup(partner).plan).encode(), "text/html")


@router.get("/partners/{partner}/rules/{rule}")
def one_rule(visit: Visit, partner: str, rule: str) -> Response:
    plan = visit.setup(partner).plan
    name = plan.named(rule)
    (usage,) = (each for each in usages(plan.names) if each.rule.name == name)
    with visit.warehouse() as db:
        latest = history.last_to_publish(db, partner, name)
        numbers = history.rule_outcomes(db, latest)[name].counts if latest else {}
    return visit.page(
        "rule",
        partner,
        rule=usage.rule,
        destination=destination(usage),
        diagram=rule_diagram(usage),
        faults=plan.faults(name),
        statement=None if plan.faults(name) else plan.compiled(name).select,
        latest=latest,
        numbers=numbers,
    )
