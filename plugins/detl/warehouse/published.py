"""A partner's rules as they were last published. Its files may have changed since."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
from psycopg.types.json import Jsonb

from detl.database import Db
from detl.warehouse.model import CompiledRule
from detl.warehouse.runs import Run


def save(run: Run, rules: Sequence[CompiledRule]) -> None:
    """Without the rows of lookups and mappings, which can be many."""
    bare = [replace(rule, constants=tuple(replace(each, rows=()) for each in rule.constants)) for rule in rules]
    run.db.run(
        "INSERT INTO detl.plan VALUES (%s, %s) ON CONFLICT (partner) DO UPDATE SET rules = excluded.rules "
        "WHERE plan.rules <> excluded.rules",
        [run.partner.name, Jsonb(msgspec.to_builtins(bare))],
    )


def rules(db: Db, partner: str) -> list[CompiledRule]:
    """In rule order. Empty before the first publish."""
    return msgspec.convert(
        db.value("SELECT rules FROM detl.plan WHERE partner = %s", [partner]) or [], list[CompiledRule]
    )
