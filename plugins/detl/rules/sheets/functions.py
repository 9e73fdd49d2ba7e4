"""functions.csv: expressions that many rules need, each under a name."""

import re
from dataclasses import dataclass
from pathlib import Path

from detl.errors import Problem, Refused, refuse
from detl.rules.sheets.rule import straight_quotes
from detl.rules.sheets.sheet import read_sheet

HEADINGS = ("function", "expression", "description")

_SIGNATURE = re.compile(r"([a-z]\w*) ?\(((?: ?[a-z]\w* ?(?:,|(?=\))))*)\)")


@dataclass(frozen=True)
class Function:
    parameters: tuple[str, ...]
    expression: str
    place: Problem


def read_functions(path: Path, file: str) -> dict[str, Function]:
    found: dict[str, Function] = {}
    rows = read_sheet(path, file, HEADINGS[:2], HEADINGS[2:])
    refuse(row.problem("the expression is empty.") for row in rows if not row["expression"])
    for row in rows:
        if not (match := _SIGNATURE.fullmatch(" ".join(row["function"].lower().split()))):
            raise Refused([row.problem("write a function as its name and parameters, such as shifted(day, days).")])
        if match[1] in found:
            raise Refused([row.problem(f"line {found[match[1]].place.line} has this function already.")])
        parameters = tuple(re.findall(r"\w+", match[2]))
        found[match[1]] = Function(parameters, straight_quotes(row["expression"]), row.problem("", f"{match[1]}()"))
    return found
