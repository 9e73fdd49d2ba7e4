"""Checks that can keep a publish from committing."""

from detl.errors import DetlError
from detl.warehouse import ledger
from detl.warehouse.writing import Writer

SMALL_TABLE = 100  # rows of the partner


def limit_deletes(writer: Writer) -> None:
    """A cut-off export or an emptied server looks just like mass deletion."""
    held, limit = ledger.held_rows(writer.db, writer.run.partner.name), writer.run.partner.max_deletes
    over = [
        f"{lost:,} of {held[table]:,} in {table}"
        for table, lost in sorted(writer.lost.items())
        if held[table] >= SMALL_TABLE and lost > limit * held[table]
    ]
    if over:
        raise DetlError(
            f"This run would delete more than {limit:.0%} of the partner's rows: {', '.join(over)}. The CDM is "
            'unchanged. If that is right, run again with --allow-deletes, or with "Allow deletes" on the trigger form.'
        )
