"""The pseudonym key. A warehouse keeps the one that its first run used."""

import hashlib
import hmac
import os

from detl.connections import Connections
from detl.database import Db
from detl.errors import DetlError
from detl.project import Project

SHORTEST = 32

_CHECK = "SELECT encode(sha256(outer_key || sha256(inner_key)), 'hex') FROM detl.secret"  # the HMAC of nothing
_SETTING = "pseudonym_key"
_BLOCK = 64


def supplied(project: Project, connections: Connections) -> str | None:
    name = project.settings.pseudonym_connection
    return os.environ.get("DETL_PSEUDONYM_KEY") or (connections(name).password if name else None)


def settle(db: Db, supplied: str | None, *, binds: bool) -> None:
    """`binds`: the run leaves pseudonyms behind, so that the key can no longer be replaced."""
    if supplied is not None and len(supplied) < SHORTEST:
        raise DetlError(f"The pseudonym key has fewer than {SHORTEST} characters. `openssl rand -hex 32` makes one.")
    with db.transaction():
        db.lock(_SETTING)
        used, stored = db.value("SELECT value FROM detl.setting WHERE name = %s", [_SETTING]), db.value(_CHECK)
        wanted = hmac.new(supplied.encode(), b"", "sha256").hexdigest() if supplied else stored
        if not stored or used not in (None, stored):
            raise DetlError("The pseudonym key in detl.secret was changed. Restore that table from a backup.")
        if supplied and wanted != stored:
            if used or db.has_rows("detl.run"):
                raise DetlError(
                    "The supplied pseudonym key is not the one that this warehouse was loaded with, and would change "
                    "every pseudonym. Supply that key or none, or load a new warehouse."
                )
            _store(db, supplied.encode())
        if binds:
            db.change_setting(_SETTING, wanted)


def _store(db: Db, key: bytes) -> None:
    """By COPY, so that the key is in no statement and no log of parameters."""
    block = (hashlib.sha256(key).digest() if len(key) > _BLOCK else key).ljust(_BLOCK, b"\0")
    db.run("DELETE FROM detl.secret")
    db.copy("detl.secret (inner_key, outer_key)", [[bytes(byte ^ pad for byte in block) for pad in (0x36, 0x5C)]])
