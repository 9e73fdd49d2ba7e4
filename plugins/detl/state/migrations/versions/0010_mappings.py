"""Mappings are shown in the CDM's vocabulary tables."""

from detl.state.migrations import run_script

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    run_script(revision)
