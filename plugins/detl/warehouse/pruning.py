"""Deleting what has served its time. A run's own row and its counts of rows stay, since later runs add them up."""

from detl.sql import template
from detl.warehouse import runs, side
from detl.warehouse.runs import SIDE, Run


def prune(run: Run) -> None:
    """After a publish, which has dropped the work tables of the rules that are gone."""
    run.db.run(template("prune"), {"partner": run.partner.name, "run": run.id, "days": run.settings.keep_days})
    with run.db.transaction():
        if side.exists(run.db, name := run.partner.name + SIDE) and runs.try_lock(run.db, name):
            side.remove(run.db, name)
