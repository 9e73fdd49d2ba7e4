"""A file that holds one patient may be named after them. Messages then give a label in the place of its name."""

import hmac
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from detl.db.session import Db
from detl.errors import DetlError, Problem, Refused
from detl.files import file_names
from detl.state.parts import Parts
from detl.state.pseudonym_key import derived_key

LABEL = re.compile(r"file-([0-9a-f]{10}|no-[0-9]+)")

_SUFFIX = re.compile(r"\.(csv|tsv|txt|xlsx|parquet|json|jsonl|ndjson)(\.gz)?$", re.IGNORECASE)


@dataclass(frozen=True)
class Folder:
    """What a run must know of its source to tell which names can be shown."""

    names: Callable[[], Iterable[str]] = tuple
    tables: Collection[str] = ()  # of a layout, after which its files are named

    def is_odd(self, name: str) -> bool:
        return file_names.may_name_a_patient(name, self.tables)


def labelled(db: Db, names: Iterable[str]) -> dict[str, str]:
    """The labels are keyed, so that no guess at a name can be tested."""
    key = derived_key(db, "file")
    digests = {name: hmac.digest(key, name.encode(), "sha256").hex()[:10] for name in names}
    return {name: f"file-{each}{''.join(m[0] for m in _SUFFIX.finditer(name))}" for name, each in digests.items()}


def numbered(folder: Folder) -> dict[str, str]:
    """Labels that need no warehouse, by the files' places in the folder. A table directly in it is nobody's."""
    names = enumerate(folder.names(), 1)
    others = ((n, name) for n, name in names if not (folder.tables and _SUFFIX.search(name) and "/" not in name))
    return {name: f"file-no-{n}" for n, name in others if folder.is_odd(name)}


def hint(partner: str) -> str:
    return f"A file that may be named after a patient is shown by a label. `detl file {partner} LABEL` gives its path."


class Labels:
    """By name. Of the files that no part tells about, a table's is taken for a patient's only where others are."""

    def __init__(self, labels: Mapping[str, str]) -> None:
        self.labels = labels

    @classmethod
    def of(cls, db: Db, partner: str, folder: Folder) -> "Labels":
        parts = Parts(db, partner).shown_names()
        judged = {path: shown for path, shown in parts if shown}
        private = {path: shown for path, shown in judged.items() if shown != path}
        others = {*(path for path, _ in parts), *folder.names()} - judged.keys()
        if folder.tables and not private:
            others = {name for name in others if not _SUFFIX.search(name)}
        return cls(private | labelled(db, filter(folder.is_odd, others)))

    def text(self, text: str) -> str:
        """The name may be part of a longer path, or stand without its folder."""
        if not ("." in text or "/" in text):
            return text
        for name in sorted((name for name in self.labels if _own(name) in text), key=len, reverse=True):
            for form in (name, _own(name)) if file_names.may_name_a_patient(_own(name)) else (name,):
                text = re.sub(rf"(?<![\w.-]){re.escape(form)}(?!\w)", self.labels[name], text)
        return text

    def problems(self, problems: Collection[Problem]) -> list[Problem]:
        messages = {message: self.text(message) for message in {each.message for each in problems}}
        return [replace(p, file=self.labels.get(p.file, p.file), message=messages[p.message]) for p in problems]

    def hide_in(self, error: DetlError, partner: str) -> None:
        before = str(error)
        if isinstance(error, Refused):
            Refused.__init__(error, self.problems(error.problems), self.text(error.headline))
        else:
            error.args = (self.text(before),)
        if LABEL.search(str(error)) and hint(partner) not in before:
            error.args = (f"{error}\n{hint(partner)}",)


def _own(name: str) -> str:
    return PurePosixPath(name).name
