"""detl.feed: how far each of a partner's feeds has been read and staged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from psycopg.types.json import Jsonb

from detl.model.feeds import Feed
from detl.state.owner import OfPartner

_OURS = "partner = %s AND name = %s"


@dataclass(frozen=True)
class FeedState:
    name: str
    fingerprint: str  # of how its incoming parts were read
    run: int | None  # the run that last worked on it
    finished: bool
    cursor: Mapping[str, Any]  # how far that run has come, as the source notes it
    memory: Mapping[str, Any]  # the cursor's "memory" when the feed was last staged
    recipe: str | None  # the one that it was last staged under
    is_edited: bool  # it was staged under another recipe since the last publish
    is_settled: bool  # nothing was staged since the last publish


_SELECT = f"SELECT {', '.join(each.name for each in fields(FeedState))} FROM detl.feed"


class Feeds(OfPartner):
    def get(self, feed: str) -> FeedState | None:
        return self.db.row(FeedState, f"{_SELECT} WHERE {_OURS}", [self.partner, feed])

    def all(self) -> list[FeedState]:
        return self.db.rows(FeedState, f"{_SELECT} WHERE partner = %s", [self.partner])

    def begin(self, feed: Feed, run: int, cursor: Mapping[str, Any]) -> None:
        self.db.run(
            "INSERT INTO detl.feed (partner, name, fingerprint, run, cursor) VALUES (%s, %s, %s, %s, %s) "
            "ON CONFLICT (partner, name) DO UPDATE SET fingerprint = excluded.fingerprint, run = excluded.run, "
            "cursor = excluded.cursor, finished = false",
            [self.partner, feed.name, feed.fingerprint, run, Jsonb(cursor)],
        )

    def save_cursor(self, feed: str, cursor: Mapping[str, Any]) -> None:
        self.db.run(f"UPDATE detl.feed SET cursor = %s WHERE {_OURS}", [Jsonb(cursor), self.partner, feed])

    def set_finished(self, feeds: Sequence[str], is_finished: bool) -> None:
        update = "UPDATE detl.feed SET finished = %s WHERE partner = %s AND name = ANY(%s)"
        self.db.run(update, [is_finished, self.partner, list(feeds)])

    def restart(self) -> None:
        """No run has read any of them then."""
        self.db.run("UPDATE detl.feed SET run = NULL, finished = false WHERE partner = %s", [self.partner])

    def mark_staged(self, feed: Feed, run: int) -> None:
        self.db.run(
            "UPDATE detl.feed SET "
            "memory = coalesce(cursor -> 'memory', memory), "
            f"finished = true, is_edited = is_edited OR recipe IS DISTINCT FROM %s, recipe = %s "
            f"WHERE {_OURS} AND run = %s",
            [feed.recipe_id, feed.recipe_id, self.partner, feed.name, run],
        )

    def mark_unsettled(self, feed: str) -> None:
        self.db.run(f"UPDATE detl.feed SET is_settled = false WHERE {_OURS}", [self.partner, feed])

    def mark_unedited(self, feed: str) -> None:
        self.db.run(f"UPDATE detl.feed SET is_edited = false WHERE {_OURS}", [self.partner, feed])

    def mark_published(self) -> None:
        """With their parts."""
        feeds = "UPDATE detl.feed SET is_settled = true WHERE partner = %(partner)s AND NOT is_settled RETURNING name"
        self.db.run(
            f"WITH settled AS ({feeds}), forgotten AS (DELETE FROM detl.left_part WHERE partner = %(partner)s) "
            "UPDATE detl.part SET standing = 'published' WHERE partner = %(partner)s "
            "AND feed IN (TABLE settled) AND state <> 'incoming' AND standing <> 'published'",
            {"partner": self.partner},
        )

    def forget(self, feeds: Sequence[str]) -> None:
        """With their parts."""
        for table, column in (("part", "feed"), ("slice", "feed"), ("feed", "name")) if feeds else ():
            self.db.run(f"DELETE FROM detl.{table} WHERE partner = %s AND {column} = ANY(%s)", [self.partner, feeds])
