"""Cohorts, their lists, and the log of look-ups."""

from detl.state.migrations import run_script

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    run_script(revision)
