"""The names, streets and numbers in some FHIR files, to find them again where someone typed them into a text."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import filterfalse

from detl.model.tokens import PARTICLE, is_name, spelling

AROUND_A_NAME = (
    "mr|mrs|ms|miss|herrn?|frau|pt|patient|patientin|fam|family|familie|household|haushalt|residence|home|house|haus"
    "|wohnung|zuhause|room|zimmer|bed|bett|the|of|at|for|per|von|bei|care|c|o|s"
)
TITLE = "mrs?|ms|miss|[djs]r|prof|ii|iii|md|phd"

_UNSPACED = r"\u3041-\u9fff\uac00-\ud7af"  # in Chinese, Japanese and Korean, no space ends a name
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W_{_UNSPACED}]|[\u0300-\u036f])+")
_PARTICLE = re.compile(f"{PARTICLE}|d[aeiou]|l[ae]|el|zu|st|[js]r", re.IGNORECASE)
_FLAT = re.compile(r"#|\b(?:apt|apartment|unit|suite|floor|room)\b", re.IGNORECASE)
_MOST_WORDS = 8
_SHORT = 5  # letters
_FEWEST_DIGITS = 9  # a shorter number could well be a result
_FEWEST_OWN_DIGITS = 4
# In a patient's place: phrases that count in every text, and all family names.
_ANYONE, _FAMILY = 1, 2


class Phrases:
    """Case, accents, spaces and punctuation do not matter. Only hashes are kept, since a register may have millions.

    A lone name or a short number counts only in its own patient's texts, since most words are somebody's name.
    """

    def __init__(self) -> None:
        self._hashes: set[int] = set()
        self._patients: dict[int, int] = {}  # by each of their keys

    def patient(self, keys: Sequence[str]) -> int:
        """What stands for the patient with these keys."""
        first = hash(keys[0] if keys else "")
        self._patients.update((hash(each), first) for each in keys)
        return first

    def know(self, keys: Iterable[str]) -> bool:
        """Whether one of these is a Patient's."""
        return any(hash(each) in self._patients for each in keys)

    def are_of_one(self, keys: Iterable[str]) -> bool:
        """Whether these name no more than one of the Patients."""
        return len({self._patients.get(hash(each)) for each in keys} - {None}) <= 1

    def add_name(self, patient: int, given: Iterable[str], family: str) -> None:
        first, *further = [*given] or [""]
        if first and family:
            self._add(_ANYONE, f"{first} {family}", f"{family} {first}", " ".join([first, *further, family]))
        parts = filterfalse(_PARTICLE.fullmatch, re.split(r"[^\w\u0300-\u036f]+", " ".join([first, *further, family])))
        self._add(patient, *filter(is_name, (first, family, *parts)))
        self._add(_FAMILY, *filter(is_name, [family]))

    def add_street(self, line: str) -> None:
        if street(line):
            self._add(_ANYONE, _FLAT.split(line)[0])

    def add_number(self, patient: int, text: str) -> None:
        """Or an e-mail address."""
        digits = sum(map(str.isdigit, text))
        if "@" in text or digits >= _FEWEST_DIGITS:
            self._add(_ANYONE, text, re.sub(r"^\+\d+[ -]", "", text))
        elif digits >= _FEWEST_OWN_DIGITS:
            self._add(patient, text)

    def are_in(self, text: str, keys: Collection[str] = ()) -> bool:
        """`keys` name the patients whom the text is about."""
        words, owners = _words(text), self._owners(keys)
        return any(
            self._has(words[start:end], owners)
            for start in range(len(words))
            for end in range(start + 1, min(start + _MOST_WORDS, len(words)) + 1)
        )

    def include(self, text: str, keys: Collection[str]) -> bool:
        """Whether the whole text is one of them."""
        return self._has(_words(text), self._owners(keys))

    def name_a_home(self, text: str) -> bool:
        """As in "Smith residence"."""
        rest = (word for word in _words(text) if not re.fullmatch(AROUND_A_NAME, word))
        return hash((_FAMILY, "".join(rest))) in self._hashes

    def _add(self, owner: int, *texts: str) -> None:
        for words in (_words(text)[:_MOST_WORDS] for text in texts):
            if owner != _ANYONE or sum(map(len, words)) > _SHORT:
                self._hashes.add(hash((owner, "".join(words))))
            elif len(words) > 1 and all(map(is_name, words)):
                self._hashes.add(hash((owner, " ".join(words))))  # Ma Le, and not "male"

    def _owners(self, keys: Collection[str]) -> set[int]:
        named = [*map(hash, keys)]
        return {_ANYONE, *named, *(self._patients.get(each, each) for each in named)}

    def _has(self, words: Sequence[str], owners: Collection[int]) -> bool:
        phrase = "".join(words)
        if len(phrase) <= _SHORT and hash((_ANYONE, " ".join(words))) in self._hashes:
            return True
        return any(hash((owner, phrase)) in self._hashes for owner in owners)


def street(line: str) -> str:
    """In one spelling, with its number and without the flat's. `Unknown` and `Suite 2` are no streets."""
    found = _FLAT.split(line)[0]
    return "".join(_words(found)) if re.search(r"\d", found) and re.search(r"[^\W\d]{3}", found) else ""


def _words(text: str) -> list[str]:
    return [spelling(word) or word.casefold() for word in _WORD.findall(text)]
