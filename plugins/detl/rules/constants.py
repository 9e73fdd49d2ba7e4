"""The small tables of a rule set: lookups/*.csv and mappings.csv."""

import re
from collections.abc import Mapping
from pathlib import Path

from detl.errors import Problem, Refused
from detl.rules.sheet import read_sheet, sql_name
from detl.warehouse.model import MAPPINGS, ConstantTable
from detl.workbook import Stored

# By vocabulary and code: the source concept, the standard concepts, and the place in the file.
Mappings = Mapping[tuple[str, str], tuple[int, tuple[int, ...], str, int]]

# The lookup by which concept() turns a code system into a vocabulary.
CODE_SYSTEMS = "code_systems"

_CONCEPT_ID = re.compile(r"[0-9]{1,10}")
_WITH_ZEROS = ("ICD", "NDC", "CPT", "HCPCS", "CVX", "DRG")  # vocabularies whose codes can start with 0


def read_lookup(path: Path, file: str, inherited: Mapping[str, ConstantTable]) -> ConstantTable:
    """A table of text. Its rows replace the inherited ones that have the same first cell."""
    name = sql_name(path.stem)[:50]
    base = inherited.get(name)
    required = ("system", "vocabulary") if name == CODE_SYSTEMS else ()
    rows = read_sheet(path, file, list(base.columns) if base else required)
    first = {row["system"]: row.line for row in reversed(rows)}
    if repeated := [row for row in rows if required and first[row["system"]] != row.line]:
        raise Refused([row.problem(f"line {first[row['system']]} has this system already.") for row in repeated])
    if not (base or rows):
        raise Refused([Problem(file, None, "the lookup has no rows.")])
    columns = base.columns if base else dict.fromkeys(rows[0].cells, "text")
    own = [tuple(row[column] or None for column in columns) for row in rows]
    key = list(columns).index("system") if required else 0
    replaced = {row[key] for row in own}
    kept = [row for row in (base.rows if base else ()) if row[key] not in replaced]
    return ConstantTable(name, columns, (*kept, *own))


def read_mappings(path: Path, file: str) -> Mappings:
    """Rows in the shape of source_to_concept_map."""
    required = ("source_vocabulary_id", "source_code", "target_concept_id")
    mappings: dict[tuple[str, str], tuple[int, tuple[int, ...], str, int]] = {}
    problems = []
    for row in read_sheet(path, file, required, ("source_concept_id", "invalid_reason")):
        vocabulary, code, target = (row[cell] for cell in required)
        source, target = (text.removesuffix(".0") for text in (row["source_concept_id"] or "0", target))
        if not (vocabulary and code):
            problems.append(row.problem("a mapping needs a source_vocabulary_id and a source_code."))
        elif isinstance(code, Stored) and (not code.isdigit() or vocabulary.startswith(_WITH_ZEROS)):
            message = "the workbook holds this code as a number or a date, so zeros may be lost."
            problems.append(row.problem(f"{message} Format the column as text, and enter the code again."))
        elif not all(_CONCEPT_ID.fullmatch(text) and int(text) < 2**31 for text in (source, target)):
            problems.append(row.problem("a concept id is a whole number below 2,147,483,648."))
        elif not row["invalid_reason"]:
            key = (vocabulary, code.replace(".", "") if vocabulary.startswith("ICD") else code)
            targets = {int(target), *(mappings[key][1] if key in mappings else ())}
            mappings[key] = (int(source), tuple(sorted(targets - {0})) or (0,), file, row.line)
    if problems:
        raise Refused(problems)
    return mappings


def mappings_table(mappings: Mappings) -> ConstantTable:
    """The mappings in the shape of detl.code, so that one kind of join reads both."""
    columns = {
        "_vocabulary": "text",
        "_code": "text",
        "_source_concept": "integer",
        "_concept": "integer",
        "_more_concepts": "integer[]",
    }
    rows = tuple(
        (*key, source or None, targets[0], list(targets[1:]) or None)
        for key, (source, targets, _, _) in sorted(mappings.items())
    )
    return ConstantTable(MAPPINGS, columns, rows)
