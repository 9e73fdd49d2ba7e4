"""WebAPI keeps the reports and cohorts that it has built, and reuses them until they are deleted."""

import psycopg

from detl.db.connections import Connections
from detl.db.session import Db, open_connection, translated
from detl.db.sql import ident
from detl.errors import DetlError, PassingError, suggestion
from detl.project.settings import Settings

_CACHES = ("achilles_cache", "cdm_cache", "generation_cache")
# ATLAS shows such a cohort as failed, with this message and without its counts or reports.
_OUTDATED = (
    "is_valid = false, person_count = NULL, record_count = NULL, "
    "fail_message = 'The CDM has been loaded since this cohort was generated. Generate it again.'"
)


def clear_cache(settings: Settings, connections: Connections, *, has_changed: bool = True) -> None:
    """`has_changed`: the CDM has, since this last succeeded."""
    if not settings.webapi_connection:
        return
    try:
        with open_connection(connections(settings.webapi_connection).postgres_url(), "WebAPI's database") as connection:
            _clear(Db(connection), settings, has_changed)
    except (DetlError, psycopg.Error) as error:
        reason = translated(error) if isinstance(error, psycopg.Error) else error
        kind = PassingError if isinstance(reason, PassingError) else DetlError
        raise kind(f"The Achilles results are up to date, but WebAPI's cache was not cleared. {reason}") from None


def _clear(db: Db, settings: Settings, has_changed: bool) -> None:
    schema, key = settings.webapi_schema, settings.webapi_source
    if not db.exists(ident(schema, "source")):
        raise DetlError(f"Its database has no table {schema}.source. Check webapi_schema in detl.yaml.")
    sources = dict(db.all(f"SELECT source_key, source_id FROM {ident(schema, 'source')} ORDER BY 1"))
    if key not in sources:
        raise DetlError(
            f"Set webapi_source in detl.yaml to this CDM's source key.{suggestion(key or '', sources)} "
            f"WebAPI has: {', '.join(sources) or 'none'}."
        )
    with db.transaction():
        for table in (ident(schema, name) for name in _CACHES):
            if db.exists(table):  # older releases have no such cache
                db.run(f"DELETE FROM {table} WHERE source_id = %s", [sources[key]])
        if has_changed and db.exists(cohorts := ident(schema, "cohort_generation_info")):
            db.run(f"UPDATE {cohorts} SET {_OUTDATED} WHERE source_id = %s AND is_valid", [sources[key]])
