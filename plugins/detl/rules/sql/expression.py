"""An author's SQL text. It is parsed to analyse it and changed only by splicing, so the rest stays verbatim."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from detl.errors import ExpressionError

logging.getLogger("sqlglot").setLevel(logging.ERROR)

NAME = r'(?:[^\W\d][\w$]*|"[^"]+")'
TOO_DEEP = "an expression is nested or chained too deeply. Use IN or a lookup table for a long list."
_OPENING = (TokenType.L_PAREN, TokenType.L_BRACKET)
_CLOSING = (TokenType.R_PAREN, TokenType.R_BRACKET)
_QUOTED = (TokenType.STRING, TokenType.IDENTIFIER, TokenType.HEREDOC_STRING, TokenType.BYTE_STRING)
_CLOCK_WORDS = {"current_time", "current_timestamp", "localtime", "localtimestamp", "tablesample"}
_VOLATILE = {
    *("now", "clock_timestamp", "statement_timestamp", "transaction_timestamp", "timeofday"),
    *("random", "random_normal", "gen_random_uuid", "uuidv4", "uuidv7", "uuid_generate_v1", "uuid_generate_v4"),
    *("nextval", "currval", "setval", "array_shuffle", "array_sample"),
}
_CLOCK_LITERALS = {"now", "today", "tomorrow", "yesterday"}
_DIRECTION = re.compile(r"(.*?)(?:\s+(asc|desc))?(?:\s+nulls\s+(first|last))?", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Call:
    name: str
    start: int
    end: int
    arguments: tuple[str, ...]
    in_query: bool  # inside a SELECT of the author's


@dataclass(frozen=True)
class Edit:
    start: int
    end: int
    text: str


@lru_cache(maxsize=8192)
def tokens(text: str, dialect: str = "postgres") -> tuple[Token, ...]:
    try:
        found = tuple(sqlglot.tokenize(text, read=dialect))
    except SqlglotError as error:
        if isinstance(error.__cause__, RecursionError):
            raise ExpressionError(TOO_DEEP) from None
        hint = " A spreadsheet swallows a ' at the start of a cell: type two." if text.endswith("'") else ""
        raise ExpressionError(f"a quote or comment is not closed.{hint}") from None
    depth = 0
    for token in found:
        depth += (token.token_type in _OPENING) - (token.token_type in _CLOSING)
        if depth < 0:
            break
    if depth:
        raise ExpressionError("the brackets do not match.")
    return found


def parsed_or_none(text: str, prefix: str) -> exp.Expr | None:
    try:
        return parsed(text, prefix)
    except ExpressionError:
        return None


def trimmed(text: str, dialect: str = "postgres") -> str:
    """Without a closing comment or semicolon, which would swallow what follows."""
    found = list(tokens(text, dialect))
    while found and found[-1].token_type == TokenType.SEMICOLON:
        found.pop()
    if any(token.token_type == TokenType.SEMICOLON for token in found):
        raise ExpressionError("a cell holds one expression, but this one has a semicolon.")
    if not found:
        raise ExpressionError("an expression is missing.")
    return text[: found[-1].end + 1].strip()


def split(text: str, dialect: str = "postgres") -> list[str]:
    """The items of a comma-separated list."""
    items, start, depth = [], 0, 0
    for token in tokens(text, dialect):
        depth += (token.token_type in _OPENING) - (token.token_type in _CLOSING)
        if token.token_type == TokenType.COMMA and not depth:
            items.append(trimmed(text[start : token.start], dialect))
            start = token.end + 1
    return [*items, trimmed(text[start:], dialect)]


def ordering(item: str) -> tuple[str, str]:
    """An item of an ORDER row as its expression and its direction."""
    match = _DIRECTION.fullmatch(item)
    assert match
    return match[1], f"{match[2] or 'ASC'} NULLS {match[3] or 'LAST'}".upper()


def calls(text: str, names: Collection[str]) -> Iterator[Call]:
    """The outermost calls of these functions."""
    found = tokens(text)
    queries = [False]  # per open bracket
    index = 0
    while index < len(found):
        token = found[index]
        if _is_call(found, index) and token.text.lower() in names:
            close = _closing(found, index + 1)
            inside = text[found[index + 1].end + 1 : found[close].start]
            arguments = tuple(split(inside)) if inside.strip() else ()
            yield Call(token.text.lower(), token.start, found[close].end + 1, arguments, any(queries))
            index = close
        elif token.token_type in _OPENING:
            queries.append(False)
        elif token.token_type in _CLOSING:
            queries.pop()
        elif token.token_type == TokenType.SELECT:
            queries[-1] = True
        index += 1


def whole_call(text: str, *names: str) -> Call | None:
    """The call, if the text is nothing but a call of one of these functions."""
    return next((call for call in calls(text, names) if (call.start, call.end) == (0, len(text))), None)


def spliced(text: str, edits: Iterable[Edit]) -> str:
    for edit in sorted(edits, key=lambda edit: -edit.start):
        text = text[: edit.start] + edit.text + text[edit.end :]
    return text


@lru_cache(maxsize=8192)
def parsed(text: str, prefix: str = "SELECT ") -> exp.Expr | None:
    """The tree of `prefix + text`. None where sqlglot does not know the syntax and PostgreSQL is left to judge it."""
    try:
        tree = sqlglot.parse_one(prefix + text, read="postgres")
    except (SqlglotError, RecursionError) as error:
        if prefix == "SELECT " and not any(
            token.token_type in (TokenType.SELECT, TokenType.OVER) for token in tokens(text)
        ):
            return None  # It can read no other row, so nothing depends on its tree.
        near = error.errors[0]["highlight"] if isinstance(error, ParseError) and error.errors else ""
        raise ExpressionError(f'syntax error near "{near}".' if near else "syntax error.") from None
    if any(dot.error_messages() for dot in tree.find_all(exp.Dot)):  # after LATERAL, sqlglot lets a side be missing
        raise ExpressionError('syntax error near ".".')
    return tree


def with_extract_date(text: str) -> str:
    """For a rule, today is the day of the extract."""
    found = tokens(text)
    today = (
        token for index, token in enumerate(found) if token.text.lower() == "current_date" and _is_bare(found, index)
    )
    return spliced(text, (Edit(token.start, token.end + 1, "extract_date()") for token in today))


def called(text: str) -> Iterator[Token]:
    """The words that a bracket follows."""
    found = tokens(text)
    return (token for index, token in enumerate(found) if _is_call(found, index, qualified=True))


def refuse_volatile(text: str, what: str = "rule") -> None:
    """Its rows must depend on the data alone."""
    found = tokens(text)
    for index, token in enumerate(found):
        word = token.text.lower()
        if token.token_type == TokenType.STRING:
            volatile = word.strip() in _CLOCK_LITERALS and _is_cast_to_time(found, index)
        elif _is_call(found, index, qualified=True) and word in _VOLATILE:
            volatile = True
        else:
            volatile = word in _CLOCK_WORDS and _is_bare(found, index)
        if volatile:
            advice = f"A {what} may depend on the data alone, and on extract_date()."
            raise ExpressionError(f"{word} gives another result each time. {advice}", token.line)
    for call in calls(text, ("age",)):
        if len(call.arguments) == 1:
            raise ExpressionError("age() with one argument counts from today. Give it a second date from the data.")


def _is_cast_to_time(found: tuple[Token, ...], index: int) -> bool:
    near = [*found[max(index - 1, 0) : index], *found[index + 2 : index + 3]]
    return any(token.token_type not in _QUOTED and token.text.lower().startswith(("date", "time")) for token in near)


def _is_bare(found: tuple[Token, ...], index: int) -> bool:
    return found[index].token_type not in _QUOTED and not (index and found[index - 1].token_type == TokenType.DOT)


def _is_call(found: tuple[Token, ...], index: int, qualified: bool = False) -> bool:
    opens = index + 1 < len(found) and found[index + 1].token_type == TokenType.L_PAREN
    return opens and (qualified or _is_bare(found, index))


def _closing(found: tuple[Token, ...], opening: int) -> int:
    depth = 0
    for index in range(opening, len(found)):
        depth += (found[index].token_type in _OPENING) - (found[index].token_type in _CLOSING)
        if not depth:
            return index
    raise ExpressionError("the brackets do not match.")
