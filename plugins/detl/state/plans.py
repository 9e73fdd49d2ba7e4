"""detl.plan: a partner's rules as they were last published. Its files may have changed since."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
from psycopg.types.json import Jsonb

from detl.db.session import Db
from detl.model.ownership import Analysis
from detl.model.rules import CompiledRule
from detl.state.owner import IS_REAL


def save(db: Db, partner: str, rules: Sequence[CompiledRule], found: Analysis | None) -> None:
    """Without the rows of lookups and mappings, which can be many."""
    if found and is_published(db, partner, found.digest):
        return
    bare = [replace(rule, constants=tuple(replace(each, rows=()) for each in rule.constants)) for rule in rules]
    db.run(
        "INSERT INTO detl.plan VALUES (%s, %s, %s, %s) ON CONFLICT (partner) "
        "DO UPDATE SET (rules, digest, analysis) = (excluded.rules, excluded.digest, excluded.analysis)",
        [partner, Jsonb(msgspec.to_builtins(bare)), found and found.digest, Jsonb(msgspec.to_builtins(found))],
    )


def rules(db: Db, partner: str, digest: str | None = None) -> list[CompiledRule]:
    """In rule order. Empty before the first publish, and if they were compiled from something else than `digest`."""
    query = "SELECT rules::text FROM detl.plan WHERE partner = %s AND (digest = %s OR %s)"
    return msgspec.json.decode(db.value(query, [partner, digest, digest is None]) or "[]", type=list[CompiledRule])


def analysis(db: Db, partner: str, digest: str) -> Analysis | None:
    found = db.value("SELECT analysis::text FROM detl.plan WHERE partner = %s AND digest = %s", [partner, digest])
    return msgspec.json.decode(found, type=Analysis) if found else None


def is_published(db: Db, partner: str, digest: str) -> bool:
    return bool(db.value("SELECT digest = %s FROM detl.plan WHERE partner = %s", [digest, partner]))


def loaded_partners(db: Db) -> list[str]:
    """Those with rows in the CDM, whether or not their files are still there."""
    return db.column(f"SELECT partner FROM detl.plan WHERE {IS_REAL} ORDER BY 1")
