"""The errors that users see. None of them may hold a cell's value or a credential."""

import difflib
import re
import traceback
from collections.abc import Iterable, Sequence
from dataclasses import dataclass


class DetlError(Exception):
    """Something that a person has to mend. Trying again does not help."""


class UsageError(DetlError):
    """A command was called wrongly."""


class EditedMeanwhile(DetlError):
    """Someone else has changed what was to be saved over."""


class PassingError(DetlError):
    """A fault that may be gone on the next try, such as a lost connection."""


class Unfit(Exception):
    """A value that cannot be converted or worked on. The message may name its kind or shape, never the value."""


class ExpressionError(Exception):
    """A fault in an author's SQL. Whoever knows its cell makes a problem of it."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line  # within the text


class Unreadable(Exception):
    """The rest of a file cannot be read. Whoever knows the file's name makes a Problem of it."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


@dataclass(frozen=True)
class Problem:
    """One fault in a file, with its place."""

    file: str
    line: int | None
    message: str
    where: str = ""

    def __str__(self) -> str:
        where = f" ({self.where})" if self.where else ""
        return f"{place_in(self.file, self.line)}{where}: {self.message}"


def place_in(file: str, line: int | None) -> str:
    """The lines of a topic's partition are its offsets."""
    if line is not None and re.search(r" partition \d+$", file):
        return f"{file} offset {line}"
    return f"{file} line {line}" if line else file


class Refused(DetlError):
    """Files were refused, for all the reasons in `problems`."""

    def __init__(self, problems: Sequence[Problem], headline: str = "") -> None:
        self.problems = tuple(problems)
        self.headline = headline
        super().__init__("\n".join(filter(None, [headline, *map(str, self.problems)])))

    def __reduce__(self) -> tuple[type["Refused"], tuple[Sequence[Problem], str]]:
        return Refused, (self.problems, self.headline)


def refuse(problems: Iterable[Problem], headline: str = "") -> None:
    """Raises if there are any."""
    if found := list(problems):
        raise Refused(found, headline)


def suggestion(name: str, known: Iterable[str], likeness: float = 0.6) -> str:
    """A sentence to append to a message about an unknown name; empty if nothing is near."""
    near = difflib.get_close_matches(name, list(known), n=1, cutoff=likeness)
    return f' Did you mean "{near[0]}"?' if near else ""


def counted(number: int, noun: str) -> str:
    """Such as "1 error" and "1,200 errors"."""
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def without_values(error: Exception) -> str:
    """For a fault in detl itself, whose text could hold a cell's value."""
    return f"A fault in detl: {type(error).__name__}\n{''.join(traceback.format_tb(error.__traceback__))}"
