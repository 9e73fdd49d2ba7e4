"""What was worked out of a partner's rules, kept with them."""

from detl.state.migrations import run_script

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    run_script(revision)
