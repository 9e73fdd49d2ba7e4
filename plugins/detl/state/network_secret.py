"""detl.network_secret: the secret under which partners make tokens, if the project has it. No statement does."""

from detl.db.session import Db
from detl.db.sql import literal
from detl.state.pseudonym_key import blocks


def arguments(connection: str | None) -> str:
    """For detl's SQL functions. They name the connection, so that rules run anew under another."""
    where = f"FROM detl.network_secret WHERE name = {literal(connection or '')}"
    return f"(SELECT inner_key {where}), (SELECT outer_key {where})" if connection else "NULL::bytea, NULL::bytea"


def keep(db: Db, connection: str | None, secret: str) -> bool:
    """False if that connection had another one."""
    db.run("DELETE FROM detl.network_secret WHERE name IS DISTINCT FROM %s", [connection])
    stored, given = db.value("SELECT inner_key FROM detl.network_secret"), blocks(secret.encode())
    if connection and not stored:
        db.copy("detl.network_secret", [[connection, *given]])
    return not stored or bytes(stored) == given[0]


def keys(db: Db) -> set[int]:
    """In detl.link_key, of the patients whose tokens were made under it, or who have none. Empty without a secret."""
    check = "'secret ' || detl.pseudonym('secret check', inner_key, outer_key)"
    facts = f"detl.network_secret, unnest(ARRAY[{check}, 'secret none']) AS fact"
    return set(db.column(f"SELECT hashtextextended(fact, 0) FROM {facts}"))
