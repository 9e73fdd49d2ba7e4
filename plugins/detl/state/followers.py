"""detl.follower: each partner's `detl follow`. It is alive for as long as its connection holds a lock."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from detl.db.session import Db
from detl.db.sql import template
from detl.state import stored_settings
from detl.state.owner import OfPartner

_LOCK = "hashtextextended('detl follower ' || %(partner)s, 0)"
_PATIENCE = 30  # seconds. A DAG run that waits asks every 10


@dataclass(frozen=True)
class FollowerState:
    is_alive: bool
    has_ended: bool  # as it was asked to
    seen_at: datetime
    lag_seconds: float  # since the source last had nothing that the CDM lacks
    error: str | None
    report_error: str | None


class Followers(OfPartner):
    def get(self) -> FollowerState | None:
        return self.db.row(FollowerState, template("state/follower", lock=_LOCK), {"partner": self.partner})

    def enter(self) -> bool:
        """Whether this connection is now the partner's one follower, until it ends."""
        if not self.db.value(f"SELECT pg_try_advisory_lock({_LOCK})", {"partner": self.partner}):
            return False
        self.db.run(
            "INSERT INTO detl.follower VALUES (%s, now(), now(), NULL, NULL, false) "
            "ON CONFLICT (partner) DO UPDATE SET seen_at = now(), has_ended = false",
            [self.partner],
        )
        return True

    def note(self, error: str | None, report_error: str | None, caught_up: timedelta | None) -> None:
        """`caught_up` is how long ago that was, if it is news."""
        self.db.run(
            "UPDATE detl.follower SET seen_at = now(), error = %s, report_error = %s, "
            "caught_up_at = coalesce(now() - %s::interval, caught_up_at) WHERE partner = %s",
            [error, report_error, caught_up, self.partner],
        )

    def leave(self) -> None:
        self.db.run("UPDATE detl.follower SET seen_at = now(), has_ended = true WHERE partner = %s", [self.partner])

    def is_turn_wanted(self) -> bool:
        """By another run, which would never find a gap between two batches."""
        asked = stored_settings.get(self.db, f"waiting {self.partner}")
        return bool(asked and 0 <= _clock(self.db) - float(asked) < _PATIENCE)


def ask_for_turn(db: Db, partner: str, *, is_waiting: bool) -> None:
    if is_waiting:
        stored_settings.change(db, f"waiting {partner}", str(_clock(db)))
    else:
        stored_settings.delete(db, f"waiting {partner}")


def _clock(db: Db) -> float:
    return float(db.value("SELECT extract(epoch FROM now())"))
