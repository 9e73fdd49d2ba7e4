"""vouched() and vouched_code(): typed text stays out of the CDM unless it is plain, or a person has mapped it."""

import json
from functools import cache
from pathlib import Path

from detl.db.sql import ident, literal
from detl.model.partner_tables import MAPPINGS, WORDS
from detl.model.rules import HELD_BACK, ConstantTable
from detl.rules.sheets.sheet import read_sheet
from detl.rules.sql.names import Names

# What a name has, and a code seldom: a gap, a capitalised word that can be spoken, or another script and no digit.
GAP = r"[\s,^]"
_WORD = "[A-Z]([a-z]{3}|[aeiouy][a-z]|[a-z][aeiouy])|[AEIOUY][a-z]{2}"
_NAME = rf"{GAP}|{_WORD}|^[^0-9]*[^\x01-\x7f][^0-9]*$"
_NUMBER = r"^[<>=-]*(0|[1-9][0-9]{0,3})(\.[0-9]+)?$"
_PROTEIN_CHANGE = r"([A-Z]{2}_[0-9.]+:)?p\.\(?([A-Z][a-z]{2}|[0-9_*=]|del|dup|ins|fs|ext)+\)?"  # in HGVS's notation
_PART_OF_A_CODE = rf"(?<!\S)({_PROTEIN_CHANGE}(?!\S)|(?!\S*({_WORD}|[A-Za-z]{{4}}))\S*[0-9]\S*|\S(?!\S))"


def read_words(path: Path, file: str) -> frozenset[str]:
    return frozenset(row["word"].lower() for row in read_sheet(path, file, ["word"]))


@cache
def words_table(own: frozenset[str]) -> ConstantTable:
    """detl's plain words and a site's own, as the keys of one object."""
    words = sorted({*own, *(Path(__file__).parent / "plain_words.txt").read_text(encoding="utf-8").split()})
    return ConstantTable(WORDS, {"_words": "jsonb"}, ((json.dumps(dict.fromkeys(words, 0)),),))


def vouched(names: Names, text: str, *, is_code: bool, is_known: str = "") -> str:
    """`text` and `is_known` are SQL. What is held back leaves a mark, so that the row is still routed by its value."""
    judged = f"regexp_replace({text}, {literal(_PART_OF_A_CODE)}, '', 'g')" if is_code else text
    is_usual = f"!~ {literal(_NAME)}" if is_code else f"~ {literal(_NUMBER)}"
    conditions = [f"{text} IS NULL", is_known, f'{text} COLLATE "C" {is_usual}']
    if names.rule_set.mappings:
        mapped = f"SELECT _code FROM {ident(names.schema, MAPPINGS)} WHERE _concept <> 0 OR _value_concept <> 0"
        conditions.append(f"btrim({text}) IN ({mapped})")
    words = f"SELECT _words || '{{}}' FROM {ident(names.schema, WORDS)}"  # unpacked once, and not for each call
    conditions.append(f"detl.is_plain({judged}, ({words}))")
    return f"CASE WHEN {' OR '.join(filter(None, conditions))} THEN {text} ELSE {literal(HELD_BACK)} END"
