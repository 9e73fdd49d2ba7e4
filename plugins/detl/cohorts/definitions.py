"""The files in include/cohorts."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from detl.errors import Problem, Refused, UsageError, suggestion

FOLDER = "include/cohorts"

_NAME = re.compile(r"\w[\w .()+-]{0,99}")
_LARGEST = 20_000_000  # bytes


@dataclass(frozen=True)
class Definition:
    path: Path
    has_twin: bool = False  # another file has the same name

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def is_query(self) -> bool:
        return self.path.suffix.lower() == ".sql"

    def text(self) -> str:
        if self.path.suffix.lower() not in (".json", ".sql"):
            raise self.refusal("a cohort's file ends in .json or .sql. Rename it, or start its name with _.")
        if not _NAME.fullmatch(self.name):
            raise self.refusal("a cohort's name is at most 100 letters, digits, spaces and _ . ( ) + -. Rename it.")
        if self.has_twin:
            raise self.refusal("another file there has the same name. Remove one.")
        try:
            if self.path.stat().st_size > _LARGEST:
                raise self.refusal(f"a definition has at most {_LARGEST:,} bytes.")
            text = self.path.read_text(encoding="utf-8-sig")
        except OSError as error:
            raise self.refusal(f"it cannot be read: {error.strerror}.") from None
        except UnicodeError:
            text = "\0"
        if "\0" in text:
            raise self.refusal("it is not text in UTF-8. Save it as that.")
        return text

    def problem(self, message: str, line: int | None = None, where: str = "") -> Problem:
        return Problem(f"{FOLDER}/{self.path.name}", line, message, where)

    def refusal(self, message: str, line: int | None = None, where: str = "") -> Refused:
        return Refused([self.problem(message, line, where)])


def definitions(home: Path) -> dict[str, Definition]:
    """By name. Notes in Markdown, sub-folders and an editor's backups are none."""
    paths = sorted(path for path in (home / FOLDER).glob("[!._~#]*[!~]") if path.suffix != ".md" and not path.is_dir())
    names = Counter(path.stem for path in paths)
    return {path.stem: Definition(path, names[path.stem] > 1) for path in paths}


def require(home: Path, name: str) -> None:
    if name not in (known := definitions(home)):
        raise UsageError(f'There is no cohort "{name}": {FOLDER} has no such file.{suggestion(name, known)}')
