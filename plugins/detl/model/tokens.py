"""The tokens that stand for a patient's identifiers: the facts that the warehouse would make, under another key.

Each function has its like in the SQL of migrations 0004, 0008 and 0013, and must give what that gives.
"""

import hmac
import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

from detl.model.given_names import full_names

FIELDS = ("member_id", "ssn", "given_name", "further_names", "family_name", "postal_code", "contact")
SHORTEST_SECRET = 32  # characters

START = "detl1.secret-"
MADE_ALREADY = "this file has tokens already. Start from the one with the identifiers."
PARTICLE = "v[ao]n|de[lnr]|l[ao]s"
_LETTERS = str.maketrans({"ß": "ss", "æ": "ae", "Æ": "ae"} | dict(zip("ØøŁłĐđı", "oollddi", strict=True)))
_NO_SSN = "000|666|...00|.....0000|123456789|987654321|078051120|219099999|([1-57-9])\\1{8}"
_NO_NAME = (
    "(?:z{0,3}test(?:patient|person|er|ing|fall|mann|frau)?|unknown|unk|unidentified|none|null|patient"
    "|anonym(?:ous|i[sz]ed|isiert)?|no(?:first|last)?name|nn|[fl]nu|doe|redacted|removed|masked|withheld|confidential"
    "|restricted|deidentified|dummy|sample|example|demo|donotuse|notavailable|notprovided|trauma|emergency|unbekannt"
    "|notfall|muster(?:mann|frau)?|x+|zz+.*|baby|infant|newborn)?[0-9]*"
)
_NEWBORN_WORDS = r"\b(baby|boy|girl|infant|newborn|twin|triplet|fetus|kind|junge|b[bg]|nb)\b|sgirl|sboy|^girl|^bebe$"
_NEWBORN = (
    "baby|infant[abc]?$|newborn|neugeb|saugling|zwilling"
    "|(twin|boy|girl|male|female|mannlich|weiblich|madchen)+[abc123]?$"
)
_NO_FURTHER_NAME = ("", "nmn", "nmi", "none", "unknown", "null", "jr", "sr", "ii", "iii", "twin", "zwilling")
_NO_CONTACT = r"^(.)\1*$|^12345|(.)\2{5}|5551212$|^(none|no(e?mail|reply)|unknown|declined|test|keine)"
_FLAT = r"([,#\n]|\b(apt|apartment|unit|suite|ste|floor|room|whg|wohnung)\b).*"
_SHORT = {
    **{"street": "st", "avenue": "ave", "road": "rd", "lane": "ln", "drive": "dr", "boulevard": "blvd", "court": "ct"},
    **{"place": "pl", "terrace": "ter", "circle": "cir", "parkway": "pkwy", "highway": "hwy"},
    **{"north": "n", "south": "s", "east": "e", "west": "w"},
}

Facts = Iterator[tuple[str, str]]  # each a label, and its plain value


def is_token(cell: str) -> bool:
    return START in cell


@lru_cache(2**16)
def spelling(word: str) -> str:
    """The same for Müller, MUELLER and Muller."""
    return _without_umlauts(_plain(word))


def is_name(word: str) -> bool:
    """It is no placeholder or initial. In Chinese, one character can be a name."""
    return not re.fullmatch("[^\u3040-\U0002ffff]?", _plain_value("family_name", word))


def token(field: str, cell: str, secret: bytes, further_names: str = "") -> str:
    """That of a given name has the further names too. A postal code keeps the three characters that the CDM takes."""

    def hashed(text: str) -> str:
        return hmac.digest(secret, text.encode(), "sha256")[:16].hex()

    facts = {f"{label}-{hashed(f'{label} {value}')}" for label, value in _facts(field, cell, further_names) if value}
    if value := _plain_value(field, cell):
        kind = "name" if field.endswith("_name") else field
        first, *near = (hashed(f"{kind} {form}")[:8] for form in _forms(field, cell, value))
        facts.add(f"near_{field}-{first}{''.join(sorted(set(near)))}")
    kept = f"{cell[:3]:3}" * (field == "postal_code")
    return ".".join([f"{kept}{START}{hashed('secret check')}", *sorted(facts)])


def _facts(field: str, cell: str, further_names: str) -> Facts:
    yield field, (value := _plain_value(field, cell))
    if field in ("contact", "postal_code"):
        yield "contact", _contact(cell)
    if field == "given_name":
        yield from (("given_start", value[:3]), ("newborn", "yes" * _is_newborn(cell)))
        yield "common_name", "yes" * (value in full_names())
        yield from (("full_name", name) for name in full_names().get(value, ()))
        further_names = " ".join([*(cell.split()[1:] if value else ()), further_names])
    words = map(_plain, re.split(r"[\s.,-]+", cell if field == "further_names" else further_names))
    for number, name in enumerate((word for word in words if word not in _NO_FURTHER_NAME), 1):
        yield from ((f"initial_{number}", name[0]), (f"name_{number}", name * (len(name) > 1)))


def _plain_value(field: str, cell: str) -> str:
    """Empty for a placeholder."""
    value = _plain(cell)
    if field == "member_id":
        is_real = re.search("[1-9]", value) and not re.fullmatch("9{4,}|1{4,}|12345(6(7(8(90?)?)?)?)?", value)
    elif field == "ssn":
        is_real = re.fullmatch("[0-9]{7,9}", value) and not re.match(_NO_SSN, value := value.zfill(9))
    elif field == "postal_code":
        value = re.sub("^([0-9]{5})[0-9]{4}$", r"\1", value).lstrip("0")
        is_real = bool(re.match("(?!9+$|12345$)(?=.*[0-9]).{3,10}$", value))
    else:
        is_real = field.endswith("_name") and not re.fullmatch(_NO_NAME, value)
        is_real &= field == "family_name" or not (_is_newborn(cell) or re.fullmatch("[a-z]", value))
    return value if is_real else ""


def _forms(field: str, cell: str, value: str) -> Iterator[str]:
    yield (value := _without_umlauts(value) if field.endswith("_name") else value)
    if 4 <= len(value) <= 24:
        yield from (value[:place] + value[place + 1 :] for place in range(field == "given_name", len(value)))
    words = {"given_name": cell.split(" ")[: " " in cell], "family_name": re.split("[ -]", cell)}.get(field, [])
    for word in map(_without_umlauts, map(_plain, words if words != [cell] else ())):
        if len(word) > 2 and not re.fullmatch(PARTICLE, word):
            yield word


def _contact(cell: str) -> str:
    plain = _joined(cell)
    if len(plain) < 4 or not re.search("[1-8@]", cell) or re.search(_NO_CONTACT, plain):
        return ""
    if re.fullmatch("[0-9]{5}-?[0-9]{4}", cell):
        return plain[:5]
    if re.fullmatch("[0-9]{10,}", plain):
        return plain[-9:]
    street = _joined(re.sub(_FLAT, "", cell, count=1, flags=re.IGNORECASE | re.DOTALL | re.ASCII))
    return street if re.match("(?=.*[0-9])(?=.*[^0-9]{3})", street) else plain


def _joined(text: str) -> str:
    """Its words, each in one spelling."""
    text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text)).translate(_LETTERS).lower()
    words = re.findall("[0-9]+|[^0-9\x01-/:-@[-`{-\xbf\u2000-\u206f\u2212\u3000-\u3002]+", text)
    return "".join(_without_umlauts(re.sub("strasse$", "str", _SHORT.get(word, word))) for word in words)


def _plain(text: str) -> str:
    lowered = unicodedata.normalize("NFKD", text).translate(_LETTERS).encode().lower().decode()
    return re.sub("[^a-z0-9\u0370-\u1fff\u3040-\U0002ffff]", "", lowered)


def _without_umlauts(text: str) -> str:
    return re.sub("([aou])e", r"\1", text)


def _is_newborn(given: str) -> bool:
    return bool(
        re.search(_NEWBORN_WORDS, given.encode().lower().decode(), re.ASCII) or re.match(_NEWBORN, _plain(given))
    )
