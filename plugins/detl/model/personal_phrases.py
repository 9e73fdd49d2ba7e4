"""The full names, streets and numbers in some FHIR files, to find them again where someone typed them into a text."""

import re
from collections.abc import Iterable

_WORD = re.compile(r"[^\W_]+")
_FLAT = re.compile(r"#|\b(?:apt|apartment|unit|suite|floor|room)\b", re.IGNORECASE)
_MOST_WORDS = 8
_FEWEST_DIGITS = 9  # a shorter number could well be a result


class Phrases:
    """Case, spaces and punctuation do not matter. Only hashes are kept, since a register may have millions."""

    def __init__(self) -> None:
        self._hashes: set[int] = set()

    def add_name(self, given: Iterable[str], family: str) -> None:
        first, *further = [*given] or [""]
        if first and family:
            self._add(f"{first} {family}", f"{family} {first}", " ".join([first, *further, family]))

    def add_street(self, line: str) -> None:
        """With its number, and without the flat's. `Unknown` and `Suite 2` are no streets."""
        street = _FLAT.split(line)[0]
        if re.search(r"\d", street) and re.search(r"[^\W\d]{3}", street):
            self._add(street)

    def add_number(self, text: str) -> None:
        """Or an e-mail address."""
        if "@" in text or sum(map(str.isdigit, text)) >= _FEWEST_DIGITS:
            self._add(text, re.sub(r"^\+\d+[ -]", "", text))

    def are_in(self, text: str) -> bool:
        words = _WORD.findall(text.casefold())
        for start in range(len(words)):
            phrase = ""
            for word in words[start : start + _MOST_WORDS]:
                if hash(phrase := phrase + word) in self._hashes:
                    return True
        return False

    def _add(self, *texts: str) -> None:
        found = (_WORD.findall(text.casefold())[:_MOST_WORDS] for text in texts)
        self._hashes.update(hash(phrase) for words in found if len(phrase := "".join(words)) > 5)
