"""A table as CSV, the way PostgreSQL writes it: NULL is an empty cell, and empty text is two quotes."""

from collections.abc import Callable
from typing import IO

from detl.database import Db
from detl.export.plain import PlainTable
from detl.sql import ident

BLOCK_BYTES = 16 * 2**20


def write(db: Db, table: PlainTable, file: IO[bytes]) -> int:
    """Returns the number of rows."""
    file.write(header(table))
    return copy_out(db, table.select(ident(column.name) for column in table.columns), file.write)


def header(table: PlainTable) -> bytes:
    return ",".join(column.name for column in table.columns).encode() + b"\n"


def copy_out(db: Db, select: str, take: Callable[[bytearray], object]) -> int:
    """Hands a query's rows to `take` in blocks of whole rows, and returns their number."""
    with db.connection.cursor() as cursor:
        with cursor.copy(f"COPY ({select}) TO STDOUT (FORMAT csv)") as copy:
            block = bytearray()
            while row := copy.read():
                block += row
                if len(block) >= BLOCK_BYTES:
                    take(block)
                    block = bytearray()
        if block:
            take(block)
        return cursor.rowcount
