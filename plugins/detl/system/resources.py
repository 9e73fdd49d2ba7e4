"""The files that ship with the package: SQL, built-in rule sets, and the DAG files of a new project."""

import hashlib
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]

# A wheel carries these folders inside the package; a checkout has them at its top.
_ROOT = _PACKAGE if (_PACKAGE / "include").is_dir() else _PACKAGE.parents[1]

INCLUDE = _ROOT / "include"
DAG_FILES = _ROOT / "dags"


@cache
def code_digest() -> str:
    """It tells one build of detl from another, also between releases."""
    files = [path for path in _PACKAGE.rglob("*") if path.suffix in (".py", ".csv", ".txt")]
    paths = sorted([*files, *(INCLUDE / "sql" / "rules").iterdir()])
    return hashlib.sha256(b"".join(map(Path.read_bytes, paths))).hexdigest()
