"""Files to parts. A large file is cut into pieces, which worker processes read while PostgreSQL stores the last."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from detl.engine.extract.part_writer import MOST_RECORDS, PartWriter, Recording
from detl.errors import DetlError, PassingError
from detl.system import workers

if TYPE_CHECKING:  # worker processes import this module, and need no database
    from detl.engine.extract.intake import Intake

PIECE = 2**21  # characters
WORTH_WORKERS = 2**24  # bytes. Less is read before they have started


class Piece(NamedTuple):
    content: Any
    most_records: int = 0  # of all but a file's last piece
    size: int = 0  # in characters, where that is known
    is_parsed: bool = False  # then sending it to a worker would cost more than reading it


class Reader(Protocol):
    """It is pickled, and so are its pieces."""

    @property
    def checks(self) -> str:
        """A file that was read under other checks is read again."""

    def can_cut(self, path: Path) -> bool:
        """Whether passing over its pieces is far quicker than reading them."""

    def split(self, path: Path) -> Iterator[Piece]: ...

    def read(self, content: Any, writer: PartWriter) -> None: ...

    def finish(self, writer: PartWriter) -> None:
        """After a file's last piece."""


@dataclass(frozen=True)
class NewFile:
    name: str
    path: Path
    facts: Mapping[str, Any]


# A piece with the number of its first record, or one that is read; what keeps a file from being read; None at its end.
_Job = tuple[Any, int] | Recording | DetlError | OSError | None


def read_files(intake: "Intake", reader: Reader, files: Sequence[NewFile]) -> None:
    """Each becomes one part."""
    parts = list(zip(files, intake.run.state.parts.reserve(len(files)), strict=True))
    size = sum(file.facts["size"] for file in files)
    jobs = (job for file, part in parts for job in _jobs(reader, file, part))
    count = intake.run.settings.worker_count if size >= WORTH_WORKERS else 1
    with closing(workers.mapped(partial(_work, reader), jobs, count)) as recordings:
        for file, part in parts:
            try:
                with intake.part(file.name, 0, file.facts, part) as writer:
                    for recording in iter(recordings.__next__, None):
                        writer.absorb(recording)
                    reader.finish(writer)
                    check_unchanged(file)
            except OSError as error:
                raise unreadable(file.path, error) from None


def check_unchanged(file: NewFile) -> None:
    if stat(file.path) != file.facts["stat"]:
        raise PassingError(f"{file.name} changed while it was read. Try again when the delivery is complete.")


def stat(path: Path) -> list[int]:
    found = path.stat()
    return [found.st_size, found.st_mtime_ns, found.st_ctime_ns]


def unreadable(path: Path, error: OSError) -> DetlError:
    kind = DetlError if isinstance(error, PermissionError) else PassingError
    return kind(f"{path} cannot be read: {error.strerror}.")


def numbered(reader: Reader, path: Path, part: int) -> Iterator[tuple[Piece, int]]:
    """Each piece, with the number of its first record."""
    taken = 0
    for piece in reader.split(path):
        if taken + piece.most_records > MOST_RECORDS:
            raise DetlError(f"{path.name} holds more than 4 billion records. Split it.")
        yield piece, (part << 32) + taken
        taken += piece.most_records


def _jobs(reader: Reader, file: NewFile, part: int) -> Iterator[_Job]:
    """A fault waits its turn, so that the files before it are stored."""
    try:
        for piece, first in numbered(reader, file.path, part):
            yield _work(reader, (piece.content, first)) if piece.is_parsed else (piece.content, first)
    except (DetlError, OSError) as error:
        yield error
    yield None


def _work(reader: Reader, job: _Job) -> Recording | None:
    if isinstance(job, Exception):
        raise job
    if not isinstance(job, tuple):
        return job
    content, first = job
    reader.read(content, recording := Recording(first))
    return recording
