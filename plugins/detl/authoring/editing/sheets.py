"""A rule set's sheet as rows of cells, and back. Rows that stay the same keep their bytes."""

import codecs
import difflib
import hashlib
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from detl.files.rewriting import csv_line, form_of
from detl.files.tabular import heading, is_workbook
from detl.rules.sheets import functions, layout
from detl.rules.sheets.rule import COLUMNS
from detl.rules.sheets.ruleset import RuleSheet
from detl.rules.sheets.sheet import lines_of

Cells = Sequence[str]

_HEADINGS = {"rules": COLUMNS, "layout": layout.HEADINGS, "functions": functions.HEADINGS}
_BREAK = re.compile(r"\r\n|\r|\n")


@dataclass(frozen=True)
class Written:
    content: bytes
    lines: Sequence[int]  # on which each row starts


class Sheet:
    """The first row is the header. A workbook is read as the CSV file that has its cells."""

    def __init__(self, file: RuleSheet) -> None:
        self.file = file
        content = file.path.read_bytes()
        self.version = hashlib.sha256(content).hexdigest()
        found = list(lines_of(file.path, file.label, set(map(heading, _HEADINGS[file.kind]))))
        width = max(len(cells) for _, cells in found)
        self.rows = [[*map(str, cells), *[""] * (width - len(cells))] for _, cells in found]
        if is_workbook(file.path):
            self._bom, self._top = codecs.BOM_UTF8, ""
            self._texts = [(csv_line(cells, ",") + "\r\n", "") for cells in self.rows]
            return
        lines = list(io.StringIO(content.decode("utf-8-sig"), newline=""))
        starts = [*(line - 1 for line, _ in found), len(lines)]
        ends = [line + len(_BREAK.findall(" ".join(cells))) for line, cells in found]
        self._bom = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b""
        self._top = "".join(lines[: starts[0]])
        # Each row's own text, and the blank lines after it.
        self._texts = [
            ("".join(lines[start:end]), "".join(lines[end:after]))
            for start, end, after in zip(starts, ends, starts[1:], strict=False)
        ]

    def written(self, rows: Sequence[Cells]) -> Written:
        parts, lines, line = [], [], 1 + len(_BREAK.findall(self._top))
        for number, text in enumerate(self._texts_of(rows), 1):
            if number < len(rows) and not text.endswith(("\r", "\n")):
                text += form_of(self._texts[0][0])[1]
            parts.append(text)
            lines.append(line)
            line += len(_BREAK.findall(text))
        return Written(self._bom + "".join([self._top, *parts]).encode(), lines)

    def difference(self, rows: Sequence[Cells]) -> list[str]:
        """As a unified diff, without its file names."""
        before, after = (_BREAK.split(self.written(each).content.decode("utf-8-sig")) for each in (self.rows, rows))
        return list(difflib.unified_diff(before, after, n=2, lineterm=""))[2:]

    def _texts_of(self, rows: Sequence[Cells]) -> Iterator[str]:
        separator, end = form_of(self._texts[0][0])
        matcher = difflib.SequenceMatcher(None, list(map(tuple, self.rows)), list(map(tuple, rows)), autojunk=False)
        for change, start, stop, first, last in matcher.get_opcodes():
            if change == "equal":
                yield from map("".join, self._texts[start:stop])
            for index in () if change == "equal" else range(first, last):
                gap = self._texts[stop - 1][1] if change == "replace" and index == last - 1 else ""
                yield csv_line(rows[index], separator) + end + gap
