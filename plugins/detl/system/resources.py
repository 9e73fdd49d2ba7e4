"""The files that ship with the package: SQL, built-in rule sets, and the DAG files of a new project."""

import hashlib
import os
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
    found = hashlib.sha256()
    for folder, _, names in sorted([*os.walk(_PACKAGE), *os.walk(INCLUDE / "sql" / "rules")]):
        for name in sorted(name for name in names if name.endswith((".py", ".csv", ".txt", ".sql"))):
            found.update(Path(folder, name).read_bytes())
    return found.hexdigest()
