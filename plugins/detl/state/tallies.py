"""The sums from which the reports are made. They have small cells, so they stay out of the schema that ATLAS reads."""

from detl.db.session import Db
from detl.db.sql import fingerprint, literal, template


def of_achilles(results_schema: str) -> str:
    return f"detl.achilles_tally_{fingerprint(results_schema)[:8]}"


def quality_counts(partner: str | None = None) -> str:
    """A query for the counts of one partner's rows, or of all."""
    return f"SELECT * FROM detl.quality_tally WHERE {f'partner = {literal(partner)}' if partner else 'true'}"


def add_quality_counts(db: Db, query: str) -> None:
    db.run(template("state/add_quality_counts", rows=query))


def prune_quality_counts(db: Db) -> None:
    """So that nothing is left of a deleted value."""
    db.run("DELETE FROM detl.quality_tally WHERE n = 0 OR until <= current_date")


def drop_quality_counts(db: Db) -> None:
    db.run("DELETE FROM detl.quality_tally")
