"""Composing SQL text without a connection."""

import hashlib
from collections.abc import Iterable
from functools import cache

from detl.resources import INCLUDE


def ident(*names: str) -> str:
    """A quoted name, qualified if there are several."""
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def literal(value: str | None) -> str:
    """A string constant. Connections pin standard_conforming_strings, so a backslash is itself."""
    return "NULL" if value is None else "'" + value.replace("'", "''") + "'"


def idents(names: Iterable[str], of: str = "") -> str:
    """A list of columns, each qualified by the alias `of` if given."""
    return ", ".join(f"{of}.{ident(name)}" if of else ident(name) for name in names)


def template(name: str, /, **parts: object) -> str:
    """include/sql/<name>.sql with its {placeholders} filled by SQL fragments."""
    return _source(name).format(**parts)


def fingerprint(*parts: object) -> str:
    """A digest of values that have a stable repr."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@cache
def _source(name: str) -> str:
    return (INCLUDE / "sql" / f"{name}.sql").read_text(encoding="utf-8")
