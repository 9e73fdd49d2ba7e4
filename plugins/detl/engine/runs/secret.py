"""The pseudonym key, of which a warehouse keeps the one that its first run used, and the network's secret."""

import hmac
import os

from detl.db.connections import Connections
from detl.db.session import Db
from detl.errors import DetlError
from detl.model.tokens import SHORTEST_SECRET
from detl.project.folder import Project
from detl.state import network_secret, pseudonym_key, runs, stored_settings

_SETTING = "pseudonym_key"


def supplied(project: Project, connections: Connections) -> str | None:
    name = project.settings.pseudonym_connection
    return os.environ.get("DETL_PSEUDONYM_KEY") or (connections(name).password if name else None)


def settle(db: Db, supplied: str | None, *, binds: bool) -> None:
    """`binds`: the run leaves pseudonyms behind, so that the key can no longer be replaced."""
    if supplied is not None and len(supplied) < SHORTEST_SECRET:
        raise DetlError(
            f"The pseudonym key has fewer than {SHORTEST_SECRET} characters. `openssl rand -hex 32` makes one."
        )
    with db.transaction():
        db.lock(_SETTING)
        used, stored = stored_settings.get(db, _SETTING), pseudonym_key.check_value(db)
        if not stored or used not in (None, stored):
            raise DetlError("The pseudonym key in detl.secret was changed. Restore that table from a backup.")
        wanted = hmac.new(supplied.encode(), b"", "sha256").hexdigest() if supplied else stored
        if supplied and wanted != stored:
            if used or runs.any_exist(db):
                raise DetlError(
                    "The supplied pseudonym key is not the one that this warehouse was loaded with, and would change "
                    "every pseudonym. Supply that key or none, or load a new warehouse."
                )
            pseudonym_key.store(db, supplied.encode())
        if binds:
            stored_settings.change(db, _SETTING, wanted)


def settle_network(db: Db, project: Project, connections: Connections) -> None:
    name = project.settings.linkage.secret_connection
    secret = connections(name).password.strip() if name else ""
    if name and len(secret) < SHORTEST_SECRET:
        raise DetlError(
            f'The password of "{name}", the network\'s secret, has fewer than {SHORTEST_SECRET} characters.'
        )
    with db.transaction():
        db.lock(_SETTING)
        if not network_secret.keep(db, name, secret):
            raise DetlError(
                f'The network\'s secret in "{name}" is not the one that patients were matched under. Restore it. To '
                "change it, put the new one into a new connection, and have every partner make its tokens anew."
            )
