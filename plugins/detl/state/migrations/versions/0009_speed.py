"""What the stored rules were compiled from, and functions that give the same in less time."""

from detl.state.migrations import run_script

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    run_script(revision)
