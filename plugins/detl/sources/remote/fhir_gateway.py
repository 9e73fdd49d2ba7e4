"""The source `fhir-gateway`: the `resources` table of miracum's FHIR Gateway, which is only ever read."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

import psycopg
from msgspec import structs
from pydantic import Field

from detl.db.session import Db, described, is_passing, open_connection, require_session
from detl.db.sql import fingerprint, ident, template
from detl.engine.extract.intake import Intake
from detl.errors import DetlError, PassingError
from detl.fhir.bundles import Entry, Fault
from detl.fhir.json_text import NotJson, decode
from detl.project.yaml_files import Zone
from detl.sources.base import Source
from detl.sources.remote.fhir_remote import PART_SIZE, Reading, RemoteSettings, RemoteSource

# A row carries the time at which its transaction began, however late that commits.
_CLOCK = """
SELECT least(now(), min(xact_start)) FROM pg_stat_activity
WHERE datname = current_database() AND backend_type = 'client backend'
"""
# A row's time is in its writer's zone, which nothing records. So a span is widened by all that zones can differ.
_WEST, _EAST = timedelta(hours=-12), timedelta(hours=14)
# Transaction ids then tell which of those rows were read before. A view has none, and they may start anew with a
# restored or another server, so they count only for one table and until the server restarts.
_HORIZON = """
SELECT concat_ws(' ', oid, extract(epoch FROM pg_postmaster_start_time())) AS era,
       txid_snapshot_xmin(txid_current_snapshot()) AS oldest_open
FROM pg_class WHERE oid = to_regclass(%s) AND relkind IN ('r', 'p') AND has_table_privilege(oid, 'SELECT')
"""
_COMPARABLE = 2**30  # transactions; a row keeps only 32 bits of the id


class GatewaySettings(RemoteSettings):
    table: str = Field(default="resources", pattern=r"^[\w$]+(\.[\w$]+)?$")
    timezone: Zone | None = None

    def source_class(self) -> type[Source]:
        return FhirGateway


class FhirGateway(RemoteSource):
    settings: GatewaySettings

    def clock(self) -> datetime:
        with self._gateway() as gateway, _errors():
            now: datetime = gateway.value(_CLOCK)
            return now

    def probe(self) -> str:
        with self._gateway() as gateway, _errors():
            gateway.run(f"SELECT FROM {ident(*self.settings.table.split('.'))} LIMIT 1")
        return "the gateway's table can be read"

    def read(self, intake: Intake) -> None:
        with self._gateway() as gateway:
            info, table = gateway.connection.info, self.settings.table
            # The port is left out, since a tunnel's may differ from day to day.
            reading = Reading(self, intake, fingerprint(info.host, info.dbname, table), backstop_is_full=True)
            name = ident(*table.split("."))
            with _errors():
                found = gateway.one(_HORIZON, [name])
            horizon = found and {**found._asdict(), "time": reading.run.window.source_time.isoformat()}
            # It must be from before the first row was read.
            reading.cursor.setdefault("horizon", None if "id" in reading.cursor else horizon)
            span = _stamp(reading.begin, _WEST), _stamp(reading.end, _EAST)
            query = template(
                "sources/gateway_rows", table=name, limit=PART_SIZE, is_unread=self._is_unread(reading, horizon)
            )
            fetch = _errors()(gateway.all)
            while rows := fetch(query, [intake.feed.name, reading.cursor.get("id", -1), *span]):
                reading.cursor["id"] = rows[-1].id
                reading.store(table, (entry for row in rows for entry in _entries(intake.feed.name, row)))
        remembered = {} if reading.run.window.was_given else {"horizon": reading.cursor["horizon"]}
        reading.finish(is_complete=reading.is_complete, was_checked=not reading.begin, **remembered)

    def _is_unread(self, reading: Reading, horizon: dict[str, Any] | None) -> str:
        """A condition on rows. Whoever gives a span, or sets the watermark back, wants its rows again."""
        last, overlap = reading.intake.memory.get("horizon"), self.overlap
        if (
            not (last and horizon and reading.begin)
            or reading.run.window.was_given
            or reading.begin + overlap < datetime.fromisoformat(last["time"])
            or last["era"] != horizon["era"]
            or not 0 <= horizon["oldest_open"] - last["oldest_open"] < _COMPARABLE
        ):
            return "true"
        return f"age(xmin) <= age('{last['oldest_open'] % 2**32}'::xid)"

    @contextmanager
    def _gateway(self) -> Iterator[Db]:
        url, which = self.settings.url or self.connection.postgres_url(), "The gateway's database"
        with open_connection(url, which) as connection:
            with _errors():
                require_session(connection, url, which)
                connection.execute(
                    "SET default_transaction_read_only = on; SET DateStyle = 'ISO'; SET TimeZone = 'UTC'"
                )
            yield Db(connection)


def _stamp(when: datetime | None, offset: timedelta) -> datetime | None:
    return when and when.astimezone(UTC).replace(tzinfo=None) + offset


@contextmanager
def _errors() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        kind = PassingError if is_passing(error) else DetlError
        raise kind(f"The gateway's database cannot be read: {described(error)}.") from None


def _entries(type_: str, row: Any) -> list[Entry | Fault]:
    """Without a time: the table holds one version of a resource, so the one read last is the right one."""
    gone = Entry(row.id, None, type_, row.fhir_id)
    if row.is_deleted:
        return [gone]
    try:
        resource = decode(row.data or "null")
    except NotJson:
        resource = None
    if type(resource) is not dict or resource.get("resourceType") != type_:
        return [Fault(row.id, None, f"the row's data is not a {type_}"), gone]
    return [structs.replace(gone, resource={**resource, "id": row.fhir_id})]
