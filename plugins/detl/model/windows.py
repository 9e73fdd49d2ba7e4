"""Which span of time a run reads, and whether it may move the watermark."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from detl.errors import UsageError

RERUN = "rerun"  # the mode of a run that starts from staging

_EARLIEST = datetime(1000, 1, 1, tzinfo=UTC)  # leaves room for the overlap below a Variable set to year 1


@dataclass(frozen=True)
class Request:
    """What a run was asked to read."""

    mode: str = "auto"
    begin: datetime | None = None
    end: datetime | None = None
    types: tuple[str, ...] = ()  # resource types or tables; none: all
    watermark: datetime | None = None  # as Airflow's Variable has it
    is_batch: bool = False  # of a follower


@dataclass(frozen=True)
class Window:
    mode: str
    begin: datetime | None
    end: datetime | None
    was_given: bool  # by hand or by a backfill, and not taken from the watermark
    types: tuple[str, ...]
    source_time: datetime
    read_until: datetime | None  # the next watermark; None if it must stay
    is_batch: bool = False


def no_window(mode: str) -> Window:
    """Of a run that reads nothing, and so leaves the watermark."""
    return Window(mode, None, None, False, (), datetime.now(UTC), None)


def window(request: Request, recorded: datetime | None, now: datetime, overlap: timedelta) -> Window:
    """The Variable can set the ledger's watermark back, but not forward: the warehouse may have been restored."""
    mark = min(recorded, request.watermark or recorded) if recorded else None
    begin, was_given = request.begin, bool(request.begin or request.end)
    mode = request.mode if request.mode != "auto" else "incremental" if mark or begin else "bulk"
    until = min(request.end, now) if request.end else now
    leaves_no_gap = not begin or bool(mark and begin <= mark)
    moves = leaves_no_gap and not request.types and not (request.end and mark and until <= mark)
    if mark and (moves or not was_given) and (begin or mode != "bulk"):
        # A write can become visible some time after its timestamp.
        begin = min(begin or mark, max(min(mark, now), _EARLIEST) - overlap)
    return Window(mode, begin, request.end, was_given, request.types, now, until if moves else None, request.is_batch)


def instant(text: str | None, what: str, zone: str) -> datetime | None:
    """A time without an offset is in the partner's zone."""
    if not (text := (text or "").strip()):
        return None
    try:
        found = datetime.fromisoformat(text)
        return (found if found.tzinfo else found.replace(tzinfo=ZoneInfo(zone))).astimezone(UTC)
    except (ValueError, OverflowError):
        raise UsageError(f'{what} is "{text}". Expected an ISO date or time, such as 2024-05-31T22:00:00Z.') from None
