"""Reading of a rewritten CSV file only the rows that differ from the staged file that it replaces."""

from collections.abc import Iterable
from dataclasses import replace

from detl.engine.extract.intake import Intake
from detl.engine.extract.part_writer import FILLED, MOST_RECORDS, PartWriter
from detl.engine.stage import amendments
from detl.errors import Unreadable
from detl.sources.folders.pieces import NewFile, check_unchanged
from detl.sources.tables.alignment import Alignment
from detl.sources.tables.csv_reader import CsvReader
from detl.sources.tables.totals import MOST_TOTALS
from detl.state import part_lines
from detl.state.parts import CountedPart, Part

MOST_CHANGED = 0.25  # of the rows, which come or go. Beyond that it is quicker to replace them all


class _ReadWhole(Exception):
    """It does not pay, or the file has an error. Reading it whole then gives the same messages as ever."""


def amended(intake: Intake, reader: CsvReader, file: NewFile, staged: Part) -> bool:
    """Whether the file is now a part that amends the staged one."""
    run = intake.run
    if not (reader.salt and reader.is_cut(file.path) and part_lines.are_kept(run.db, staged.id)):
        return False
    if (unsettled := amendments.unsettled(run, reader.records.staged, staged.id)) is None:
        return False
    (before,), (id_,) = run.state.parts.among([staged.id]), run.state.parts.reserve(1)
    try:
        with intake.part(file.name, 0, file.facts, id_, amends=staged.id) as writer:
            alignment = Alignment(part_lines.of_part(run.db, staged.id), unsettled)
            _Amendment(intake, reader, before, id_, writer).read(file, alignment)
            check_unchanged(file)
    except (_ReadWhole, Unreadable, OSError):
        return False
    return True


class _Amendment:
    def __init__(self, intake: Intake, reader: CsvReader, before: CountedPart, id_: int, writer: PartWriter) -> None:
        self._run, self._reader, self._writer = intake.run, reader, writer
        self._before, self._part = before, replace(before, id=id_, amends=before.id)
        self._left = MOST_CHANGED * sum(before.records.values())

    def read(self, file: NewFile, alignment: Alignment) -> None:
        reader, writer = self._reader, self._writer
        for piece in reader.pieces(file.path):
            if not (digests := reader.digests(piece)):
                raise _ReadWhole
            records, new, gone = alignment.next(digests, piece.span, MOST_TOTALS if piece.is_last else 0)
            self._note(gone, max(len(new), len(gone)))
            reader.read_lines(piece, writer, self._part.id, records, digests, new)
            if writer.severities["error"] or records[-1] >= MOST_RECORDS:
                raise _ReadWhole
        for rest in alignment.rest():
            self._note(rest, len(rest))
        doubted = self._before.noted(FILLED) - writer.seen[FILLED]
        writer.seen[FILLED].update(amendments.filled(self._run, reader.records.staged, self._part, doubted))

    def _note(self, gone: Iterable[int], changes: int) -> None:
        self._left -= changes
        if self._left < 0:
            raise _ReadWhole
        part_lines.add_gone(self._run.db, self._part.id, ((self._before.id << 32) + record for record in gone))
