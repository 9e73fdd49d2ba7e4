"""Finding identifiers in texts: by their shapes, and by the marked values of the texts' own patients."""

from typing import NamedTuple

from detl.db.sql import literal, template
from detl.db.temporary import Temp, TempTable
from detl.engine.privacy import long_numbers
from detl.engine.privacy.marking import NO_MARKS
from detl.engine.runs.run import Run
from detl.model.partner_tables import MARKS, directory_table
from detl.model.rules import HELD_BACK
from detl.state.pseudonym_key import MARKS_SALT

TYPED = "it is typed text that nobody has vouched for"
STREET = "it is shaped like a street address"
OWN = "it holds one of the patient's identifiers"
OTHERS = "it holds another patient's number"

# A number stands alone, so that no part of an OID, an NDC or a UUID is taken for one.
_START, _END = r"(?<![0-9]|[0-9][.-])", r"(?![0-9]|[.-][0-9])"
_DASH, _SPACE = r"\u2010-\u2015\u2212-", r" \u00a0\u2009\u202f"
_GAP = f"[{_SPACE}./{_DASH}]"
_CUT = rf"(?<=.{{8}}){_START}"  # and then the beginning of one, at the end of a long text
_STREETS = "St|Street|Ave|Avenue|Rd|Road|Ln|Lane|Dr|Drive|Blvd|Boulevard|Ct|Court|Way|Pl|Place|Terrace"


def _after(*labels: str) -> str:
    """The label, in any case, and what may stand between it and its number."""
    either = ("".join(f"[{c}{c.upper()}]" if c.isalpha() else c for c in label) for label in labels)
    return rf"\m(?:{'|'.join(either)})(?:[ .:#=-]|[Nn](?:umber|ummer|o|r)|is){{0,6}}"


SHAPES = {
    "an e-mail address": (
        r"[^][\s@<>(),;:\"']+(?:@| ?[[(]at[])] ?)(?:[^][\s@<>(),;:\"'.]+(?:\.| ?[[(]dot[])] ?))+[A-Za-z]{2,}"
        r"|(?<=.{8})[A-Za-z][\w.]{2,}@[\w.-]*$"
    ),
    "an SSN": (
        rf"{_START}[0-9]{{3}}(?: ?[{_DASH}] ?[0-9]{{2}} ?[{_DASH}] ?|[{_SPACE}][0-9]{{2}}[{_SPACE}]|\.[0-9]{{2}}\.)"
        rf"[0-9]{{4}}{_END}|{_after('ssn', 'ss#', 'social security')}[0-9][0-9 .-]{{2,}}[0-9]"
        rf"|{_CUT}[0-9]{{3}}-[0-9]{{2}}-[0-9]{{0,3}}$"
    ),
    "a phone number": (
        rf"{_START}(?:(?:\+?1{_GAP}?)?(?:\([0-9]{{3}}\){_GAP}?[0-9]{{3}}{_GAP}?"
        rf"|[0-9]{{3}}{_GAP}[0-9]{{3}}[{_SPACE}.{_DASH}]|\m[2-9][0-9]{{2}}[{_DASH}][2-9][0-9]{{2}}(?=....\M))[0-9]{{4}}"
        rf"|(?:\+|00(?=[1-9][0-9] ))[1-9](?:[{_SPACE}()/{_DASH}]{{0,2}}[0-9]){{8,14}}"
        rf"|\(?0[1-9][0-9]{{1,3}}(?:\) ?|[{_SPACE}]| ?/ ?)[0-9](?: ?[0-9]){{5,7}}"
        rf"|\m0[1-9][0-9]{{1,3}}-[0-9]{{6,8}}\M){_END}"
        rf"|{_after('tel', 'telefon', 'phone', 'telephone', 'mobile?', 'cell', 'handy', 'fax')}"
        rf"\(?[0-9](?:[ ()./-]{{0,2}}[0-9]){{6,14}}|{_CUT}\(?[0-9]{{3}}(?:\) ?|-)[0-9]{{3}}-[0-9]{{0,3}}$"
    ),
    "a record number": (
        _after(
            "mrn", "mr#", "medical record", "member id", "patient id", "acct", "account", "kvnr", "fall-?nr", "pat-?nr"
        )
        + r"[A-Z]{0,3}-?[0-9][0-9-]{2,}[0-9]"
    ),
    "a street address": (
        rf"{_START}[0-9]{{1,5}} (?:[A-Z][a-z]+\.? ){{1,3}}(?:{_STREETS})\M"
        r"|[A-ZÄÖÜ][a-zäöüß-]+(?:[Ss]tr\.|[Ss]tra(?:ß|ss)e|weg|gasse|allee) ?[0-9]{1,3}[a-z]?\M"
    ),
}
ANY_SHAPE = literal("|".join(SHAPES.values()))
# Its letters, and its digits. It is no date, no decimal and no part of a longer id.
_LONG_NUMBER = (
    r"(?<![A-Za-z0-9-]|[0-9][.,])(?![0-9]{4}-[0-9]{2}-[0-9]{2}\M)([A-Za-z]{0,4})-?([0-9][0-9-]{4,}[0-9])"
    r"(?![A-Za-z0-9-]|[.,][0-9])"
)
_IS_CODE = 'EXISTS (SELECT FROM detl.code WHERE _code = value COLLATE "default" OFFSET 0)'

_SUSPECTS = TempTable(
    "suspects",
    value="text",
    reason="text",
    words="text[]",
    may_have_date="boolean",
    numbers="bigint[]",
    others="bigint[]",
)
_SUSPECTED = TempTable("suspected", person="bigint", value="text")  # and the cells' other columns
_SCANNED = TempTable("scanned", person="bigint", value="text", reason="text", needles="bigint[]")


class Hits(NamedTuple):
    texts: Temp  # those that hold an identifier, each with the reason and its patient's marks
    cells: Temp  # at least the cells that have those texts


def scan(run: Run, cells: str, scope: str | None = None, *, has_codes: bool = True) -> Hits | None:
    """None if no text holds an identifier. `cells` yields `value`, and its patient's own id as `person`.

    `scope` is where they are published. `has_codes`: the vocabulary's codes are taken for no other patient's number.
    """
    db, marks, persons = run.db, run.own(MARKS), run.own(directory_table("person"))
    has_marks = db.exists(marks) and db.exists(persons)
    if not has_marks:
        marks, persons = f"({NO_MARKS})", "(SELECT NULL::uuid AS name, 0 AS id, true AS wins)"
    shapes = " ".join(f"WHEN value ~ {literal(each)} THEN 'it is shaped like {name}'" for name, each in SHAPES.items())
    parts = {"cells": cells, "marks": marks, "held_back": literal(HELD_BACK[0]), "typed": literal(TYPED)}
    parts["salt"] = MARKS_SALT
    parts |= {"long_number": literal(_LONG_NUMBER), "is_code": _IS_CODE if has_codes else "false"}
    parts["is_marked"] = long_numbers.is_marked(run, "n", marks)
    suspects = _SUSPECTS.fill(db, template("privacy/suspects", any_shape=ANY_SHAPE, shapes=shapes, **parts))
    if not suspects.rows:
        return None
    if scope:
        long_numbers.note(run, scope, suspects)
    is_suspect = f'value COLLATE "C" IN (SELECT value FROM {suspects})'
    suspected = _SUSPECTED.fill(db, f"SELECT * FROM ({cells}) AS cells WHERE {is_suspect}")
    tables = {"names": persons, "suspects": suspects, "suspected": suspected}
    scanned = _SCANNED.fill(
        db, template("privacy/scanned", own=literal(OWN), others=literal(OTHERS), **tables, **parts)
    )
    return Hits(scanned, suspected) if scanned.rows else None
