"""An xlsx file's sheets as rows of text."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import IO
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from detl.errors import Unreadable

# A sheet is held in memory whole, as a rectangle.
MOST_CELLS = 20_000_000
MOST_BYTES = 2**30

ROUNDED = "the workbook keeps only 15 digits of this number. Format the column as text before filling it."

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_CELL = re.compile(r"([A-Z]{1,3})([0-9]{1,7})")
_PADDING = re.compile(r"(0(?:-?0)+(?:\.0+)?)\.?#*")  # a number's format, as for a postal code, an SSN or an ICD-9 code
_DAMAGE = (
    CalamineError,
    zipfile.BadZipFile,
    zlib.error,
    ElementTree.ParseError,
    EOFError,
    LookupError,
    ValueError,
    RuntimeError,
)


class Stored(str):
    """A cell that the workbook holds as a number or a date, so how it was typed is lost."""


class Rounded(Stored):
    """A number with more digits than a spreadsheet keeps."""


@dataclass(frozen=True)
class Sheet:
    number: int  # its name may be a person's
    cells: list[list[object]]

    def rows(self, decimal_mark: str = ".") -> Iterator[list[str]]:
        return ([cell if type(cell) is str else _text(cell, decimal_mark) for cell in row] for row in self.cells)


def visible_sheets(path: Path) -> list[Sheet]:
    """Those that hold anything."""
    with path.open("rb") as file:
        if file.read(4) == _COMPOUND_FILE:
            raise Unreadable("the workbook has a password, or is an xls file. Save it as xlsx without a password.")
        try:
            return [sheet for sheet in _sheets(file) if sheet.cells]
        except _DAMAGE:
            raise Unreadable("this is not an xlsx workbook, or it is damaged or cut short.") from None
        except BaseException as error:
            if type(error).__name__ != "PanicException":  # calamine's own failure, which cannot be imported
                raise
            raise Unreadable("a cell cannot be read, such as a huge number formatted as a date.") from None


def _sheets(file: IO[bytes]) -> Iterator[Sheet]:
    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
            raise Unreadable(f"the workbook unpacks to more than {MOST_BYTES // 2**20:,} MB. Save it as CSV.")
        members, paddings = _members(archive), _paddings(archive)
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
        for index, about in enumerate(book.sheets_metadata):
            if about.visible == SheetVisibleEnum.Visible and about.typ == SheetTypeEnum.WorkSheet:
                with archive.open(members[index]) as xml:
                    shown = _shown(xml, index + 1, paddings)
                sheet = book.get_sheet_by_index(index)
                cells: list[list[object]] = sheet.to_python(skip_empty_area=False)  # type: ignore[assignment]
                for (row, column), text in shown.items():
                    cells[row][column] = text
                # A cell that is merged over several rows belongs to each.
                for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
                    for covered in cells[top + 1 : bottom + 1]:
                        covered[left : left + 1] = cells[top][left : left + 1]
                yield Sheet(index + 1, cells)


def _members(archive: zipfile.ZipFile) -> list[str]:
    """Each sheet's file in the archive."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.attrib["Id"]: link.attrib["Target"] for link in links}
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet")
    found = (targets[value] for sheet in sheets for name, value in sheet.items() if name.endswith("}id"))
    return [target[1:] if target.startswith("/") else f"xl/{target}" for target in found]


def _paddings(archive: zipfile.ZipFile) -> dict[str | None, str]:
    """By the number of a cell's style, the formats that show leading zeros."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    codes = {each.get("numFmtId"): each.get("formatCode", "") for each in styles.iterfind("{*}numFmts/{*}numFmt")}
    used = (re.sub(r'[\\"]', "", codes.get(each.get("numFmtId"), "")) for each in styles.iterfind("{*}cellXfs/{*}xf"))
    return {str(style): found[1] for style, code in enumerate(used) if (found := _PADDING.fullmatch(code))}


def _padded(digits: str, fraction: str, padding: str) -> str:
    """With the zeros that the format adds on both sides. No digit is rounded off."""
    rest, (places, _, decimals) = list(digits), padding.partition(".")
    filled = [rest.pop() if place == "0" and rest else place for place in reversed(places)]
    whole = "".join([*rest, *reversed(filled)])
    return Stored(f"{whole}.{fraction.ljust(len(decimals), '0')}") if fraction or decimals else whole


def _shown(xml: IO[bytes], number: int, paddings: Mapping[str | None, str]) -> dict[tuple[int, int], str]:
    """By row and column, what calamine drops: errors such as #N/A, and leading zeros.

    It would read a formula without a result as empty too.
    """
    shown, line, width = {}, 0, 0
    for _, row in ElementTree.iterparse(xml):
        if not row.tag.endswith("}row"):
            continue
        line, column, space = int(row.get("r", line + 1)), 0, row.tag.removesuffix("row")
        for cell in row:
            place = _CELL.fullmatch(cell.get("r", ""))
            column = _column(place[1]) if place else column + 1
            if not len(cell):
                continue
            width = max(width, column)
            if line * width > MOST_CELLS:
                raise Unreadable(f"sheet {number} spans more than {MOST_CELLS:,} cells. Save it as CSV.", line)
            if cell.get("t") == "e":
                shown[line - 1, column - 1] = cell.findtext(f"{space}v") or "#N/A"
            elif cell[0].tag == f"{space}f" and cell.get("t") != "str" and not cell.findtext(f"{space}v"):
                raise Unreadable(
                    f"column {column} of sheet {number} has a formula without a result. "
                    "Open the workbook in a spreadsheet program and save it.",
                    line,
                )
            elif (padding := paddings.get(cell.get("s"))) and cell.get("t", "n") == "n":
                digits, _, fraction = f"{float(cell.findtext(f'{space}v') or 'nan'):.15g}".partition(".")
                if (digits + fraction).isdecimal():
                    shown[line - 1, column - 1] = _padded(digits, fraction, padding)
        row.clear()
    return shown


def _column(letters: str) -> int:
    number = 0
    for letter in letters:
        number = number * 26 + ord(letter) - 64
    return number


def _text(cell: object, decimal_mark: str) -> str:
    if isinstance(cell, Stored):
        return Stored(cell.replace(".", decimal_mark))
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, int | float):
        return (Rounded if abs(cell) >= 1e15 else Stored)(f"{cell:.15g}".replace(".", decimal_mark))
    return Stored(cell.isoformat(" ") if isinstance(cell, datetime) else cell)
