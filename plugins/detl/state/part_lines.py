"""detl.part_lines and detl.gone_record: what each line of a large CSV file was, and which records a new one lacks."""

from collections.abc import Iterable, Iterator

from detl.db.session import Db
from detl.db.sql import idents

LOW = 2**32 - 1  # the bits of a record's number that count within its part


def copy_statement(columns: Iterable[str]) -> str:
    return f"COPY detl.part_lines ({idents(columns)}) FROM STDIN"


def of_part(db: Db, part: int) -> Iterator[tuple[list[int], bytes]]:
    """Piece by piece, the lines' records and digests."""
    for first in db.column("SELECT first_record FROM detl.part_lines WHERE part = %s ORDER BY 1", [part]):
        query = "SELECT records, digests FROM detl.part_lines WHERE (part, first_record) = (%s, %s)"
        yield from db.connection.execute(query, [part, first], binary=True)


def are_kept(db: Db, part: int) -> bool:
    return db.has_rows(f"detl.part_lines WHERE part = {part:d}")


def at_line(db: Db, part: int, line: int) -> str:
    """A condition on staged rows: that they are of this line."""
    if not are_kept(db, part):
        return f"_line = {line:d} AND _record BETWEEN {part << 32} AND {(part << 32) + LOW}"
    query = (
        "SELECT records[least(%(line)s - first_line + 1, 1e9)::integer] FROM detl.part_lines "
        "WHERE part = %(part)s AND first_line <= %(line)s ORDER BY first_record DESC LIMIT 1"
    )
    record = db.value(query, {"part": part, "line": line})
    return "false" if record is None else f"_record = {(part << 32) + record}"


def add_gone(db: Db, part: int, records: Iterable[int]) -> None:
    db.copy("detl.gone_record", ((part, record) for record in records))


def gone(parts: Iterable[int]) -> str:
    """A query for `_record`, and as `part` the one that does not keep it."""
    return f"SELECT record AS _record, part FROM detl.gone_record WHERE part = ANY(ARRAY{list(parts)}::integer[])"
