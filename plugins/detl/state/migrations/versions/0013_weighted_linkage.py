"""Matching by weights, and tokens that partners make."""

import json

from detl.db.sql import literal
from detl.model.given_names import full_names
from detl.state.migrations import run_script

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    run_script(revision, full_names=literal(json.dumps(full_names())))
