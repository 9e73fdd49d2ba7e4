"""The names of FHIR files with tokens. They name no patient, and keep the dates and numbers that order the files."""

import hmac
import re
from collections.abc import Collection

from detl.files.file_names import may_name_a_patient, stamp
from detl.model.personal_phrases import Phrases

_PIECE = re.compile(r"[0-9]+|[^\W0-9_]+")
_MOST_PIECES = 4  # of one name or number
_AS_LETTERS = str.maketrans("0123456789", "ghklmnprsx")  # so that no date is read into a hash


def impersonal(name: str, secret: bytes, phrases: Phrases, patients: Collection[str]) -> str:
    """`patients` has the keys of those whom the file is about.

    A Bundle may be named after its patient in any spelling, so it keeps only usual words. That does not depend on
    what it holds, so that a series stays one.
    """
    stem, _, suffix = name.casefold().replace("@", "_").rpartition(".")
    before, _, after = stamp(stem).rest.partition("@")
    keys, pieces = patients if phrases.are_of_one(patients) else (), [*_PIECE.finditer(stem)]

    def is_name_with_initial(word: str) -> bool:
        return phrases.include(word[1:], keys) or phrases.include(word[:-1], keys)

    unusual = (each for each in pieces if each[0].isalpha() and may_name_a_patient(each[0]))
    hidden = {each.span() for each in unusual if suffix == "json" or is_name_with_initial(each[0])}
    for run in (pieces[start : start + n + 1] for start in range(len(pieces)) for n in range(_MOST_PIECES)):
        is_date = len(before) <= run[0].start() and run[-1].end() <= len(stem) - len(after)
        if not is_date and phrases.include(" ".join(each[0] for each in run), keys):
            hidden.update(each.span() for each in run)

    def shown(piece: re.Match[str]) -> str:
        hashed = hmac.digest(secret, piece[0].encode(errors="replace"), "sha256").hex()[:10]
        return hashed.translate(_AS_LETTERS) if piece.span() in hidden else piece[0]

    return f"{_PIECE.sub(shown, stem)}.{suffix}" if hidden else name
