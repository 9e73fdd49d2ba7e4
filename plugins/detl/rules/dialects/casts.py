"""CAST and CONVERT as T-SQL, Oracle and MySQL mean them."""

from sqlglot import exp

from detl.errors import ExpressionError
from detl.rules.dialects.functions import as_string, by_pattern
from detl.rules.dialects.texts import BINARY
from detl.rules.dialects.values import DATE, FRACTION, NUMBERS, TEXT, TIME, WHOLE, Value

_STYLES = {
    "23": "YYYY-MM-DD",
    "101": "MM/DD/YYYY",
    "102": "YYYY.MM.DD",
    "103": "DD/MM/YYYY",
    "104": "DD.MM.YYYY",
    "111": "YYYY/MM/DD",
    "112": "YYYYMMDD",
    "120": "YYYY-MM-DD HH24:MI:SS",
}
_DIGITS = {"tsql": "18", "mysql": "10"}  # of a DECIMAL that states none


def cast(value: Value, to: exp.DataType, dialect: str, style: Value | None = None) -> Value:
    name, sizes = to.this.name, [each.name.lower() for each in to.expressions]
    is_text = name in ("VARCHAR", "NVARCHAR", "TEXT") or (name, dialect) == ("CHAR", "mysql")
    is_time = name in ("DATE", "DATETIME", "DATETIME2") or (name, dialect) == ("TIMESTAMP", "oracle")
    if style:
        if style.literal not in _STYLES or value.kind in NUMBERS or not (is_text or is_time):
            raise ExpressionError(f"the styles that can be translated are these, for dates: {', '.join(_STYLES)}.")
        if value.kind != (TEXT if is_text else TIME):
            value = by_pattern(value, _STYLES[style.literal], TEXT if is_text else DATE)
    if is_text:
        length = sizes[0] if sizes else "30" if dialect == "tsql" and name != "TEXT" else "max"
        text = as_string(value, dialect)
        return Value(
            text if length == "max" else f"left({text}, {length})",
            TEXT,
            collation=value.collation if dialect == "tsql" else "",
        )
    if (name, dialect, sizes) == ("BINARY", "mysql", []):
        return Value(as_string(value, dialect), TEXT, collation=BINARY)
    if is_time and not sizes:
        if name == "DATE" and (dialect != "oracle" or value.kind == DATE):  # Oracle's DATE has a time
            return Value(f"{value.sql}::date", DATE)
        return Value(f"{value.sql}::timestamp", TIME)
    if name in ("INT", "BIGINT", "SMALLINT", "UTINYINT"):
        return Value(f"{_rounding(value, dialect)}({value.sql}::numeric)::bigint", WHOLE)
    if name == "DECIMAL":
        limits = ", ".join(sizes) or _DIGITS.get(dialect)
        return Value(f"{value.sql}::numeric{f'({limits})' if limits else ''}", FRACTION)
    if name == "DOUBLE" or (name, dialect, sizes) == ("FLOAT", "tsql", []):
        return Value(f"{value.sql}::float8", FRACTION)
    raise ExpressionError(f"a cast to {to.sql(dialect)} has no exact counterpart in PostgreSQL.")


def _rounding(value: Value, dialect: str) -> str:
    if dialect == "mysql" and not value.kind:
        raise ExpressionError("MySQL rounds a number but cuts a text, and this may be either. Use ROUND or FLOOR.")
    return "trunc" if dialect == "tsql" or (dialect, value.kind) == ("mysql", TEXT) else "round"
