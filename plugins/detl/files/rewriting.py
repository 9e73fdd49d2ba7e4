"""Changing a sheet that people also keep by hand."""

import csv
import io
import os
import re
import shutil
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

from detl.errors import DetlError
from detl.files.tabular import SEPARATORS


def is_writable(path: Path) -> bool:
    """What is marked read-only counts as such, even for root. The file and its folders may be yet to be made."""
    real = path.resolve()
    places = [next(folder for folder in real.parents if folder.exists()), *([real] if real.exists() else [])]
    return all(os.access(each, os.W_OK) and each.stat().st_mode & 0o222 for each in places)


def require_writable(path: Path, file: str, by_hand: str) -> None:
    """`by_hand` is what to do in a workbook, such as "Enter the decision"."""
    if path.suffix.lower() not in (".csv", ".tsv"):
        raise DetlError(f"detl does not write to workbooks. {by_hand} in {file} in a spreadsheet.")
    if not is_writable(path):
        raise DetlError(f"{file} is read-only here, so nothing was saved.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which then takes the place of this one in one step, with its permissions."""
    real = path.resolve()
    draft = real.with_name(f".{uuid.uuid4().hex[:8]}.{real.name}")
    try:
        yield draft
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        if real.exists():
            shutil.copymode(real, draft)
        draft.replace(real)
    finally:
        draft.unlink(missing_ok=True)


def form_of(header: str) -> tuple[str, str]:
    """The separator and the line end."""
    return max(SEPARATORS, key=header.count), header[len(header.rstrip("\r\n")) :] or "\n"


def without_rows(lines: Sequence[str], starts: Sequence[int], gone: Collection[int | None], end: str) -> str:
    """`starts` are the lines on which rows begin, and `gone` some of them. The text ends in one line end."""
    kept = list(lines)
    for start, after in reversed(list(pairwise([*starts, len(lines) + 1]))):
        if start in gone:
            del kept[start - 1 : after - 1]
    return re.sub(r"[\r\n]*\Z", end, "".join(kept), count=1)


def csv_line(cells: Sequence[str], separator: str) -> str:
    """Without its end."""
    csv.writer(line := io.StringIO(), delimiter=separator).writerow(cells)
    return line.getvalue().removesuffix("\r\n")
