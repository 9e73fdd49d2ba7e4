"""The lines of large CSV files, so that a new snapshot costs only the rows that differ."""

from detl.state.migrations import run_script

revision = "0010"
down_revision = "0008"


def upgrade() -> None:
    run_script(revision)
