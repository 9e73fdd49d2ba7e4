"""The counts that keep the quality results up to date."""

from detl.state.migrations import run_script

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    run_script(revision)
