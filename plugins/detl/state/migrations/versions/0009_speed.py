"""What spares work: a digest of the stored rules, quality counts, digests of lines, and faster functions."""

from detl.state.migrations import run_script

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    run_script(revision)
