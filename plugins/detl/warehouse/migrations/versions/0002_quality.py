"""The results of the quality checks after each run."""

from alembic import op

from detl.resources import INCLUDE

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    script = (INCLUDE / "sql" / "migrations" / "0002.sql").read_text(encoding="utf-8")
    op.get_bind().exec_driver_sql(script, execution_options={"no_parameters": True})
