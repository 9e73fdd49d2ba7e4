"""The file in which Usagi, OHDSI's mapping tool, keeps its work."""

import re
from collections.abc import Iterable

from detl.files.spreadsheet_text import inert

VOCABULARY = "ADD_INFO:vocabulary"
APPROVED = "APPROVED"
CONCEPT_TYPES = ("MAPS_TO", "EVENT", "")
VALUE_TYPES = ("MAPS_TO_VALUE", "VALUE")

# Its columns, each with a value that Usagi accepts where nothing is known.
BLANK = {
    "sourceCode": "",
    "sourceName": "",
    "sourceFrequency": "0",
    "sourceAutoAssignedConceptIds": "",
    VOCABULARY: "",
    "ADD_INFO:domain": "",
    "ADD_INFO:partners": "",
    "ADD_INFO:unit": "",
    "ADD_INFO:specimen": "",
    "ADD_INFO:values": "",
    "matchScore": "0",
    "mappingStatus": "UNCHECKED",
    "equivalence": "UNREVIEWED",
    "statusSetBy": "",
    "statusSetOn": "0",
    "conceptId": "0",
    "conceptName": "",
    "domainId": "",
    "mappingType": "MAPS_TO",
    "comment": "",
    "createdBy": "",
    "createdOn": "0",
    "assignedReviewer": "",
}

_GUARD = re.compile(r"""(?:^|(?<=;))'(?='*[\s"]*[=+@-])""")


def guarded(text: str) -> str:
    """Text that no spreadsheet runs as a formula. An apostrophe that looks like a guard is doubled."""
    return inert(_GUARD.sub("''", text))


def unguarded(text: str) -> str:
    return _GUARD.sub("", text)


def line(cells: Iterable[str], separator: str = ",") -> str:
    """Usagi reads line by line, and escapes with a backslash."""
    escaped = (re.sub(r'(["\\])', r"\\\1", re.sub(r"[\r\n]+", " ", cell)) for cell in cells)
    return separator.join(f'"{cell}"' if '"' in cell or separator in cell else cell for cell in escaped)
