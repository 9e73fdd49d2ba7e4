"""A table's file in pieces. Worker processes import this module, so it must not import much."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from hashlib import blake2b
from pathlib import Path

from detl.engine.extract.part_writer import PartWriter
from detl.errors import Unreadable
from detl.files.tabular import Lines, is_delimited, is_workbook, read_pieces, read_rows
from detl.sources.folders import pieces
from detl.sources.folders.pieces import Piece
from detl.sources.tables.alignment import NO_DIGEST, SIZE, spacing
from detl.sources.tables.records import RecordReader
from detl.sources.tables.totals import MOST_TOTALS

_HALVES = "surrogatepass"  # half a Unicode character costs its row, and not the file
_LINES = 10_000  # in a piece


@dataclass(frozen=True)
class CsvReader:
    records: RecordReader
    checks: str
    salt: bytes = b""  # for the digests of lines. Without one, none are kept and no file is amended

    def can_cut(self, path: Path) -> bool:
        return is_delimited(path)

    def is_cut(self, path: Path) -> bool:
        is_small = path.stat().st_size <= pieces.PIECE // 8 and path.suffix.lower() != ".gz"
        return self.can_cut(path) and not is_small

    def pieces(self, path: Path) -> Iterator[Lines]:
        return read_pieces(path, self.records.headings, self.records.how.encoding, _HALVES, _LINES, MOST_TOTALS)

    def split(self, path: Path) -> Iterator[Piece]:
        if not self.is_cut(path):
            yield Piece(path)
            return
        try:
            for piece in self.pieces(path):
                yield Piece(piece, len(piece.lines) * spacing(piece.lines_before), sum(map(len, piece.lines)))
        except Unreadable as error:
            yield Piece(error)

    def read(self, content: Path | Lines | Unreadable, writer: PartWriter) -> None:
        records, how = self.records, self.records.how
        try:
            if isinstance(content, Unreadable):
                raise content
            if isinstance(content, Lines):
                step = spacing(content.lines_before)
                part, first = divmod(writer.records(len(content.lines) * step).start, 2**32)
                numbers = range(first, first + len(content.lines) * step, step)
                self.read_lines(content, writer, part, numbers, self.digests(content))
            else:
                warn, swallowed = partial(writer.problem, "warning", None, ""), partial(records.swallowed, writer)
                rows = read_rows(content, records.headings, how.encoding, how.decimal, warn, swallowed, errors=_HALVES)
                is_unended = is_delimited(content) and not content.read_bytes().rstrip(b"\0").endswith((b"\n", b"\r"))
                records.read(rows, writer, is_unended=is_unended, is_workbook=is_workbook(content))
        except Unreadable as error:
            writer.stop(error.line, "", str(error))

    def finish(self, writer: PartWriter) -> None:
        pass

    def digests(self, piece: Lines) -> list[bytes]:
        """Of each line, under this header. None at all where a row's faults depend on the rows around it."""
        if not self.salt or piece.first_width != len(piece.header[1]):
            return []
        salt = blake2b(ascii((piece.separator, piece.header[1])).encode(), key=self.salt, digest_size=16).digest()
        return [blake2b(salt + line.encode("utf-8", _HALVES)).digest()[:SIZE] for line in piece.lines]

    def read_lines(
        self,
        piece: Lines,
        writer: PartWriter,
        part: int,
        records: Sequence[int],
        digests: list[bytes],
        only: Sequence[int] | None = None,
    ) -> None:
        """`records` has a number within the part for each line. Those that `only` leaves out are staged already."""
        first, swallowed = piece.lines_before + 1, partial(self.records.swallowed, writer)
        block, rows = piece.parsed(swallowed, only, MOST_TOTALS if piece.is_last else 0)
        read = range(len(records)) if only is None else only
        ends_file = piece.is_last and len(piece.lines) - 1 in read
        plain = self.records.read(
            rows,
            writer,
            block=block,
            numbered=lambda lines: [(part << 32) + records[line - first] for line in lines],
            first_width=piece.first_width,
            is_last=piece.is_last,
            is_unended=ends_file and not piece.lines[-1].endswith(("\n", "\r")),
        )
        writer.counts[self.records.table.name] += len(records) - len(read)
        if digests:
            if len(plain) < len(read):  # a row over several lines is not plain either
                odd = {*read} - {line - first for line in plain}
                for index in odd.union(index - 1 for index in odd if index and piece.span(index - 1) > 1):
                    digests[index] = NO_DIGEST
            writer.write_lines(part, first, records, b"".join(digests))
