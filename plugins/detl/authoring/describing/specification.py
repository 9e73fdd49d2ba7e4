"""`detl docs`: a partner's ETL specification as one HTML page. It is made from the rules alone, and holds no data."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from detl.authoring.describing.diagrams import anchor, destination, flow_diagram, rule_diagram, templates
from detl.rules.analysis.usage import Usage, usages
from detl.rules.plan import Plan
from detl.rules.sheets.layout import LayoutColumn
from detl.sources.resources.flat_views import compiled, flat_views

MARK = '<meta name="generator" content="detl docs">'
MOST_ROWS = 500  # of a lookup or the mappings


@dataclass(frozen=True)
class _Described:
    name: str
    type: str
    about: str


def specification(plan: Plan) -> str:
    """Raises Refused if a rule or view is faulty."""
    rules = {rule.name: rule for rule in plan.all()}
    names, traced = plan.names, usages(plan.names)
    by_target: dict[str, list[Usage]] = {}
    readers: dict[tuple[str, str], list[str]] = {}
    for each in traced:
        by_target.setdefault(destination(each), []).append(each)
        for source in each.sources:
            readers.setdefault(source, []).append(each.rule.name)
    mappings = [(*key, ", ".join(map(str, found.targets))) for key, found in sorted(names.rule_set.mappings.items())]
    constants: dict[str, object] = {
        name: (list(each.columns), each.rows) for name, each in names.rule_set.lookups.items()
    }
    if mappings:
        constants["mappings"] = (["vocabulary", "code", "concepts"], mappings)
    template = templates().get_template("specification.html")
    return template.render(
        names=names,
        by_target=by_target,
        compiled=rules,
        drafts=sum(rule.description.startswith("DRAFT") for rule in rules.values()),
        flow=flow_diagram(traced),
        diagram=rule_diagram,
        anchor=anchor,
        sources=dict(_sources(plan)),
        readers=readers,
        constants=constants,
        most_rows=MOST_ROWS,
    )


def _sources(plan: Plan) -> Iterator[tuple[str, list[_Described]]]:
    rule_set = plan.names.rule_set
    if not plan.names.partner.source.gives_tables:
        for resource, views in flat_views(rule_set).items():
            compiled(views)  # to refuse a faulty path
            yield from ((view.table.name, list(_paths(view.definition, resource))) for view in views)
        return
    for name, table in rule_set.layout.items():
        yield name, [_described(column) for column in table.columns]


def _described(column: LayoutColumn) -> _Described:
    facts = {"key": column.key, "required": column.required and not column.key, "identifier": column.identifier}
    about = [fact for fact, holds in facts.items() if holds]
    if column.references:
        about.append(f"refers to {'.'.join(column.references)}")
    type_ = f"{column.type}({column.length})" if column.length else column.type
    return _Described(column.name, type_, ", ".join(about))


def _paths(select: Mapping[str, Any], within: str) -> Iterator[_Described]:
    """A view's columns, each with the steps that lead to it."""
    if step := select.get("forEach") or select.get("forEachOrNull") or " | ".join(select.get("repeat", ())):
        within += f" → {step}"
    for column in select.get("column", ()):
        yield _Described(column["name"].lower(), column.get("type", "text"), f"{within} → {column['path']}")
    for inner in (*select.get("select", ()), *select.get("unionAll", ())):
        yield from _paths(inner, within)
