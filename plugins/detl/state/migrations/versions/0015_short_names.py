"""The scan looks for names of two letters."""

from detl.state.migrations import run_script

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    run_script(revision)
