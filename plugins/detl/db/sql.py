"""Composing SQL text without a connection."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache

from detl.system.resources import INCLUDE


@lru_cache(maxsize=10_000)
def ident(*names: str) -> str:
    """A quoted name, qualified if there are several."""
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def literal(value: str | None) -> str:
    """A string constant. Connections pin standard_conforming_strings, so a backslash is itself."""
    return "NULL" if value is None else "'" + value.replace("'", "''") + "'"


def idents(names: Iterable[str], of: str = "") -> str:
    """A list of columns, each qualified by the alias `of` if given."""
    return ", ".join(f"{of}.{ident(name)}" if of else ident(name) for name in names)


def listed_if(cases: Iterable[tuple[str, str]], *others: str) -> str:
    """An expression for the texts whose conditions hold, a line each, after `others` of its kind. NULL for none."""
    lines = [
        *others,
        *(f"CASE WHEN {condition} THEN {literal(' '.join(text.split()))} END" for condition, text in cases),
    ]
    if len(lines) < 2:
        return lines[0] if lines else "NULL::text"
    return f"nullif(concat_ws(chr(10), {', '.join(lines)}), '')"


def template(name: str, /, **parts: object) -> str:
    """include/sql/<name>.sql with its {placeholders} filled by SQL fragments."""
    return _source(name).format(**parts)


def with_steps(steps: Mapping[str, str], query: str) -> str:
    """A query that reads named steps, as each step may read those before it. They are planned as one."""
    return (
        "WITH " + ", ".join(f"{name} AS NOT MATERIALIZED (\n{step}\n)" for name, step in steps.items()) + f"\n{query}"
    )


def fingerprint(*parts: object) -> str:
    """A digest of any values, for what can be computed again. It may differ in the next release."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def digest(*parts: object) -> str:
    """A digest of JSON values, which is the same in every release."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


@cache
def _source(name: str) -> str:
    return (INCLUDE / "sql" / f"{name}.sql").read_text(encoding="utf-8")
