"""detl's own tables, versioned with Alembic."""

from pathlib import Path

from detl.db.session import Db
from detl.errors import DetlError
from detl.system.resources import INCLUDE

# Known without importing Alembic, which takes longer than a run without changes.
HEAD = "0015"


def has_format(db: Db) -> bool:
    return db.exists("detl.alembic_version")


def stored(db: Db) -> str | None:
    """The version that a warehouse has. One that this code does not know is refused, before anything is touched."""
    found = db.value("SELECT version_num FROM detl.alembic_version") if has_format(db) else None
    if found and found > HEAD:
        raise DetlError(f"This warehouse was last used by a newer detl, of format {found}. Upgrade detl.")
    return str(found) if found else None


def is_current(db: Db) -> bool:
    return stored(db) == HEAD


def run_script(revision: str, **constants: str) -> None:
    """Each constant takes the place of its name behind a colon."""
    from alembic import op

    script = (INCLUDE / "sql" / "migrations" / f"{revision}.sql").read_text(encoding="utf-8")
    for name, sql in constants.items():
        script = script.replace(f":{name}", sql)
    op.get_bind().exec_driver_sql(script, execution_options={"no_parameters": True})


def upgrade(url: str) -> None:
    import psycopg
    import sqlalchemy
    from alembic import command, config

    settings = config.Config()
    settings.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    engine = sqlalchemy.create_engine(
        "postgresql+psycopg://", creator=lambda: psycopg.connect(url), poolclass=sqlalchemy.NullPool
    )
    try:
        with engine.begin() as connection:
            settings.attributes["connection"] = connection
            command.upgrade(settings, "head")
    except sqlalchemy.exc.DBAPIError as error:
        raise error.orig or error from None
