"""Storing the changes to a built-in sheet as the few rows that a partner's own set needs for them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from detl.authoring.editing.partner_file import own_set
from detl.errors import DetlError
from detl.files.rewriting import csv_line, replacing
from detl.pipeline.setup import Setup
from detl.rules.sheets.extending import amended
from detl.rules.sheets.rule import GUARD, JOINS, Rule, RuleRow, read_rules
from detl.rules.sheets.ruleset import RuleSheet, rule_sheets

CHANGES = "rules/changes.csv"

_HEADER = (
    *("rule_order", "rule_name", "rule_description", "rule_option", "target_schema", "target_table", "target_column"),
    *("map_type", "source_schema", "source_table", "source_value"),
)


def store_changes(setup: Setup, file: RuleSheet, draft: Path) -> str:
    """Returns the label of the sheet that has them."""
    before, after = ({rule.name: rule for rule in read_rules(path, file.label)} for path in (file.path, draft))
    changes = [change for name in {**before, **after} if (change := _change(before.get(name), after.get(name)))]
    if not changes:
        raise DetlError("No rule has changed, so nothing was saved.")
    sheets = [each for each in rule_sheets(setup.project.home, setup.partner.rules) if each.kind == "rules"]
    label = f"{setup.partner.rules}/{CHANGES}"
    stored = {rule.name: rule for each in sheets if each.label == label for rule in read_rules(each.path, label)}
    for each in sheets[: sheets.index(file)]:
        _refuse_overridden(each, changes, may_amend=each.label == label or each.is_built_in)
    for change in changes:
        stored[change.name] = amended(stored[change.name], change) if change.name in stored else change
    path = own_set(setup.project, setup.partner) / CHANGES
    path.parent.mkdir(exist_ok=True)
    with replacing(path) as written:
        written.write_bytes("".join(f"{csv_line(cells, ',')}\n" for cells in _rows([*stored.values()])).encode())
    return f"{path.parents[1].name}/{CHANGES}"


def _refuse_overridden(sheet: RuleSheet, changes: Sequence[Rule], *, may_amend: bool) -> None:
    """Two amendments can be added up, and nothing else."""
    changed = {change.name: change for change in changes}
    for rule in (rule for rule in read_rules(sheet.path, sheet.label) if rule.name in changed):
        if not may_amend or any(each.of_type("PRIMARY", "CUSTOM") for each in (rule, changed[rule.name])):
            raise DetlError(
                f"{sheet.label} line {rule.rows[0].place.line} changes the rule {rule.name} already, "
                "so nothing was saved. Make your change in that sheet."
            )


def _said(row: RuleRow) -> tuple[str, ...]:
    return row.type, row.column, row.schema, row.table, row.value, row.description


def _meaning(rule: Rule) -> tuple[object, ...]:
    in_order = [_said(row) for row in rule.of_type(*JOINS)], [_said(row) for row in rule.of_type("ORDER")]
    rows = Counter(_said(row) for row in rule.rows if row.value.upper() != "NULL")
    return rule.order, rule.target_schema, rule.target_table, rule.option, rows, in_order


def _change(old: Rule | None, new: Rule | None) -> Rule | None:
    """An amendment where one says it all, and else the whole rule."""
    if not (old and new):
        blank = old and replace(
            old.rows[0], type="WHERE", column="", table="", schema="", value="false", description=""
        )
        return new or (replace(old, rows=(blank,)) if old and blank else None)
    if _meaning(old) == _meaning(new):
        return None
    had = set(map(_said, old.rows))
    added = [row for row in new.rows if _said(row) not in had]
    given = {row.column for row in added if row.type == "VALUE"}
    is_reordered = list(map(_said, old.of_type("ORDER"))) != list(map(_said, new.of_type("ORDER")))
    rows = [
        row
        for row in new.rows
        if row in added or (row.type == GUARD and row.column in given) or (row.type == "ORDER" and is_reordered)
    ]
    kept = {row.column for row in new.of_type("VALUE")}
    rows += [replace(row, value="NULL", description="") for row in old.of_type("VALUE") if row.column not in kept]
    amendment = replace(new, rows=tuple(rows))
    is_enough = rows and not (amendment.of_type("PRIMARY") or old.of_type("CUSTOM") or new.of_type("CUSTOM"))
    return amendment if is_enough and _meaning(amended(old, amendment)) == _meaning(new) else new


def _rows(rules: Sequence[Rule]) -> Iterator[Sequence[str]]:
    yield _HEADER
    taken = set[float]()
    for rule in rules:
        order = rule.order
        while order in taken:  # by a rule from another sheet
            order = round(order + 0.001, 6)
        taken.add(order)
        for row in rule.rows:
            own = (str(order).removesuffix(".0"), rule.name, row.description, rule.option, rule.target_schema)
            yield *own, rule.target_table, row.column, row.type, row.schema, row.table, row.value
