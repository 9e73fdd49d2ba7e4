"""detl's own tables, versioned with Alembic."""

from pathlib import Path

from detl.database import Db
from detl.errors import DetlError

# Known without importing Alembic, which takes longer than a run without changes.
HEAD = "0004"


def is_current(db: Db) -> bool:
    return db.exists("detl.alembic_version") and db.value("SELECT version_num FROM detl.alembic_version") == HEAD


def upgrade(url: str) -> None:
    import psycopg
    import sqlalchemy
    from alembic import command, config, util

    settings = config.Config()
    settings.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    engine = sqlalchemy.create_engine(
        "postgresql+psycopg://", creator=lambda: psycopg.connect(url), poolclass=sqlalchemy.NullPool
    )
    try:
        with engine.begin() as connection:
            settings.attributes["connection"] = connection
            command.upgrade(settings, "head")
    except util.CommandError:
        raise DetlError("This warehouse was last used by a newer detl. Upgrade detl.") from None
    except sqlalchemy.exc.DBAPIError as error:
        raise error.orig or error from None
