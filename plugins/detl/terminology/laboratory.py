"""How well a LOINC name fits a laboratory's own test, by its label, unit, specimen and results."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

# By unit, the words of the property that LOINC names.
_PROPERTIES = {
    r"[munpkµμ]?(c?g|gm)/[dmu]?l": "mass/volume",
    r"[munpµμ]?(mol|eq)/[dm]?l": "moles/volume",
    r"[mukµμ]?\[?i?u\]?/m?l|[uµμ]?kat/l": "enzymatic activity/volume|units/volume",
    r"(x?10[*^e]?\d+|[kmg#]|thou|mill?|cells)?/([unpµμ]?l|mm3|cumm)": "#/volume",
    r"#?/\[?[hl]pf\]?": "#/area",
    r"mm ?\[?hg\]?|kpa": "partial pressure",
    r"fl": "entitic volume|entitic mean volume",
    r"pg": "entitic mass",
    r"%": "volume fraction|mass fraction|ratio|distwidth",
}
_SPECIMENS = {
    "urin": "urine",
    "csf|spinal|liquor": "cerebral spinal fluid",
    "stool|fec|stuhl": "stool",
    "arteri": "arterial",
}
_SPECIMENS |= {"ser|plas": "serum", "blood|blut": "blood", "fluid|ascit|pleur": "fluid"}
_NAME = re.compile(
    r"(?P<what>.*?)(?: \[(?P<property>[^]]*)\].*?)?(?: (?:in|of) (?P<place>(?!.*\[)[A-Z].*?))?(?P<method> by .*)?"
)
_FILLERS = {"in", "of", "total", "count", "level", "lvl", "absolute", "abs", "serum", "plasma", "blood", "urine"}


@dataclass(frozen=True)
class Test:
    unit: str = ""
    specimen: str = ""
    has_numbers: bool | None = None  # None: it has no results

    def __bool__(self) -> bool:
        return bool(self.unit or self.specimen or self.has_numbers is not None)

    def hints(self, label: str) -> str:
        """Words that the right concept's name may have too."""
        return f"{self._property.partition('|')[0]} {self._place(label) or 'serum'}"

    def fit(self, label: str, name: str) -> float:
        """From 0 to 1."""
        parts = _NAME.fullmatch(name)
        assert parts
        what, property_, place = (str(parts[part] or "").lower() for part in ("what", "property", "place"))
        if self.unit == "%" and not property_:  # as in Lymphocytes/Leukocytes
            what, property_ = what.partition("/")[0], "ratio" if "/" in what else ""
        place = place or self._place_in(what)  # as in Urine culture
        own, theirs = _words(label), _words(f"{what} {property_ if property_ in label else ''}")
        likeness = 2 * len(own & theirs) / (len(own) + len(theirs) or 1)
        return likeness * self._of_results(property_) * self._of_place(label, place) * (0.98 if parts["method"] else 1)

    @property
    def _property(self) -> str:
        unit = self.unit.lower().replace(" ", "")
        return next((words for pattern, words in _PROPERTIES.items() if re.fullmatch(pattern, unit)), "")

    def _place(self, label: str) -> str:
        return self._place_in(self.specimen) or self._place_in(label)

    @staticmethod
    def _place_in(text: str) -> str:
        return next((word for stem, word in _SPECIMENS.items() if re.search(rf"\b({stem})", text.lower())), "")

    def _of_results(self, property_: str) -> float:
        if self._property and property_:
            return 1 if re.fullmatch(f"(entitic )?({self._property})", property_) else 0.5
        if property_ and self.has_numbers is not None and self.has_numbers == (property_ == "presence"):
            return 0.5
        return 0.9

    def _of_place(self, label: str, place: str) -> float:
        """Most of what a laboratory calls blood is measured in serum or plasma."""
        wanted = self._place(label)
        if wanted in ("", "blood", "serum"):
            return 1 if "serum" in place else 0.97 if "blood" in place or not place else 0.35 if wanted else 0.85
        return 1 if wanted in place else 0.35


def spelled_out(label: str) -> str:
    return " ".join(_abbreviations().get(word, word) for word in re.findall(r"[^\W_]+(?:\.[^\W_]+)*", label.lower()))


@cache
def _abbreviations() -> dict[str, str]:
    lines = Path(__file__).with_name("abbreviations.txt").read_text(encoding="utf-8").splitlines()
    return {word: meaning for word, _, meaning in (line.partition(" ") for line in lines)}


def _words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"[^\W_]+", text.lower()) if word not in _FILLERS}
