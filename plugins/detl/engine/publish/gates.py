"""Checks that can keep a publish from committing."""

from collections import Counter

from detl.engine.runs.mishaps import ALLOW_DELETES, Stopped
from detl.engine.targets.writing import Writer
from detl.errors import Problem, counted
from detl.state import given
from detl.state.parts import Shrunk

SMALL_TABLE = 100  # rows of the partner
_FILES = 10  # that a stop names


def limit_deletes(writer: Writer, excused: Counter[str]) -> None:
    """A cut-off export or an emptied server looks just like mass deletion. `excused` rows of a table do not count."""
    held, limit = _held_before(writer), writer.run.partner.max_deletes
    earlier = writer.run.state.ledgers.lost_by_batches() if +writer.lost else Counter()
    earlier.update({name + given.SUFFIX: earlier[name] for name in given.ELECTED if name in earlier})  # not on record
    over = [
        f"{lost + earlier[table]:,} of {had:,} in {table.removesuffix(given.SUFFIX)}"
        for table, lost in sorted((+writer.lost).items())
        if (had := held[table] + earlier[table]) >= SMALL_TABLE and lost + earlier[table] - excused[table] > limit * had
    ]
    if over:
        who = "This run and the batches of the last day" if earlier else "This run"
        what = f"{who} would delete more than {limit:.0%} of the partner's rows: {', '.join(over)}."
        files = [_loss(each) for each in writer.run.state.parts.shrunk()[:_FILES]]
        raise Stopped(files, f"{what} The CDM is unchanged. If that is right, {ALLOW_DELETES}.")


def _loss(file: Shrunk) -> Problem:
    gone = f"is gone, and new files have {file.new:,}" if file.new else "is gone"
    now = gone if file.now is None else f"now has {file.now:,}"
    return Problem(file.shown, None, f"it had {counted(file.before, 'record')} at the last publish, and {now}.")


def _held_before(writer: Writer) -> Counter[str]:
    held = writer.run.state.ledgers.held_rows()
    for name in given.ELECTED:
        if writer.lost[label := name + given.SUFFIX]:
            query = f"SELECT count(*) FROM {writer.run.given(name)} WHERE detl_partner = %s"
            change = writer.unlisted[label]
            held[label] = writer.db.value(query, [writer.run.partner.name]) + change["deleted"] - change["created"]
    return held
