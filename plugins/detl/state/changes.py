"""detl.touched_person and detl.replaced_row: whom a publish changed, and their old rows, for the reports."""

from collections.abc import Collection

from detl.db.session import Db
from detl.db.sql import template
from detl.db.temporary import Temp
from detl.state.owner import OfPartner

REPLACED_ROWS = "detl.replaced_row"  # for the statement that changes a row to add it: run, table, person and JSON

# A setting that is on during a publish, which keeps the old rows. Any other write makes Achilles start afresh.
IS_RECORDED = "detl.recorded"


class Changes(OfPartner):
    def record(self, run: int, persons: Temp, *, is_batch: bool) -> None:
        """Reports follow each run, so the partner's earlier ones are not needed. They follow batches less often."""
        is_done = "published_at < now() - interval '1 day'" + ("" if is_batch else " OR NOT is_batch")
        self._forget(f"id < {run:d} AND ({is_done})")
        self.db.run(f"INSERT INTO detl.touched_person SELECT DISTINCT {run:d}, person_id FROM {persons}")

    def forget(self) -> None:
        self._forget("true")

    def _forget(self, runs: str) -> None:
        update = (
            f"UPDATE detl.run SET is_forgotten = true WHERE partner = %s AND NOT is_forgotten AND {runs} RETURNING id"
        )
        if ids := self.db.column(update, [self.partner]):
            for table in ("detl.touched_person", "detl.replaced_row"):
                self.db.run(f"DELETE FROM {table} WHERE run = ANY(%s)", [ids])


def forget_old_rows(db: Db, runs: Collection[int] | None = None) -> None:
    """By default those of all runs and partners."""
    db.run(template("state/forget_replaced"), [None if runs is None else list(runs)])
