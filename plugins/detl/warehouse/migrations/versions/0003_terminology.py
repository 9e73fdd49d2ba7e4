"""Local concepts, and what a new mapping or vocabulary moved."""

from alembic import op

from detl.resources import INCLUDE

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    script = (INCLUDE / "sql" / "migrations" / "0003.sql").read_text(encoding="utf-8")
    op.get_bind().exec_driver_sql(script, execution_options={"no_parameters": True})
