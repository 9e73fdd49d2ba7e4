"""Texts compared, searched and sorted as a dialect's collation does it.

A text is turned into a key, and keys are compared by bytes, so a join can still hash them. The bundled server has no
ICU and the locale C, where lower() knows only A to Z. So the other letters are spelled out in the SQL.
"""

import re
import string
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from sqlglot import exp

from detl.errors import ExpressionError
from detl.rules.dialects.values import TEXT, Value, one_of, quoted


@dataclass(frozen=True)
class _Collation:
    ignores_case: bool = False
    ignores_accents: bool = False
    pads: bool = False  # trailing spaces do not count
    signs: str | None = ""  # in their order, before digits and letters. Empty: all by bytes. None: not known


BINARY = "binary"
# The first pattern that matches a collation's name counts.
_COLLATIONS = {
    "tsql": {
        "|database_default|sql_latin1_general_cp1_ci_as": _Collation(True, False, True, string.punctuation),
        r"\w+_bin2?(_utf8)?": _Collation(pads=True),
        r"\w+_cs_as(_\w+)?": _Collation(pads=True, signs=None),
    },
    "mysql": {
        "|utf8mb4_0900_ai_ci": _Collation(True, True, False, "_-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"),
        f"{BINARY}|utf8mb4_0900_bin": _Collation(),
        r"\w+_bin": _Collation(pads=True),
        "utf8mb4_0900_as_cs": _Collation(signs=None),
    },
    "oracle": {"": _Collation()},
}
_BY_BYTES = {"tsql": "COLLATE Latin1_General_BIN2", "mysql": "COLLATE utf8mb4_0900_bin"}
_ACCENTS = r"([\u0418\u0438]\u0306)|[\u0300-\u036f]"  # the Cyrillic short I is a letter of its own
_STROKED = dict(zip("ØøŁłĐđÐðĦħẞ", "oollddddhhß", strict=True))
_LIGATURES = {"ß": "ss", "æ": "ae", "œ": "oe"}
_USUAL = f" -.,{string.digits}{string.ascii_letters}äöüßéèñ"
_KEY_PARTS = (exp.Paren, exp.Collate, exp.Nullif, exp.Trim, exp.Lower)


def collated(value: Value, name: str, dialect: str) -> Value:
    named = replace(value, kind=TEXT, collation=name.lower())
    _collation([named], dialect)
    return named


def keys(values: Sequence[Value], dialect: str, *, is_ordering: bool = False) -> list[str]:
    """What to compare in place of values that are compared with each other."""
    if not _are_texts(values, dialect):
        return [value.sql for value in values]
    collation = _collation(values, dialect)
    if is_ordering and collation.signs is None:
        raise ExpressionError(f"PostgreSQL lacks this collation's order. To go by bytes, write {_BY_BYTES[dialect]}.")
    if is_ordering:
        return [_sort_key(value, collation) for value in values]
    return _folded(values, collation, is_whole=True)


def key(value: Value, dialect: str, *, is_ordering: bool = False) -> str:
    return keys([value], dialect, is_ordering=is_ordering)[0]


def compared(side: exp.Expr) -> exp.Expr:
    """What a side of a restated equality is the key of; else the side itself."""
    node, is_key = (side.args.get("default") or side if isinstance(side, exp.Case) else side), False
    while isinstance(node, _KEY_PARTS):
        node, is_key = node.this, is_key or isinstance(node, exp.Collate | exp.Nullif)
    return node if is_key else side


def ranked(values: Sequence[Value], dialect: str) -> list[str] | None:
    """Texts as arrays that sort as they do, and have them in second place. None if they sort as they are."""
    found = keys(values, dialect, is_ordering=True)
    if found == [value.sql for value in values]:
        return None
    pairs = zip(found, values, strict=True)
    return [f"CASE WHEN {value.sql} IS NOT NULL THEN ARRAY[{each}, {value.sql}] END" for each, value in pairs]


def searched(values: Sequence[Value], dialect: str) -> list[str]:
    """Keys of a text and of what is looked for in it, in which each letter keeps its place."""
    return _folded(values, replace(_collation(values, dialect), pads=False), is_whole=False)


def nullif(value: Value, other: Value, dialect: str) -> Value:
    left, right = keys([value, other], dialect)
    if left == value.sql or other.sql == "NULL":
        return one_of(f"nullif({value.sql}, {other.sql})", value, other)
    return one_of(f"CASE WHEN {left} = {right} THEN NULL ELSE {value.sql} END", value, other)


def tsql_like(value: Value, pattern: Value, escape: str, *, pads: bool) -> str:
    """A regular expression. Trailing spaces count in the pattern, while the value may have more."""
    collation = _collation([value, pattern], "tsql")
    parts = re.findall(f"{re.escape(escape)}.|." if escape else ".", pattern.literal or "", re.DOTALL)
    body = "".join({"%": ".*", "_": "."}.get(part) or _spellings(part[-1], collation) for part in parts)
    return quoted(f"^{body} *$" if pads else f"^{body}$")


def tsql_replace(value: Value, old: Value, new: Value) -> Value:
    collation = _collation([value, old, new], "tsql")
    if not collation.ignores_case or (old.literal is not None and old.literal.lower() == old.literal.upper()):
        return Value(f"replace({value.sql}, {old.sql}, {new.sql})", TEXT)
    if old.literal is None:
        raise ExpressionError(
            f"REPLACE can ignore letter case only for a literal. To let it count, write {_BY_BYTES['tsql']}."
        )
    pattern = quoted("".join(_spellings(letter, collation) for letter in old.literal))
    return Value(f"regexp_replace({value.sql}, {pattern}, replace({new.sql}, '\\', '\\\\'), 'g')", TEXT)


def in_case(name: str, value: Value) -> Value:
    """UPPER or LOWER."""
    letters = _small() if name == "lower" else {**{b: a for a, b in _small().items()}, "ς": "Σ"}
    plain = f'{name}({value.sql} COLLATE "C")'
    return Value(_unless_ascii(value, _translated(plain, letters), plain), TEXT)


def _are_texts(values: Sequence[Value], dialect: str) -> bool:
    """Beside a text, a value of unknown type is one too, or PostgreSQL refuses the key."""
    given = [value for value in values if value.sql != "NULL"]
    if any(value.kind not in (TEXT, "") for value in given) or len(given) < min(len(values), 2):
        return False
    words = (value.literal is None or re.match(r"(?i)(?!true|false)[^\d+.-]|$", value.literal) for value in given)
    if all(value.kind for value in given) or any(v.kind and word for v, word in zip(given, words, strict=True)):
        return True
    if dialect == "oracle":
        return False
    unknown = next(value.sql for value in given if not value.kind)
    raise ExpressionError(
        f"detl cannot tell whether {unknown[:60]} is a text, whose letter case would not count. "
        "Check its name, or CAST it to its type."
    )


def _collation(values: Sequence[Value], dialect: str) -> _Collation:
    names = {value.collation for value in values} - {""}
    if len(names) > 1 and BINARY not in names:
        raise ExpressionError(f"the collations {' and '.join(sorted(names))} conflict. Name one of them.")
    name = BINARY if BINARY in names else max(names, default="")
    for pattern, collation in _COLLATIONS[dialect].items():
        if re.fullmatch(pattern, name):
            return collation
    raise ExpressionError(
        f"the collation {name} has no exact counterpart in PostgreSQL. docs/dialects.md lists what has."
    )


def _folded(values: Sequence[Value], collation: _Collation, *, is_whole: bool) -> list[str]:
    """Beside literals, only the letters that they have need folding, which keeps the SQL short."""
    if not (collation.ignores_case or collation.pads):
        return [value.sql for value in values]
    letters = _letters(collation)
    ligatures = _LIGATURES if is_whole and collation.ignores_accents else {}
    literals = {v: _literal(v.literal, collation, ligatures) for v in values if v.literal is not None}
    if literals and sum(value.literal is None for value in values) < 2 and (is_whole or values[-1] in literals):
        wanted = "".join(literals.values())
        ligatures = {one: two for one, two in ligatures.items() if two in wanted}
        letters = {letter: folded for letter, folded in letters.items() if folded in wanted or folded in ligatures}

    def of(value: Value) -> str:
        text = f'rtrim({value.sql} COLLATE "C")' if collation.pads else f'({value.sql} COLLATE "C")'
        if not collation.ignores_case:
            return text
        bare = f"normalize(regexp_replace(normalize({text}, NFD), '{_ACCENTS}', '\\1', 'g'), NFC)"
        full = _translated(f"lower({bare if collation.ignores_accents else text})", letters)
        for one, two in ligatures.items():
            full = f"replace({full}, '{one}', '{two}')"
        return full if full == f"lower({text})" else _unless_ascii(value, full, f"lower({text})")

    return [quoted(literals[v]) if v in literals else v.sql if v.sql == "NULL" else of(v) for v in values]


def _literal(text: str, collation: _Collation, ligatures: Mapping[str, str]) -> str:
    text = _bare(text) if collation.ignores_accents else text
    if collation.ignores_case:
        text = "".join(each.lower() if each.isascii() else _letters(collation).get(each, each) for each in text)
    return "".join(ligatures.get(each, each) for each in (text.rstrip(" ") if collation.pads else text))


def _sort_key(value: Value, collation: _Collation) -> str:
    """By the letters without their accents. Where accents count, they then settle ties."""
    if not collation.signs:
        return f'({_folded([value], collation, is_whole=True)[0]} COLLATE "C")'
    (bare,) = _folded([value], replace(collation, ignores_accents=True), is_whole=True)
    places = {sign: chr(place) for place, sign in enumerate(collation.signs + string.digits, ord("!"))}
    first = _translated(f'{bare} COLLATE "C"', places)
    if collation.ignores_accents:
        return first
    (accented,) = _folded([value], collation, is_whole=True)
    return f"({first} || chr(1) || normalize({accented}, NFD))"


def _unless_ascii(value: Value, full: str, plain: str) -> str:
    """translate() searches its whole list for each letter."""
    return f"CASE WHEN {value.sql} ~ '[^ -~]' THEN {full} ELSE {plain} END"


def _translated(sql: str, letters: Mapping[str, str]) -> str:
    if len(letters) > len(_USUAL):  # the search ends at a letter's place, so the usual ones come first
        letters = {**dict(zip(_USUAL, _USUAL, strict=True)), **letters}
    return f"translate({sql}, {quoted(''.join(letters))}, {quoted(''.join(letters.values()))})" if letters else sql


def _spellings(letter: str, collation: _Collation) -> str:
    """As a regular expression."""
    small = _literal(letter, replace(collation, pads=False), {})
    others = [each for each, folded in _letters(collation).items() if folded == small]
    if collation.ignores_case and (others or small in string.ascii_lowercase):
        return f"[{small}{''.join(others) or small.upper()}]"
    return f"\\{letter}" if letter in string.punctuation else letter


def _bare(text: str) -> str:
    return unicodedata.normalize("NFC", re.sub(_ACCENTS, r"\1", unicodedata.normalize("NFD", text)))


@cache
def _letters(collation: _Collation) -> Mapping[str, str]:
    """What is left to fold after lower() and, where they do not count, the removal of accents."""
    letters = {**_small(), "ς": "Σ".lower()}
    if collation.ignores_accents:
        return {letter: small for letter, small in letters.items() if _bare(letter) == letter} | _STROKED
    return letters


@cache
def _small() -> Mapping[str, str]:
    """Each capital beyond ASCII with its small letter. A fixed Unicode version gives the same SQL in every Python."""
    pairs = ((each, each.lower()) for each in map(chr, range(0x80, 0x10000)) if each.isupper())
    category = unicodedata.ucd_3_2_0.category
    return {a: b for a, b in pairs if a != b and b.upper() == a and len(b) == 1 and "Cn" not in map(category, a + b)}
