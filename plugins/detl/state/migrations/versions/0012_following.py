"""Followers, and the many small runs that they make."""

from detl.state.migrations import run_script

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    run_script(revision)
