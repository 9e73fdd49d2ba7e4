"""The ledger, the state of staging and rules, and the pseudonym key."""

from alembic import op

from detl.resources import INCLUDE

revision = "0001"
down_revision = None


def upgrade() -> None:
    script = (INCLUDE / "sql" / "migrations" / "0001.sql").read_text(encoding="utf-8")
    op.get_bind().exec_driver_sql(script, execution_options={"no_parameters": True})
