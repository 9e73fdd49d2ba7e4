"""Linked patients, and those who opted out."""

from alembic import op

from detl.resources import INCLUDE

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    script = (INCLUDE / "sql" / "migrations" / "0004.sql").read_text(encoding="utf-8")
    op.get_bind().exec_driver_sql(script, execution_options={"no_parameters": True})
