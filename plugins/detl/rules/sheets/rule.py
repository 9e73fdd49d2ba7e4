"""rules.csv: rows of the Dynamic-ETL format, gathered into rules."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

from detl.errors import Problem, refuse, suggestion
from detl.rules.sheets.sheet import SheetRow, read_sheet

JOINS = ("JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN")
GUARD = "ONLY IF"
ABOUT = "ABOUT"  # what helps to map a code, and is not published
MAP_TYPES = ("PRIMARY", *JOINS, "WHERE", "VALUE", GUARD, "ORDER", ABOUT, "CUSTOM")
CONDITIONS = ("WHERE", GUARD)  # their descriptions are reasons, and not the rule's

_REQUIRED = ("rule_order", "target_table", "target_column", "map_type", "source_table", "source_value")
_OPTIONAL = (
    *("rule_name", "rule_description", "rule_option", "map_order"),
    *("target_database", "target_schema", "source_database", "source_schema"),
)
COLUMNS = (*_REQUIRED, *_OPTIONAL)
_NAME = re.compile(r"(?!.*\.\.)[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}")
_NUMBER = re.compile(r"[0-9]{1,9}(\.[0-9]+)?")
# A literal or name in straight quotes, which is left alone, or one in a word processor's.
_QUOTED = re.compile(
    "'[^']*'|\"[^\"]*\"|[\u2018\u2019]([^\u2018\u2019']*)[\u2018\u2019']|[\u201c\u201d]([^\u201c\u201d]*)[\u201c\u201d]"
)
# Text from a web page has spaces that PostgreSQL takes for letters.
_UNBROKEN = re.compile("('[^']*'|\"[^\"]*\")|[\u00a0\u2000-\u200a\u202f]")
# Cells that SQL would read, without complaint, as something other than what their author sees.
_MISREAD = {
    r"[0-9]{4}([-/])[0-9]{1,2}\1[0-9]{1,2}|[0-9]{1,2}([-/])[0-9]{1,2}\2[0-9]{4}": (
        "SQL takes a bare date for arithmetic. Write it as ('2020-01-31')."
    ),
    r"0[0-9]+(\.[0-9]+)?": "SQL drops a number's leading zeros. Write a code in quotes, as ('0010').",
    r"[+-]?[0-9.]+,[0-9,.]+": "write a number with a decimal point, and without commas.",
}


@dataclass(frozen=True)
class RuleRow:
    type: str
    value: str
    column: str
    table: str
    schema: str
    place: Problem
    description: str = ""
    dialect: str = ""  # empty: the partner's
    is_built_in: bool = False

    @cached_property
    def plain_text(self) -> str:
        return f"{self.table}\n{self.value}".casefold().replace("_", " ")

    def problem(self, message: str) -> Problem:
        return replace(self.place, message=message)


@dataclass(frozen=True)
class Rule:
    name: str
    order: float
    description: str
    target_schema: str
    target_table: str
    rows: tuple[RuleRow, ...]
    option: str = ""  # the rule runs only for a partner whose file lists this

    @property
    def label(self) -> str:
        return f"rule {self.name}"

    @cached_property
    def plain_text(self) -> str:
        return "\n".join(row.plain_text for row in self.rows)

    def of_type(self, *types: str) -> list[RuleRow]:
        return [row for row in self.rows if row.type in types]

    def problem(self, message: str) -> Problem:
        return replace(self.rows[0].place, message=message, where=self.label)


def read_rules(path: Path, file: str) -> list[Rule]:
    """The rules of one sheet. Only faults that hide which rules there are stop it; the compiler finds the rest."""
    return list(_rules(path, file, _content(path)))


@lru_cache(maxsize=100)
def _rules(path: Path, file: str, content: object) -> list[Rule]:
    rows = read_sheet(path, file, _REQUIRED, _OPTIONAL)
    refuse(
        row.problem(f'{cell} is "{row[cell]}". Expected a number.')
        for row in rows
        for cell in ("rule_order", "map_order")
        if not _NUMBER.fullmatch(row[cell] or ("0" if cell == "map_order" else ""))
    )
    groups: dict[float, list[SheetRow]] = {}
    for row in sorted(rows, key=lambda row: float(row["map_order"] or "inf")):
        groups.setdefault(float(row["rule_order"]), []).append(row)
    refuse(problem for group in groups.values() for problem in _disagreements(group))
    return _with_custom_merged([_rule(order, group) for order, group in sorted(groups.items())])


def _content(path: Path) -> object:
    """Equal only while the file is. Reading says what is wrong with one that cannot be opened."""
    try:
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").digest()
    except OSError:
        return object()


def _first(rows: list[SheetRow], cell: str) -> str:
    return next((row[cell] for row in rows if row[cell]), "")


def _disagreements(rows: list[SheetRow]) -> Iterator[Problem]:
    where = f"rule {rows[0]['rule_order']}"
    for cell in ("rule_name", "rule_option", "target_schema", "target_table"):
        first = _first(rows, cell)
        for row in rows:
            if row[cell] and row[cell].lower() != first.lower():
                yield row.problem(f'{cell} is "{row[cell]}" here, but "{first}" in the same rule.', where)
    name = _first(rows, "rule_name")
    if name and not _NAME.fullmatch(name):
        yield rows[0].problem("a rule's name is at most 100 letters, digits and _ . -", where)
    if not _first(rows, "target_table"):
        yield rows[0].problem("the rule has no target table.", where)


def _rule(order: float, rows: list[SheetRow]) -> Rule:
    name = _first(rows, "rule_name") or str(order).removesuffix(".0")
    schema, _, table = _first(rows, "target_table").lower().rpartition(".")
    read = [_row(row, name) for row in rows]
    return Rule(
        name=name,
        order=order,
        description=next((row.description for row in read if row.description and row.type not in CONDITIONS), ""),
        target_schema=schema or _first(rows, "target_schema").lower(),
        target_table=table,
        rows=tuple(read),
        option=_first(rows, "rule_option").lower(),
    )


def _row(row: SheetRow, rule: str) -> RuleRow:
    words = [word for word in row["map_type"].upper().replace("_", " ").split() if word not in ("INNER", "OUTER", "BY")]
    type_ = " ".join(words)
    return RuleRow(
        type=type_,
        value=straight_quotes(row["source_value"]),
        column=row["target_column"].lower(),
        table=straight_quotes(row["source_table"]),
        schema=row["source_schema"].lower(),
        place=row.problem("", f"rule {rule}, {type_}".removesuffix(", ")),
        description=row["rule_description"],
    )


def straight_quotes(text: str) -> str:
    def straighten(match: re.Match[str]) -> str:
        if match[1] is not None:
            return f"'{match[1]}'"
        return match[0] if match[2] is None else f'"{match[2]}"'

    return _UNBROKEN.sub(lambda match: match[1] or " ", _QUOTED.sub(straighten, text))


def _with_custom_merged(rules: list[Rule]) -> list[Rule]:
    """In ROSITA's files a lone CUSTOM row replaces the SELECT of the ordinary rule with the same description."""
    merged = {rule.order: rule for rule in rules}
    for custom in rules:
        if custom.description and [row.type for row in custom.rows] == ["CUSTOM"]:
            for rule in merged.values():
                if rule.description == custom.description and not rule.of_type("CUSTOM"):
                    merged[rule.order] = replace(rule, rows=rule.rows + custom.rows)
                    del merged[custom.order]
                    break
    return list(merged.values())


def mentions(rule: Rule, name: str) -> bool:
    """Whether a name may be meant anywhere in a rule. Needs no valid SQL, and errs towards yes."""
    return name.casefold().replace("_", " ") in rule.plain_text and any(mentioning(rule, name))


def mentioning(rule: Rule, name: str) -> Iterator[RuleRow]:
    plain = name.casefold().replace("_", " ")
    return (row for row in rule.rows if plain in row.plain_text and _word(name).search(f"{row.table}\n{row.value}"))


@lru_cache(maxsize=4096)
def _word(name: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w){re.escape(name).replace('_', '[_ ]')}(?!\w)", re.IGNORECASE)


def shape_faults(rule: Rule) -> Iterator[Problem]:
    """What is wrong with the kinds of rows that a rule has."""
    for row in rule.rows:
        if row.type not in MAP_TYPES:
            hint = suggestion(row.type, MAP_TYPES)
            yield row.problem(f'unknown map type "{row.type}".{hint} The map types are {", ".join(MAP_TYPES)}.')
        elif not row.value and row.type not in JOINS:
            hint = " For no value, write NULL." if row.type == "VALUE" else ""
            yield row.problem(f"the source value is empty.{hint}")
        elif row.type in ("VALUE", GUARD, ABOUT) and not row.column:
            yield row.problem("the target column is empty.")
        elif row.type == "VALUE":
            yield from (row.problem(advice) for form, advice in _MISREAD.items() if re.fullmatch(form, row.value))
    for type_ in ("PRIMARY", "CUSTOM"):
        for row in rule.of_type(type_)[1:]:
            yield row.problem(f"a rule has one {type_} row. Is the rule order right?")
    if not rule.of_type("CUSTOM"):
        for type_ in ("PRIMARY", "VALUE"):
            if not rule.of_type(type_):
                yield rule.problem(f"the rule has no {type_} row.")
