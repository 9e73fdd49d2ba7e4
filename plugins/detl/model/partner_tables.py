"""The names of the tables in a partner's own schema."""

import re

from detl.db.sql import fingerprint

MAPPINGS = "mappings$"
WORDS = "words$"
MARKS = "marks$"  # the hashes by which each patient's marked values are looked for
NUMBERS = "numbers$"  # the hashes of the long numbers in published texts
SOUGHT = "sought$"  # the texts of places and clinicians, with the hashes by which they could name a patient
SET_ASIDE = "set_aside$"
ERASED = "erased$"  # the numbers of the records that were taken out of staging with their patient


def partner_schema(partner: str) -> str:
    return f"detl_{partner}"


def incoming(table: str) -> str:
    """The rows that are extracted but not yet staged."""
    return f"{table}$incoming"


def shadow(table: str) -> str:
    """The records that rules do not see: older versions, deletes, and what gave no row."""
    return f"{table}$shadow"


def as_it_was(column: str, type_: str) -> str:
    """A staged column's values from before it got another type."""
    return f"{column}${type_}"


def pending(table: str) -> str:
    """The rows that entered or left a staging table since the last publish."""
    return f"{table}$pending"


def _short(kind: str, name: str) -> str:
    """A readable table name within PostgreSQL's 63 bytes, with room for a suffix."""
    return f"{kind}${re.sub(r'[^a-z0-9]+', '_', name.lower())[:36]}${fingerprint(name)[:8]}"


def work_table(rule: str) -> str:
    """Every row that a rule yields, winners and losers alike."""
    return _short("rule", rule)


def touched_table(rule: str) -> str:
    """The keys whose rows in the work table changed since the last publish, each with a record and its gain in rows."""
    return f"{work_table(rule)}$touched"


def left_out_table(rule: str) -> str:
    """The records that give the rule no row, and why."""
    return f"{work_table(rule)}$out"


def directory_table(scope: str) -> str:
    """Each key by which a published row can be referred to, and the row's id."""
    return _short("names", scope)


def scratch_cdm(partner: str) -> str:
    """The schema in which a scratch load has its own copy of the CDM's tables."""
    return f"{partner_schema(partner)}_cdm"
