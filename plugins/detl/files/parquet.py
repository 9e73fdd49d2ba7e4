"""A Parquet file's rows as text, as a CSV file would have them."""

from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
from pyarrow import compute, parquet

from detl.errors import Unreadable

_BATCH = 5000


def parquet_rows(path: Path, is_read: Callable[[str], bool], decimal_mark: str) -> Iterator[tuple[int, list[str]]]:
    """The header, then each row with its number. A column that is not read may hold lists and the like."""
    try:
        with path.open("rb") as opened:
            file, number = parquet.ParquetFile(opened), 0
            names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]  # of pandas
            yield 0, names
            for batch in file.iter_batches(_BATCH, use_threads=False):
                named = (each for each in zip(batch.schema.names, batch.columns, strict=True) if each[0] in names)
                columns = [_texts(name, column, is_read(name), decimal_mark) for name, column in named]
                for number, row in enumerate(zip(*columns, strict=True), number + 1):  # noqa: B020
                    yield number, list(row)
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise Unreadable("this is no Parquet file, or it is cut off or damaged.") from None
    except (ValueError, OverflowError):
        raise Unreadable("a column has text that is not UTF-8, or a time outside the years 1 to 9999.") from None


def _texts(name: str, column: pa.Array, is_read: bool, decimal_mark: str) -> list[str]:
    if pa.types.is_floating(column.type):
        column = compute.if_else(compute.is_nan(column), None, column)  # pandas' missing value
    elif pa.types.is_timestamp(column.type):
        moments = column.cast(pa.timestamp("us", column.type.tz), safe=False).to_pylist() if is_read else ()
        return [str(each or "") for each in moments] or [""] * len(column)
    try:
        texts = column.cast(pa.string())
    except pa.ArrowException:
        if is_read:
            raise Unreadable(f"the column {name} holds {column.type}, which is no text, number or time.") from None
        return [""] * len(column)
    if pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
        # Without exponents, since pandas keeps ids as floats if one is missing.
        return [f"{Decimal(text):f}".replace(".", decimal_mark) if text else "" for text in texts.to_pylist()]
    found: list[str] = texts.fill_null("").to_pylist()
    return found
