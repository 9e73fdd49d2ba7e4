"""The SQL files and built-in rule sets that ship with the package."""

from pathlib import Path

_PACKAGE = Path(__file__).parent

# A wheel carries the folder inside the package; a checkout has it at its top.
INCLUDE = _PACKAGE / "include" if (_PACKAGE / "include").is_dir() else _PACKAGE.parents[1] / "include"
