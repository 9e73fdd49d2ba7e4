"""A session with the warehouse, and its errors in words that hold no patient's data."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any, TypeVar

import psycopg
from psycopg.pq import TransactionStatus
from psycopg.rows import class_row, namedtuple_row

from detl.db.sql import ident, idents
from detl.errors import DetlError, PassingError
from detl.files.limits import TOO_WIDE

# A result must not depend on how the server or the role is configured.
_PINNED = """
SET TimeZone = 'UTC'; SET DateStyle = 'ISO, YMD'; SET IntervalStyle = 'postgres'; SET extra_float_digits = 1;
SET lc_numeric = 'C'; SET lc_time = 'C'; SET lc_monetary = 'C'; SET standard_conforming_strings = on;
SET search_path = public; SET default_transaction_isolation = 'read committed'; SET client_min_messages = error;
"""
# A rule's row costs far more to compute than the planner thinks, so a second core pays; and so do indexes on a day.
_TUNED = """
SET parallel_tuple_cost = 0.005; SET random_page_cost = 1.1;
SET jit = off; SET work_mem = '64MB'; SET temp_buffers = '64MB';
"""
# A machine that dies closes no connection. Without these, its locks or its task would wait for two hours.
_WATCHFUL = "SET tcp_keepalives_idle = 60; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 6;"
_KEEPALIVES: dict[str, Any] = {"keepalives_idle": 60, "keepalives_interval": 10, "keepalives_count": 6}
_QUICK_SAMPLE = "SET default_statistics_target = 10"
_PASSING = ("08", "40", "53", "55P03", "57", "58")
# In these classes of SQLSTATE the server's text names objects. In the others it may quote a value.
_TEXT_IS_SAFE = ("08", "0A", "25", "28", "2B", "3D", "3F", "42", "53", "55", "57", "58")
_OLDEST = 150000
_KEEP_SESSIONS = set[str]()  # the URLs of the pools that were found to

Params = Sequence[Any] | Mapping[str, Any] | None
Row = TypeVar("Row")


class Db:
    """Statements without parameters are sent as they are, so a rule's % and ? stay its own."""

    def __init__(self, connection: psycopg.Connection[Any], url: str = "") -> None:
        self.connection, self.url = connection, url
        self.closing = ExitStack()  # of what lasts as long as the session
        self.expects_few_rows = False
        self.reused: Counter[str] = Counter()  # by temporary table, the rows that it has taken since it was made

    @cached_property
    def helper(self) -> "Db":
        """A second session. It is kept, since a new one is slow until it has read the catalog."""
        return self.closing.enter_context(connect(self.url))

    @property
    def can_share(self) -> bool:
        """Whether another connection can be opened, and would see all that this one has done."""
        return bool(self.url) and self.connection.info.transaction_status == TransactionStatus.IDLE

    def run(self, statement: str, params: Params = None) -> int:
        return self.connection.execute(statement, params).rowcount

    def run_each(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        """Without waiting for the server in between."""
        with self.connection.cursor() as cursor:
            cursor.executemany(statement, rows)

    def all(self, statement: str, params: Params = None) -> list[Any]:
        return self.connection.execute(statement, params).fetchall()

    def one(self, statement: str, params: Params = None) -> Any:
        return self.connection.execute(statement, params).fetchone()

    def rows(self, kind: type[Row], statement: str, params: Params = None) -> list[Row]:
        """Each made from the columns, by their names."""
        with self.connection.cursor(row_factory=class_row(kind)) as cursor:
            return cursor.execute(statement, params).fetchall()

    def row(self, kind: type[Row], statement: str, params: Params = None) -> Row | None:
        return next(iter(self.rows(kind, statement, params)), None)

    def column(self, statement: str, params: Params = None) -> list[Any]:
        return [row[0] for row in self.all(statement, params)]

    def value(self, statement: str, params: Params = None) -> Any:
        row = self.one(statement, params)
        return None if row is None else row[0]

    def copy(self, table: str, rows: Iterable[Sequence[object]]) -> None:
        with self.connection.cursor() as cursor, cursor.copy(f"COPY {table} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    def transaction(self) -> AbstractContextManager[psycopg.Transaction]:
        return self.connection.transaction()

    def rolled_back(self) -> AbstractContextManager[psycopg.Transaction]:
        """A transaction that leaves nothing behind."""
        return self.connection.transaction(force_rollback=True)

    def run_one(self, statement: str) -> None:
        """The server refuses a text of several statements."""
        self.connection.execute(statement, binary=True)

    def objection(self, statement: str) -> psycopg.Error | None:
        """Tries one statement without ending the transaction. A fault that may pass is raised."""
        try:
            with self.transaction():
                self.run_one(statement)
        except psycopg.Error as error:
            if is_passing(error):
                raise
            return error
        return None

    def lock(self, name: str) -> None:
        """Exclude others who lock this name, until the transaction ends."""
        self.run("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [f"detl {name}"])

    @contextmanager
    def locked(self, name: str) -> Iterator[None]:
        """The same, across transactions."""
        self.run("SELECT pg_advisory_lock(hashtextextended(%s, 0))", [f"detl {name}"])
        try:
            yield
        finally:
            with suppress(psycopg.Error):  # a lost connection holds nothing
                self.run("SELECT pg_advisory_unlock(hashtextextended(%s, 0))", [f"detl {name}"])

    @contextmanager
    def for_few_rows(self) -> Iterator[None]:
        """In a transaction, around statements on a change. The planner underrates what a scan of wide rows costs."""
        self.run("SET LOCAL cpu_tuple_cost = 0.1")
        self.expects_few_rows = True
        try:
            yield
        finally:
            self.expects_few_rows = False
        self.run("SET LOCAL cpu_tuple_cost TO DEFAULT")

    def exists(self, table: str) -> bool:
        return not self.missing([table])

    def missing(self, tables: Iterable[str]) -> set[str]:
        return set(
            self.column("SELECT name FROM unnest(%s::text[]) AS name WHERE to_regclass(name) IS NULL", [[*tables]])
        )

    def has_schema(self, name: str) -> bool:
        return bool(self.value("SELECT to_regnamespace(%s)", [ident(name)]))

    def has_rows(self, table: str) -> bool:
        return bool(self.value(f"SELECT EXISTS (SELECT FROM {table})"))

    def filled(self, tables: Iterable[str]) -> list[str]:
        """Those that have been written to since they were made or truncated."""
        return self.column("SELECT name FROM unnest(%s::text[]) AS name WHERE pg_relation_size(name) > 0", [[*tables]])

    def analyze(self, table: str = "", columns: Sequence[str] = ()) -> None:
        """By default all tables. With the server's size of sample: a bare ANALYZE takes this session's smaller one."""
        self.run(
            f"SET default_statistics_target TO DEFAULT; ANALYZE (SKIP_LOCKED) {table} "
            f"{f'({idents(dict.fromkeys(columns))})' if columns else ''}; {_QUICK_SAMPLE}"
        )


@contextmanager
def connect(url: str) -> Iterator[Db]:
    """A database error that leaves this block becomes one of detl's."""
    with open_connection(url, "The database") as connection:
        if connection.info.server_version < _OLDEST or connection.info.parameter_status("server_encoding") != "UTF8":
            raise DetlError("detl needs PostgreSQL 15 or later, and a database with the encoding UTF8.")
        try:
            require_session(connection, url, "The database")
            connection.execute(_PINNED + _TUNED + _WATCHFUL + _QUICK_SAMPLE)
            with suppress(psycopg.errors.InvalidParameterValue):  # on a server under Windows
                connection.execute("SET client_connection_check_interval = '5s'")  # ends a killed task's statement
            db = Db(connection, url)
            with db.closing:
                yield db
        except psycopg.Error as error:
            raise translated(error) from None


def open_connection(url: str, which: str) -> psycopg.Connection[Any]:
    try:
        return psycopg.connect(
            url,
            autocommit=True,
            row_factory=namedtuple_row,
            prepare_threshold=None,
            client_encoding="UTF8",
            fallback_application_name="detl",
            connect_timeout=30,
            **_KEEPALIVES,
        )
    except psycopg.ProgrammingError:  # its text can hold the password
        raise DetlError(f"{which} has a malformed URL. Expected postgresql://user:password@host:port/name.") from None
    except psycopg.OperationalError as error:
        reason = str(error).splitlines()[0].rpartition("failed: ")[2].removeprefix("FATAL:").strip()
        if re.search("authentication|password|does not exist|pg_hba|permission denied", reason):
            raise DetlError(f"{which} refused the login: {reason}") from None
        reason = "its host name is unknown" if "resolve" in reason or "translate" in reason else reason
        raise PassingError(f"{which} cannot be reached: {reason}") from None


def require_session(connection: psycopg.Connection[Any], url: str, which: str) -> None:
    """Before any setting or lock, which a pool that shares connections by transaction would pass on to others.

    A pool gives its clients made-up process ids. If it also shares, two clients that take turns meet the same process.
    """
    process = "SELECT pg_backend_pid()"
    if url in _KEEP_SESSIONS or Db(connection).value(process) == connection.info.backend_pid:
        return
    with open_connection(url, which) as other:
        seen = {(n, Db((connection, other)[n]).value(process)) for n in (0, 0, 1, 1, 0, 1) * 2}
    if len(seen) > 2 or len({pid for _, pid in seen}) < 2:
        raise DetlError(
            f"{which} is behind a pool that shares connections between transactions, such as PgBouncer with "
            "pool_mode = transaction. detl needs each connection to itself, for its locks and settings. "
            "Connect to PostgreSQL directly, or give detl a pool with pool_mode = session."
        )
    _KEEP_SESSIONS.add(url)


def is_passing(error: psycopg.Error) -> bool:
    return error.sqlstate.startswith(_PASSING) if error.sqlstate else isinstance(error, psycopg.OperationalError)


def described(error: psycopg.Error) -> str:
    """An error with a position comes from reading the statement, before any row."""
    diag = error.diag
    if not error.sqlstate:
        return "the connection was lost" if is_passing(error) else "a value cannot be sent to the database"
    if diag.statement_position or error.sqlstate.startswith(_TEXT_IS_SAFE):
        return f"{diag.message_primary}" + (f". {diag.message_hint.rstrip('.')}" if diag.message_hint else "")
    return kind_of(error)


def kind_of(error: psycopg.Error) -> str:
    """Without the server's text."""
    diag = error.diag
    words = re.sub(r"(?<!^)(?=[A-Z])", " ", type(error).__name__).lower()
    where = {"table": diag.table_name, "column": diag.column_name, "constraint": diag.constraint_name}
    return ", ".join([words, *(f"{kind} {name}" for kind, name in where.items() if name), f"SQLSTATE {error.sqlstate}"])


def translated(error: psycopg.Error) -> DetlError:
    if is_passing(error):
        return PassingError(f"The database failed: {described(error)}. Nothing is lost: try again.")
    if error.sqlstate == "54011" or (error.diag.message_primary or "").startswith("row is too big"):
        return DetlError(f"A table has too many columns for PostgreSQL. {TOO_WIDE} `detl check` names it.")
    return DetlError(f"The database refused a statement: {described(error)}.")
