"""A drafted rule, and the sheets that drafted rules go into."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from detl.authoring.drafting import matching
from detl.authoring.drafting.joining import Reached, of, plain
from detl.authoring.drafting.survey import Table
from detl.db.sql import literal
from detl.rules.sheets import wording
from detl.rules.sheets.wording import says

HEADER = (
    *("rule_order", "rule_name", "rule_description", "target_table", "target_column"),
    *("map_type", "source_table", "source_value"),
)
_EHR, _CLAIM = "32817", "32810"
_DOSE_LOG = r"admin|\be?mar\b"
ADMINISTERED, DISPENSED = rf"{_DOSE_LOG}|infusion|\binput", "dispens|fill"
_OF_DRUGS = {"claim": _CLAIM, ADMINISTERED: "32818", DISPENSED: "32825", r"prescri|order|\brx\b": "32838"}
_NOT_GIVEN = r"^not\b|\bhold\b|withheld|missed|omitted|declined|rewritten"
_NO_DOSE = r"^(stopped|paused|removed|assessed|confirmed|discontinued)"  # as an entry, and not as a dose's state
_YES = "y|yes|1|t|true|x|j|ja"


@dataclass
class Draft:
    name: str
    target: str
    table: Table
    key: list[str]
    description: str
    values: dict[str, str | None] = field(default_factory=dict)
    joins: dict[str, tuple[str, str]] = field(default_factory=dict)  # by table, the map type and the condition
    conditions: dict[str, str] = field(default_factory=dict)  # each with its reason
    about: dict[str, str] = field(default_factory=dict)

    def use(self, found: Reached | None, kind: str = "LEFT JOIN") -> str:
        """Joins what it takes to read the column."""
        for each in found.joins if found else ():
            self.joins.setdefault(plain(each.table.name), (kind, each.condition))
        return str(found or "")

    def leave_out_void(self, table: Table) -> None:
        """The rows that a status or a flag says did not happen."""
        for column in matching.usable(table, ("varchar", "integer", "boolean")):
            if says(column.name, wording.VOID) and column.tally.longest <= 5:
                void = [text for text in column.tally.values if re.fullmatch(_YES, text, re.IGNORECASE)]
            elif says(column.name, r"status|state|action|\b(event|txn|transaction)\b") and column.tally.distinct < 50:
                patterns = [wording.VOID, *([_NOT_GIVEN] if says(table.name, ADMINISTERED) else ())]
                patterns += [_NO_DOSE] if says(table.name, _DOSE_LOG) else []
                void = [text for text in column.tally.values if says(text, *patterns)]
            else:
                continue
            if void:
                listed = ", ".join(map(literal, sorted(void)))
                self.conditions[f"({of(table, column)} IN ({listed})) IS NOT TRUE"] = (
                    f"{column.name} says that it is void"
                )


@dataclass
class Sheets:
    notes: list[str]
    rules: list[Draft] = field(default_factory=list)
    mappings: dict[tuple[str, str], int] = field(default_factory=dict)
    functions: dict[str, tuple[str, str]] = field(
        default_factory=dict
    )  # by signature, an expression and what it is for

    def add(self, rule: Draft) -> None:
        name = re.sub(r"[^A-Za-z0-9_]", "_", rule.name)[:90]
        rule.name = name if name not in {each.name for each in self.rules} else f"{name}_{len(self.rules) + 1}"
        self.rules.append(rule)

    def rule_rows(self) -> Iterator[Sequence[object]]:
        yield HEADER
        for number, rule in enumerate(self.rules, 1):
            rows = [
                (rule.name, f"DRAFT: {rule.description}", "", "PRIMARY", rule.table.name, ", ".join(rule.key)),
                *(("", "", "", kind, table, condition) for table, (kind, condition) in rule.joins.items()),
                *(("", reason, "", "WHERE", "", condition) for condition, reason in rule.conditions.items()),
                *(("", "", column, "VALUE", "", value) for column, value in rule.values.items() if value),
                *(("", "", what, "ABOUT", "", value) for what, value in rule.about.items() if value),
            ]
            yield from ((10 * number, *row[:2], rule.target, *row[2:]) for row in rows)


def type_concept(table: Table, domain: str = "") -> str:
    """So that a drug's order can be told from its administration."""
    usual = _CLAIM if says(table.name, "claim|beneficiar") else _EHR
    return next((id_ for name, id_ in _OF_DRUGS.items() if domain == "Drug" and says(table.name, name)), usual)
