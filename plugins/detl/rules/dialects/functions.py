"""The functions of T-SQL, Oracle and MySQL that have an exact counterpart in PostgreSQL.

sqlglot would pass on most of them by name, but namesakes differ: in NULLs, trailing spaces, rounding and what a
difference of dates counts. So each is spelled out here, and any other is refused.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from detl.errors import ExpressionError
from detl.rules.dialects import texts
from detl.rules.dialects.values import DATE, FRACTION, NUMBER, NUMBERS, OTHER, TEXT, TIME, WHOLE, Value, kind_of
from detl.rules.sql.translation import OWN_FUNCTIONS

SAME = "that of its arguments"
TODAY, NOW = ("current_date", DATE), ("current_date::timestamp", TIME)

# By "name/number of arguments", or "name/*": a template with the kind of its result, or a function that builds it.
# In a template, `{0}::text` stands for the dialect's own way of writing that argument as text.
Functions = Mapping[str, tuple[str, str] | Callable[..., Value]]


def as_string(value: Value, dialect: str) -> str:
    if value.kind in {"tsql": (TIME,), "oracle": (DATE, TIME)}.get(dialect, ()):
        way = "CONVERT with a style" if dialect == "tsql" else "TO_CHAR with a format"
        raise ExpressionError(f"as text, a date depends on the server's language. Use {way}.")
    if dialect == "oracle" and value.kind in (FRACTION, NUMBER):  # 0.50 is .5
        return f"regexp_replace(trim_scale({value.sql}::numeric)::text, '^(-?)0[.]', '\\1.')"
    return value.sql if value.kind == TEXT else f"{value.sql}::text"


def _text(value: Value, dialect: str) -> Value:
    return replace(value, sql=as_string(value, dialect), kind=TEXT)


def own_kind(name: str) -> str:
    """Of the result of one of detl's functions."""
    return WHOLE if "concept" in name else TEXT if name in ("pseudonym", "zip3") else OTHER


def called(name: str, values: list[Value], dialect: str) -> Value:
    each = ", ".join(value.sql for value in values)
    if name in OWN_FUNCTIONS:
        return Value(f"{name}({each})", own_kind(name))
    entry = FUNCTIONS[dialect].get(f"{name}/{len(values)}") or (values and FUNCTIONS[dialect].get(f"{name}/*"))
    if not entry:
        raise ExpressionError(f"{name.upper()} with these arguments has no exact counterpart in PostgreSQL.")
    if callable(entry):
        return entry(*values)

    def argument(match: re.Match[str]) -> str:
        if match[1] == "all":
            return each
        return as_string(values[int(match[1])], dialect) if match[2] else values[int(match[1])].sql

    template, kind = entry
    return Value(re.sub(r"\{(\w+)\}(::text)?", argument, template), kind_of(*values) if kind == SAME else kind)


def by_pattern(value: Value, pattern: str, kind: str) -> Value:
    """Writes a date in a PostgreSQL pattern if `kind` is TEXT, else reads one."""
    if kind == TEXT:
        return Value(f"to_char({value.sql}::timestamp, '{pattern}')", TEXT)
    if "HH" in pattern:
        return Value(f"to_timestamp({value.sql}::text, '{pattern}')::timestamp", TIME)
    return Value(f"to_date({value.sql}::text, '{pattern}')", DATE)


def _formatted(parts: Mapping[str, str], kind: str, fold: Callable[[str], str] = str) -> Callable[..., Value]:
    def build(value: Value, format_: Value) -> Value:
        text, part = fold(format_.literal or "?"), "|".join(parts)
        if not re.fullmatch(f"(?:(?:{part})[-/.,: ]*)+", text) or (kind == TEXT and value.kind in NUMBERS):
            raise ExpressionError(f"a format is a literal for a date, made of {', '.join(parts)} and separators.")
        pattern = re.sub(part, lambda match: parts[match[0]], text)
        if kind != TEXT and not all(each in pattern for each in ("YYYY", "MM", "DD")):
            raise ExpressionError("a format that reads a date needs a year, a month and a day.")
        return by_pattern(value, pattern, kind)

    return build


_ORACLE_PARTS = {part: part for part in ("YYYY", "MM", "DD", "HH24", "MI", "SS")}
_MYSQL_PARTS = dict(zip(("%Y", "%m", "%d", "%H", "%i", "%s"), _ORACLE_PARTS, strict=True))
_TSQL_PARTS = dict(zip(("yyyy", "MM", "dd", "HH", "mm", "ss"), _ORACLE_PARTS, strict=True))
_UNITS = {
    spelling: spellings.split()[0]
    for spellings in ("year yy yyyy", "month mm m", "day dd d", "hour hh", "minute mi n", "second ss s")
    for spelling in spellings.split()
}
_SECONDS = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}


def unit(value: Value) -> str:
    if (name := value.sql.strip("'").lower()) not in _UNITS:
        raise ExpressionError(f"the units that can be translated are {', '.join(dict.fromkeys(_UNITS.values()))}.")
    return _UNITS[name]


def _part(name: str, value: str) -> str:
    return f"floor(extract({name} FROM {value}::timestamp))::integer"


def _as_given(when: Value, timestamp: str) -> Value:
    return Value(f"{timestamp}::date", DATE) if when.kind == DATE else Value(timestamp, TIME)


def _dateadd(part: Value, count: Value, when: Value) -> Value:
    return _as_given(when, f"({when.sql}::timestamp + trunc({count.sql}::numeric) * interval '1 {unit(part)}')")


def _add_months(when: Value, count: Value) -> Value:
    """In Oracle a month's last day stays one."""
    shift = f"(extract(day FROM {when.sql}::date + 1) = 1)::integer * interval '1 day'"
    return _as_given(
        when, f"({when.sql}::timestamp + {shift} + trunc({count.sql}::numeric) * interval '1 month' - {shift})"
    )


def moved(when: Value, sign: str, interval: Value) -> Value:
    if not interval.sql.startswith("(interval"):
        raise ExpressionError("expected INTERVAL, a number and a unit.")
    sql = f"({when.sql}::timestamp {sign} {interval.sql})"
    return _as_given(when, sql) if interval.literal in ("year", "month", "day") else Value(sql, TIME)


def _typed(template: str) -> Callable[..., Value]:
    """T-SQL gives the argument's type, which decides how the result divides."""

    def build(*values: Value) -> Value:
        sql, kind = template.format(*(value.sql for value in values)), values[0].kind
        return Value(f"{sql}::bigint", WHOLE) if kind == WHOLE else Value(sql, kind if kind == FRACTION else NUMBER)

    return build


def _datediff(part: Value, start: Value, end: Value) -> Value:
    """T-SQL counts the boundaries that are crossed."""

    def position(value: Value) -> str:
        if (name := unit(part)) in _SECONDS:
            return f"floor(extract(epoch FROM {value.sql}::timestamp) / {_SECONDS[name]})::bigint"
        year = _part("year", value.sql)
        return year if name == "year" else f"({year} * 12 + {_part('month', value.sql)})"

    return Value(f"({position(end)} - {position(start)})", WHOLE)


def _timestampdiff(part: Value, start: Value, end: Value) -> Value:
    """MySQL counts whole units."""
    ends = (f"{end.sql}::timestamp", f"{start.sql}::timestamp")
    if (name := unit(part)) in _SECONDS:
        return Value(f"trunc(extract(epoch FROM {' - '.join(ends)}) / {_SECONDS[name]})::bigint", NUMBER)
    years, months = (f"extract({each} FROM age({', '.join(ends)}))" for each in ("year", "month"))
    return Value(f"({years if name == 'year' else f'{years} * 12 + {months}'})::integer", NUMBER)


def _if(condition: Value, then: Value, otherwise: Value) -> Value:
    return Value(f"CASE WHEN {condition.sql} THEN {then.sql} ELSE {otherwise.sql} END", kind_of(then, otherwise))


def _decode(value: Value, *rest: Value) -> Value:
    if len(rest) < 2:
        raise ExpressionError("DECODE takes a value, and pairs of a match and its result.")
    pairs = zip(rest[::2], rest[1::2], strict=False)
    cases = " ".join(f"WHEN {value.sql} IS NOT DISTINCT FROM {when.sql} THEN {then.sql}" for when, then in pairs)
    return Value(f"CASE {cases} ELSE {rest[-1].sql if len(rest) % 2 else 'NULL'} END", kind_of(*rest[1::2], rest[-1]))


def _extreme(name: str, dialect: str, *values: Value) -> Value:
    """NULL if any argument is; PostgreSQL's function would pass over it."""
    each, ranked = ", ".join(value.sql for value in values), texts.ranked(values, dialect)
    chosen = f"({name}({', '.join(ranked)}))[2]" if ranked else f"{name}({each})"
    return Value(f"CASE WHEN num_nulls({each}) = 0 THEN {chosen} END", kind_of(*values))


def _position(dialect: str, text: Value, part: Value) -> Value:
    found = f"strpos({', '.join(texts.searched([_text(text, dialect), _text(part, dialect)], dialect))})"
    if dialect == "tsql":
        return Value(f"({found} * sign(length({as_string(part, dialect)}))::integer)", WHOLE)
    return Value(found, NUMBER)


def _of_all(dialect: str) -> Functions:
    return {
        "coalesce/*": ("coalesce({all})", SAME),
        "trim/1": ("btrim({0}::text)", TEXT),
        "ltrim/1": ("ltrim({0}::text)", TEXT),
        "rtrim/1": ("rtrim({0}::text)", TEXT),
        "replace/3": ("replace({0}::text, {1}::text, {2}::text)", TEXT),
        "abs/1": ("abs({0})", SAME),
        "nullif/2": partial(texts.nullif, dialect=dialect),
        "upper/1": lambda value: texts.in_case("upper", _text(value, dialect)),
        "lower/1": lambda value: texts.in_case("lower", _text(value, dialect)),
    }


def _of_oracle_and_mysql(dialect: str) -> Functions:
    return {
        "floor/1": ("floor({0}::numeric)", NUMBER),
        "round/1": ("round({0}::numeric)", NUMBER),
        "round/2": ("round({0}::numeric, {1}::integer)", NUMBER),
        "ceil/1": ("ceil({0}::numeric)", NUMBER),
        "lpad/3": ("lpad({0}::text, {1}::integer, {2}::text)", TEXT),
        "rpad/3": ("rpad({0}::text, {1}::integer, {2}::text)", TEXT),
        "instr/2": partial(_position, dialect),
        **{f"{name}/*": partial(_extreme, name, dialect) for name in ("greatest", "least")},
    }


def _trunc(value: Value) -> Value:
    if value.kind in (DATE, TIME):
        return Value(f"{value.sql}::date", DATE)
    return Value(f"trunc({value.sql}::numeric)", NUMBER)


def _substring(name: str, forwards: str) -> Functions:
    """A negative position counts from the end."""
    tail = (
        f"CASE WHEN {forwards} THEN substr({{0}}::text, greatest({{1}}, 1)::integer) "
        "WHEN -{1} BETWEEN 1 AND length({0}::text) THEN right({0}::text, -{1}::integer) "
        "ELSE left({0}::text, 0 * {1}::integer) END"
    )
    return {f"{name}/2": (tail, TEXT), f"{name}/3": (f"left({tail}, {_LENGTH.format('{2}')})", TEXT)}


_MONTH_END = "(date_trunc('month', {0}::timestamp) + interval '1 month - 1 day')::date"
_LENGTH = "(({0} + abs({0})) / 2)::integer"  # not below 0, and NULL for NULL
_DATE_PARTS: Functions = {f"{name}/1": (_part(name, "{0}"), WHOLE) for name in ("year", "month", "day")}
_SIDES: Functions = {f"{name}/2": (f"{name}({{0}}::text, {_LENGTH.format('{1}')})", TEXT) for name in ("left", "right")}

FUNCTIONS: Mapping[str, Functions] = {
    "tsql": {
        **_of_all("tsql"),
        **_DATE_PARTS,
        **_SIDES,
        "floor/1": _typed("floor({0}::numeric)"),
        "ceiling/1": _typed("ceil({0}::numeric)"),
        "round/2": _typed("round({0}::numeric, {1}::integer)"),
        "isnull/2": ("coalesce({0}, {1})", SAME),
        "iif/3": _if,
        "len/1": ("length(rtrim({0}::text))", WHOLE),
        "substring/3": ("substr({0}::text, {1}::integer, {2}::integer)", TEXT),
        "charindex/2": lambda part, text: _position("tsql", text, part),
        "replace/3": lambda *values: texts.tsql_replace(*(_text(value, "tsql") for value in values)),
        "getdate/0": NOW,
        "concat/*": lambda *values: Value(f"concat({', '.join(as_string(v, 'tsql') for v in values)})", TEXT),
        "datepart/2": lambda part, when: Value(_part(unit(part), when.sql), WHOLE),
        "dateadd/3": _dateadd,
        "datediff/3": _datediff,
        "datefromparts/3": ("make_date({0}::integer, {1}::integer, {2}::integer)", DATE),
        "eomonth/1": (_MONTH_END, DATE),
        "format/2": _formatted(_TSQL_PARTS, TEXT),
    },
    "oracle": {
        **_of_all("oracle"),
        **_of_oracle_and_mysql("oracle"),
        "nvl/2": ("coalesce({0}, {1})", SAME),
        "nvl2/3": lambda value, then, otherwise: _if(Value(f"{value.sql} IS NOT NULL"), then, otherwise),
        "decode/*": _decode,
        "length/1": ("length({0}::text)", NUMBER),
        **_substring("substr", "{1} >= 0"),
        "replace/2": ("replace({0}::text, coalesce({1}::text, ''), '')", TEXT),
        "replace/3": ("replace({0}::text, coalesce({1}::text, ''), coalesce({2}::text, ''))", TEXT),
        "concat/2": lambda a, b: Value(f"concat({as_string(a, 'oracle')}, {as_string(b, 'oracle')})", TEXT),
        "mod/2": ("CASE WHEN {1} = 0 THEN {0} ELSE mod({0}, nullif({1}, 0)) END", NUMBER),
        "trunc/1": _trunc,
        "to_number/1": ("{0}::numeric", NUMBER),
        "to_char/1": lambda value: Value(as_string(value, "oracle"), TEXT),
        "to_char/2": _formatted(_ORACLE_PARTS, TEXT, str.upper),
        "to_date/2": _formatted(_ORACLE_PARTS, DATE, str.upper),
        "last_day/1": lambda when: _as_given(when, f"({_MONTH_END.format(when.sql)} + {when.sql}::timestamp::time)"),
        "add_months/2": _add_months,
    },
    "mysql": {
        **_of_all("mysql"),
        **_DATE_PARTS,
        **_SIDES,
        **_of_oracle_and_mysql("mysql"),
        "curdate/0": TODAY,
        "now/0": NOW,
        "ifnull/2": ("coalesce({0}, {1})", SAME),
        "if/3": _if,
        "length/1": ("octet_length({0}::text)", NUMBER),
        "char_length/1": ("length({0}::text)", NUMBER),
        **_substring("substr", "{1} > 0"),
        **_substring("substring", "{1} > 0"),
        "locate/2": lambda part, text: _position("mysql", text, part),
        "concat/*": lambda *values: Value(f"({' || '.join(as_string(v, 'mysql') for v in values)})", TEXT),
        "concat_ws/*": ("concat_ws({all})", TEXT),
        "ceiling/1": ("ceil({0}::numeric)", NUMBER),
        "mod/2": ("mod({0}, nullif({1}, 0))", NUMBER),
        "last_day/1": (_MONTH_END, DATE),
        "date/1": ("{0}::date", DATE),
        "date_add/2": lambda when, interval: moved(when, "+", interval),
        "date_sub/2": lambda when, interval: moved(when, "-", interval),
        "datediff/2": ("({0}::date - {1}::date)", NUMBER),
        "timestampdiff/3": _timestampdiff,
        "date_format/2": _formatted(_MYSQL_PARTS, TEXT),
        "str_to_date/2": _formatted(_MYSQL_PARTS, DATE),
    },
}
