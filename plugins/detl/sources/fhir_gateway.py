"""The source `fhir-gateway`: the `resources` table of miracum's FHIR Gateway, which is only ever read."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

import psycopg
from msgspec import structs

from detl.database import Db, described, is_passing, open_connection
from detl.errors import DetlError, PassingError
from detl.fhir.bundles import Entry, Fault
from detl.fhir.json_text import NotJson, decode
from detl.sources.fhir_remote import PART_SIZE, Reading, RemoteSource
from detl.sql import fingerprint, ident, template
from detl.warehouse.intake import Intake

# A row carries the time at which its transaction began, however late that commits.
_CLOCK = """
SELECT least(now(), min(xact_start)) FROM pg_stat_activity
WHERE datname = current_database() AND backend_type = 'client backend'
"""
# Timestamps without a zone repeat an hour in autumn, so a bound near that time takes the wider reading.
_LOCAL = "SELECT {}(%(at)s AT TIME ZONE %(zone)s, ((%(at)s + %(step)s) AT TIME ZONE %(zone)s) - %(step)s)"


class FhirGateway(RemoteSource):
    def clock(self) -> datetime:
        with self._gateway() as gateway, _errors():
            now: datetime = gateway.value(_CLOCK)
            return now

    def probe(self) -> str:
        with self._gateway() as gateway, _errors():
            gateway.run(f"SELECT FROM {ident(*self.partner.source.table.split('.'))} LIMIT 1")
        return "the gateway's table can be read"

    def extract(self, intake: Intake) -> None:
        with self._gateway() as gateway:
            info, table = gateway.connection.info, self.partner.source.table
            # The port is left out, since a tunnel's may differ from day to day.
            reading = Reading(self, intake, fingerprint(info.host, info.dbname, table), backstop_is_full=True)
            with _errors():
                span = (
                    self._local(gateway, reading.begin, "least", 2),
                    self._local(gateway, reading.end, "greatest", -2),
                )
            query = template("gateway_rows", table=ident(*table.split(".")), limit=PART_SIZE)
            while rows := _fetch(gateway, query, [intake.feed.name, reading.cursor.get("id", -1), *span]):
                reading.cursor["id"] = rows[-1].id
                reading.store(table, (entry for row in rows for entry in _entries(intake.feed.name, row)))
        reading.finish(is_complete=reading.is_complete, was_checked=not reading.begin)

    @contextmanager
    def _gateway(self) -> Iterator[Db]:
        source = self.partner.source
        with open_connection(source.url or self.connection.postgres_url(), "The gateway's database") as connection:
            with _errors():
                connection.execute("SET default_transaction_read_only = on; SET DateStyle = 'ISO'")
            yield Db(connection)

    def _local(self, gateway: Db, when: datetime | None, wider: str, hours: int) -> datetime | None:
        zone = self.partner.source.timezone or gateway.value("SHOW TimeZone")
        values = {"at": when, "zone": zone, "step": timedelta(hours=hours)}
        found = when and gateway.connection.execute(_LOCAL.format(wider), values).fetchone()
        return found[0] if found else None


@contextmanager
def _errors() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        kind = PassingError if is_passing(error) else DetlError
        raise kind(f"The gateway's database cannot be read: {described(error)}.") from None


def _fetch(gateway: Db, query: str, params: list[Any]) -> list[Any]:
    with _errors():
        return gateway.all(query, params)


def _entries(type_: str, row: Any) -> list[Entry | Fault]:
    """Without a time: the table holds one version of a resource, so the one read last is the right one."""
    gone = Entry(row.id, None, type_, row.fhir_id, None, None, None)
    if row.is_deleted:
        return [gone]
    try:
        resource = decode(row.data or "null")
    except NotJson:
        resource = None
    if type(resource) is not dict or resource.get("resourceType") != type_:
        return [Fault(row.id, None, f"the row's data is not a {type_}"), gone]
    return [structs.replace(gone, resource={**resource, "id": row.fhir_id})]
