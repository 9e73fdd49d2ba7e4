"""detl.secret: the pseudonym key, as the two padded blocks of HMAC-SHA-256. It is in no statement's text."""

import hashlib

from detl.db.session import Db

_BLOCK = 64


def salt(within: str) -> str:
    """An expression for a salt. `within` is one for a text that says what it is for."""
    return f"(SELECT sha256(inner_key || convert_to({within}, 'UTF8')) FROM detl.secret)"


MARKS_SALT = salt("'marks'")


def derived_key(db: Db, purpose: str) -> bytes:
    return bytes(db.value(f"SELECT {salt('%s')}", [purpose]))


def check_value(db: Db) -> str | None:
    """The HMAC of nothing."""
    found: str | None = db.value("SELECT encode(sha256(outer_key || sha256(inner_key)), 'hex') FROM detl.secret")
    return found


def blocks(key: bytes) -> list[bytes]:
    block = (hashlib.sha256(key).digest() if len(key) > _BLOCK else key).ljust(_BLOCK, b"\0")
    return [bytes(byte ^ pad for byte in block) for pad in (0x36, 0x5C)]


def store(db: Db, key: bytes) -> None:
    """By COPY, so that the key is in no statement and no log of parameters."""
    db.run("DELETE FROM detl.secret")
    db.copy("detl.secret (inner_key, outer_key)", [blocks(key)])


# The arguments by which detl's SQL functions take the key.
KEY_ARGUMENTS = "(SELECT inner_key FROM detl.secret), (SELECT outer_key FROM detl.secret)"
