"""vouched() and vouched_code(): typed text stays out of the CDM unless it is plain, or a person has mapped it."""

import json
from functools import cache
from pathlib import Path

from detl.db.sql import ident, literal
from detl.model.partner_tables import MAPPINGS, WORDS
from detl.model.rules import HELD_BACK, ConstantTable
from detl.rules.sheets.sheet import read_sheet
from detl.rules.sql.names import Names

_NUMBER = r"^[<>=-]*(0|[1-9][0-9]{0,3})(\.[0-9]+)?$"
_WORDS_OR_GAPS = "[A-Za-z]{2}|[^!-~]"


def read_words(path: Path, file: str) -> frozenset[str]:
    return frozenset(row["word"].lower() for row in read_sheet(path, file, ["word"]))


@cache
def words_table(own: frozenset[str]) -> ConstantTable:
    """Each list as the keys of an object. A code may have more words than typed text, but no name, however short."""
    plain = {*own, *_listed("plain_words.txt")}
    lists = {"_words": plain, "_code_words": {*plain, *_listed("code_words.txt")}, "_names": _listed("short_names.txt")}
    row = tuple(json.dumps(dict.fromkeys(sorted(words), 0)) for words in lists.values())
    return ConstantTable(WORDS, dict.fromkeys(lists, "jsonb"), (row,))


def vouched(names: Names, text: str, *, is_code: bool, is_known: str = "") -> str:
    """`text` and `is_known` are SQL. What is held back leaves a mark, so that the row is still routed by its value."""
    is_usual = f"!~ {literal(_WORDS_OR_GAPS)}" if is_code else f"~ {literal(_NUMBER)}"
    conditions = [f"{text} IS NULL", "" if is_code else is_known, f'{text} COLLATE "C" {is_usual}']
    if names.rule_set.mappings:
        mapped = f"SELECT _code FROM {ident(names.schema, MAPPINGS)} WHERE _concept <> 0 OR _value_concept <> 0"
        conditions.append(f"btrim({text}) IN ({mapped})")

    def listed(column: str) -> str:
        return f"(SELECT {column} || '{{}}' FROM {ident(names.schema, WORDS)})"  # unpacked once, and not for each call

    if is_code:  # few codes fail by their words, and only those are looked up
        conditions += [f"detl.is_code({text}, {listed('_code_words')}, {listed('_names')})", is_known]
    else:
        conditions.append(f"detl.is_plain({text}, {listed('_words')})")
    return f"CASE WHEN {' OR '.join(filter(None, conditions))} THEN {text} ELSE {literal(HELD_BACK)} END"


def _listed(file: str) -> list[str]:
    return (Path(__file__).parent / file).read_text(encoding="utf-8").split()
