"""How the CDM's size and its quality went from run to run."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from detl.db.session import Db
from detl.reports.quality.results import Result, restored
from detl.state import all_runs, quality_results
from detl.state.runs import Runs

RUNS = 60


@dataclass(frozen=True)
class Checked:
    run: int
    partner: str
    at: datetime
    failed: dict[str, Result]  # by the check's key


def quality(db: Db) -> list[Checked]:
    """The oldest first."""
    found = []
    for kept in quality_results.latest_failures(db, RUNS):
        failed = {each.check.key: each for each in map(restored, kept.failures)}
        found.append(Checked(kept.run, kept.partner, kept.at, failed))
    return found


def failing_since(db: Db, trend: list[Checked], key: str, partner: str) -> int | None:
    """The partner's run after which its rows have failed the check each time, as far back as the trend goes."""
    since = None
    for each in reversed(trend):
        if key not in each.failed or partner not in each.failed[key].partners:
            break
        since = each
    if not since:
        return None
    return since.run if since.partner == partner else Runs(db, partner).published_by(since.at)


def sizes(db: Db) -> dict[int, Counter[str]]:
    """By run, in the order of publishing, the rows of each table that runs have written until then."""
    found, rows = {}, Counter[str]()
    for run, changes in all_runs.growth(db).items():
        for target, change in changes.items():
            rows[target.partition(" of ")[0]] += change
        found[run] = +rows
    return dict(list(found.items())[-RUNS:])
